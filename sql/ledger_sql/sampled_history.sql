/*
description = """One row per decision, in the window or before it, whose verdict is a fair sample:
comparable, not hand-picked, and not from a verifier that reports only errors.
Only groups in the window."""
inputs = ["verdicts", "judged_decisions", "groups"]
keep = "view"
*/
with all_time as (
    select * from verdicts
    union all by name
    select * from judged_decisions
    where $first_decision_on::timestamptz < $window_start and decided_at < $window_start and not undated
)

select
    agent_id,
    task_type,
    decided_at,
    undated,
    score,
    zone,
    zone_derived,
    review_probability,
    downstream_samples,
    sampling_verifier(sampled_by, rechecked, human_samples, downstream_samples, monitor_samples) as sampler,
    if(sampler = sampled_by, sampler_correct, sample_correct) as correct,
    sampler as verifier,
    sample_versioned as versioned,
    profile_version,
    case
        when not review_drawn or review_probability = 0 then 0
        when review_drawn or sampler = 'human' then 1 / greatest(coalesce(review_probability, 1), 1e-4)
        else 1
    end as draw_weight,
    sample_known_at as known_at,
    case when sample_timed and not undated and sample_known_at >= decided_at
        then (epoch_us(sample_known_at) - epoch_us(decided_at)) / 1e6
    end as lag_sec
from all_time
join groups using (agent_id, task_type)
where sampler is not null and coalesce(decided_at >= $summarised_before::timestamptz, true)
