/*
description = """The spread of each group's claims: one row per day, and one per alert period where that
is not a day and has enough decisions to be judged."""
inputs = ["verdicts", "config_zones"]
key = ["agent_id", "task_type", "minutes", "starts_at"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
minutes = ["count", "The period's length."]
starts_at = ["timestamp", "Its start. Periods are counted from 1970."]
decisions = "shared"
abstained_count = "shared"
mean_claim = ["fraction", "The mean claim."]
claim_variance = ["number", "The variance of the claims."]
min_claim = ["fraction", "The lowest."]
p05_claim = ["fraction", "The 5th percentile."]
p25_claim = ["fraction", "The 25th."]
median_claim = ["fraction", "The 50th."]
p75_claim = ["fraction", "The 75th."]
p95_claim = ["fraction", "The 95th."]
max_claim = ["fraction", "The highest."]
claim_sample = ["numbers", "The claims; where there are more than 25, that many evenly spaced quantiles."]
below_floor_count = ["count", "Claims under the floor of the lowest automated zone."]
logged_zone_count = ["count", "Decisions that logged a zone."]
escalated_count = ["count", "Of those, the ones in a zone that is not automated."]
zones = ["texts", "The zones, by name."]
zone_counts = ["numbers", "The decisions in each."]
*/
with policy as (
    select
        coalesce(min(floor) filter (tolerance is not null), 2) as review_floor,
        coalesce(list(name) filter (tolerance is null), []) as manual_zones
    from config_zones
),

by_zone as (
    select
        agent_id,
        task_type,
        minutes,
        floor(epoch_us(decided_at) / (minutes * 6e7))::bigint as period,
        zone,
        count(*) as n,
        how_many(score is not null and not zone_derived) as logged_count,
        list(score) filter (score is not null) as scores,
        sum(trillionths(score)) as score_sum,
        sum(trillionths(score * score)) as square_sum,
        how_many(score < (select review_floor from policy)) as below_floor_count
    from verdicts, (select 1440 as minutes union select $alerts_period_minutes::integer)
    group by all
),

periods as (
    select
        agent_id,
        task_type,
        minutes,
        period,
        list_sort(flatten(list(scores))) as sorted,
        len(sorted) as decisions,
        sum(n) - decisions as abstained_count,
        ratio(sum(score_sum) / 1e12, decisions) as mean_claim,
        greatest(ratio(sum(square_sum) / 1e12, decisions) - mean_claim * mean_claim, 0) as claim_variance,
        sum(below_floor_count) as below_floor_count,
        sum(logged_count) as logged_zone_count,
        sum(if(list_contains(manual_zones, zone), logged_count, 0)) as escalated_count,
        list_sort(list({zone: zone, n: len(scores)}) filter (scores is not null)) as zone_parts
    from by_zone, policy
    group by agent_id, task_type, minutes, period
    having minutes = 1440 or decisions >= $alerts_min_decisions
)

select
    *,
    make_timestamptz(period * minutes * 60000000) as starts_at,
    -- A percentile is the lowest claim that so many of them do not exceed.
    sorted[1] as min_claim,
    sorted[(decisions * 5 + 99) // 100] as p05_claim,
    sorted[(decisions * 25 + 99) // 100] as p25_claim,
    sorted[(decisions * 50 + 99) // 100] as median_claim,
    sorted[(decisions * 75 + 99) // 100] as p75_claim,
    sorted[(decisions * 95 + 99) // 100] as p95_claim,
    sorted[-1] as max_claim,
    case when decisions <= 25 then sorted
        else list_select(sorted, list_transform(range(25), lambda i: (2 * i + 1) * decisions // 50 + 1))
    end as claim_sample,
    list_transform(zone_parts, lambda part: part.zone) as zones,
    list_transform(zone_parts, lambda part: part.n) as zone_counts
from periods
