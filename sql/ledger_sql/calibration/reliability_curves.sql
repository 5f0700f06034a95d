/*
description = """One row per group and score level: the counts that the fits read. Up to 2,048 distinct
claims, each is a level. Beyond that neighbours are merged, never across a whole percent."""
inputs = ["weighted_decisions", "group_names"]
key = ["agent_id", "task_type", "score"]
keep = "history"
by_shard = true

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
train_weight_sum = ["number", "`weight_sum` over the record's earlier verdicts."]
train_weighted_correct = ["number", "`weighted_correct` over the record's earlier verdicts."]
train_weight_sq_sum = ["number", "`weight_sq_sum` over the record's earlier verdicts."]
holdout_count = ["count", "The record's latest verdicts, on which candidates are compared."]
holdout_weight_sum = ["number", "`weight_sum` over the record's latest verdicts."]
holdout_weighted_correct = ["number", "`weighted_correct` over the record's latest verdicts."]
holdout_weight_sq_sum = ["number", "`weight_sq_sum` over the record's latest verdicts."]
*/
with sided as (
    select *, labelled and in_record and not holdout as trains, labelled and in_record and holdout as tests
    from weighted_decisions
    where conf_bucket is not null
),

claims as materialized (
    select
        group_key,
        score,
        any_value(conf_bucket) as conf_bucket,
        count(*) as decisions,
        count(correct) as attempts,
        how_many(correct) as correct_count,
        how_many(in_record) as record_decisions,
        how_many(labelled and in_record and settled) as settled_count,
        how_many(labelled) as graded_count,
        sum(weight) as weight_sum,
        sum(if(sample_correct, weight, 0)) as weighted_correct,
        sum(weight_sq) as weight_sq_sum,
        how_many(trains) as train_count,
        sum(if(trains, weight, 0)) as train_weight_sum,
        sum(if(trains and sample_correct, weight, 0)) as train_weighted_correct,
        sum(if(trains, weight_sq, 0)) as train_weight_sq_sum,
        how_many(tests) as holdout_count,
        sum(if(tests, weight, 0)) as holdout_weight_sum,
        sum(if(tests and sample_correct, weight, 0)) as holdout_weighted_correct,
        sum(if(tests, weight_sq, 0)) as holdout_weight_sq_sum
    from sided
    group by group_key, score
),

crowded as (
    select group_key, how_many(graded_count > 0) <= 2048 as few_graded, sum(weight_sum) as group_weight
    from claims
    group by all
    having count(*) > 2048
),

-- A slot holds one graded claim where those are few, and else an equal share of the weight.
slotted as (
    select
        claims.*,
        if(few_graded, sign(graded_count), summable(1024 * weight_sum / group_weight)) as width,
        sum(width) over (partition by group_key order by score) as reach
    from claims
    join crowded using (group_key)
),

merged as (
    select
        group_key,
        any_value(conf_bucket) as conf_bucket,
        min(score) as score_min,
        least(greatest(ratio(exact_sum(score * weight_sum), sum(weight_sum)), min(score)), max(score)) as score,
        sum(columns('decisions|attempts|_count|_sum|_correct'))::double
    from slotted
    group by
        group_key,
        round(slotted.score * 1e6)::integer // 10000,
        -- Log loss bends sharply near the ends, so levels there stay narrow on the logit.
        floor(8 * ln(greatest(slotted.score, 1e-12) / greatest(1 - slotted.score, 1e-12))),
        -- A claim that spans slots is heavy, and stays alone.
        floor(reach - width),
        floor(reach)
)

from (
    select *, score as score_min from claims anti join crowded using (group_key)
    union all by name
    from merged
)
join group_names using (group_key)
