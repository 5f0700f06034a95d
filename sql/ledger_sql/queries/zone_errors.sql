-- One row per group and automated zone that was logged and has a verdict: the evidence on its error rate,
-- beside its floors. After a baseline date or a new version, only the new record counts.
with strata as (
    -- A derived zone was never applied, so no answer went through it.
    select review_strata.*, review_strata.decisions - derived_count as logged
    from review_strata
    join groups using (agent_id, task_type)
    where evidence <> 'void' and (in_record or not renewed)
),

zones as (
    select
        agent_id,
        task_type,
        zone,
        sum(logged)::bigint as decisions,
        sum(logged) / sum(sum(logged)) over (partition by agent_id, task_type) as logged_share,
        sum(derived_count) > 0 as partly_derived,
        -- The wrong verdicts that must be of logged decisions, sampled or not, from any comparable verifier.
        sum(if(evidence in ('other_judge', 'judge_only'), 0, greatest(attempts - correct_count - derived_count, 0)))::bigint
            as known_errors
    from strata
    group by agent_id, task_type, zone
)

select
    zones.*,
    tolerated_rate(floors.tolerance, tolerance_of = 'all', logged_share) as tolerance,
    -- Where the errors already found are more than the sample suggests, they give a lower bound.
    known_errors / zones.decisions > coalesce(1 - accuracy, 0) + 1e-9 as is_lower_bound,
    if(is_lower_bound, known_errors / zones.decisions, coalesce(1 - accuracy, 0)) as error_rate,
    if(is_lower_bound, zones.decisions, coalesce(effective_count, 0)) as test_size,
    least(coalesce(ratio(effective_count, label_count), 1), 1) as verdict_worth,
    certified_floor,
    coalesce(profile_version is null and current_floor < certified_floor, false) as applies_lower_floor,
    first_day,
    baseline_date
from zones
join (from estimates where scope = 'own_zone') using (agent_id, task_type, zone)
join zone_thresholds floors using (agent_id, task_type, zone)
join groups using (agent_id, task_type)
where zones.decisions > 0 and (label_count > 0 or known_errors > 0)
