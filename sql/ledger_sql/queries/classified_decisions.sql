-- The window's answered decisions, each with the kind of evidence that it gives, whether it is old enough to
-- count, and the conditions that place it in a stratum.
with policies as (
    select
        group_key,
        record_since,
        human_samples,
        downstream_samples,
        monitor_samples,
        corrects_judge is true as corrects_judge,
        rests_on is not distinct from 'people' as rests_on_people,
        $cutoff - to_microseconds((greatest(maturity_hours, people_lag_hours) * 3.6e9)::bigint) as young_after
    from group_names
    join groups using (agent_id, task_type)
    left join drift_status using (agent_id, task_type)
    left join verdict_sources using (agent_id, task_type)
    left join resolution_lag using (agent_id, task_type)
),

-- A day on which no verdict is awaited is complete, however young it is. Each step reads `decision_verdicts` itself,
-- since DuckDB would copy a view that it reads twice.
open_days as (
    select distinct group_key, day, true as day_open
    from decision_verdicts
    join policies using (group_key)
    where in_window and not abstained and not undated and day >= utc_day(young_after)
        and (status = 'pending' or corrects_judge and not by_person and review_drawn is not false)
),

-- Work since the last review sheet waits for the next one, unless its day has a sample anyway.
sheetless_days as (
    select group_key, day, true as day_unsampled
    from decision_verdicts
    join policies using (group_key)
    where in_window and not undated and group_key in (select group_key from decision_verdicts where after_sheet group by all)
    group by all
    having how_many(status = 'graded' and if(
        corrects_judge,
        by_person and not hand_picked,
        sampling_verifier(sampled_by, rechecked, human_samples, downstream_samples, monitor_samples) is not null
    )) = 0
),

answered as (
    select
        *,
        sampling_verifier(sampled_by, rechecked, human_samples, downstream_samples, monitor_samples) as sampler,
        machine_verdict(machine_correct, machine_is_monitor, downstream_samples, monitor_samples) as machine_passed
    from decision_verdicts
    join policies using (group_key)
    where in_window and not abstained
)

select
    decision_key, group_key, turn, item, day, undated, decided_at, profile_version, score, conf_bucket, evidence_sources,
    zone, zone_derived, forced, review_probability, review_drawn, drawn_as_logged, repeats_answer,
    correct, sample_correct, sample_known_at, by_person, machine_passed, machine_exact,
    verifier is not distinct from 'human' as seen,
    recorded_version and coalesce(day >= record_since, true) as in_record,
    score_band(score) as score_band,
    -- Review rates within about 19% of each other share a stratum, or a rate that varies smoothly would leave
    -- each decision alone in its own. Band 1, which no rate can give, means that none is logged.
    case when review_probability is null then 1 when review_probability = 0 then -9999
        else round(4 * log2(review_probability))
    end::smallint as review_band,
    case when not corrects_judge or machine_passed is null then 0 when machine_passed then 1 else 2 end::tinyint as judged,
    case
        when status = 'pending' then 'pending'::evidence_kind
        when status = 'void' then 'void'::evidence_kind
        when if(corrects_judge, by_person and not hand_picked, sampler = 'human') then 'human'::evidence_kind
        when not corrects_judge and sampler = 'downstream' then 'downstream'::evidence_kind
        when not corrects_judge and sampler = 'monitor' then 'monitor'::evidence_kind
        when hand_picked then 'hand_picked'::evidence_kind
        when set_aside then 'careless_reviewer'::evidence_kind
        when corrects_judge and sampler is not null then 'judge_only'::evidence_kind
        when sampled_by is not null or list_contains($verifiers_errors_only::varchar[], verifier)
            then 'errors_only'::evidence_kind
        else 'other_judge'::evidence_kind
    end as evidence,
    (after_sheet and not undated and day_unsampled) is true as awaits_sheet,
    case
        when status = 'void' then false
        -- One of the two verdicts may come early, so a claim counts only once it is due.
        when due_at >= $due_until then false
        -- The next sheet is not missed for a week.
        when awaits_sheet and day > $as_of - 7 then false
        -- A sheet's verdicts come when somebody gets to them, and so do not favour either verdict.
        when by_sheet and rests_on_people then true
        else (day_open and not undated and decided_at > young_after) is not true
    end as mature,
    status = 'graded' and coalesce(
        case when corrects_judge then resolved_at when sample_timed then sample_known_at end <= $settled_until, true
    ) as settled
from answered
left join open_days using (group_key, day)
left join sheetless_days using (group_key, day)
