/*
description = """All that the planner of reviews needs of each decision in a record. Each group's rows are in the order
of its queue: the queued ones, then those that a draw has listed, and then the rest by lot."""
inputs = ["decision_evidence", "decisions", "queue_lots", "group_names"]
*/
with logged as (
    select "row", id, agent_version, input_id, answer, decided_at, due_at from decisions
),

lot_fields as (
    select "group", if(count(input_id) > 0, 'input_id', 'id') as ordered_by from decisions where not abstained group by all
)

select
    decision_evidence.* replace (coalesce(queue_lot, input_lot) as queue_lot),
    logged.* exclude ("row"),
    input_lot as lot,
    ordered_by,
    agent_id,
    task_type
from decision_evidence
join logged using ("row")
join queue_lots using ("row", "group")
join lot_fields using ("group")
join group_names using ("group")
order by "group", coalesce(sheet, listed_on) nulls last, coalesce(decision_evidence.queue_lot, input_lot), "row"
