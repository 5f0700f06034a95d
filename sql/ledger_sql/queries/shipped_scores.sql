-- The rows of `shipped_scoring`, given the `fitted` calibrators: each group's as logged, and any refitted one.
with scores as (
    select *, 'shipped' as score from scoring_plans join fitted using (agent_id, task_type, refitted)
    -- Callers who go on passing their own raw score must not get the new formula's floors.
    union all by name
    select *, 'as_logged' as score
    from (select * exclude (refitted) from scoring_plans where new_formula)
    join (from fitted where not refitted) using (agent_id, task_type)
),

floors as (
    select
        agent_id, task_type, score,
        list(zone order by zone) as zones,
        list(certified_floor order by zone) as floors,
        list(labels_needed order by zone) as floor_labels_needed,
        list(array_to_string(blocked_by, ',') order by zone) as blocks,
        any_value(review_plan) filter (is_top) as review_plan
    from certificates
    where is_own
    group by all
),

held as (
    select agent_id, task_type, to_json(list({field: field, value: value} order by field, value)) as held_slices
    from slice_errors
    where held
    group by all
)

select
    -- A group that states no confidence has one score, which stands for its accuracy.
    not refitted and coalesce(graded_count, 0) = 0 and signals is null and historical_accuracy is not null as unstated,
    scores.* exclude (zones) replace (
        if(unstated, 'isotonic', method) as method,
        if(unstated, [historical_accuracy, historical_accuracy], knots_y) as knots_y,
        if(unstated, [$unstated_score, $unstated_score], earned_ranges) as earned_ranges
    ),
    floors.* exclude (agent_id, task_type, score),
    held_slices,
    case when held_slices is not null then [null::double for zone in floors.zones] end as all_traffic_floors,
    case when held_slices is not null then ['slice' for zone in floors.zones] end as all_traffic_blocks
from scores
left join floors using (agent_id, task_type, score)
left join held using (agent_id, task_type)
