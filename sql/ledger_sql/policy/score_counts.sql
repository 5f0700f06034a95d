/*
description = "One row per group and pair of scores: the decisions of its record in the window, and their weighted verdicts."
inputs = ["scored_decisions", "group_names", "current_zones"]
keep = "internal"
by_shard = true
row_level = true

[columns]
held = ["boolean", "The scorer sends them to review, whatever their score."]
*/
with strictest as (
    select "group", min(tolerance) as tolerance
    from current_zones
    join group_names using (agent_id, task_type)
    group by all
)

select
    "group",
    score,
    score_in_force,
    held_under > coalesce(tolerance, 0.999) as held,
    count(*) as decisions,
    count(*) filter (weight > 0) as graded_count,
    sum(summable(weight)) as weight_sum,
    sum(summable(if(weighted_correct, 0, weight))) as weighted_errors,
    sum(summable(weight * weight)) as weight_sq_sum
from scored_decisions
join strictest using ("group")
where weight is not null
group by all
