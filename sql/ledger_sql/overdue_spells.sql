/*
description = "One row per group and pair of days: decisions that were overdue from the one until the other."
inputs = ["verdicts"]
key = ["agent_id", "task_type", "due_on", "cleared_on"]
nullable_key = ["cleared_on"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
due_on = ["date", "The first day that ended with them overdue."]
cleared_on = ["date", "The day of their verdict; null while they have none."]
decisions = "shared"
*/
select
    agent_id,
    task_type,
    greatest(utc_day(due_at), utc_day(decided_at)) as due_on,
    utc_day(resolved_at) as cleared_on,
    count(*) as decisions
from verdicts
where due_at is not null and (overdue or cleared_on > due_on)
group by all
