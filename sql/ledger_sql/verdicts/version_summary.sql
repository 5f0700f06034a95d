/*
description = """One row per version that has a rank in `agent_versions`: its own record and its own answer.
`calibration_summary` pools a group's versions, and this table keeps them apart."""
inputs = ["agent_versions", "historical_accuracy", "automation"]
key = ["agent_id", "task_type", "rank"]
keep = "latest"

[columns]
agent_id = "shared"
task_type = "shared"
rank = ["count", "The version's rank. The other tables are about the version with rank 0."]
agent_version = ["text", "The version; null for decisions that log none."]
decisions = ["count", "The version's decisions in the window."]
mean_confidence = "shared"
graded_count = "shared"
accuracy = "shared"
accuracy_low = "shared"
accuracy_high = "shared"
safe_share = ["fraction", "The share of the version's work that can go unreviewed at its tolerance."]
errors_per_1000 = ["number", "The wrong answers that then go out unreviewed, in 1,000 of its decisions."]
held_because = ["text", "`unearned`, `stale` or `retired` if the scorer sends all of its work to review."]
trust_basis = "shared"
*/
select
    agent_versions.*,
    graded_count,
    accuracy,
    accuracy_low,
    accuracy_high,
    safe_share,
    errors_per_1000,
    held_because,
    automation.trust_basis
from agent_versions
join historical_accuracy using (agent_id, task_type)
join automation using (agent_id, task_type)
where rank = $version_rank
