"""Finds every table by its spec: its inputs, its key, and its typed, documented columns.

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

import importlib
import pkgutil
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files
from itertools import chain
from types import ModuleType
from typing import Literal

import polars as pl

from ledger_pipelines import models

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


_NO_TABLES = {"shared", "queries", "views"}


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


@cache
def tables() -> dict[str, Table]:
    """Return every table by name: each SQL file, and each module here that has a `SPEC`.

    Where a spec names a view as an input, the table has that view's inputs in its place.
    """
    subjects = {folder.name for folder in files("ledger_sql").iterdir() if folder.is_dir()}
    found = [table for subject in subjects - _NO_TABLES for table in _sql_files(subject)]
    for module in pkgutil.walk_packages(models.__path__, f"{models.__name__}."):
        if spec := getattr(importlib.import_module(module.name), "SPEC", ""):
            subject, name = module.name.split(".")[-2:]
            found.append(parse_spec(subject, name, spec, None))
    return {
        table.name: replace(table, inputs=_through_views(table.inputs))
        for table in sorted(found, key=lambda table: table.name)
    }


@cache
def views() -> dict[str, Table]:
    """Return every view by name. A view is part of each query that names it.

    It is computed by itself, shard by shard, only for a command that asks for its rows.
    """
    return {view.name: replace(view, by_shard=True, row_level=True) for view in _sql_files("views")}


def _sql_files(subject: str) -> Iterator[Table]:
    """Yield what each SQL file in one folder defines."""
    for file in (files("ledger_sql") / subject).iterdir():
        if file.name.endswith(".sql"):
            spec, _, sql = file.read_text("utf-8").removeprefix("/*").partition("*/")
            yield parse_spec(subject, file.name.removesuffix(".sql"), spec, sql.strip())


def _through_views(inputs: Iterable[str]) -> tuple[str, ...]:
    """Return the inputs, with each view replaced by the tables that it reads."""
    read = (_through_views(views()[name].inputs) if name in views() else [name] for name in inputs)
    return tuple(dict.fromkeys(chain.from_iterable(read)))


def computing_module(table: Table) -> ModuleType:
    """Return the module whose `compute(inputs)` makes the table."""
    return importlib.import_module(f"{models.__name__}.{table.subject}.{table.name}")


def build_order(wanted: Iterable[str] | None = None) -> list[Table]:
    """Return the tables that `wanted` needs (by default, all), each after its inputs."""
    known = tables() | views()
    graph: dict[str, list[str]] = {}
    waiting = sorted(tables() if wanted is None else known.keys() & wanted)
    while waiting:
        name = waiting.pop()
        if name not in graph:
            graph[name] = sorted(tables().keys() & _through_views(known[name].inputs))
            waiting += graph[name]
    ordered = (known[name] for name in TopologicalSorter(graph).static_order())
    return [replace(table, inputs=_through_views(table.inputs)) for table in ordered]
