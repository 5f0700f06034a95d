-- The decisions counted by their conditions, band of scores and kind of evidence. A population is the decisions that
-- are alike in all but their score and a judge's verdict.
select
    dense_rank() over (order by group_key, zone, review_band, in_record, unwatched, repeats_answer)::integer as population,
    group_key, zone, review_band, in_record, unwatched, repeats_answer, judged, score_band, evidence,
    how_many(mature) as mature_count,
    how_many(mature and settled) as settled_count,
    how_many(mature and review_drawn) as drawn_count,
    how_many(mature and review_drawn is not null) as draw_logged_count,
    fraction_sum(case when mature then review_probability end) as promised,
    if(evidence = 'careless_reviewer', 0, mature_count) as gradable_count,
    if(is_sampled(evidence), mature_count, 0) as sampled_count
from classified
group by group_key, zone, review_band, in_record, unwatched, repeats_answer, judged, score_band, evidence
