/*
description = "One row per group and ten-point bucket with decisions: is 80 really 80?"
inputs = ["estimates", "historical_accuracy"]
key = ["agent_id", "task_type", "conf_bucket"]
keep = "history"

[columns]
agent_id = "shared"
task_type = "shared"
conf_bucket = "shared"
decisions = "shared"
attempts = "shared"
correct_count = "shared"
pending_count = "shared"
empirical_rate = "shared"
mean_confidence = "shared"
calibration_error = ["fraction", "The distance from the plain rate to the mean claim."]
lower_edge_error = ["fraction", "The distance from the plain rate to the bucket's lower edge."]
accuracy = "shared"
accuracy_low = "shared"
accuracy_high = "shared"
graded_count = "shared"
effective_count = "shared"
unknown_share = "shared"
weighted_confidence = "shared"
severity = ["text", "The size of the gap from `accuracy` to the claim: `ok`, `mild`, `significant` or `too_few`."]
assessment = "shared"
trust_basis = "shared"
*/
with buckets as (
    select
        *,
        label_count as graded_count,
        ratio(correct_count, attempts) as empirical_rate,
        round(abs(accuracy - weighted_confidence), 7) as gap
    from estimates
    where scope = 'bucket'
)

select
    buckets.*,
    round(abs(empirical_rate - mean_confidence), 12) as calibration_error,
    round(abs(empirical_rate - conf_bucket / 100), 12) as lower_edge_error,
    case
        when gap is null or graded_count < $audit_min_graded then 'too_few'
        when gap < $audit_mild_gap then 'ok'
        when gap <= $audit_significant_gap then 'mild'
        else 'significant'
    end as severity,
    trust_basis
from buckets
join (select agent_id, task_type, trust_basis from historical_accuracy) using (agent_id, task_type)
