"""Finds twins: the decisions of one task that had the same input, across agents and versions."""

from dataclasses import replace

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


def with_twins(ledger: Ledger, config: Config) -> Ledger:
    """Return the ledger with the tables `twins` and `shared_outcomes`, unless it has them."""
    if "twins" in ledger.frames:
        return ledger
    answers, baselines = ledger.query(_ANSWERS), [each.date for each in config.baselines]
    # With no answers, only the columns are wanted, and no outcome need be read.
    found = {
        name: ledger.query(
            f"from ({stored_query(name)}) where {not answers.is_empty()}",
            answers=answers,
            baselines=baselines,
        )
        for name in ("twins", "shared_outcomes")
    }
    return replace(ledger, frames={**ledger.frames, **found})
