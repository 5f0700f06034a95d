/*
description = "One row per group and day: the spread of its claims, and where they went."
inputs = ["score_periods", "daily_zones", "calibrator_segments", "historical_accuracy", "config_zones"]
key = ["agent_id", "task_type", "day"]
keep = "latest"

[columns]
agent_id = "shared"
task_type = "shared"
day = ["date", "The day of the decisions; for undated ones, the day on which they were read."]
decisions = "shared"
abstained_count = "shared"
mean_claim = ["fraction", "The mean claim."]
p05_claim = ["fraction", "The 5th percentile of the claims."]
p25_claim = ["fraction", "The 25th percentile of the claims."]
median_claim = ["fraction", "The median claim."]
p75_claim = ["fraction", "The 75th percentile of the claims."]
p95_claim = ["fraction", "The 95th percentile of the claims."]
below_floor_count = ["count", "Claims under the floor of the config's lowest automated zone."]
below_floor_share = ["fraction", "`below_floor_count` as a share of the decisions."]
logged_zone_count = ["count", "Decisions that logged a zone."]
escalated_count = ["count", "Decisions that logged a zone of the config that is not automated."]
escalated_share = ["fraction", "`escalated_count` as a share of `logged_zone_count`. Null where no zone was logged."]
zones = ["texts", "The day's zones, logged or derived."]
zone_shares = ["numbers", "The share of the decisions in each of `zones`."]
expected_accuracy = ["fraction", "The mean calibrated score, from 25 quantiles on a busier day."]
trust_basis = "shared"
*/
with days as (
    select
        agent_id,
        task_type,
        day,
        sum(columns('^(decisions|abstained_count|below_floor_count|logged_zone_count)$')),
        total(if(name is not null and tolerance is null, logged_zone_count, 0)) as escalated_count,
        list_sort(list({zone: zone, size: decisions}) filter (zone is not null)) as by_zone
    from daily_zones
    left join config_zones on name = zone
    where decisions is not null
    group by all
),

claims as (from score_periods where minutes = 1440),

origins as (select distinct agent_id, task_type, origin from calibrator_segments),

calibrated as (
    select agent_id, task_type, day, avg(summable(y + slope * (claim - x))) as mean_calibrated
    from (select day, origin as own_origin, unnest(claim_sample) as claim from claims join origins using (agent_id, task_type))
    asof join calibrator_segments on own_origin + claim >= place
    group by all
)

select
    days.*,
    mean_claim,
    percentiles[1] as p05_claim,
    percentiles[2] as p25_claim,
    percentiles[3] as median_claim,
    percentiles[4] as p75_claim,
    percentiles[5] as p95_claim,
    ratio(below_floor_count, decisions) as below_floor_share,
    ratio(escalated_count, logged_zone_count) as escalated_share,
    coalesce([each.zone for each in by_zone], []) as zones,
    coalesce([each.size / decisions for each in by_zone], []) as zone_shares,
    -- With nothing graded, the mean score is only the agent's own word.
    if(graded_count > 0, mean_calibrated, null) as expected_accuracy,
    trust_basis
from days
join (select agent_id, task_type, graded_count, trust_basis from historical_accuracy) using (agent_id, task_type)
left join claims using (agent_id, task_type, day)
left join calibrated using (agent_id, task_type, day)
