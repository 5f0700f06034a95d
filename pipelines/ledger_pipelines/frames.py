"""What a build is given: the ledger's rows, wherever they are kept."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from ledger_pipelines.config import Config
from ledger_pipelines.config.operations import Engine
from ledger_pipelines.engine import literal
from ledger_pipelines.queries import Rows, as_arrow, as_frame, run_query
from ledger_pipelines.schema import COLUMNS, ledger_views

_TYPES: dict[str, pl.DataType] = {
    "varchar": pl.String(),
    "double": pl.Float64(),
    "boolean": pl.Boolean(),
    "timestamptz": pl.Datetime("us", "UTC"),
}

TALLY_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(["source", "kind"], pl.String()),
        "configured": pl.Boolean(),
        "exact": pl.Boolean(),
        **dict.fromkeys(["files", "refused_files", "stored_count", "duplicate_count"], pl.Int64()),
        **dict.fromkeys(["quarantined_count", "latest_rows", "latest_quarantined"], pl.Int64()),
        **dict.fromkeys(["problem", "problem_place"], pl.String()),
        **dict.fromkeys(["problem_since", "first_read_on"], pl.Date()),
    }
)

#: A quarantined row's source and text, and the last day on which its file was read.
REJECTED_SCHEMA = pl.Schema({"source": pl.String(), "raw": pl.String(), "read_on": pl.Date()})

#: One draw for one group: its decisions between two times whose lot is under `reach` join its
#: review queue. Lots are made from the field `ordered_by`. Where that is null, release 2.0 drew, in
#: strata from `score_from` up; `models/verdicts/queue_places.py` says how.
DRAW_SCHEMA = pl.Schema(
    {
        "sheet": pl.Int64(),
        **dict.fromkeys(["agent_id", "task_type"], pl.String()),
        **dict.fromkeys(["drawn_at", "decided_from", "decided_to"], _TYPES["timestamptz"]),
        **dict.fromkeys(["score_from", "reach"], pl.Float64()),
        "ordered_by": pl.String(),
    }
)


@dataclass(frozen=True)
class Ledger:
    """The checked rows, as one set of DuckDB views over Parquet files or over frames.

    The views `decisions` and `outcomes` are those that users query. `logged_outcomes` has each
    `decision_id` as it was written, and so is quicker to count.
    """

    #: The SELECT of each view.
    views: Mapping[str, str]
    #: The tables in memory that those read.
    frames: Mapping[str, Rows] = field(default_factory=dict)
    #: What ingest made of each source's files.
    source_tallies: pl.DataFrame = field(default_factory=TALLY_SCHEMA.to_frame)
    #: The JSON of the profiles that decisions may name, by version.
    profiles: Mapping[str, bytes] = field(default_factory=dict)
    #: The rows that stand in quarantine.
    rejected: pl.LazyFrame = field(default_factory=lambda: REJECTED_SCHEMA.to_frame().lazy())
    #: The draws that review sheets were made from.
    draws: pl.DataFrame = field(default_factory=DRAW_SCHEMA.to_frame)
    settings: Engine = field(default_factory=Engine)

    @classmethod
    def of(cls, decisions: pl.DataFrame, outcomes: pl.DataFrame) -> "Ledger":
        """Return the ledger of rows in memory. A column that they lack is null, or false."""
        decisions = _with_all_columns("decisions", decisions)
        if decisions["id"].is_duplicated().any():
            raise ValueError("Two decisions have the same id.")
        graded = "from decision_rows" if decisions["logged_id"].count() else None
        frames = {
            "decision_rows": as_arrow(decisions),
            "outcome_rows": as_arrow(_with_all_columns("outcomes", outcomes)),
        }
        return cls(ledger_views("from decision_rows", "from outcome_rows", graded), frames)

    def query(self, sql: str, **given: object) -> pl.DataFrame:
        """Return the rows of a SELECT over the views.

        Each frame in `given` is one more table, and any other value a `$name` parameter.
        """
        return as_frame(run_query(self.settings, sql, self.views, {**self.frames, **given}))

    def in_memory(self) -> "Ledger":
        """Return the same rows, read now, so that the files may go."""
        frames = {f"all_{name}": self.query(f"from {name}") for name in self.views}
        views = {name: f"from all_{name}" for name in self.views}
        rejected = self.rejected.collect().lazy()
        return replace(self, views=views, frames=frames, rejected=rejected, profiles={})

    def without(self, condition: str) -> "Ledger":
        """Return the ledger less the decisions that meet an SQL condition, and their outcomes."""
        decisions = self.views["decisions"]
        outcomes = f"""from ({self.views["outcomes"]}) anti join (
            select id as decision_id from ({decisions}) where {condition}) using (decision_id)"""
        kept = f"from ({decisions}) where ({condition}) is not true"
        views = {"decisions": kept, "outcomes": outcomes, "logged_outcomes": outcomes}
        return replace(self, views=views)

    def renamed(self, config: Config) -> "Ledger":
        """Return the ledger with the names that `formerly` lists replaced by their new ones."""
        if not any(entry.formerly for entry in config.groups):
            return self
        views = {**self.views, "decisions": with_new_names(self.views["decisions"], config)}
        draws = self.query(with_new_names("from draws", config), draws=self.draws)
        return replace(self, views=views, draws=draws)


def with_new_names(select: str, config: Config) -> str:
    """Return a SELECT that has `agent_id` and `task_type`, with each former name replaced."""
    # Agents come first, since an entry for one agent's task knows it by its new name.
    for entry in sorted(config.groups, key=lambda entry: entry.task_type is not None):
        if entry.formerly:
            column = "agent_id" if entry.task_type is None else "task_type"
            is_old = f"{column} in ({', '.join(map(literal, entry.formerly))})"
            if entry.task_type is not None and entry.agent_id is not None:
                is_old += f" and agent_id = {literal(entry.agent_id)}"
            name = f"if({is_old}, {literal(getattr(entry, column))}, {column})"
            select = f"select * replace ({name} as {column}) from ({select})"
    return select


def _with_all_columns(table: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with every column of the ledger's `table`."""
    schema = {name: _TYPES[kind] for name, kind in COLUMNS[table].items()}
    whole = pl.concat([pl.DataFrame(schema=schema), rows], how="diagonal_relaxed")
    flags = [name for name in ("undated", "abstained", "void") if name in schema]
    whole = whole.select(*schema).cast(pl.Schema(schema))
    return whole.with_columns(pl.col(flags).fill_null(False))
