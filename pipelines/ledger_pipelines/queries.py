"""Runs one SELECT over tables in memory and views, with the macros that all queries share."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import TypeAlias

import duckdb
import polars as pl
import pyarrow as pa

from ledger_pipelines import engine
from ledger_pipelines.config.operations import Engine

#: A table in memory. One with a row per decision is kept as Arrow, which DuckDB reads as it lies.
Rows: TypeAlias = pl.DataFrame | pa.Table

#: Batches of this size reuse the memory of earlier ones, and can be scanned side by side.
_BATCH_ROWS = 122_880


@cache
def stored_query(name: str) -> str:
    """Return the SELECT in `ledger_sql/queries/NAME.sql`."""
    return (files("ledger_sql") / "queries" / f"{name}.sql").read_text("utf-8")


def run_query(
    settings: Engine, sql: str, views: Mapping[str, str], given: Mapping[str, object]
) -> pa.Table:
    """Return the rows of a SELECT.

    Args:
        views: The SELECT of each view that the query, or another view, may name.
        given: Each table here can be read by its name, and any other value as `$name`.
    """
    with engine.borrow(settings, long_texts=True) as connection:
        sql, parameters, is_small = _prepared(connection, sql, views, given)
        if is_small:
            # `sql` plans a query twice, and on few rows planning is most of its time.
            connection.execute(f"create temporary table result as {sql}", parameters)
            return connection.table("result").to_arrow_table()
        return connection.sql(sql, params=parameters).to_arrow_table(_BATCH_ROWS)


@contextmanager
def stream_query(
    settings: Engine, sql: str, views: Mapping[str, str], given: Mapping[str, object], spill: Path
) -> Iterator[pa.RecordBatchReader]:
    """Lend the rows of `run_query` in batches. DuckDB keeps in `spill` what memory cannot hold."""
    with engine.borrow(settings, spill, long_texts=True) as connection:
        sql, parameters, _ = _prepared(connection, sql, views, given)
        yield connection.sql(sql, params=parameters).to_arrow_reader(2 * _BATCH_ROWS)


def _prepared(
    connection: duckdb.DuckDBPyConnection,
    sql: str,
    views: Mapping[str, str],
    given: Mapping[str, object],
) -> tuple[str, dict[str, object], bool]:
    """Register the tables. Return the whole query, its parameters, and if it reads few rows."""
    if named := _views_named(sql, views):
        clauses = (f"{name} as not materialized (\n{views[name]}\n)" for name in named)
        sql = f"with {', '.join(clauses)} from (\n{sql}\n)"
    code = _without_comments_or_text(sql)
    engine.define_once(connection, _macros())
    is_small = "read_parquet" not in code
    for name in given.keys() & re.findall(r"\w+", code):
        if isinstance(rows := given[name], Rows):
            connection.register(name, as_arrow(rows))
            is_small &= len(rows) < _BATCH_ROWS
    return sql, {name: given[name] for name in re.findall(r"\$(\w+)", code)}, is_small


def as_arrow(rows: Rows) -> pa.Table:
    """Return a table as Arrow."""
    return rows.to_arrow() if isinstance(rows, pl.DataFrame) else rows


def as_frame(rows: Rows) -> pl.DataFrame:
    """Return a table as a Polars frame."""
    return rows if isinstance(rows, pl.DataFrame) else pl.DataFrame(rows)


def _views_named(sql: str, views: Mapping[str, str]) -> dict[str, None]:
    """Return the views that a query needs, each after those that it reads itself."""
    named: dict[str, None] = {}
    for name in sorted(views.keys() & re.findall(r"\w+", _without_comments_or_text(sql))):
        others = {other: select for other, select in views.items() if other != name}
        named |= {**_views_named(views[name], others), name: None}
    return named


@lru_cache(maxsize=512)
def _without_comments_or_text(sql: str) -> str:
    """Return the part of a query in which a word can name a table or a parameter."""
    return re.sub(r"""--.*|'[^']*'|"[^"]*\"""", " ", sql)


@cache
def _macros() -> str:
    """Return the script that defines the rules which several queries share."""
    return (files("ledger_sql") / "shared" / "macros.sql").read_text("utf-8")
