-- One row per group: the calibrator that ships, beside the test of its claims and the state of its record.
select
    shipped.*,
    summary.graded_count as window_count,
    assessment, summary.unknown_share, labels_to_decide, uninformative, weighted_confidence, worst_bucket_claim,
    labels_needed, too_recent_count, decision_count, record_since, last_graded_decision_at, record.reason,
    weighted_confidence is not null or coalesce(window_count, 0) = 0 as has_claims,
    -- A queue or a budget spends verdicts on the floor, so more of them would hardly test the claims.
    method = 'identity' and assessment = 'undecided' and has_claims
        and queued is null and coalesce(len(review_plan), 0) = 0 as claims_untested
from (select *, count(*) over (partition by agent_id, task_type) > 1 as new_score from shipped_scoring) shipped
join calibration_summary summary using (agent_id, task_type)
join historical_accuracy record using (agent_id, task_type)
left join (select distinct agent_id, task_type, true as queued from draws) using (agent_id, task_type)
where score = 'shipped'
