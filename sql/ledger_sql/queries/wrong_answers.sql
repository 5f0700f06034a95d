-- The `$limit` most confident wrong answers among `graded`, some rows of `verdicts`. Each has its
-- log's other columns, and the notes that were written on it by `$as_of`.
with wrong as (
    select * from graded
    where not correct
    order by score desc, decided_at desc, decision_id
    limit $limit
),
remarks as (
    select
        decision_id,
        list(struct_pack(verifier, reviewer_id, correct, text := notes) order by known_at, notes)
            as notes
    from outcomes semi join wrong using (decision_id)
    where notes <> '' and known_at::date <= $as_of
    group by decision_id
)
select
    decision_id, wrong.agent_id, wrong.task_type, wrong.claimed_confidence, wrong.zone, verifier,
    if(wrong.undated, null, wrong.decided_at) as decided_at,
    logged_id, source_file, extra, coalesce(notes, []) as notes
from wrong
join decisions on decisions.id = wrong.decision_id
left join remarks using (decision_id)
order by score desc, wrong.decided_at desc, decision_id
