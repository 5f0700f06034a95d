/*
description = """One row per group: how much of its work goes unreviewed, how much can at its tolerance, and what
stands in the way. A decision that is drawn for a spot check counts as reviewed."""
inputs = ["certificates", "current_zones", "decision_evidence", "group_names", "group_settings", "historical_accuracy", "savings"]
key = ["agent_id", "task_type"]
keep = "history"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
decisions = "shared"
tolerance = ["fraction", "The tolerance of the group's loosest open zone, or of its top zone if none is open."]
current_share = ["fraction", "The share that went ahead in the group's last seven days, and that no person has seen since. Null if its log gives neither zones nor draws."]
safe_share = ["fraction", "The share that would go unreviewed at the certified floors of all zones. It is 0 while `held_because` is `unearned` or `retired`; for `stale`, it is the share at the time."]
errors_per_1000 = ["number", "The wrong answers that are expected to go out unreviewed at the certified floors, in 1,000 of the group's decisions."]
top_zone_share = ["fraction", "The share that the highest zone takes at its certified floor, spot checks included."]
possible_share = ["fraction", "What `safe_share` would be with every block lifted, at face value."]
approved_item_share = ["fraction", "Where decisions form items, such as documents: the share of items whose decisions all reach a certified floor."]
approved_item_error_rate = ["fraction", "The share of the approved items that hold an error. Null unless 30 of them are wholly graded."]
blocked_by = ["texts", "The blocks that close or narrow the group's zones."]
held_because = ["text", "`unearned`, `stale` or `retired` if the scorer sends all of the group's work to review, whatever the floors."]
loads_profile = ["boolean", "The group's newest decision names a stored profile, so the next one will apply by itself."]
trust_basis = "shared"
summary = ["text", "The group's answer in words: the floor, the share above it, the spot checks and the errors."]
*/
with zones as (
    select
        *,
        automation_share * (1 - spot_check_rate) as unreviewed_share,
        -- A group that states no score, and is certified whole, has no floor to speak of.
        if(certified_floor < 1 or automation_share < 1,
            printf('from a %sscore of %.12g, ', if(new_formula, 'new ', ''), certified_floor), '')
        || percent(automation_share) || ' of its work is shown to be '
        || printf(if(tolerance_of = 'all', 'wrong in at most %.10g%% of all its decisions', 'at most %.10g%% wrong'), 100 * tolerance)
            as promise
    from certificates
    join current_zones using (agent_id, task_type, zone, tolerance)
    where score = 'shipped'
),

shares as (
    select
        agent_id,
        task_type,
        coalesce(max(tolerance) filter (automation_share > 0), min(tolerance) filter (is_top)) as tolerance,
        min(certified_floor) as lowest_floor,
        sum(automation_share order by zone) as certified,
        sum(unreviewed_share order by zone) as unreviewed,
        sum(unreviewed_share * error_rate order by zone) as errors,
        sum(candidate_share * (1 - spot_check_rate) order by zone) as possible,
        min(automation_share) filter (is_top) as top_share,
        list_sort(list_distinct(flatten(list(blocked_by || narrowed_by)))) as blocks,
        count(profile_version) > 0 as has_profile,
        string_agg(promise, ', and ' order by certified_floor desc) filter (automation_share > 0) as promises
    from zones
    group by all
),

items as (
    select
        group_key,
        bool_and(coalesce(score >= lowest_floor, false) and not held) as approved,
        bool_and(weighted_correct) as correct,
        if(approved, min(weight), 0) as item_weight
    from decision_evidence
    join (from shares join group_names using (agent_id, task_type) where lowest_floor is not null) using (group_key)
    where item is not null
    group by group_key, item
),

approved_items as (
    select
        group_key,
        avg(approved::integer) as approved_item_share,
        if(how_many(item_weight > 0) >= 30, sum(if(correct, 0, item_weight)) / sum(item_weight), null)
            as approved_item_error_rate
    from items
    group by all
),

figures as (
    select
        agent_id, task_type, tolerance, trust_basis, approved_item_share, approved_item_error_rate, promises,
        decision_count as decisions,
        last_week_share as current_share,
        case
            when retired then 'retired'
            when trust_basis <> 'EARNED' then 'unearned'
            when $trust_stale_after_days > 0
                and epoch($cutoff) - epoch(last_graded_decision_at) >= $trust_stale_after_days * 86400 then 'stale'
        end as held_because,
        coalesce(held_because = 'stale', true) as floors_apply,
        round(coalesce(if(floors_apply, unreviewed, 0), 0), 9) as safe_share,
        round(coalesce(if(floors_apply, top_share, 0), 0), 9) as top_zone_share,
        round(coalesce(if(floors_apply, 1000 * errors, 0), 0), 6) as errors_per_1000,
        round(greatest(possible, safe_share), 9) as possible_share,
        round(1 - safe_share / certified, 6) as checked_share,
        coalesce(blocks, []) as blocked_by,
        coalesce(has_profile, false) as loads_profile
    from (select agent_id, task_type, decision_count, trust_basis, last_graded_decision_at from historical_accuracy)
    left join group_names using (agent_id, task_type)
    left join group_settings using (agent_id, task_type)
    left join (select agent_id, task_type, last_week_share from savings) using (agent_id, task_type)
    left join shares using (agent_id, task_type)
    left join approved_items using (group_key)
)

select
    *,
    case
        when tolerance is null then 'No zone lets its work go unreviewed.'
        when safe_share = 0 then printf('None of its work can go unreviewed at a tolerance of %.10g%% wrong.', 100 * tolerance)
        else concat(
            upper(promises[1]), promises[2:], '; ',
            if(checked_share > 0, 'spot checks take ' || percent(checked_share) || ' of that, ', ''),
            'so ', percent(safe_share), if(held_because = 'stale', ' could', ' can'), ' go unreviewed, with ',
            case
                when errors_per_1000 < 0.95 then 'under 1 wrong answer'
                when errors_per_1000 < 1.5 then 'about 1 wrong answer'
                else printf('about %.0f wrong answers', errors_per_1000)
            end,
            ' in 1,000.',
            if(held_because = 'stale', ' That was at the time: its record is now too old, so the scorer holds all of it.', ''),
            if(approved_item_share > 0, concat(
                ' The tolerance is for single decisions: ', percent(approved_item_share), ' of its items pass as a whole, and ',
                coalesce(percent(approved_item_error_rate) || ' of those', 'too few of those are wholly graded to say how many'),
                ' hold an error.'
            ), '')
        )
    end || if($has_lake and not loads_profile, ' This is not in force, as its newest decision names no profile from this lake.', '')
        as summary
from figures
