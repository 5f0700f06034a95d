/*
description = """The verdicts that drift detection follows, in the window or before it. They are a fair sample:
comparable, not hand-picked, and not from a verifier that reports only errors. Only the groups in the window count,
from their baseline date and with their recorded version. A claim counts once it is due."""
inputs = ["decision_verdicts", "group_names", "groups"]
*/
with sampled as (
    select
        decision_verdicts.*,
        sampling_verifier(sampled_by, rechecked, human_samples, downstream_samples, monitor_samples) as sampler
    from decision_verdicts
    join (from groups join group_names using (agent_id, task_type)) using (group_key)
    where recorded_version and coalesce(day >= baseline_date, true) and coalesce(due_at < $due_until, true)
)

select
    group_key,
    day,
    zone,
    profile_version,
    score,
    sampler as verifier,
    sample_versioned as versioned,
    not if(sampler = sampled_by, sampler_correct, sample_correct) as wrong,
    if(sample_timed and not undated, least(greatest(utc_day(greatest(sample_known_at, due_at)) - day, 0), 65535), 0)::integer
        as lag_days,
    case
        when not review_drawn or review_probability = 0 then 0
        when review_drawn or sampler = 'human' then 1 / greatest(coalesce(review_probability, 1), 1e-4)
        else 1
    end as draw_weight
from sampled
where sampler is not null
