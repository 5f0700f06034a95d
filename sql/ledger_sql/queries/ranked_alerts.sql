-- The alerts from cause to effect, as `$kinds` lists them, and from the top zone down, with what is at stake.
select
    alerts.*,
    'person' as done_by,
    message as detail,
    list_position($kinds, kind) as kind_order,
    coalesce(errors_escaped, 0) as errors_escaped,
    coalesce(gap, 0) as gap,
    certified_floor,
    in_use and profile_version is null as set_by_hand,
    certified_floor > coalesce(current_floor, 0) and new_formula is not true as floor_must_rise
from alerts
left join savings using (agent_id, task_type)
left join calibration_summary using (agent_id, task_type)
left join (select *, zone as subject from zone_thresholds) using (agent_id, task_type, subject)
left join config_zones on name = subject
order by kind_order, floor desc nulls last, agent_id, task_type, subject
