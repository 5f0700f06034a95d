/*
description = "One row per group and zone: the floor in force, and whether work really goes there."
inputs = ["scoring_plans", "scoring_activity"]

[columns]
agent_id = "shared"
task_type = "shared"
zone_number = ["integer", "The zone's place in the config, from 0 for the lowest."]
zone = "shared"
tolerance = ["fraction", "The highest tolerated error rate; null where the zone needs no certificate."]
tolerance_of = ["text", "`zone`, or `all` where its errors count against all of the group's decisions."]
review_rate = ["fraction", "The share of the zone's decisions that is drawn for review."]
configured_floor = ["fraction", "The zone's floor in the config."]
current_floor = ["fraction", "The zone's floor in the profile that decisions name, or else in the config; null if closed."]
in_use = ["boolean", "Work goes to the zone, as far as the group's newest decisions show."]
profile_version = ["text", "The stored profile that the group's newest decision names."]
new_formula = ["boolean", "The next profile makes another kind of score for the group."]
*/
with zones as (
    select agent_id, task_type, profile_version, new_formula, unnest(zones, recursive := true) from scoring_plans
)

select
    zones.*,
    tolerance is null or case
        -- A zone that no recent score reached may still be open.
        when len(zones_in_use) > 0
            then list_contains(zones_in_use, zone) or not redundant and highest_recent_score < current_floor
        -- A dated log with no zones is taken to follow the config.
        else not redundant and weekly_decisions is not null
    end is true as in_use
from zones
left join scoring_activity using (agent_id, task_type)
