/*
description = """One row per scored decision of a record: whether it was drawn for review, with what chance, and
what a certificate makes of its verdicts. Logged draws, sheets, declared samples and graded files all meet here."""
inputs = ["scored_decisions", "group_names", "groups", "group_settings", "current_zones", "verdict_sources", "resolution_lag"]
keep = "internal"
by_shard = true
row_level = true

[columns]
day = ["integer", "The decision's day, in days since 1970; 0 if it is undated."]
held = ["boolean", "The scorer sends the decision to review, whatever its score."]
state = ["integer", "The code of the decision's `evidence_state`."]
face_state = ["integer", "The code of the decision's state at face value: the latest verdict is believed, and a blank is left out."]
verdict = ["integer", "The code of the state that the decision has, or would have, in the review queue."]
chance = ["fraction", "The decision's chance of being drawn. NaN where the core must estimate it, and 0 in a backlog."]
judged = ["integer", "1 if a judge passed the decision, 2 if one failed it, and else 0."]
doubt = ["integer", "The code of the decision's `evidence_doubt`, which says why `face_state` differs."]
promised = ["fraction", "The spot checks that the decision should have brought by now."]
*/
with strictest as (
    select agent_id, task_type, min(tolerance) as tolerance from current_zones group by all
),

rules as materialized (
    select
        group_key,
        coalesce(strictest.tolerance, 0.999) as tolerance,
        random_sample,
        harmless_voids,
        human_samples,
        downstream_samples,
        monitor_samples,
        not coalesce(contradicted, false) as trusts_exact,
        rests_on is not distinct from 'judge' as rests_on_judge,
        rests_on is not distinct from 'exact' as rests_on_exact,
        $cutoff - to_seconds(3600 * greatest(maturity_hours, people_lag_hours, 0)) as mature_until,
        $cutoff - to_seconds(3600 * greatest(2 * p95_lag_hours, 7 * 24)) as overdue_until
    from group_names
    join groups using (agent_id, task_type)
    join group_settings using (agent_id, task_type)
    join resolution_lag using (agent_id, task_type)
    left join strictest using (agent_id, task_type)
    left join verdict_sources using (agent_id, task_type)
),

-- Only people and exact checks can pass a decision. An error stands whoever reported it, except a judge.
verdicts as (
    select
        *,
        if(undated, 0, greatest(day - date '1970-01-01', 1))::integer as day_number,
        if(machine_is_monitor, monitor_samples, downstream_samples) as machine_samples,
        cleared
            or human_samples and (person_right or person_wrong)
            or trusts_exact and coalesce(machine_samples, false) and (exact_right or exact_wrong)
            or voided as graded,
        not cleared and (
            person_wrong or reported or voided and not harmless_voids or trusts_exact and exact_wrong
            or coalesce(not machine_correct and not machine_samples, false)
        ) as wrong,
        coalesce(due_at >= $due_until, false)
            or voided and not wrong and not cleared as left_out,
        undated or decided_at <= mature_until as mature,
        random_sample and (review_drawn is null or rests_on_exact) as declared,
        sheet is not null as queued
    from scored_decisions
    join rules using (group_key)
),

days as (
    select
        group_key,
        zone_number,
        day_number,
        count(*) filter (queued and graded) as queued_count,
        count(*) filter (graded) as usable_count,
        count(*) filter (set_aside and not graded) as set_aside_count,
        count(*) filter (not queued and not declared and review_drawn is not false) as draws,
        count(*) filter (not queued and not declared and review_drawn is not false and (graded or set_aside)) as graded_draws,
        count(*) filter (mature and not queued and review_drawn is not false) as mature_draws,
        count(*) filter (mature and not queued and review_drawn is not false and (graded or set_aside)) as mature_graded,
        count(*) filter (mature and not queued and not review_drawn) as undrawn,
        count(*) filter (mature and not queued and not review_drawn and (graded or set_aside)) as graded_undrawn
    from verdicts
    where not left_out
    group by all
),

