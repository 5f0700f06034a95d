/*
description = """Each answered decision with its two lots: fixed random numbers by which a draw may order it. A draw
uses `input_lot` if its group logs inputs, so that two versions' answers to one input are drawn together."""
inputs = ["decisions"]
*/
select
    decision_key,
    group_key,
    lot_of(id) as id_lot,
    -- An input that recurs has a new lot each time, so that no one lot decides on much work.
    coalesce(lot_of(input_id || ' ' || nth), id_lot) as input_lot
from decisions
left join (
    select decision_key, row_number() over (partition by group_key, agent_version, input_id order by decided_at, id) as nth
    from decisions
    where input_id is not null and not abstained
) using (decision_key)
where not abstained
