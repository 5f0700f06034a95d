"""Parquet files."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import duckdb

from ledger_pipelines.config.operations import Engine
from ledger_pipelines.engine import connect, parquet_scan
from ledger_pipelines.ingest.read.fetching import check_unpacked_size
from ledger_pipelines.ingest.read.formats.parsed import Layout, ParsedLog, ReadContext
from ledger_pipelines.ingest.rows import Refusal, Row

# A column name that is not UTF-8 fails in the Python binding, as a RuntimeError.
_FAILURES = (duckdb.Error, RuntimeError, ValueError)


def cause_of(error: Exception) -> str:
    """Return the printable part of an error's first line. The rest quotes our query."""
    line = str(error).partition("\n")[0][:300]
    return "".join(filter(str.isprintable, line)).rstrip(". ")


def unreadable(cause: str) -> Refusal:
    """Return the refusal of a Parquet file that DuckDB cannot read."""
    return Refusal(
        f"it may be a damaged or unfinished Parquet file ({cause}). Export it again, or wait "
        "until it is whole."
    )


def open_parquet(path: Path, context: ReadContext) -> ParsedLog:
    """Return a Parquet file as a parsed log."""
    scan = parquet_scan([path])
    try:
        table = context.connection.sql(f"select * from {scan}")
        [(rows,)] = context.connection.execute(f"select count(*) from {scan}").fetchall()
        layout = Layout("parquet", tuple(table.columns), types=tuple(map(str, table.types)))
    except _FAILURES as error:
        raise unreadable(cause_of(error)) from None
    # A byte for each cell is the least that it can unpack to.
    check_unpacked_size(rows * len(layout.columns), path.stat().st_size, context.recipe.limits)
    return ParsedLog(path, layout, rows)


def read_rows(path: Path) -> Iterator[Row]:
    """Yield rows as JSON would hold them: times are text, and maps are objects."""
    try:
        with connect(Engine(threads=1), None) as connection:
            connection.execute(
                f'select to_json("the row") from {parquet_scan([path])} as "the row"'
            )
            records = chain.from_iterable(iter(lambda: connection.fetchmany(1_000), []))
            for number, (record,) in enumerate(records, 1):
                yield Row(number, json.loads(record), record)
    except _FAILURES as error:
        raise unreadable(cause_of(error)) from None
