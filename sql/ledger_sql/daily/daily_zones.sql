/*
description = """One row per group, zone and day on which something happened there: decisions were made,
fell overdue, or got a sampled verdict. The verdicts cover all history, and the rest the window."""
inputs = ["window_decisions", "sampled_verdicts", "group_names", "config_zones"]
key = ["agent_id", "task_type", "day", "zone"]
nullable_key = ["zone"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
day = ["date", "The day."]
zone = ["text", "The zone, logged or derived; null for abstentions and for the counts of overdue decisions."]
decisions = ["count", "The decisions made that day, without abstentions. Null if there was neither."]
abstained_count = "shared"
known_errors = ["count", "The day's decisions whose verdict is that they were wrong."]
below_floor_count = ["count", "The day's claims under the floor of the lowest automated zone."]
logged_zone_count = ["count", "The day's decisions that logged the zone."]
overdue_change = ["integer", "The decisions that fell overdue that day, less the overdue ones that got their verdict."]
still_overdue = ["count", "The decisions that fell overdue that day and still have no verdict."]
sampled_count = ["count", "The sampled verdicts that arrived that day."]
sampled_errors = ["count", "The sampled verdicts that arrived that day and say wrong."]
claimed_errors = ["number", "The errors that the scores of those sampled decisions predict."]
claimed_variance = ["number", "The variance of `claimed_errors`."]
*/
with made as (
    select
        group_key,
        day,
        if(abstained, null, zone) as zone,
        how_many(not abstained) as decisions,
        how_many(abstained) as abstained_count,
        how_many(not correct) as known_errors,
        how_many(claimed and score < (select coalesce(min(floor), 2) from config_zones where tolerance is not null))
            as below_floor_count,
        how_many(not abstained and not zone_derived) as logged_zone_count
    from window_decisions
    group by all
),

overdue_spells as (
    select group_key, greatest(utc_day(due_at), day) as due_on, utc_day(resolved_at) as cleared_on, count(*) as size
    from window_decisions
    where due_at is not null and (overdue or cleared_on > due_on)
    group by all
),

arrivals as (
    select
        group_key,
        day + lag_days::integer as day,
        zone,
        count(*) as sampled_count,
        how_many(wrong) as sampled_errors,
        sum(summable(doubt)) as claimed_errors,
        sum(summable(doubt * (1 - doubt))) as claimed_variance
    from (select *, 1 - least(greatest(score, 0.001), 0.999) as doubt from sampled_verdicts)
    group by all
),

events as (
    from made
    union all by name
    from arrivals
    union all by name
    select group_key, due_on as day, size as overdue_change, if(cleared_on is null, size, 0) as still_overdue
    from overdue_spells
    union all by name
    select group_key, cleared_on as day, -size as overdue_change from overdue_spells where cleared_on is not null
)

select agent_id, task_type, day, zone, sum(columns(events.* exclude (group_key, day, zone)))
from events
join group_names using (group_key)
group by all
