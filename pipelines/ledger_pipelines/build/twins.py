"""Finds twins: the decisions of one task that had the same input, across agents and versions."""

from dataclasses import replace

import polars as pl

from ledger_pipelines.config import Config
from ledger_pipelines.frames import Ledger
from ledger_pipelines.queries import stored_query

_ANSWERS = """
select
    id, agent_id, task_type, decided_at, review_drawn, review_probability, input_id, answer,
    coalesce(agent_version, '') as version,
    min(decided_at) over (partition by agent_id, task_type, version) as first_ran
from decisions
where input_id is not null and answer is not null
"""
#: The columns that the join reads of each table.
_NO_TWINS = {
    "twins": pl.DataFrame(
        schema=dict.fromkeys(["id", "input_id", "answer"], pl.String)
        | {"twin_drawn": pl.Boolean, "twin_probability": pl.Float64, "repeats_answer": pl.Boolean}
    ),
    "shared_outcomes": pl.DataFrame(schema={"decision_id": pl.String, "predates_version": bool}),
}


def with_twins(ledger: Ledger, config: Config) -> Ledger:
    """Return the ledger with the tables `twins` and `shared_outcomes`, unless it has them."""
    if "twins" in ledger.frames:
        return ledger
    answers, baselines = ledger.query(_ANSWERS), [each.date for each in config.baselines]
    if answers.is_empty():
        return replace(ledger, frames={**ledger.frames, **_NO_TWINS})
    found = {
        name: ledger.query(stored_query(name), answers=answers, baselines=baselines)
        for name in _NO_TWINS
    }
    return replace(ledger, frames={**ledger.frames, **found})
