/*
description = """One row per group and floor, at about every twentieth of its traffic: the error rate of
the decisions at or above that floor, against their share. Scores are those that the profile ships."""
inputs = ["score_counts", "group_names", "group_items"]
key = ["agent_id", "task_type", "floor"]
keep = "history"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
floor = ["fraction", "A raw score."]
automation_share = ["fraction", "The share of decisions at or above the floor, less those whose review is forced."]
error_rate = ["fraction", "The corrected error rate of the decisions at or above the floor."]
error_rate_low = ["fraction", "The lower end of the 95% interval of `error_rate`. It holds at each floor, not at all at once."]
error_rate_high = ["fraction", "The upper end of the 95% interval of `error_rate`."]
graded_count = "shared"
*/
with scores as (
    select
        group_key,
        min(score) as floor,
        sum(decisions) as own_decisions,
        sum(own_decisions) over downwards as decisions_above,
        sum(own_decisions) over whole as all_decisions,
        sum(sum(graded_count)) over downwards as graded_above,
        sum(sum(weight_sum)) over downwards as weight_above,
        sum(sum(weighted_errors)) over downwards as errors_above,
        sum(sum(weight_sq_sum)) over downwards as weight_sq_above
    from score_counts
    -- Scores are merged in steps that grow finer towards 1, where they crowd.
    group by group_key, ceil(100 * ln(1.000000000001 - score))
    window
        whole as (partition by group_key),
        downwards as (partition by group_key order by floor desc nulls last rows unbounded preceding)
)

select
    agent_id,
    task_type,
    floor,
    decisions_above / all_decisions as automation_share,
    ratio(errors_above, weight_above) as error_rate,
    kish_size(weight_above, weight_sq_above) / coalesce(dispersion, 1) as size,
    wilson_end(error_rate, size, -1) as error_rate_low,
    wilson_end(error_rate, size, 1) as error_rate_high,
    graded_above as graded_count
from scores
join group_names using (group_key)
left join group_items using (agent_id, task_type)
where floor is not null
    and (20 * decisions_above // all_decisions > 20 * (decisions_above - own_decisions) // all_decisions
        or decisions_above = own_decisions)
