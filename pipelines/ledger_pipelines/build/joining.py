"""Joins one shard's outcomes to its decisions, once for any number of days.

Each decision and each group gets an integer key, so that no later step has to match text.
"""

import polars as pl
import pyarrow as pa

from confidence_ledger.zones import Zone, review_zone
from ledger_pipelines.build.spare_columns import with_spare_columns
from ledger_pipelines.config import Config
from ledger_pipelines.engine import literal
from ledger_pipelines.frames import Ledger
from ledger_pipelines.models import config_inputs
from ledger_pipelines.models.inputs import GROUP
from ledger_pipelines.queries import Rows, as_frame, run_query, stored_query
from ledger_pipelines.schema import SHEET_SOURCE


def join(ledger: Ledger, groups: pl.DataFrame, config: Config) -> dict[str, Rows]:
    """Return the inputs `decisions`, `outcomes` and `group_names`.

    Args:
        ledger: The shard's rows, with their twins.
        groups: The agent and task of each of its groups, in order.
    """
    names = groups.select(GROUP).with_row_index("group_key")
    zones = [Zone(z.name, z.floor, z.review_rate, z.tolerance) for z in config.zones]
    views = {**ledger.views, **config_inputs.list_views(config)}
    given = {
        **ledger.frames,
        **config_inputs.parameters(config),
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
