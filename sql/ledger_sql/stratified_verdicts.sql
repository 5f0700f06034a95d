/*
description = """The verdicts without abstentions, each with its review stratum, the kind of evidence
that it gives, and whether it is mature, settled and part of the current record."""
inputs = ["verdicts", "daily_accuracy", "groups", "resolution_lag", "drift_status"]
keep = "view"
*/
with days as (
    select
        agent_id,
        task_type,
        day,
        human_samples,
        downstream_samples,
        monitor_samples,
        record_since,
        case when d.pending_count > 0 and day is not null
            then epoch_us($cutoff::timestamptz) - (maturity_hours * 3.6e9)::bigint
        end as mature_until_us
    from daily_accuracy d
    join groups using (agent_id, task_type)
    join resolution_lag using (agent_id, task_type)
    join drift_status using (agent_id, task_type)
)

select
    v.*,
    review_band(review_probability) as review_band,
    coalesce(utc_day(decided_at) >= record_since, true) as in_record,
    status <> 'void' and coalesce(epoch_us(decided_at) <= mature_until_us, true) as mature,
    not sample_timed
        or epoch_us(sample_known_at) <= epoch_us($cutoff::timestamptz) - $trust_settle_hours * 3.6e9 as settled,
    sampling_verifier(sampled_by, rechecked, human_samples, downstream_samples, monitor_samples) as sampler,
    case
        when status <> 'graded' then status
        when sampler is not null then sampler
        when hand_picked then 'hand_picked'
        when sampled_by is not null or list_contains($verifiers_errors_only::varchar[], verifier) then 'errors_only'
        else 'other_judge'
    end as evidence
from verdicts v
join days
    on days.agent_id = v.agent_id and days.task_type = v.task_type
    and days.day is not distinct from case when not undated then utc_day(decided_at) end
where status <> 'abstained'
