/*
description = "One row per group: how long verdicts take, and how many are still out."
inputs = ["groups", "lag_curves"]
key = ["agent_id", "task_type"]
keep = "history"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
resolved_count = ["count", "Decisions with a verdict."]
timed_count = ["count", "Decisions whose verdict has a known lag."]
pending_count = "shared"
overdue_count = ["count", "Pending decisions whose `due_at` has passed."]
avg_lag_hours = ["number", "The plain mean lag. It reads low while slow verdicts are still out."]
max_lag_hours = ["number", "The longest lag seen."]
median_lag_hours = ["number", "The median lag, corrected for verdicts still to come; within 2%."]
p95_lag_hours = ["number", "The 95th percentile of the lag, corrected for verdicts still to come; within 2%."]
maturity_hours = ["number", "The age from which a decision enters corrected figures."]
lag_outgrows_window = ["boolean", "`maturity_hours` is over half the group's time in the window, so longer lags may be out of sight."]
*/
with lags as (
    select
        agent_id,
        task_type,
        sum(resolved_count) as timed_count,
        sum((lag_hours * 3.6e9)::bigint::hugeint * resolved_count) / timed_count / 3.6e9 as avg_lag_hours,
        max(max_lag_hours) as max_lag_hours,
        min(lag_hours) filter (where resolved_share >= 0.5 - 1e-9) as median_lag_hours,
        min(lag_hours) filter (where resolved_share >= 0.95 - 1e-9) as p95_lag_hours,
        min(lag_hours) filter (where resolved_share >= $audit_maturity_quantile - 1e-9) as maturity_hours
    from lag_curves
    group by agent_id, task_type
)

select
    agent_id,
    task_type,
    attempts as resolved_count,
    coalesce(timed_count, 0) as timed_count,
    pending_count,
    overdue_count,
    avg_lag_hours,
    max_lag_hours,
    median_lag_hours,
    p95_lag_hours,
    maturity_hours,
    maturity_hours > 12 * ($as_of::date - first_day + 1) as lag_outgrows_window
from groups
left join lags using (agent_id, task_type)
