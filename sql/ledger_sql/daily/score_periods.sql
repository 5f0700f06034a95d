/*
description = """The spread of each group's claims: one row per day, and one per alert period where that
is not a day and has enough decisions to be judged."""
inputs = ["window_decisions", "group_names"]
key = ["agent_id", "task_type", "minutes", "starts_at"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
minutes = ["count", "The length of the period."]
starts_at = ["timestamp", "The start of the period. Periods are counted from 1970."]
day = ["date", "The day on which the period starts."]
claim_count = ["count", "The decisions that state a claim."]
mean_claim = ["fraction", "The mean claim."]
claim_variance = ["number", "The variance of the claims."]
min_claim = ["fraction", "The lowest claim."]
max_claim = ["fraction", "The highest claim."]
percentiles = ["numbers", "The 5th, 25th, 50th, 75th and 95th percentiles of the claims."]
claim_sample = ["numbers", "The claims; where there are more than 25, that many evenly spaced quantiles."]
*/
with periods as (
    select
        group_key,
        minutes,
        floor(epoch_us(decided_at) / (minutes * 6e7))::bigint as period,
        count(*) as claim_count,
        list_sort(list(score)) as claims
    from window_decisions
    cross join (select 1440 as minutes union select $alerts_period_minutes)
    where claimed
    group by all
    having minutes = 1440 or claim_count >= $alerts_min_decisions
)

-- A percentile is the lowest claim that so many of the claims do not exceed.
select
    *,
    make_timestamptz(period * minutes * 60000000) as starts_at,
    utc_day(starts_at) as day,
    round(list_avg(claims), 12) as mean_claim,
    list_var_pop(claims) as claim_variance,
    claims[1] as min_claim,
    claims[-1] as max_claim,
    list_select(claims, [(claim_count * points + 99) // 100 for points in [5, 25, 50, 75, 95]]) as percentiles,
    if(claim_count <= 25, claims, list_select(claims, [(2 * place + 1) * claim_count // 50 + 1 for place in range(25)]))
        as claim_sample
from periods
join group_names using (group_key)
