-- The classified decisions, each with its stratum, its weight, and its side of the holdout.
with weighted as (
    select *, mature and stratum_weight is not null as labelled, if(labelled, stratum_weight, 0) as weight
    from classified
    join stratum_weights using (group_key, zone, review_band, in_record, unwatched, repeats_answer, judged, score_band, evidence)
),

-- Each pair of verdicts on one item is charged to the lower score, so that a sum from the top down is right.
item_pairs as (
    select decision_key, 2 * (sum(stratum_weight) over (partition by item order by score desc, turn) - stratum_weight) as others_weight
    from classified
    join stratum_weights using (group_key, zone, review_band, in_record, unwatched, repeats_answer, judged, score_band, evidence)
    where item is not null and mature and stratum_weight is not null
),

-- The latest labels are held out, dated and undated apart. An item takes the turn of its first decision, so that it
-- stays on one side.
training as (
    select group_key, undated, quantile_disc(coalesce(item, turn), 1 - $calibration_holdout_share - 1e-12) as last_turn
    from classified
    where mature and in_record and (is_sampled(evidence) or evidence = 'hand_picked')
    group by all
)

select
    weighted.* exclude (turn, score_band, awaits_sheet, item_correlation, few_items_factor),
    summable(weight * weight) + shared_variance(weight, others_weight, item_correlation, few_items_factor) as weight_sq,
    (coalesce(item, turn) > last_turn) is true as holdout
from weighted
left join item_pairs using (decision_key)
left join training using (group_key, undated)
