/*
description = "One row per group, verifier and judge version, over all time: the decisions that it graded."
inputs = ["outcomes", "group_names"]
key = ["agent_id", "task_type", "verifier", "judge_version"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
verifier = ["text", "The verifier that the judge reports as."]
judge_version = ["text", "The version, as logged."]
first_outcome_at = ["timestamp", "The time of the version's first outcome."]
last_outcome_at = ["timestamp", "The time of the version's latest outcome."]
outcome_count = ["count", "The decisions that the version graded."]
settled_count = ["count", "The graded decisions whose outcome has settled."]
*/
select
    agent_id,
    task_type,
    verifier,
    judge_version,
    min(known_at) as first_outcome_at,
    max(known_at) as last_outcome_at,
    count(distinct decision_key) as outcome_count,
    count(distinct decision_key) filter (not timed or known_at <= $settled_until) as settled_count
from outcomes
join group_names using (group_key)
where judge_version is not null and correct is not null and not shared and not abstained
    and known_at < $cutoff and decided_at < $cutoff
group by all