-- Days are taken in blocks of twenty draws, and in runs between the days that have a verdict.
blocks as (
    select
        *,
        if(day_number = 0, -1, (sum(if(day_number = 0, 0, draws)) over earlier - draws) // 20) as block,
        count(*) filter (graded_draws > 0) over earlier as run
    from days
    window earlier as (partition by group_key, zone_number order by day_number)
),

-- Draws that people never reached are a backlog, and not errors that they hid.
backlogs as (
    select
        *,
        2 * sum(graded_draws) over own_block < sum(draws) over own_block
            or graded_draws = 0 and sum(draws) filter (graded_draws = 0) over own_run >= 10 as unreached
    from blocks
    window
        own_block as (partition by group_key, zone_number, block),
        own_run as (partition by group_key, zone_number, run)
),

day_rules as materialized (
    select
        group_key,
        zone_number,
        day_number,
        unreached,
        sum(queued_count) over whole >= 50 as has_queue,
        -- Where undrawn work is graded as fully as drawn work, the draw does not matter.
        coalesce(ratio(sum(graded_undrawn) over whole, sum(undrawn) over whole) >= greatest(
            ratio(sum(mature_graded) over whole, sum(mature_draws) over whole) - 0.01, 0.9
        ), false) as all_graded,
        -- A reviewer who is set aside thins the sample.
        coalesce(ratio(sum(usable_count) over own_zone, sum(usable_count + set_aside_count) over own_zone), 1)
            as usable_share
    from backlogs
    window whole as (partition by group_key), own_zone as (partition by group_key, zone_number)
),

-- Draws with many blanks can prove nothing, so once there is a queue they must not spoil it.
-- They are kept from the lowest score from which they are complete.
complete as (
    select group_key, coalesce(min(percent) filter (graded_share >= $verifiers_complete_share), 101) as kept_from
    from (
        select
            group_key,
            floor(100 * coalesce(score, 0)) as percent,
            sum(count(*) filter (graded or set_aside)) over higher / sum(count(*)) over higher as graded_share
        from verdicts
        semi join (from day_rules where has_queue and not unreached) using (group_key, zone_number, day_number)
        where mature and not queued and not left_out and review_drawn is not false
        group by group_key, percent
        window higher as (partition by group_key order by percent desc)
    )
    group by all
),

-- A decision that is `certain` was drawn whatever the log says.
draws as (
    select
        *,
        queued and not as_logged or all_graded and not declared and not queued or review_drawn is null and not declared
            as certain,
        declared and not queued as in_declared_sample,
        not queued and not declared and (unreached or coalesce(100 * coalesce(score, 0) < kept_from, false))
            as in_backlog,
        case
            when left_out or set_aside and not graded and queued then state('not_yet')
            when wrong then state('wrong')
            when graded then state('right')
            else state('pending')
        end as verdict
    from verdicts
    left join day_rules using (group_key, zone_number, day_number)
    left join complete using (group_key)
),

states as (
    select
        *,
        not (set_aside and not graded) and not in_backlog
            and (certain or if(in_declared_sample, graded_itself or voided, review_drawn)) as drawn,
        case
            when verdict = state('not_yet') or in_declared_sample and not mature then state('not_yet')
            when not drawn then if(wrong, state('reported'), state('undrawn'))
            when verdict = state('pending') and not queued and not undated and decided_at <= overdue_until
                then state('wrong')
            else verdict
        end as state
    from draws
),

doubts as (
    select
        *,
        case
            when in_backlog and graded and not left_out then doubt('unused')
            when verdict = state('pending') and not queued and drawn and (undated or state = state('wrong'))
                then doubt('blank')
            when graded and sample_correct is not false and (state = state('wrong') or state = state('reported'))
                then doubt('hidden')
            else doubt('none')
        end as doubt
    from states
)

select
    group_key, decision_key, score, score_in_force, held_under, item, weight, weighted_correct,
    sheet, sheet_day, listed_on, queue_lot, state, verdict, doubt,
    day_number as day,
    held_under > tolerance as held,
    case
        when in_backlog then 0
        when certain then if(queued, 1, coalesce(usable_share, 1))
        when in_declared_sample then 'nan'::double
        else coalesce(review_probability * coalesce(usable_share, 1), 'nan'::double)
    end as chance,
    case
        when state = state('not_yet') then state
        when rests_on_judge or doubt = doubt('unused') then
            case sample_correct when true then state('right') when false then state('wrong') else state('undrawn') end
        when doubt = doubt('none') then state
        when not drawn then state('undrawn')
        when doubt = doubt('hidden') and sample_correct then state('right')
        else state('not_yet')
    end as face_state,
    coalesce(if(machine_samples and not (machine_exact and trusts_exact), 2 - machine_correct::tinyint, 0), 0)::tinyint
        as judged,
    if(mature and not undated and not left_out, least(coalesce(review_probability, 1), 0.1), 0) as promised
from doubts
