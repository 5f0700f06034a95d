-- One row per group and value of one field: the weighted sums of its labels, and the error rates of the group's
-- labels at the same scores. Scores count as the same within bands of 0.5 on the logit.
with bands as (
    select
        group_key,
        value,
        floor(2 * ln(clipped / (1 - clipped))) as band,
        count(*) as labels,
        sum(weight) as weights,
        sum(if(wrong, weight, 0)) as errors,
        sum(summable(weight * weight)) as weight_sq,
        sum(if(wrong, summable(weight * weight), 0)) as errors_sq,
        sum(if(claimed, weight, 0)) as claiming,
        exact_sum(if(claimed, weight * score, 0)) as claims
    from (select *, least(greatest(score, 1e-4), 1 - 1e-4) as clipped from sliced where weight > 0)
    group by all
),

compared as (
    select
        *,
        sum(errors) over same_scores / sum(weights) over same_scores as pooled,
        coalesce(ratio(sum(errors) over same_scores - errors, sum(weights) over same_scores - weights), pooled) as others
    from bands
    window same_scores as (partition by group_key, band)
),

-- What a value's verdicts add to its sum of squared weights by sharing items.
items as (
    select group_key, value, exact_sum(pairs * coalesce(item_correlation, 1)) as shared
    from (
        select group_key, value, item, sum(weight) ** 2 - sum(summable(weight * weight)) as pairs
        from sliced
        where item is not null and weight > 0
        group by all
    )
    left join (from group_items join group_names using (agent_id, task_type)) using (group_key)
    group by all
)

select
    group_key,
    value,
    sum(labels)::bigint as graded_count,
    sum(columns('^(weights|errors|weight_sq|errors_sq)$')),
    coalesce(any_value(shared), 0) as shared,
    round(sum(errors) / sum(weights), 9) as error_rate,
    round(exact_sum(weights * pooled) / sum(weights), 9) as pooled_error_rate,
    round(exact_sum(weights * others) / sum(weights), 9) as expected_error_rate,
    round((error_rate - expected_error_rate) * sum(weights), 6) as excess_errors,
    round(ratio(exact_sum(claims), sum(claiming)), 9) as mean_confidence,
    sum(weights) / sum(sum(weights)) over (partition by group_key) as decision_share,
    ratio(sum(errors), sum(sum(errors)) over (partition by group_key)) as error_share
from compared
left join items using (group_key, value)
group by group_key, value
qualify value is not null
