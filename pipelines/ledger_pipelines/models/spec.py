"""A table's spec: its inputs, its key, and its typed, documented columns.

    description = "One row per ..."
    inputs = ["window_decisions", "config_baselines"]
    key = ["agent_id", "task_type"]
    keep = "history"
    by_shard = true

    [columns]
    agent_id = "shared"
    mean_claim = ["fraction", "What it means."]

A "shared" column takes its type and text from `ledger_sql/shared/columns.toml`.
"""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Literal

import polars as pl

#: For each kind of column, its type in SQL and in Polars.
TYPES: dict[str, tuple[str, pl.DataType]] = {
    "text": ("VARCHAR", pl.String()),
    "boolean": ("BOOLEAN", pl.Boolean()),
    "integer": ("BIGINT", pl.Int64()),
    "count": ("BIGINT", pl.Int64()),  # never negative
    "number": ("DOUBLE", pl.Float64()),  # finite
    "fraction": ("DOUBLE", pl.Float64()),  # 0 to 1
    "date": ("DATE", pl.Date()),
    "timestamp": ("TIMESTAMPTZ", pl.Datetime("us", "UTC")),
    "numbers": ("DOUBLE[]", pl.List(pl.Float64)),
    "rows": ("STRUCT[]", pl.List(pl.Struct({}))),  # a table in a cell; for internal tables only
    "texts": ("VARCHAR[]", pl.List(pl.String)),
}


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    description: str

    @property
    def sql_type(self) -> str:
        """Return the type that DuckDB reads it as."""
        return TYPES[self.kind][0]

    @property
    def dtype(self) -> pl.DataType:
        """Return the type that Polars holds it in."""
        return TYPES[self.kind][1]


@dataclass(frozen=True)
class Table:
    name: str
    #: The folder that holds its file.
    subject: str
    description: str
    inputs: tuple[str, ...]
    key: tuple[str, ...]
    #: `history` is published and kept for each day, and `latest` for the newest day only. An
    #: `internal` table serves other tables, and is never written.
    keep: Literal["history", "latest", "internal"]
    #: Without `as_of`, which is added when the table is written.
    columns: tuple[Column, ...]
    #: Key columns that may be null.
    nullable_key: tuple[str, ...]
    #: It may be built from a shard of the groups at a time, and its parts joined end to end. No
    #: group's rows may then depend on another group's.
    by_shard: bool
    #: It has about a row per decision, so it is never sorted and stays in its shard. An internal
    #: one keeps the narrow types that it was computed with, and lists only the columns that it adds.
    row_level: bool
    #: None when the module `models.<subject>.<name>` computes it.
    sql: str | None

    @property
    def schema(self) -> pl.Schema:
        """Return the type that Polars holds each column in."""
        return pl.Schema({column.name: column.dtype for column in self.columns})

    @property
    def published(self) -> bool:
        """Return whether users can read it in the lake."""
        return self.keep != "internal"


AS_OF = Column("as_of", "date", "The day that was built.")


def parse_spec(subject: str, name: str, spec: str, sql: str | None) -> Table:
    """Return the table that the TOML text `spec` describes."""
    fields = tomllib.loads(spec)
    columns = tuple(
        Column(column, *(_shared_columns()[column] if entry == "shared" else entry))
        for column, entry in fields.get("columns", {}).items()
    )
    return Table(
        name=name,
        subject=subject,
        description=" ".join(fields["description"].split()),
        inputs=tuple(fields["inputs"]),
        key=tuple(fields.get("key", ())),
        keep=fields.get("keep", "internal"),
        columns=columns,
        nullable_key=tuple(fields.get("nullable_key", ())),
        by_shard=fields.get("by_shard", False),
        row_level=fields.get("row_level", False),
        sql=sql,
    )


@cache
def _shared_columns() -> dict[str, list[str]]:
    """Return the kind and text of each column that means the same in every table."""
    return tomllib.loads((files("ledger_sql") / "shared" / "columns.toml").read_text("utf-8"))
