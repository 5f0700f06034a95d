/*
description = "One row per group in the window: its plain totals, and the policy that applies to it."
inputs = ["daily_accuracy", "config_baselines"]
key = ["agent_id", "task_type"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
decisions = "shared"
abstained_count = "shared"
attempts = "shared"
correct_count = "shared"
pending_count = "shared"
overdue_count = ["count", "Pending decisions whose `due_at` has passed."]
first_day = ["date", "Its first day of dated decisions in the window."]
monitor_samples = ["boolean", "Its monitor reports successes too, and so gives a sample."]
baseline_date = ["date", "The latest baseline date in the config that has come."]
*/
with totals as (
    select
        agent_id,
        task_type,
        sum(decisions) as decisions,
        sum(abstained_count) as abstained_count,
        sum(attempts) as attempts,
        sum(correct_count) as correct_count,
        sum(pending_count) as pending_count,
        sum(overdue_count) as overdue_count,
        min(day) as first_day,
        -- One stray success proves nothing, however few the verdicts.
        $verifiers_errors_only::varchar[] is not null or (
            sum(monitor_correct_count) > 1
            and ratio(sum(monitor_correct_count), sum(monitor_attempts)) >= $verifiers_monitor_success_share
        ) as monitor_samples
    from daily_accuracy
    group by agent_id, task_type
)

select t.*, max(b.date) as baseline_date
from totals t
left join config_baselines b
    on b.agent_id = t.agent_id and coalesce(b.task_type, t.task_type) = t.task_type and b.date <= $as_of
group by all
