/*
description = """One row per group and zone with a tolerance: the lowest floor at which the zone's error
rate is shown to be within it. Where the profile changes the formula, the certified figures are for
the new score, and the current ones for the old. Held slices are in no zone."""
inputs = ["certificates", "current_zones", "score_counts", "group_names", "group_items", "scoring_activity", "historical_accuracy"]
key = ["agent_id", "task_type", "zone"]
keep = "history"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
zone = "shared"
tolerance = ["fraction", "The highest tolerated error rate."]
tolerance_of = ["text", "`zone`, or `all` where the zone's errors count against all of the group's decisions."]
current_floor = ["fraction", "The floor in the profile that decisions name, or else in the config; null when that profile closes the zone."]
current_share = ["fraction", "The share of decisions in the zone at the current floors."]
current_error_rate = ["fraction", "The corrected error rate of the zone at the current floors."]
current_error_low = ["fraction", "The lower end of the 95% interval of `current_error_rate`."]
current_graded_count = ["count", "The verdicts behind `current_error_rate`."]
certified_floor = ["fraction", "The floor that the profile ships; null when none is certified."]
automation_share = ["fraction", "The share of decisions in the zone at the certified floors."]
error_rate = ["fraction", "The error rate to expect in the zone at the certified floors, on recent work."]
graded_count = ["count", "The verdicts behind `error_rate`."]
candidate_floor = ["fraction", "The floor that the verdicts would support at face value. With nothing in the way it is `certified_floor`."]
candidate_share = ["fraction", "The share of decisions in the zone at the candidate floors."]
blocked_by = ["texts", "What keeps the zone closed, by the names on the page Certificates. Empty if nothing does but the verdicts themselves."]
narrowed_by = ["texts", "The reasons, named as in `blocked_by`, that leave the zone open at a higher floor than it would have."]
blocked_since = ["date", "The day on which the errors, the stop or the change in scores closed the zone."]
remedy = ["text", "Why the zone is closed or narrowed, and what would lift that, in sentences."]
labels_needed = ["count", "About how many more verdicts, where the planner puts them, would open the zone; under `unchecked_judge`, people's checks. Null with under 100 verdicts, or if no number would do."]
labels_needed_low = ["count", "The low end of the likely range of `labels_needed`: a quarter of it."]
labels_needed_high = ["count", "The high end of the likely range of `labels_needed`: four times it."]
decisions_needed = ["count", "About how many more decisions must be logged before there are `labels_needed` to grade at those scores."]
ungraded_count = ["count", "The decisions that people could still grade."]
in_use = ["boolean", "Work really goes to the zone, as far as the group's newest decisions show; never for an undated log with no zones. If not, `moved_share` and the changes start from reviewing that work."]
moved_share = ["fraction", "The share of decisions that the certified floors move up into this zone, or down out of it."]
review_change = ["number", "The change in reviews per decision from the moves into and out of this zone."]
missed_error_change = ["number", "The change in wrong answers that nobody reviews, per decision, from those moves."]
weekly_decisions = ["count", "The group's decisions in the window's last seven days; null when undated."]
new_formula = ["boolean", "`certified_floor` is on a score made with other weights than `current_floor`."]
profile_version = ["text", "The stored profile that `current_floor` is from."]
trust_basis = "shared"
reason = ["text", "Why no floor is certified."]
*/
with zones as (
    select
        *,
        if(in_use, current_floor, null) as used_floor,
        coalesce(certified_floor, if(tolerance is null or $scorer_waive_certification, configured_floor, null))
            as next_floor
    from current_zones
    join group_names using (agent_id, task_type)
    left join (select * exclude (score, tolerance) from certificates where score = 'shipped' and is_own)
        using (agent_id, task_type, zone)
),

-- A zone runs from its floor to the lowest floor above it.
ranges as (
    select
        group_key, zone_number, review_rate, current_floor, used_floor, next_floor,
        coalesce(min(current_floor) over higher, 'inf') as current_ceiling,
        coalesce(min(used_floor) over higher, 'inf') as used_ceiling,
        coalesce(min(next_floor) over higher, 'inf') as next_ceiling
    from zones
    window higher as (partition by group_key order by zone_number rows between 1 following and unbounded following)
),

-- The zone that each score is in by the current floors, by those in use, and by the next ones.
moves as (
    select
        counts.group_key,
        own.zone_number as current_zone,
        used.zone_number as before,
        next.zone_number as after,
        coalesce(next.review_rate, 1) - coalesce(used.review_rate, 1) as change,
        sum(decisions) as decisions,
        sum(graded_count) as graded_count,
        sum(weight_sum) as weight_sum,
        sum(weighted_errors) as weighted_errors,
        sum(weight_sq_sum) as weight_sq_sum
    from score_counts as counts
    left join ranges as own on own.group_key = counts.group_key
        and score_in_force >= own.current_floor and score_in_force < own.current_ceiling
    left join ranges as used on used.group_key = counts.group_key
        and score_in_force >= used.used_floor and score_in_force < used.used_ceiling
    left join ranges as next on next.group_key = counts.group_key
        and score >= next.next_floor and score < next.next_ceiling
    group by all
),

totals as (
    select group_key, sum(decisions) as decisions, sum(graded_count) > 0 as graded from moves group by all
),

current_work as (
    select
        group_key,
        current_zone as zone_number,
        sum(decisions) as current_decisions,
        sum(graded_count) as current_graded_count,
        ratio(sum(weighted_errors), sum(weight_sum)) as current_error_rate,
        kish_size(sum(weight_sum), sum(weight_sq_sum)) as current_size
    from moves
    group by all
),

-- A move belongs to the higher of its two zones. Work with no verdict errs like the rest that moves.
effects as (
    select
        group_key,
        greatest(before, after) as zone_number,
        sum(decisions) as moved,
        sum(summable(change * decisions)) as more_reviews,
        if(bool_and(change = 0 or error_rate is not null), -sum(summable(change * decisions * coalesce(error_rate, 0))), null)
            as more_missed
    from (
        select
            *,
            coalesce(
                ratio(weighted_errors, weight_sum),
                ratio(sum(weighted_errors) over moving, sum(weight_sum) over moving)
            ) as error_rate
        from moves
        where before is distinct from after
        window moving as (partition by group_key, greatest(before, after))
    )
    group by all
)

select
    zones.*,
    coalesce(current_decisions, 0) / totals.decisions as current_share,
    current_error_rate,
    wilson_end(current_error_rate, current_size / coalesce(dispersion, 1), -1) as current_error_low,
    coalesce(current_graded_count, 0) as current_graded_count,
    ceil(zones.labels_needed / 4) as labels_needed_low,
    4 * zones.labels_needed as labels_needed_high,
    if(graded, coalesce(moved, 0) / totals.decisions, null) as moved_share,
    if(graded, coalesce(more_reviews, 0) / totals.decisions, null) as review_change,
    if(graded, if(moved is null, 0, more_missed) / totals.decisions, null) as missed_error_change,
    weekly_decisions,
    trust_basis
from zones
join historical_accuracy using (agent_id, task_type)
left join scoring_activity using (agent_id, task_type)
left join group_items using (agent_id, task_type)
left join totals using (group_key)
left join current_work using (group_key, zone_number)
left join effects using (group_key, zone_number)
where tolerance is not null
