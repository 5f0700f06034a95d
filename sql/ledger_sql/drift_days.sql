/*
description = "The rows of `drift_counts` for the decisions that the build sees, whatever the baseline date."
inputs = ["sampled_history"]
keep = "view"
*/
with outcomes as (
    select
        agent_id,
        task_type,
        downstream_samples,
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
        downstream_samples,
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
