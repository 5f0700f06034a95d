/*
description = """One row per group and lag (in steps of 2%): how soon verdicts come. A young decision
can only show a short lag; the Lynden-Bell estimator undoes that truncation."""
inputs = ["verdicts"]
key = ["agent_id", "task_type", "lag_hours"]
keep = "latest"

[columns]
agent_id = "shared"
task_type = "shared"
lag_hours = ["number", "The mean lag in this step."]
max_lag_hours = ["number", "The longest."]
resolved_count = ["count", "Verdicts in this step."]
resolved_share = ["fraction", "Of the decisions that get a verdict, the share that has it by this lag."]
*/
with stepped as not materialized (
    select
        agent_id,
        task_type,
        resolution_lag_sec,
        floor(50 * ln(1 + resolution_lag_sec))::integer as lag_step,
        -- The first step that the decision is too young to have reached.
        floor(50 * ln(1 + (epoch_us($cutoff::timestamptz) - epoch_us(decided_at)) / 1e6))::integer + 1 as age_step
    from verdicts
    where resolution_lag_sec is not null
),

histograms as (
    select
        agent_id,
        task_type,
        coalesce(lag_step, age_step) as step,
        lag_step is not null as is_lag,
        count(*) as n,
        sum((resolution_lag_sec * 1e6)::bigint) / count(*) / 3.6e9 as lag_hours,
        max(resolution_lag_sec) / 3600 as max_lag_hours
    from stepped
    group by grouping sets ((agent_id, task_type, lag_step), (agent_id, task_type, age_step))
),

risk_sets as (
    select
        *,
        sum(if(is_lag, n, 0)) over so_far as resolved_so_far,
        sum(if(is_lag, n, -n)) over so_far as at_risk
    from histograms
    window so_far as (partition by agent_id, task_type order by step, is_lag rows unbounded preceding)
    qualify is_lag
)

select
    agent_id,
    task_type,
    lag_hours,
    max_lag_hours,
    n as resolved_count,
    -- Truncation may not shrink a risk set below 30, or one old straggler would take all the mass.
    -- The product is taken as a sum of whole numbers, which does not depend on their order.
    coalesce(round(exp(sum(
        (ln(greatest(1 - n / greatest(at_risk, least(resolved_so_far, 30)), 1e-300)) * 1e15)::bigint
    ) over (
        partition by agent_id, task_type order by step desc rows between unbounded preceding and 1 preceding
    ) / 1e15), 12), 1) as resolved_share
from risk_sets
