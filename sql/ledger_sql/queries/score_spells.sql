-- One row per group and open alert on its claims: the worst recent period, and the first day of the
-- spell. A spell is a run of judged days that each had a period in which the test failed.
with judged as (
    select
        * exclude (percentiles, claim_sample),
        percentiles[5] as p95_claim,
        max(starts_at) over own as newest,
        -- A day that has not ended tells little, so the one before it stays in view.
        arg_max(claim_count, starts_at) over own < median(claim_count) over own / 2 as unfinished,
        -- The 24 hours that the newest period ends can alert, so that each night sees all since the one before.
        starts_at > newest - to_minutes(1440 + if(unfinished, minutes, 0))
            and $window_end - utc_day(newest + to_minutes(minutes)) < $alerts_idle_days - 1 as recent
    from score_periods
    where minutes = $alerts_period_minutes and claim_count >= $alerts_min_decisions
    window own as (partition by agent_id, task_type)
),

tests as (
    select *, 'low_confidence' as kind, mean_claim < $alerts_low_mean as failed, -mean_claim as badness from judged
    union all
    select *, 'confidence_collapse', p95_claim < $alerts_collapse_p95, -p95_claim from judged
    union all
    select
        *,
        'constant_confidence',
        max_claim - min_claim < $alerts_constant_range * greatest(4 * mean_claim * (1 - mean_claim), 1e-12),
        claim_count
    from judged
),

marked as (
    select *, bool_or(failed) over (partition by agent_id, task_type, kind, day) as failed_day
    from tests
    semi join (from tests where failed and recent) using (agent_id, task_type, kind)
),

numbered as (
    select *, count_if(not failed_day) over (partition by agent_id, task_type, kind order by day) as spell
    from marked
    qualify failed
),

spells as (
    select
        *,
        min(day) over whole as since,
        sum(claim_count) over whole as spell_claims,
        sum(summable(claim_count * ($alerts_low_mean - mean_claim))) over whole as shortfall,
        sum(summable(claim_count * claim_variance)) over whole as spell_variance
    from numbered
    window whole as (partition by agent_id, task_type, kind, spell)
    qualify row_number() over (
        partition by agent_id, task_type, kind order by spell desc, recent desc, badness desc, starts_at
    ) = 1
),

-- How often a group that now gives one score gave it before.
habits as (
    select agent_id, task_type, kind, avg((claim between min_claim and max_claim)::integer) as usual_share
    from spells
    join (select agent_id, task_type, day, unnest(claim_sample) as claim from score_periods where minutes = 1440) earlier
        using (agent_id, task_type)
    where kind = 'constant_confidence' and earlier.day < since
    group by all
)

select spells.*, first_day is not null as dated
from spells
join groups using (agent_id, task_type)
left join habits using (agent_id, task_type, kind)
where case kind
    -- A mean that hovers at the level dips under it by chance, so it must be two standard errors under.
    when 'low_confidence' then shortfall > 2 * sqrt(spell_variance)
    -- An agent that mostly gives one score is constant for a while by chance.
    when 'constant_confidence' then coalesce(usual_share = 1 or pow(usual_share, spell_claims) < 1e-4, true)
    else true
end
