/*
description = """One row per group and score level: the counts that the fits read. Up to 2,048 distinct
claims, each is a level. Beyond that neighbours are merged, never across a whole percent."""
inputs = ["weighted_verdicts"]
key = ["agent_id", "task_type", "score"]
keep = "history"

[columns]
agent_id = "shared"
task_type = "shared"
score = ["fraction", "The claim; for a merged level, the weighted mean of its graded claims."]
score_min = ["fraction", "The lowest claim in the level."]
conf_bucket = "shared"
decisions = "shared"
attempts = "shared"
correct_count = "shared"
graded_count = "shared"
weight_sum = "shared"
weighted_correct = "shared"
weight_sq_sum = "shared"
record_decisions = ["count", "Decisions in the current record, which calibrators and floors use."]
settled_count = ["count", "The record's settled verdicts."]
train_count = ["count", "The record's earlier verdicts, on which candidates are fitted."]
train_weight_sum = ["number", "`weight_sum` for those."]
train_weighted_correct = ["number", "`weighted_correct` for those."]
train_weight_sq_sum = ["number", "`weight_sq_sum` for those."]
holdout_count = ["count", "The record's latest verdicts, on which candidates are compared."]
holdout_weight_sum = ["number", "`weight_sum` for those."]
holdout_weighted_correct = ["number", "`weighted_correct` for those."]
holdout_weight_sq_sum = ["number", "`weight_sq_sum` for those."]
*/
with terms as (
    select
        *,
        if(sample_correct, weight, 0) as correct_weight,
        summable(weight * weight) as weight_sq,
        weight is not null and in_record and not holdout as trains,
        weight is not null and in_record and holdout as held_out
    from weighted_verdicts
),

claims as (
    select
        agent_id,
        task_type,
        score,
        count(*) as decisions,
        count(correct) as attempts,
        how_many(correct) as correct_count,
        count(weight) as graded_count,
        total(weight) as weight_sum,
        total(correct_weight) as weighted_correct,
        total(weight_sq) as weight_sq_sum,
        how_many(in_record) as record_decisions,
        how_many(weight is not null and in_record and settled) as settled_count,
        how_many(trains) as train_count,
        sum(if(trains, weight, 0)) as train_weight_sum,
        sum(if(trains, correct_weight, 0)) as train_weighted_correct,
        sum(if(trains, weight_sq, 0)) as train_weight_sq_sum,
        how_many(held_out) as holdout_count,
        sum(if(held_out, weight, 0)) as holdout_weight_sum,
        sum(if(held_out, correct_weight, 0)) as holdout_weighted_correct,
        sum(if(held_out, weight_sq, 0)) as holdout_weight_sq_sum
    from terms
    group by all
),

crowded_groups as (
    select agent_id, task_type, how_many(graded_count > 0) <= 2048 as few_graded, sum(weight_sum) as group_weight
    from claims
    group by all
    having count(*) > 2048
),

-- A slot holds one graded claim where those are few, else an equal share of the weight.
slotted as (
    select
        *,
        if(few_graded, (graded_count > 0)::double, summable(1024 * weight_sum / group_weight)) as width,
        sum(width) over (partition by agent_id, task_type order by score rows unbounded preceding) as reach
    from claims
    join crowded_groups using (agent_id, task_type)
),

merged as (
    select
        agent_id,
        task_type,
        min(score) as score_min,
        least(max(score), greatest(
            min(score), grid + ratio(sum(((score - grid) * weight_sum * 1e12)::hugeint) / 1e12, sum(weight_sum))
        )) as score,
        sum(columns('(decisions|attempts|_count|_sum|_correct)$'))
    from (select *, floor((score * 1e6)::integer / 1e4) / 100 as grid from slotted)
    group by
        agent_id,
        task_type,
        grid,
        -- Log loss bends sharply near the ends, so levels there stay narrow on the logit.
        floor(8 * ln(greatest(score, 1e-12) / greatest(1 - score, 1e-12))),
        -- A claim that spans slots is heavy, and stays alone.
        floor(reach - width),
        floor(reach)
),

levels as (
    select *, score as score_min from claims anti join crowded_groups using (agent_id, task_type)
    union all by name
    select * from merged
)

select *, score_bucket(score_min) as conf_bucket from levels
