/*
description = "One row per group with items and a certified floor: how often an item that is approved as a whole holds an error."
inputs = ["scored_decisions", "zone_thresholds", "group_names"]
key = ["agent_id", "task_type"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
approved_item_share = ["fraction", "The share of its items whose decisions all reach a certified floor."]
approved_item_error_rate = ["fraction", "The share of those with an error, going by the ones that are wholly graded; null if under 30 are."]
*/
with floors as (
    select agent_id, task_type, "group", min(certified_floor) as floor, min(tolerance) as tolerance
    from zone_thresholds
    join group_names using (agent_id, task_type)
    group by all
    having floor is not null
),

items as (
    select
        agent_id,
        task_type,
        item,
        bool_and(coalesce(score >= floor, false) and held_under <= tolerance) as approved,
        bool_and(weighted_correct) as correct,
        if(approved, min(weight), 0) as item_weight
    from scored_decisions
    join floors using ("group")
    where item is not null
    group by agent_id, task_type, item
)

select
    agent_id,
    task_type,
    avg(approved::integer) as approved_item_share,
    case when count(*) filter (item_weight > 0) >= 30 then sum(if(correct, 0, item_weight)) / sum(item_weight) end
        as approved_item_error_rate
from items
group by all
