/*
description = """All that the planner of reviews needs of each decision in a record. Each group's rows are in the order
of its queue: the queued ones, then those that a draw has listed, and then the rest by lot."""
inputs = ["decision_evidence", "decisions", "queue_lots", "group_names"]
*/
with logged as (
    select decision_key, id, agent_version, input_id, answer, decided_at, due_at from decisions
),

lot_fields as (
    select group_key, if(count(input_id) > 0, 'input_id', 'id') as ordered_by from decisions where not abstained group by all
)

select
    decision_evidence.* replace (coalesce(queue_lot, input_lot) as queue_lot),
    logged.* exclude (decision_key),
    input_lot as lot,
    ordered_by,
    agent_id,
    task_type
from decision_evidence
join logged using (decision_key)
join queue_lots using (decision_key, group_key)
join lot_fields using (group_key)
join group_names using (group_key)
order by group_key, coalesce(sheet, listed_on) nulls last, coalesce(decision_evidence.queue_lot, input_lot), decision_key
