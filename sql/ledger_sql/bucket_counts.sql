/*
description = "One row per group, bucket and set of evidence tags: plain and weighted sums."
inputs = ["weighted_verdicts"]
key = ["agent_id", "task_type", "conf_bucket", "evidence_sources"]
nullable_key = ["evidence_sources"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
conf_bucket = "shared"
evidence_sources = ["text", "The tags, as a JSON array."]
decisions = "shared"
attempts = "shared"
correct_count = "shared"
pending_count = "shared"
unsampled_count = ["count", "Decisions in strata with no sample."]
claim_sum = ["number", "The sum of the attempts' scores."]
graded_count = "shared"
weight_sum = "shared"
weighted_correct = "shared"
weight_sq_sum = "shared"
weighted_claim = ["number", "The weighted sum of the scores."]
*/
select
    agent_id,
    task_type,
    conf_bucket,
    evidence_sources,
    count(*) as decisions,
    count(correct) as attempts,
    how_many(correct) as correct_count,
    how_many(status = 'pending') as pending_count,
    how_many(unsampled) as unsampled_count,
    sum(if(correct is null, 0, trillionths(score))) / 1e12 as claim_sum,
    count(weight) as graded_count,
    total(weight) as weight_sum,
    total(if(sample_correct, weight, 0)) as weighted_correct,
    total(summable(weight * weight)) as weight_sq_sum,
    total((weight * score * 1e9)::bigint) / 1e9 as weighted_claim
from weighted_verdicts
group by all
