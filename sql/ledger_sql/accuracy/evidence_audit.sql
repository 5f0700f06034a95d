/*
description = "One row per group, bucket and evidence tag: does the tag go with being right?"
inputs = ["weighted_decisions", "group_names", "historical_accuracy"]
key = ["agent_id", "task_type", "conf_bucket", "tag"]
keep = "history"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
conf_bucket = "shared"
tag = ["text", "The evidence tag."]
decisions_with = ["count", "Decisions that name the tag."]
graded_with = ["count", "Verdicts behind `accuracy_with`."]
effective_with = ["number", "The Kish size of the verdicts behind `accuracy_with`."]
accuracy_with = ["fraction", "Corrected accuracy of the bucket's decisions that name the tag."]
graded_without = ["count", "Verdicts behind `accuracy_without`."]
effective_without = ["number", "The Kish size of the verdicts behind `accuracy_without`."]
accuracy_without = ["fraction", "Corrected accuracy of the bucket's other decisions."]
difference = ["number", "`accuracy_with` less `accuracy_without`."]
difference_low = ["number", "The lower end of the 95% interval of `difference` (Newcombe), not adjusted for the number of tags."]
difference_high = ["number", "The upper end of the 95% interval of `difference`."]
trust_basis = "shared"
*/
with counts as (
    select
        group_key,
        conf_bucket,
        evidence_sources::varchar as tags,
        count(*) as decisions,
        how_many(labelled) as graded,
        sum(weight) as weight_sum,
        sum(if(sample_correct, weight, 0)) as correct_sum,
        sum(weight_sq) as square_sum
    from weighted_decisions
    where conf_bucket is not null and group_key in (select group_key from weighted_decisions where evidence_sources is not null)
    group by all
),

buckets as (
    select group_key, conf_bucket, sum(columns('graded|_sum')) from counts group by all
),

tagged as (
    select group_key, conf_bucket, tag, sum(columns('decisions|graded|_sum'))
    from (select *, unnest(list_distinct(from_json(tags, '["varchar"]'))) as tag from counts)
    group by all
),

sides as (
    select
        group_key,
        conf_bucket,
        tag,
        decisions as decisions_with,
        t.graded as graded_with,
        b.graded - t.graded as graded_without,
        ratio(t.correct_sum, t.weight_sum) as accuracy_with,
        ratio(b.correct_sum - t.correct_sum, b.weight_sum - t.weight_sum) as accuracy_without,
        kish_size(t.weight_sum, t.square_sum) as effective_with,
        kish_size(b.weight_sum - t.weight_sum, b.square_sum - t.square_sum) as effective_without
    from tagged t
    join buckets b using (group_key, conf_bucket)
)

select
    *,
    accuracy_with - accuracy_without as difference,
    difference - sqrt(
        (accuracy_with - wilson_end(accuracy_with, effective_with, -1)) ** 2
        + (wilson_end(accuracy_without, effective_without, 1) - accuracy_without) ** 2
    ) as difference_low,
    difference + sqrt(
        (wilson_end(accuracy_with, effective_with, 1) - accuracy_with) ** 2
        + (accuracy_without - wilson_end(accuracy_without, effective_without, -1)) ** 2
    ) as difference_high
from sides
join group_names using (group_key)
join (select agent_id, task_type, trust_basis from historical_accuracy) using (agent_id, task_type)
