-- One row per set of `estimate_inputs`: its counts, its mean claims, and the interval of its corrected accuracy.
with sets as (
    select
        set_number, scope, group_key, zone, conf_bucket,
        sum(repeats) as decisions,
        total(if(correct is null, 0, repeats)) as attempts,
        total(if(correct, repeats, 0)) as correct_count,
        total(if(standing and correct is null, repeats, 0)) as pending_count,
        ratio(sum(if(unsampled, repeats, 0)), sum(if(standing, repeats, 0))) as unsampled_share,
        ratio(exact_sum(if(claimed and correct is not null, score_sum, 0)), sum(repeats) filter (claimed and correct is not null))
            as mean_confidence,
        ratio(exact_sum(if(claimed, weight * score_sum, 0)), sum(weight * repeats) filter (claimed)) as weighted_confidence
    from estimate_inputs
    group by all
),

-- With no label of its own a set is unknown, whatever was sampled beside it.
rated as (
    select
        *,
        round(1 - error_rate, 15) as accuracy,
        unsampled_share + (1 - unsampled_share) * if(size > 0, unchecked_share, 1) as unknown_share
    from sets
    join error_rates using (set_number)
)

select
    rated.* exclude (accuracy, unknown_share) replace (
        round(mean_confidence, 12) as mean_confidence, round(weighted_confidence, 9) as weighted_confidence
    ),
    agent_id,
    task_type,
    unnest(corrected(accuracy, nullif(size, 0), unknown_share)),
    count(*) filter (label_count > 0) over (partition by scope, group_key) as sets_tested
from rated
join group_names using (group_key)
