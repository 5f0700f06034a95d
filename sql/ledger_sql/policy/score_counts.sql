/*
description = """One row per group and pair of scores: the decisions of its record in the window, and their weighted
verdicts. Held decisions have no score here, since they go to review whatever it is."""
inputs = ["decision_evidence"]
keep = "internal"
by_shard = true
row_level = true
*/
select
    group_key,
    if(held, null, score) as score,
    if(held, null, score_in_force) as score_in_force,
    count(*) as decisions,
    how_many(weight > 0) as graded_count,
    sum(summable(weight)) as weight_sum,
    sum(summable(if(weighted_correct, 0, weight))) as weighted_errors,
    sum(summable(weight * weight)) as weight_sq_sum
from decision_evidence
where weight is not null
group by all
