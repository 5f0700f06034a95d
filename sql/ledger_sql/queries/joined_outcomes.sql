-- The input `outcomes` of one shard: each outcome with the key of its decision. A verdict that was given on
-- another decision with the same input and answer is here too, marked `shared`.
with logged as (
    select *, false as shared, false as predates_version from outcomes
    union all by name
    select *, true as shared from shared_outcomes
),

matched as (
    select
        logged.*,
        decision_key,
        group_key,
        decided_at,
        undated,
        abstained,
        repeats_answer,
        resolved_at is not null as timed,
        -- A wrong time zone or a bare date can put an outcome a day before its decision, and no further.
        timed and not undated and epoch_us(known_at) < epoch_us(decided_at) - 86400000000 as misdated
    from logged
    join joined_decisions on joined_decisions.id = decision_id
),

-- Which machines the config declares to be answer keys or tests. An entry for one task beats a general one.
exact_judges as (
    select group_key, verifier
    from group_names
    join config_judges judge on coalesce(judge.task_type, group_names.task_type) = group_names.task_type
    where exact is not null
    group by all
    having arg_max(exact, judge.task_type is not null)
)

select
    decision_key,
    group_key,
    decided_at,
    undated,
    abstained,
    verifier::verifier_kind as verifier,
    correct,
    -- A misdated outcome is about something else, so no day ever comes to know of it.
    case when not misdated then known_at end as known_at,
    timed,
    misdated,
    outcome_authority(verifier, known_at, correct, timed, judge_version is not null) as authority,
    judge_version,
    reviewer_id,
    exact_judges.verifier is not null or list_contains($exact_sources::varchar[], source) is true as exact,
    source is not distinct from $sheet_source as from_sheet,
    source,
    run_id,
    round_id,
    shared,
    repeats_answer,
    predates_version
from matched
left join exact_judges using (group_key, verifier)
