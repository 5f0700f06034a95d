-- The outcomes that decisions take from others of the same task, input and answer. Equal verdicts are passed on once,
-- however often an input recurs. They are passed on once more after the start of each version or baseline, since an
-- earlier verdict does not certify that.
with starts as (
    select first_ran as start from answers union select unnest($baselines::date[])
),

verdicts as (
    select
        task_type, input_id, answer,
        decision_id, correct, verifier, known_at, judge_version, source, reviewer_id
    from outcomes
    join answers on answers.id = decision_id
    asof left join starts on known_at >= start
    where known_at >= decided_at - interval 1 day
    qualify row_number() over (
        partition by task_type, input_id, answer, start, verifier, reviewer_id, correct, source, judge_version
        order by known_at, decision_id
    ) = 1
)

select
    verdicts.* exclude (task_type, input_id, answer) replace (answers.id as decision_id),
    known_at < first_ran as predates_version
from verdicts
join answers using (task_type, input_id, answer)
where answers.id <> verdicts.decision_id
