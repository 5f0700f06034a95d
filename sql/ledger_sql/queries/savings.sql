-- One row per group: the counts of `decision_fates`, and the errors that its zones' rates imply.
with counts as (
    select
        group_key,
        set_number,
        sum(if(fate is null, 0, repeats)) as decisions,
        sum(if(fate = 'ahead', repeats, 0)) as went_ahead,
        sum(if(fate = 'reviewed', repeats, 0)) as reviewed_count,
        sum(if(fate = 'waiting', repeats, 0)) as waiting_count,
        sum(if(fate = 'rejected', repeats, 0)) as rejected_count,
        sum(if(fate = 'unplaced', repeats, 0)) as unplaced_count,
        sum(if(fate = 'ahead' and unrouted, repeats, 0)) as derived_count,
        sum(if(fate = 'ahead' and not seen, repeats, 0)) as reviews_saved,
        sum(if(lately and not unrouted and fate <> 'unplaced', repeats, 0)) as routed_lately,
        sum(if(lately and not unrouted and fate = 'ahead' and not seen, repeats, 0)) as saved_lately,
        sum(if(fate = 'reviewed' and not truth, repeats, 0)) as errors_caught,
        sum(if(fate = 'ahead' and not truth, repeats, 0)) as errors_reported,
        sum(if(fate = 'ahead' and truth is null, repeats, 0)) as unverified,
        sum(if(fate = 'ahead' and truth is null and judge_word is not null, repeats, 0)) as unchecked_judge_count,
        sum(if(fate = 'ahead' and truth is null and not judge_word, repeats, 0)) as judged_wrong,
        sum(if(open, repeats, 0)) as open_count,
        sum(if(open and not truth, repeats, 0)) as open_wrong,
        sum(if(reached, repeats, 0)) as reached_count,
        sum(if(reached and not truth, repeats, 0)) as reached_wrong,
        sum(if(reached and truth is null, repeats, 0)) as reached_unverified,
        sum(if(reached and assumed_random, repeats, 0)) as reached_on_assumption,
        bool_or(labelled and judge_word is not null) as rests_on_judge
    from decision_fates
    group by all
),

-- Rates that rest on an unchecked judge give a figure, but no bound.
zones as (
    select
        *,
        if(size > 0 and not rests_on_judge, 1 - unchecked_share, 0) as covered,
        reached_count * covered as sampled,
        -- One part of the variance is the doubt about the rate. The other is the luck of the decisions themselves,
        -- which is larger where they err together.
        coalesce(ratio(sampled, size), 0) + coalesce(1 + (mean_item_size - 1) * item_correlation, 1) as step
    from counts
    join error_rates using (set_number)
    left join (from group_items join group_names using (agent_id, task_type)) using (group_key)
),

sums as (
    select
        group_key,
        sum(columns('^(decisions|went_ahead|reviews_saved|unverified|.*_(lately|wrong)|errors_.*|.*_count)$')),
        ceil(round(exact_sum(unverified - reached_unverified * covered), 6)) as unknown_count,
        sum(if(covered > 0, reached_on_assumption, 0)) as assumed_random_count,
        sum(if(covered > 0, reached_wrong, 0)) as reported_in_sample,
        round(exact_sum(sampled * error_rate), 9) as expected_in_sample,
        -- A few verdicts that are all wrong must not pass for certainty.
        round(exact_sum(error_rate * (1 - error_rate * size / (size + 2)) * sampled * step), 9) as variance,
        max(step) filter (sampled > 0) as errors_per_verdict,
        ratio(round(exact_sum(open_count * error_rate), 9), sum(open_count) filter (error_rate is not null)) as open_rate
    from zones
    group by group_key
)

select
    *,
    label_count as graded_count,
    ratio(saved_lately, routed_lately) as last_week_share,
    errors_reported + unverified as errors_possible,
    errors_reported - reported_in_sample as errors_unsampled,
    if(errors_per_verdict is null, null, greatest(expected_in_sample, reported_in_sample)) as errors_sampled,
    if(errors_per_verdict is null, null, variance) as sampled_variance,
    -- A zone with no verdict of its own gets the rate of the others, and is unknown all the same.
    coalesce(open_rate, ratio(errors_reported - open_wrong + judged_wrong, went_ahead - open_count)) as rate,
    case when rate is not null or unverified = 0
        then errors_reported + least(greatest(rate * open_count - open_wrong, 0) + judged_wrong, unverified)
    end as errors_escaped
from sums
join settings using (group_key)
where decisions > 0
