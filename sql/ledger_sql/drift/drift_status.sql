/*
description = "Whether each group has drifted, since when, and whether drift could be seen at all."
inputs = ["groups", "drift_series"]
key = ["agent_id", "task_type"]
keep = "history"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
drift_state = ["text", "`open`; `steady`; `too_thin` when drift would take too long to show; `warming_up` while the reference forms."]
drift_open = ["boolean", "Whether errors have risen above the reference."]
statistic = ["number", "The newest value of the drift statistic."]
reference_count = ["count", "Outcomes in the reference."]
days_to_detect = ["number", "About how long the drift sought would take to show, at the last four weeks' volume."]
change_began_on = ["date", "While open: the estimated first day of the worse decisions."]
opened_on = ["date", "While open: the day on which the statistic passed the threshold."]
outcomes_since_change = ["count", "While open: the outcomes tested since the statistic left 0."]
errors_since_change = ["count", "While open: the errors among the outcomes tested since the statistic left 0."]
expected_errors_since_change = ["number", "While open: the errors that the reference predicted among the outcomes tested since the statistic left 0."]
record_since = ["date", "The first day of the group's record: the latest of its baseline date, its version's first day and an open drift's change."]
*/
with newest as (
    select *
    from drift_series
    semi join (select agent_id, task_type, max(day) as day from drift_series group by all)
        using (agent_id, task_type, day)
),

rise as (
    select
        agent_id,
        task_type,
        sum(series.tested_count) as outcomes_since_change,
        sum(series.tested_error_count) as errors_since_change,
        sum(summable(series.expected_errors)) as expected_errors_since_change
    from drift_series as series
    join newest using (agent_id, task_type)
    where series.day >= newest.rising_since
    group by all
),

power as (
    select
        agent_id,
        task_type,
        greatest($window_end::date - min(day) + 1, 1) as days_tested,
        sum(summable(sensitivity)) filter (day > $window_end::date - 28 and day <= $window_end::date)
            as recent_sensitivity,
        ratio($drift_threshold * least(days_tested, 28), recent_sensitivity) as days_to_detect
    from drift_series
    where tested_count > 0
    group by agent_id, task_type
)

select
    agent_id,
    task_type,
    case
        when newest.drift_open then 'open'
        when days_tested is null then 'warming_up'
        when days_to_detect <= $drift_max_days_to_detect then 'steady'
        else 'too_thin'
    end as drift_state,
    coalesce(newest.drift_open, false) as drift_open,
    statistic,
    coalesce(reference_count, 0) as reference_count,
    days_to_detect,
    change_began_on,
    opened_on,
    outcomes_since_change,
    errors_since_change,
    expected_errors_since_change,
    greatest(baseline_date, version_since, change_began_on) as record_since
from groups
left join newest using (agent_id, task_type)
left join rise using (agent_id, task_type)
left join power using (agent_id, task_type)
