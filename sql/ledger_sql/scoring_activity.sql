/*
description = "One row per group with decisions: its newest profile, its volume, and the size of its record."
inputs = ["verdicts", "reliability_curves"]
key = ["agent_id", "task_type"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
profile_version = ["text", "What its newest decision names. Logged text, which may name no stored profile."]
version_count = ["count", "The versions that its decisions name, with none counted as one."]
last_day = ["date", "The day of its newest decision."]
last_day_decisions = ["count", "Decisions on that day."]
weekly_decisions = ["count", "Dated decisions in the window's last seven days; null when it has no dated ones."]
record_decisions = ["count", "Decisions in the current record."]
label_count = ["count", "Verdicts in the record's corrected sample."]
label_weight = ["number", "The sum of their weights."]
*/
with days as (
    select
        agent_id,
        task_type,
        profile_version,
        undated,
        utc_day(decided_at) as day,
        count(*) as decisions,
        max(decided_at) as newest
    from verdicts
    where status <> 'abstained'
    group by all
),

activity as (
    select
        agent_id,
        task_type,
        last(profile_version order by newest, decisions, profile_version nulls first) as profile_version,
        count(distinct row(profile_version)) as version_count,
        max(day) as last_day,
        sum(if(day = group_last_day, decisions, 0)) as last_day_decisions,
        sum(if(day > $window_end::date - 7, decisions, 0)) filter (not undated) as weekly_decisions
    from (select *, max(day) over (partition by agent_id, task_type) as group_last_day from days)
    group by agent_id, task_type
),

records as (
    select
        agent_id,
        task_type,
        sum(record_decisions) as record_decisions,
        sum(train_count + holdout_count) as label_count,
        sum(train_weight_sum + holdout_weight_sum) as label_weight
    from reliability_curves
    group by all
)

select * from activity join records using (agent_id, task_type)
