/*
description = "One row per group with decisions: its newest profile, its volume, and the size of its record."
inputs = ["weighted_decisions", "group_names"]
key = ["agent_id", "task_type"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
profile_version = ["text", "The profile that the newest decision names. It is logged text, and may name no stored profile."]
version_count = ["count", "The profiles that the group's decisions name, with none counted as one."]
last_day = ["date", "The day of the newest decision."]
last_day_decisions = ["count", "The decisions on `last_day`."]
weekly_decisions = ["count", "Dated decisions in the window's last seven days; null when the group has no dated ones."]
daily_decisions = ["number", "The record's decisions on an active day of the window's last seven."]
zones_in_use = ["texts", "The zones logged in the group's own last seven days, under `profile_version`."]
highest_recent_score = ["fraction", "The highest score in the group's own last seven days, under `profile_version`."]
record_decisions = ["count", "Decisions in the current record."]
label_count = ["count", "Verdicts in the record's corrected sample."]
label_weight = ["number", "The sum of the weights of the record's verdicts."]
*/
with days as (
    select
        group_key, day, undated, profile_version, zone, zone_derived,
        count(*) as decisions,
        max(decided_at) as newest,
        max(score) as highest,
        how_many(in_record) as in_record,
        how_many(in_record and labelled) as labels,
        sum(if(in_record, weight, 0)) as weight
    from weighted_decisions
    group by all
),

recent as (
    select
        *,
        first(profile_version::varchar) over newest_first as newest_version,
        first(day) over newest_first as last_day,
        not undated and day > $window_end - 7 as in_week,
        day > last_day - 7 and profile_version is not distinct from newest_version as as_now
    from days
    window newest_first as (partition by group_key order by newest desc, decisions desc, profile_version::varchar desc)
)

select
    agent_id,
    task_type,
    newest_version as profile_version,
    count(distinct [profile_version]) as version_count,
    last_day,
    sum(decisions) filter (day = last_day) as last_day_decisions,
    case when not bool_and(undated) then sum(if(in_week, decisions, 0)) end as weekly_decisions,
    sum(if(in_week, in_record, 0)) / greatest(count(distinct day) filter (in_week and in_record > 0), 1) as daily_decisions,
    list_distinct(list(case when as_now and not zone_derived then zone::varchar end)) as zones_in_use,
    max(highest) filter (as_now) as highest_recent_score,
    sum(in_record) as record_decisions,
    sum(labels) as label_count,
    sum(weight) as label_weight
from recent
join group_names using (group_key)
group by agent_id, task_type, newest_version, last_day
