/*
description = """The spread of each group's claims: one row per day, and one per alert period where that
is not a day and has enough decisions to be judged."""
inputs = ["verdicts"]
key = ["agent_id", "task_type", "minutes", "starts_at"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
minutes = ["count", "The period's length."]
starts_at = ["timestamp", "Its start. Periods are counted from 1970."]
decisions = "shared"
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
*/
with stamped as (
    select agent_id, task_type, score, 1440 as minutes, epoch_us(decided_at) as micros from verdicts
    union all
    select agent_id, task_type, score, $alerts_period_minutes::integer, epoch_us(decided_at) from verdicts
    where $alerts_period_minutes <> 1440
),

periods as (
    select
        agent_id,
        task_type,
        minutes,
        floor(micros / (minutes * 6e7))::bigint as period,
        list_sort(list(score)) as sorted,
        count(*) as decisions,
        sum(trillionths(score)) / 1e12 / decisions as mean_claim,
        greatest(sum(trillionths(score * score)) / 1e12 / decisions - mean_claim * mean_claim, 0)
            as claim_variance
    from stamped
    where score is not null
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
    end as claim_sample
from periods
