/*
description = "One row per answered decision that is old enough to count, with what `compare` needs."
inputs = ["weighted_decisions", "decisions", "group_names"]
*/
select
    agent_id, task_type, decision_id, item,
    score, conf_bucket, sample_correct, weight, stands_for, judged, unsampled
from weighted_decisions
join (select decision_key, id as decision_id from decisions) using (decision_key)
join group_names using (group_key)
where mature
