/*
description = """One row per group, kind of score, day and set of decisions that are alike to a certificate. These
counts are all that the four rules read."""
inputs = ["decision_evidence", "group_names", "current_zones"]
keep = "internal"
by_shard = true
row_level = true

[columns]
as_logged = ["boolean", "The scores are the old ones, for callers who go on passing their own."]
count = ["number", "The decisions."]
pairs = ["number", "The pairs that their verdicts form with verdicts on the same item at higher scores."]
*/
with scores as not materialized (
    select * exclude (score_in_force), false as as_logged from decision_evidence
    union all by name
    select * exclude (score, score_in_force), score_in_force as score, true as as_logged
    from decision_evidence
    semi join (from current_zones join group_names using (agent_id, task_type) where new_formula) using ("group")
),

paired as (
    select *, 0 as pairs from scores where item is null or state not in (1, 2)
    union all
    select *, row_number() over (partition by as_logged, item order by score desc, row) - 1
    from scores
    where item is not null and state in (1, 2)
)

select
    "group", as_logged, day_number, coalesce(score, 0) as score, held_under, step_day, queue_step, chance,
    state, face_state, doubt, judged,
    count(*)::double as count,
    sum(pairs)::double as pairs,
    sum(summable(promised)) as promised,
    count(*) filter (verdict = enum_code('pending'::evidence_state))::double as ungraded
from paired
where score is not null or held_under = 1
group by all
order by "group", as_logged, day_number
