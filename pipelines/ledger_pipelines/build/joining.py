"""Joins one shard's outcomes to its decisions, once for any number of days.

Each decision and each group gets an integer key, so that no later step has to match text. Twins
are the decisions of one task that had the same input, across agents and versions.
"""

from dataclasses import replace

import polars as pl
import pyarrow as pa

from confidence_ledger.zones import Zone, review_zone
from ledger_pipelines.build.spare_columns import with_spare_columns
from ledger_pipelines.config import Config
from ledger_pipelines.engine import literal
from ledger_pipelines.frames import Ledger
from ledger_pipelines.models.inputs import GROUP, config_parameters, list_views
from ledger_pipelines.queries import Rows, as_frame, run_query, stored_query
from ledger_pipelines.schema import SHEET_SOURCE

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


def join(ledger: Ledger, groups: pl.DataFrame, config: Config) -> dict[str, Rows]:
    """Return the inputs `decisions`, `outcomes` and `group_names`.

    Args:
        ledger: The shard's rows, with their twins.
        groups: The agent and task of each of its groups, in order.
    """
    names = groups.select(GROUP).with_row_index("group_key")
    zones = [Zone(z.name, z.floor, z.review_rate, z.tolerance) for z in config.zones]
    views = {**ledger.views, **list_views(config)}
    given = {
        **ledger.frames,
        **config_parameters(config),
        "group_names": names,
        "review_zone": review_zone(zones).name,
        "exact_sources": ledger.source_tallies.filter("exact")["source"].to_list(),
        "sheet_source": SHEET_SOURCE,
    }

    def select(sql: str, **more: pa.Table) -> pa.Table:
        return run_query(config.engine, sql, views, given | more)

    floors = (f"when score >= {z.floor!r}::double then {literal(z.name)}" for z in reversed(zones))
    scoring = stored_query("joined_decisions").replace(
        "$zone_by_score", f"case {' '.join(floors)} end"
    )
    decisions = _with_keys(select(scoring))
    outcomes = select(stored_query("joined_outcomes"), joined_decisions=decisions)
    decisions = with_spare_columns(decisions, config)
    return {"group_names": names, "decisions": decisions, "outcomes": outcomes}


def _with_keys(decisions: pa.Table) -> pa.Table:
    """Return the decisions with their `decision_key`, and with `turn` as a place by group and time.

    A window function would sort all of the other columns too.
    """
    times = as_frame(decisions.select(["group_key", "turn"]))
    turn = times.select(pl.struct("group_key", "turn").rank("ordinal") - 1).to_series()
    keys = pl.int_range(len(decisions), dtype=pl.UInt32, eager=True).to_arrow()
    return (
        decisions.drop("turn")
        .append_column("turn", turn.to_arrow())
        .append_column("decision_key", keys)
    )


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
