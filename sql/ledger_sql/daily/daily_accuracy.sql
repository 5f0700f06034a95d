/*
description = "One row per group and day of decision: plain counts."
inputs = ["window_decisions", "group_names"]
key = ["agent_id", "task_type", "day"]
nullable_key = ["day"]
keep = "latest"
by_shard = true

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
with counts as (
    select
        group_key,
        case when not undated then day end as day,
        how_many(not abstained) as decisions,
        how_many(abstained) as abstained_count,
        count(correct) as attempts,
        how_many(correct) as correct_count,
        how_many(status = 'pending') as pending_count,
        how_many(overdue) as overdue_count,
        exact_mean(case when correct is not null and claimed then score end) as mean_confidence
    from window_decisions
    group by 1, 2
)

select *, ratio(correct_count, attempts) as empirical_rate
from counts
join group_names using (group_key)
