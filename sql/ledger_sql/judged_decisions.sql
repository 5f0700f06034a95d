/*
description = """Every decision up to the cutoff, with its verdict, and with the verdict that corrected
figures may use: the most authoritative one from a comparable judge."""
inputs = ["decisions", "outcomes", "judge_versions"]
keep = "view"
*/
with known_outcomes as not materialized (
    select
        decision_id,
        verifier,
        judge_version,
        outcome_code(verifier, known_at, correct, resolved_at, judge_version) as code,
        not coalesce(list_contains($verifiers_errors_only::varchar[], verifier), false) as samples
    from outcomes
    where known_at < $cutoff
),

marked_outcomes as (
    select decision_id, code, samples, true as comparable
    from known_outcomes
    where judge_version is null
    union all
    select o.decision_id, o.code, o.samples, coalesce(j.comparable, true)
    from decisions d
    join known_outcomes o on d.id = o.decision_id
    left join judge_versions j
        on j.task_type = d.task_type and j.verifier = o.verifier and j.judge_version = o.judge_version
    where o.judge_version is not null
),

picked as (
    select
        decision_id,
        max(code) as verdict,
        max(case when comparable and samples then code end) as usable,
        max(case when comparable and samples and code >> 61 < verifier_rank('human') then code end)
            as usable_machine
    from marked_outcomes
    group by decision_id
),

joined as (
    select
        d.*,
        case when not d.abstained then claim_score(d.claimed_confidence) end as score,
        case when not d.abstained then p.verdict end as verdict,
        case when not d.abstained and coded_correct(p.verdict) is not null
            and coded_correct(p.usable) is not null then p.usable end as usable,
        p.usable_machine
    from decisions d
    left join picked p on p.decision_id = d.id
    where d.decided_at < $cutoff
),

-- A person who looked at an undrawn decision chose it, and one who followed a downstream check may
-- have. Their verdict still stands where a machine sampled the decision anyway, since dropping
-- those would drop mostly errors; but it is the machine's sample, with the machine's weight.
sampled as (
    select
        *,
        coalesce(usable >> 61 = verifier_rank('human') and not review_drawn, false) as hand_picked,
        coalesce(
            usable >> 61 = verifier_rank('human') and review_drawn is null
            and usable_machine >> 61 = verifier_rank('downstream') and coded_correct(usable_machine) is not null
            and coded_micros(usable_machine) < coded_micros(usable),
            false
        ) as rechecked,
        case
            when coded_correct(usable_machine) is not null and (hand_picked or rechecked) then usable_machine
            when not hand_picked then usable
        end as sampler
    from joined
)

select
    id as decision_id,
    agent_id,
    task_type,
    decided_at,
    undated,
    claimed_confidence,
    score,
    case when score is not null then score_bucket(score) end as conf_bucket,
    coalesce(j.zone, configured_zone(score)) as zone,
    j.zone is null and score is not null as zone_derived,
    case
        when abstained then 'abstained'
        when verdict is null then 'pending'
        when coded_correct(verdict) is null then 'void'
        else 'graded'
    end as status,
    coded_correct(verdict) as correct,
    coded_verifier(verdict) as verifier,
    case when coded_timed(verdict) then coded_time(verdict) end as resolved_at,
    case when correct is not null then coded_lag_sec(verdict, decided_at, undated) end as resolution_lag_sec,
    due_at,
    status = 'pending' and coalesce(due_at < $cutoff, false) as overdue,
    review_probability,
    review_drawn,
    profile_version,
    evidence_sources,
    hand_picked,
    rechecked,
    coded_verifier(sampler) as sampled_by,
    coded_correct(sampler) as sampler_correct,
    coded_correct(usable) as sample_correct,
    coded_time(coalesce(sampler, usable)) as sample_known_at,
    coded_timed(coalesce(sampler, usable)) as sample_timed,
    coded_versioned(coalesce(sampler, usable)) as sample_versioned
from sampled j
