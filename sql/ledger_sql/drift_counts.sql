/*
description = """
All history's sampled outcomes since each group's baseline date, counted by lag, score band and
verdict. One row per source of verdicts, day of decision and zone."""
inputs = ["groups", "sampled_history"]
key = ["agent_id", "task_type", "verifier", "versioned", "decided_on", "zone"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
verifier = ["text", "Who graded."]
versioned = ["boolean", "Whether the verdicts came from a judge with a version."]
decided_on = ["date", "The day of the decisions."]
zone = "shared"
mean_score = ["fraction", "Their mean score."]
cells = ["numbers", "Each cell's lag in days × 64 + its score band × 2 + 1 if wrong."]
counts = ["numbers", "The outcomes in each cell."]
*/
with outcomes as (
    select
        agent_id,
        task_type,
        verifier,
        versioned,
        zone,
        score,
        utc_day(decided_at) as decided_on,
        case when lag_sec is null then 0 else greatest(utc_day(known_at) - decided_on, 0) end
            as lag_days,
        -- Bands 0.4 wide on the logit, from a score of 0.08 to one of 0.9993. The odds of an error
        -- can then differ by no more than half within a band.
        floor(ln(least(greatest(score / (1.0000001 - score), 0.1), 1000)) / 0.4)::integer + 6
            as band,
        correct
    from sampled_history
),

days as (
    select
        agent_id,
        task_type,
        verifier,
        versioned,
        decided_on,
        zone,
        sum(trillionths(score)) / 1e12 / count(*) as mean_score,
        histogram((lag_days * 64 + band * 2 + (not correct)::integer)::integer) as cell_counts
    from outcomes
    group by all
)

select days.*, map_keys(cell_counts) as cells, map_values(cell_counts) as counts
from days
join groups using (agent_id, task_type)
where baseline_date is null or decided_on >= baseline_date
