/*
description = "One row per group and day of decision: plain counts."
inputs = ["verdicts"]
key = ["agent_id", "task_type", "day"]
nullable_key = ["day"]
keep = "latest"

[columns]
agent_id = "shared"
task_type = "shared"
day = ["date", "The day of the decisions; null for undated ones."]
decisions = "shared"
abstained_count = "shared"
attempts = "shared"
correct_count = "shared"
pending_count = "shared"
overdue_count = ["count", "Pending decisions whose `due_at` has passed."]
empirical_rate = "shared"
mean_confidence = "shared"
*/
select
    agent_id,
    task_type,
    case when not undated then utc_day(decided_at) end as day,
    count(score) as decisions,
    count(*) - count(score) as abstained_count,
    count(correct) as attempts,
    how_many(correct) as correct_count,
    how_many(status = 'pending') as pending_count,
    how_many(overdue) as overdue_count,
    ratio(correct_count, attempts) as empirical_rate,
    ratio(sum(case when correct is not null then trillionths(score) end) / 1e12, attempts) as mean_confidence
from verdicts
group by 1, 2, 3
