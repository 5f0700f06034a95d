/*
description = """One row per reusable lesson, over all time and all groups. Its confidence is a rule of
thumb that nothing has calibrated. Evidence counts once per independence key: run and round for a
machine, reviewer and run for a person."""
inputs = ["lesson_outcomes", "config_lessons"]
key = ["experience_id"]
keep = "history"

[columns]
experience_id = ["text", "The lesson."]
decisions = ["count", "Decisions that relied on the lesson."]
support_count = ["count", "Independent outcomes that were correct."]
contradiction_count = ["count", "Independent outcomes that were wrong."]
duplicate_count = ["count", "Outcomes that repeated a key, and changed nothing else."]
confidence = ["fraction", "(1 + S) / (2 + S + F), where S is `support_count` and F is `contradiction_count`."]
status = ["text", "`supported`, `contested`, `untested` with no evidence, or the config's `revoked`, `stale` or `superseded`."]
last_evidence_at = ["timestamp", "The newest outcome that counted."]
heuristic_version = ["text", "The rule that gave `confidence`."]
*/
with evidence as (
    select
        experience_id,
        decision_id,
        {
            person: verifier = 'human',
            run: run_id,
            decision: if(run_id is null, decision_id, null),
            within_run: if(verifier = 'human', reviewer_id, round_id)
        } as independence_key,
        list_position(['monitor', 'downstream', 'human'], verifier) as authority,
        known_at,
        correct,
        correct is null as void
    from lesson_outcomes
    where verifier is not null
),

-- A void frees its own key, and those of the outcomes that it overrules on the same decision.
events as (
    select experience_id, independence_key, known_at, correct, void from evidence
    union all
    select e.experience_id, e.independence_key, v.known_at, null, true
    from evidence e
    join evidence v
        on v.void and not e.void and v.decision_id = e.decision_id
        and v.known_at >= e.known_at and v.authority >= e.authority
),

sequenced as (
    select
        *,
        not void and not lag(void, 1, true) over in_time as repeats,
        bool_or(void) over (in_time rows between current row and unbounded following) as annulled
    from events
    window in_time as (partition by experience_id, independence_key order by known_at, void, correct)
),

tallies as (
    select
        experience_id,
        how_many(counts and correct) as support_count,
        how_many(counts and not correct) as contradiction_count,
        how_many(repeats) as duplicate_count,
        max(known_at) filter (where counts) as last_evidence_at,
        max(known_at) filter (where counts and not correct) as last_contradiction_at
    from (select *, not repeats and not annulled as counts from sequenced)
    group by experience_id
),

lessons as (
    select
        experience_id,
        decisions,
        coalesce(columns('_count$'), 0),
        last_evidence_at,
        last_contradiction_at
    from (select experience_id, count(distinct decision_id) as decisions from lesson_outcomes group by all)
    left join tallies using (experience_id)
)

select
    lessons.*,
    (1 + support_count) / (2 + support_count + contradiction_count) as confidence,
    case
        when c.status is not null then c.status
        when contradiction_count > 0 and not coalesce(
            contest_cleared_on <= $as_of and utc_day(last_contradiction_at) <= contest_cleared_on, false
        ) then 'contested'
        when last_evidence_at is null then 'untested'
        else 'supported'
    end as status,
    'laplace-1' as heuristic_version
from lessons
left join config_lessons c using (experience_id)
