/*
description = """
All history's sampled outcomes since each group's baseline date, counted by lag, score band and
verdict. One row per source of verdicts, day of decision, zone and profile."""
inputs = ["groups", "sampled_history"]
key = ["agent_id", "task_type", "verifier", "versioned", "decided_on", "zone", "profile_version"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
verifier = ["text", "Who graded."]
versioned = ["boolean", "Whether the verdicts came from a judge with a version."]
decided_on = ["date", "The day of the decisions."]
zone = "shared"
profile_version = ["text", "The profile that the decisions name."]
right_weight = ["number", "The mean, over the right ones, of 1 / the chance of review; 0 for one not drawn."]
wrong_weight = ["number", "The same over the wrong ones."]
square_weight = ["number", "The mean of its square, over all."]
mean_score = ["fraction", "Their mean score."]
cells = ["numbers", "Each is its count × 2^26 + its lag in days × 64 + its score band × 2 + 1 if wrong."]
*/
with outcomes as (
    select
        agent_id,
        task_type,
        verifier,
        versioned,
        zone,
        profile_version,
        draw_weight,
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
        profile_version,
        sum(summable(draw_weight) * correct::integer) / greatest(how_many(correct), 1) as right_weight,
        sum(summable(draw_weight) * (not correct)::integer) / greatest(how_many(not correct), 1) as wrong_weight,
        sum(round(draw_weight * draw_weight * 16)) / 16 / count(*) as square_weight,
        sum(trillionths(score)) / 1e12 / count(*) as mean_score,
        list((1 << 26) + least(lag_days, 65535)::integer * 64 + band * 2 + (not correct)::integer) as singles
    from outcomes
    group by all
)

-- Merging equal cells is slow, and only pays on a busy day.
select
    days.* exclude (singles),
    case when len(singles) <= 500 then list_sort(singles) else list_transform(
        map_entries(list_histogram(singles)), lambda cell: cell.key + ((cell.value::bigint - 1) << 26)
    ) end as cells
from days
join groups using (agent_id, task_type)
where baseline_date is null or decided_on >= baseline_date
