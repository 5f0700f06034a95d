-- One row per decision with an input and an answer: whether another gave the same answer, and the draw of its twin.
-- The nth time that a version met an input is paired with the nth time that the one before it did, counted from when
-- the newer began, or else with the latest times before that.
with versions as (
    select distinct agent_id, task_type, version, first_ran from answers
),

newer as (
    select *, row_number() over (partition by agent_id, task_type, version, input_id order by decided_at, id) as nth
    from answers
),

older as (
    select
        versions.*,
        input_id,
        review_drawn as twin_drawn,
        review_probability as twin_probability,
        row_number() over (
            partition by versions.agent_id, task_type, versions.version, input_id
            order by answers.first_ran desc, abs(epoch(decided_at - versions.first_ran)), id
        ) as nth
    from versions
    join answers using (task_type)
    where answers.first_ran < versions.first_ran and review_drawn is not null
)

select
    id,
    newer.input_id,
    newer.answer,
    twin_drawn,
    twin_probability,
    count(*) over (partition by newer.task_type, newer.input_id, newer.answer) > 1 as repeats_answer
from newer
left join older using (agent_id, task_type, version, input_id, nth)
