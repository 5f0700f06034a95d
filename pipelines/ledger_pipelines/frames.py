"""What a build is given: the ledger's rows as frames, wherever they are kept."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from ledger_pipelines.config import Config
from ledger_pipelines.schema import COLUMNS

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
#: strata from `score_from` up; `models/verdicts/sheets.py` says how.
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
class Twins:
    """What decisions on the same input share. `build/twins.py` finds it."""

    #: For each decision with an input and an answer: its twin's draw, and if the answer repeats.
    decisions: pl.DataFrame
    #: The outcomes of other decisions with the same input and answer.
    outcomes: pl.DataFrame


@dataclass(frozen=True)
class Ledger:
    """Checked rows, with the columns that `schema.py` lists. Decisions' ids are unique."""

    decisions: pl.LazyFrame
    outcomes: pl.LazyFrame
    #: What ingest made of each source's files.
    source_tallies: pl.DataFrame = field(default_factory=TALLY_SCHEMA.to_frame)
    #: The JSON of the profiles that decisions may name, by version.
    profiles: Mapping[str, bytes] = field(default_factory=dict)
    #: The rows that stand in quarantine.
    rejected: pl.LazyFrame = field(default_factory=lambda: REJECTED_SCHEMA.to_frame().lazy())
    #: The draws that review sheets were made from.
    draws: pl.DataFrame = field(default_factory=DRAW_SCHEMA.to_frame)
    twins: Twins | None = None

    @classmethod
    def of(
        cls,
        decisions: pl.DataFrame,
        outcomes: pl.DataFrame,
        profiles: Mapping[str, bytes] | None = None,
    ) -> "Ledger":
        """Return the ledger of rows in memory. A column that they lack is null, or false."""
        decided, graded = (
            with_all_columns("decisions", decisions),
            with_all_columns("outcomes", outcomes),
        )
        return cls(
            decided,
            with_ids_as_logged(graded, decided),
            profiles={} if profiles is None else profiles,
        )

    def renamed(self, config: Config) -> "Ledger":
        """Return the ledger with the names that `formerly` lists replaced by their new ones."""
        agent, task = pl.col("agent_id"), pl.col("task_type")
        decisions, draws = self.decisions, self.draws
        # Agents come first, since an entry for one agent's task knows it by its new name.
        for entry in sorted(config.groups, key=lambda entry: entry.task_type is not None):
            if entry.formerly:
                name, new = (
                    (agent, entry.agent_id) if entry.task_type is None else (task, entry.task_type)
                )
                old = name.is_in(entry.formerly)
                if entry.task_type is not None and entry.agent_id is not None:
                    old &= agent == entry.agent_id
                now = pl.when(old).then(pl.lit(new)).otherwise(name).alias(name.meta.output_name())
                decisions, draws = decisions.with_columns(now), draws.with_columns(now)
        return replace(self, decisions=decisions, draws=draws)


def with_ids_as_logged(outcomes: pl.LazyFrame, decisions: pl.LazyFrame) -> pl.LazyFrame:
    """Return the outcomes with `171.0` read as `171`, or the reverse, as the decisions spell it.

    pandas writes whole numbers so once a column has a blank. Where the decisions have both
    spellings, each outcome keeps its own. A float of over 15 digits is rounded, so it is left.
    """

    def ids_that(test: Callable[[pl.Expr], pl.Expr]) -> pl.Series:
        columns = (decisions.select(id=name) for name in ("id", "logged_id"))
        return (
            pl.concat(columns).filter(test(pl.col("id"))).unique().collect(engine="streaming")["id"]
        )

    def is_float(ids: pl.Expr) -> pl.Expr:
        # The cheap test spares nearly every id the pattern.
        return pl.when(ids.str.ends_with(".0")).then(ids).str.contains(r"^\D*\d{1,15}\.0$")

    floats, named = ids_that(is_float), pl.col("decision_id")
    whole = (
        pl.when(is_float(named) & ~named.is_in(floats.implode()))
        .then(named.str.head(-2))
        .otherwise(named)
    )
    if len(floats):
        taken = ids_that(lambda ids: ids.is_in(floats.str.head(-2).implode()))
        floats = floats.filter(~floats.str.head(-2).is_in(taken.implode()))
        whole = whole.replace(floats.str.head(-2), floats)
    return outcomes.with_columns(decision_id=whole)


def with_all_columns(table: str, rows: pl.DataFrame) -> pl.LazyFrame:
    """Return `rows` with every column of the ledger's `table`."""
    schema = {name: _TYPES[kind] for name, kind in COLUMNS[table].items()}
    whole = pl.concat([pl.DataFrame(schema=schema), rows], how="diagonal_relaxed")
    flags = [name for name in ("undated", "abstained", "void") if name in schema]
    whole = whole.select(*schema).cast(pl.Schema(schema))
    return whole.with_columns(pl.col(flags).fill_null(False)).lazy()
