/*
description = "One row per group and zone with a tolerance: how much of it the next profile draws for review."
inputs = ["current_zones", "certificates"]
key = ["agent_id", "task_type", "zone"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
zone = "shared"
review_rate = ["fraction", "The zone's review rate, or under `reviews_per_day` the chance that the plan gives it."]
*/
select agent_id, task_type, zone, coalesce(review_plan[if(zone = top_zone, 3, 2)], review_rate) as review_rate
from current_zones
left join (
    select agent_id, task_type, zone as top_zone, review_plan
    from certificates
    where is_top and is_own and score = 'shipped'
) using (agent_id, task_type)
where tolerance is not null
