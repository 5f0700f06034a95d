/*
description = """One row per outcome of a decision that relied on a lesson, over all time, and one for
such a decision with none."""
inputs = ["decisions", "outcomes", "group_names"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
experience_id = ["text", "The lesson."]
decision_id = ["text", "The decision."]
verifier = ["text", "Who gave the outcome; null where there is none."]
correct = ["boolean", "The outcome's verdict; null when it is void."]
known_at = ["timestamp", "When the outcome came."]
run_id = ["text", "The run that the outcome came from."]
round_id = ["text", "The round of the run that the outcome came from."]
reviewer_id = ["text", "The person who gave the outcome."]
*/
with uses as materialized (
    select decision_key, group_key, experience_id, id as decision_id
    from decisions
    where experience_id is not null and not abstained and decided_at < $cutoff
),

known as (
    select decision_key, verifier, correct, known_at, run_id, round_id, reviewer_id
    from outcomes
    semi join uses using (decision_key)
    where known_at < $cutoff and not shared
)

select *
from uses
join group_names using (group_key)
left join known using (decision_key)
