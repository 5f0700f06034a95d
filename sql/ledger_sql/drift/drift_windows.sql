/*
description = """One row per group: the plain rate of the window's last week against the weeks before.
It is the familiar check, and a noisy one; `drift_status` has the tested verdict."""
inputs = ["daily_accuracy", "historical_accuracy"]
key = ["agent_id", "task_type"]
keep = "history"

[columns]
agent_id = "shared"
task_type = "shared"
recent_accuracy = ["fraction", "The plain rate of decisions made in the window's last 7 days."]
recent_count = ["count", "The attempts among the decisions of the window's last 7 days."]
recent_correct_count = ["count", "The correct attempts among the decisions of the window's last 7 days."]
baseline_accuracy = ["fraction", "The plain rate in the 23 days before the last 7."]
baseline_count = ["count", "The attempts in the 23 days before the last 7."]
baseline_correct_count = ["count", "The correct attempts in the 23 days before the last 7."]
delta = ["number", "`recent_accuracy` minus `baseline_accuracy`."]
dropped = ["boolean", "The plain rate fell by 5 points or more. Null when either rate is null."]
trust_basis = "shared"
*/
with periods as (
    select
        *,
        $window_end::date - day < $audit_recent_days as recent,
        not recent and $window_end::date - day < $audit_recent_days + $audit_baseline_days as baseline
    from daily_accuracy
),

counts as (
    select
        agent_id,
        task_type,
        sum(if(recent, attempts, 0)) as recent_count,
        sum(if(recent, correct_count, 0)) as recent_correct_count,
        sum(if(baseline, attempts, 0)) as baseline_count,
        sum(if(baseline, correct_count, 0)) as baseline_correct_count
    from periods
    group by all
)

select
    counts.*,
    ratio(recent_correct_count, recent_count) as recent_accuracy,
    ratio(baseline_correct_count, baseline_count) as baseline_accuracy,
    round(recent_accuracy - baseline_accuracy, 12) as delta,
    delta <= -$audit_drop::double as dropped,
    trust_basis
from counts
join historical_accuracy using (agent_id, task_type)
