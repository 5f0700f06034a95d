/*
description = "One row per group and source: the outcomes that name a decision."
inputs = ["outcomes", "group_names"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
source = ["text", "The source."]
matched_count = ["count", "The outcomes whose decision is there by the end of the day."]
early_count = ["count", "The matched outcomes that are timed before their decision."]
misdated_count = ["count", "The outcomes that are set aside for being timed over a day before their decision."]
wrong_count = ["count", "The matched outcomes that say `wrong`."]
recent_wrong_count = ["count", "The matched outcomes that say `wrong`, and whose decision and verdict are both in the window."]
*/
with timed as (
    select *, known_at < $cutoff as matched, matched and not correct as wrong
    from outcomes
    where not shared and decided_at < $cutoff
),

counts as (
    select
        group_key,
        source,
        how_many(matched) as matched_count,
        how_many(matched and timed.timed and not undated and known_at < decided_at) as early_count,
        how_many(misdated) as misdated_count,
        how_many(wrong) as wrong_count,
        how_many(wrong and (undated or decided_at >= $window_start) and known_at >= $window_start) as recent_wrong_count
    from timed
    group by all
)

select * from counts join group_names using (group_key)
