-- What became of the decisions of a period, with those that are alike counted once, and the weights that give each
-- zone's error rate on the decisions that went ahead.
with last_days as (
    select group_key, max(day) as last_day from weighted_decisions where day between $first_day and $last_day group by all
),

alike as (
    select
        group_key, zone, population, judged, stretch, evidence, mature, forced, zone_derived, review_drawn, seen, correct,
        sample_correct, by_person, machine_passed, machine_exact, weight, stands_for, assumed_random,
        drawn_as_logged as drawn,
        not unsampled and not unwatched as sample_speaks,
        day > last_day - 7 as lately,
        review_probability = 1 as always_drawn,
        if(labelled, item, null) as item,
        count(*) as repeats
    from weighted_decisions
    join last_days using (group_key)
    where day between $first_day and $last_day
    group by all
),

policies as (
    select
        group_key,
        budgeted,
        not human_samples or list_contains($verifiers_errors_only::varchar[], 'human') is true as people_complain,
        corrects_judge is true as corrects_judge,
        contradicted is true as contradicted,
        item_correlation,
        few_items_factor
    from settings
    join groups using (agent_id, task_type)
    left join verdict_sources using (agent_id, task_type)
    left join group_items using (agent_id, task_type)
),

marked as (
    select
        *,
        -- A logged draw says more of what happened than a zone that was only derived.
        list_contains($rejecting_zones::varchar[], zone) and not (zone_derived and drawn is not null) as rejected,
        not forced and not rejected and list_contains($acting_zones::varchar[], zone) as automated,
        -- Where people grade nearly all of a zone's undrawn work, they pick none of it. Complaints alone can fill a
        -- thin zone, but they hold no successes.
        sum(if(mature and not review_drawn and seen, repeats, 0)) over own_zone
            >= $verifiers_complete_share * sum(if(mature and not review_drawn, repeats, 0)) over own_zone
            and sum(if(mature and not review_drawn and seen and correct, repeats, 0)) over own_zone > 1 as routine,
        machine_passed is not null and machine_exact and not contradicted as exact
    from alike
    join policies using (group_key)
    window own_zone as (partition by group_key, zone)
),

fates as (
    select
        *,
        -- Under a budget, work that waits for a person is not all drawn.
        automated and drawn is not true or not forced and not rejected and drawn is false and not budgeted as released,
        -- A later sheet may draw what the log did not. Any other look at it came after the fact.
        coalesce(not review_drawn, people_complain) and not routine as seen_afterwards,
        case
            when evidence = 'void' then null
            when released and (seen_afterwards or not seen) then 'ahead'
            when seen then 'reviewed'
            -- Agents act on the zone, so a spot check that is past its time has held nothing back.
            when automated and (drawn and (not mature or always_drawn)) is not true then 'ahead'
            when rejected then 'rejected'
            when list_contains($listed_zones::varchar[], zone) or drawn or forced then 'waiting'
            else 'unplaced'
        end as fate,
        case
            when by_person then sample_correct
            when not correct and (seen or machine_passed is null and evidence <> 'other_judge') then false
            when exact then machine_passed
        end as truth,
        case when not (exact or corrects_judge or by_person) then machine_passed end as judge_word
    from marked
),

-- A decision that went ahead is open unless a machine answers for it. A complaint leaves it open, since the sample's
-- rate already counts such errors.
opened as (
    select
        *,
        (fate = 'ahead' and (machine_passed is null or corrects_judge and not exact)) is true as open,
        open and sample_speaks as reached,
        if(mature, stands_for, 0)::double as standing
    from fates
),

-- Each stratum counts for its open decisions, and not for those that people reviewed. Where a judge saw only a
-- sample, the decisions that it saw stand for the others.
targets as (
    select
        * replace (summable(if(reached and stands_for > 0, 1, 0) + standing * coalesce(
            ratio(sum(if(reached and stands_for = 0, repeats, 0)) over whole, sum(standing * repeats) over whole), 0
        )) as stands_for)
    from opened
    window whole as (partition by population, forced)
),

-- Within a stratum, the verdicts keep their weights in proportion.
reweighted as (
    select
        * replace (summable(weight * coalesce(
            ratio(sum(stands_for * repeats) over stratum, sum(weight * repeats) over stratum), 0
        )) as weight),
        weight > 0 as labelled
    from targets
    window stratum as (partition by population, forced, judged, stretch)
)

select
    group_key, fate, truth, judge_word, open, reached, seen, labelled, lately, assumed_random,
    judged, stands_for, weight, repeats,
    dense_rank() over (order by group_key, zone) - 1 as set_number,
    sample_correct is false as wrong,
    zone_derived and drawn is null as unrouted,
    sum(weight * repeats) over (partition by group_key, zone, item) - weight as others_weight,
    shared_variance(weight, if(item is null, 0, others_weight), item_correlation, few_items_factor) as shared
from reweighted
