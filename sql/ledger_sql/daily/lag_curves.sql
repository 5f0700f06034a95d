/*
description = """One row per group and lag (in steps of 2%): how soon verdicts come. A young decision
can only show a short lag; the Lynden-Bell estimator undoes that truncation."""
inputs = ["window_decisions", "group_names"]
key = ["agent_id", "task_type", "lag_hours"]
keep = "latest"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
lag_hours = ["number", "The mean lag in this step."]
max_lag_hours = ["number", "The longest lag in this step."]
resolved_count = ["count", "Verdicts in this step."]
resolved_share = ["fraction", "Of the decisions that get a verdict, the share that has it by this lag."]
*/
-- Spans of time are taken in steps that each grow by 2%.
with timed as not materialized (
    select
        group_key,
        resolution_lag_sec as lag,
        floor(50 * ln(1 + lag))::smallint as lag_step,
        floor(50 * ln(1 + (epoch_us($cutoff) - epoch_us(decided_at)) / 1e6))::smallint as age_step
    from window_decisions
    where resolution_lag_sec is not null
),

steps as (
    select
        group_key,
        lag_step as step,
        count(*) as resolved_count,
        sum(floor(lag * 1e6 + 0.5)::bigint) / 3.6e9 / resolved_count as lag_hours,
        max(lag) / 3600 as max_lag_hours
    from timed
    group by all
    union all by name
    -- The first step that these decisions are too young to have reached.
    select group_key, age_step + 1 as step, count(*) as too_young_count from timed group by all
),

-- Truncation may not shrink a risk set below 30, or one old straggler would take all the mass.
risk_sets as (
    select
        *,
        sum(resolved_count) over so_far as resolved_so_far,
        greatest(resolved_so_far - coalesce(sum(too_young_count) over so_far, 0), least(resolved_so_far, 30)) as at_risk
    from steps
    window so_far as (partition by group_key order by step)
    qualify resolved_count is not null
)

-- The product over the longer lags is taken as a sum of whole numbers, to be exact.
select
    *,
    round(exp(coalesce(sum((ln(greatest(1 - resolved_count / at_risk, 1e-300)) * 1e13)::bigint) over (
        partition by group_key order by step desc rows between unbounded preceding and 1 preceding
    ), 0) / 1e13), 12) as resolved_share
from risk_sets
join group_names using (group_key)
