/*
description = "One row for the fleet. Small groups are sampled whole, and the others share the rest of the budget equally."
inputs = ["scoring_activity"]
keep = "internal"

[columns]
quota = ["count", "The most labels that a group's sample may hold."]
*/
-- What each group from here on could have, were the smaller ones taken whole.
with shares as (
    select
        label_count,
        ($weights_sample_budget - sum(label_count) over smaller + label_count)
            // (count(*) over () - count(*) over smaller + 1) as share
    from scoring_activity
    window smaller as (order by label_count rows unbounded preceding)
)

select
    least(
        greatest(coalesce(max(share) filter (share < label_count), $weights_max_sample), $weights_min_sample),
        $weights_max_sample
    ) as quota
from shares
