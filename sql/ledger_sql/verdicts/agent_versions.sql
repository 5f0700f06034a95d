/*
description = """One row per version in the window, for the groups that log an `agent_version`. The other
tables hold the record of the version with rank 0. The profile has a record for every version with a rank."""
inputs = ["decisions", "group_names"]
key = ["agent_id", "task_type", "agent_version"]
nullable_key = ["agent_version"]
keep = "history"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
agent_version = ["text", "The version; null for decisions that log none."]
first_day = ["date", "The day of the version's first decision in the window."]
last_day = ["date", "The day of the version's latest decision."]
decisions = ["count", "The version's decisions in the window."]
mean_confidence = "shared"
rank = ["count", "The version's place among the four newest versions that ran in the group's last seven days, from 0. Null for the others."]
*/
with versions as (
    select
        group_key,
        agent_version,
        count(*) as decisions,
        min(day) as first_day,
        max(day) as last_day,
        min(decided_at) as began_at,
        round(exact_mean(case when claimed then score end), 9) as mean_confidence
    from decisions
    semi join (select distinct group_key from decisions where agent_version is not null) using (group_key)
    where decided_at < $cutoff and (undated or decided_at >= $window_start)
    group by all
),

running as (
    select
        *,
        last_day > max(last_day) over whole - 7 as runs,
        -- Versions that were there when the window began are equally old, so the busiest comes first.
        case when first_day > min(first_day) over whole then began_at end as newness
    from versions
    window whole as (partition by group_key)
    qualify count(agent_version) over whole > 0
),

ranked as (
    select
        *,
        row_number() over (
            partition by group_key, runs order by newness desc nulls last, decisions desc, agent_version desc nulls last
        ) - 1 as place
    from running
)

select *, case when runs and place < 4 then place end as rank
from ranked
join group_names using (group_key)
