-- Each row of `stratum_counts` with what its verdicts stand for, and what nobody can vouch for. Within a stratum,
-- being graded is taken to be chance, and the weights of its verdicts sum to its mature decisions.
with verifier_weights as (
    select
        *,
        summable(case
            when unwatched then null
            when evidence = 'human' then $verifiers_human_weight
            when evidence = 'downstream' then $verifiers_downstream_weight
            when evidence = 'monitor' then $verifiers_monitor_weight
            -- Where nearly everything is graded, the choice of what to review hardly selects.
            when evidence = 'hand_picked' and ratio(
                sum(if(evidence = 'hand_picked', mature_count, sampled_count)) over stratum,
                sum(gradable_count) over stratum
            ) >= $verifiers_complete_share then $verifiers_human_weight
        end) as verifier_weight
    from stratum_counts
    window stratum as (partition by population, judged, stretch)
),

votes as (
    select
        *,
        coalesce(verifier_weight, 0) * mature_count as votes,
        coalesce(verifier_weight, 0) * settled_count as settled_votes,
        if(verifier_weight is null, 0, mature_count) as labels
    from verifier_weights
),

totals as (
    select
        *,
        sum(mature_count) over stratum as stratum_size,
        sum(votes) over stratum as stratum_votes,
        sum(settled_votes) over stratum as stratum_settled_votes,
        sum(labels) over stratum as stratum_labels,
        sum(draw_logged_count) over stratum > 0 as draw_logged,
        round(sum(promised) over stratum, 9) as stratum_promise,
        sum(votes) over whole as population_votes,
        sum(settled_votes) over whole as population_settled_votes,
        sum(if(judged = 0, votes, 0)) over whole as unjudged_votes,
        ratio(sum(mature_count) over whole, sum(if(judged = 0, 0, mature_count)) over whole) as size_per_judged,
        ratio(sum(labels) over own_group, sum(mature_count) over own_group) as usual_rate
    from votes
    window
        stratum as (partition by population, judged, stretch),
        whole as (partition by population),
        own_group as (partition by group_key)
),

reach as (
    select
        *,
        -- A judge may see only a sample, and people only some of that. The judged then stand for the rest.
        unjudged_votes = 0 and population_votes > 0 as two_phase,
        case when not two_phase then 1 when judged = 0 then 0 else coalesce(size_per_judged, 0) end as scale,
        if(review_band = 1, stratum_size * coalesce(usual_rate, 0), stratum_promise) as expected_labels,
        -- A stratum that should have had five labels does not lack them by chance.
        stratum_votes = 0 and scale > 0 and (expected_labels >= 5 or review_band = -9999) as unreached,
        summable(if(unreached or unwatched, 0, scale)) as stands_for
    from totals
),

-- A sample is taken from a stratum, or from the whole population if it has two phases.
samples as (
    select
        *,
        sum(mature_count) over sample as size,
        sum(gradable_count) over sample as gradable,
        sum(sampled_count) over sample as sampled,
        sum(labels) over sample as labelled,
        sum(draw_logged_count) over sample as with_draw,
        sum(if(evidence = 'careless_reviewer', 0, drawn_count)) over sample as drawn,
        sum(if(is_sampled(evidence), drawn_count, 0)) over sample as drawn_and_graded,
        round(sum(promised) over sample, 9) as promise
    from reach
    window sample as (partition by population, if(two_phase, null, judged), if(two_phase, null, stretch))
),

-- How much of what should have been graded was. A logged draw or review rate says that the rest was left to chance,
-- and a count of labels may lie three standard errors from what the rate promises.
coverage as (
    select
        *,
        3 * sqrt(promise * greatest(1 - ratio(promise, size), 0)) as margin,
        least(1, greatest(coalesce(ratio(labelled, gradable), 1), case
            when with_draw = size and drawn_and_graded >= 0.95 * sampled then coalesce(ratio(drawn_and_graded, drawn), 1)
            when with_draw < size and review_band < 1 and sampled <= promise + margin + 1
                then if(promise > margin, (sampled + size - gradable) / (promise - margin), 1)
        end)) as graded_share
    from samples
)

select
    group_key, zone, review_band, in_record, unwatched, repeats_answer, judged, score_band, evidence, population, stretch,
    summable(ratio(verifier_weight * stratum_size * stands_for, stratum_votes)) as stratum_weight,
    summable(ratio(verifier_weight * stratum_size * stands_for, stratum_settled_votes)) as settled_weight,
    stands_for::float as stands_for,
    evidence <> 'void' and (population_votes = 0 or unreached) as unsampled,
    evidence <> 'void' and (population_settled_votes = 0 or unreached) as unsettled,
    not (unreached or random_sample) and graded_share <= 0.95 as assumed_random,
    -- Without a logged draw, only a queue that people began and left shows what they owe.
    evidence in ('pending', 'judge_only') and not draw_logged and if(
        review_band = 1,
        unreached and population_votes > 0,
        stratum_labels < expected_labels - 3 * sqrt(expected_labels)
    ) as owed,
    item_correlation,
    few_items_factor
from coverage
join group_names using (group_key)
join group_settings using (agent_id, task_type)
left join group_items using (agent_id, task_type)
