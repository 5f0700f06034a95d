/*
description = "One row per group, day and zone: where its decisions went."
inputs = ["verdicts", "config_zones"]
key = ["agent_id", "task_type", "day", "zone"]
nullable_key = ["zone"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
day = ["date", "The day of the decisions."]
zone = ["text", "The zone, logged or derived; null for abstentions."]
decisions = "shared"
abstained_count = "shared"
known_errors = ["count", "Decisions whose verdict is that they were wrong."]
below_floor_count = ["count", "Claims under the floor of the lowest automated zone."]
logged_zone_count = ["count", "Decisions that logged the zone."]
escalated_count = ["count", "The same, where the config has the zone and does not automate it; else 0."]
*/
with counts as (
    select
        agent_id,
        task_type,
        utc_day(decided_at) as day,
        case when score is not null then verdicts.zone end as zone,
        count(score) as decisions,
        count(*) - count(score) as abstained_count,
        how_many(not correct) as known_errors,
        how_many(score < (select coalesce(min(floor), 2) from config_zones where tolerance is not null))
            as below_floor_count,
        how_many(score is not null and not zone_derived) as logged_zone_count
    from verdicts
    group by all
)

select counts.*, if(name is not null and tolerance is null, logged_zone_count, 0) as escalated_count
from counts
left join config_zones on name = zone
