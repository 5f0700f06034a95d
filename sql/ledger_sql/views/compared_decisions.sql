/*
description = "One row per answered decision that is old enough to count, with what `compare` needs."
inputs = ["weighted_decisions", "decisions", "group_names"]
*/
select
    agent_id, task_type, decision_id, item,
    score, conf_bucket, sample_correct, weight, stands_for, judged, unsampled
from weighted_decisions
join (select "row", id as decision_id from decisions) using ("row")
join group_names using ("group")
where mature
