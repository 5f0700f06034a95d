"""Writes a batch's rows to one Parquet file, laid out so that look-ups skip most of it.

Rows are cut into stretches of time, and decisions are sorted by zone and group within each, so
every row group has narrow bounds on all three. Ids are random, and get a Bloom filter instead.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import duckdb

from ledger_pipelines.engine import literal
from ledger_pipelines.ingest.planning import Reading
from ledger_pipelines.ledger.schema import COLUMNS

_TIME = {"decisions": "decided_at", "outcomes": "known_at"}
_ORDER = {"decisions": "zone, agent_id, task_type", "outcomes": "known_at"}
_ID = {"decisions": "id", "outcomes": "decision_id"}
_MOSTLY_DISTINCT = ("id", "logged_id", "decision_id", "signals", "extra", "notes")

_SMALLEST_ROW_GROUP = 8_192
_LARGEST_ROW_GROUP = 122_880
_ROW_GROUPS = 128
# A stretch is sorted by itself, which bounds the memory.
_LARGEST_STRETCH = 2_000_000
_MOST_STRETCHES = 32


@dataclass(frozen=True)
class Written:
    rows: int
    first_day: date
    has_logged_ids: bool


def write_table(
    connection: duckdb.DuckDBPyConnection,
    table: str,
    batch: str,
    readings: Sequence[Reading],
    path: Path,
) -> Written | None:
    """Writes the rows of `kept_<table>` that came from `readings`; None when there are none."""
    numbers = [reading.number for reading in readings]
    low, high = min(numbers), max(numbers)
    mine = f"file between {low} and {high}" if high - low < len(numbers) else f"file in {numbers}"
    rows = f"select * from kept_{table} where {mine}"
    optional = [name for name in COLUMNS[table] if name not in ("source", "source_file", "batch")]
    [(count, earliest, has_logged_ids)] = connection.execute(
        f"""select count(*), epoch_us(min({_TIME[table]})),
            {"count(logged_id) > 0" if table == "decisions" else "false"} from ({rows})"""
    ).fetchall()
    if not count:
        return None
    provenance = (
        f"{_per_file(readings, [reading.source for reading in readings])} as source, "
        f"{_per_file(readings, [reading.name for reading in readings])} as source_file, "
        f"{literal(batch)} as batch"
    )
    columns = ", ".join(f'"{name}"::{COLUMNS[table][name]} as "{name}"' for name in optional)
    group_rows = min(max(count // _ROW_GROUPS, _SMALLEST_ROW_GROUP), _LARGEST_ROW_GROUP)
    queries = [
        f"select {columns}, {provenance} from ({rows} and {stretch} order by {_ORDER[table]})"
        for stretch in _stretches(connection, rows, _TIME[table], count, group_rows)
    ]
    if count <= _SMALLEST_ROW_GROUP:
        # DuckDB gives a Bloom filter to each column that has a dictionary.
        options = f"format parquet, dictionary_size_limit {_SMALLEST_ROW_GROUP}"
        connection.execute(f"copy ({queries[0]}) to {literal(path)} ({options})")
    else:
        _write_with_arrow(connection, table, queries, group_rows, path)
    first_day = (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=earliest)).date()
    return Written(count, first_day, has_logged_ids)


def _per_file(readings: Sequence[Reading], values: list[str]) -> str:
    if len(set(values)) == 1:
        return literal(values[0])
    by_number = {reading.number: literal(v) for reading, v in zip(readings, values, strict=True)}
    listed = ", ".join(by_number.get(n, "null") for n in range(min(by_number), max(by_number) + 1))
    return f"[{listed}][file - {min(by_number) - 1}]"


def _stretches(
    connection: duckdb.DuckDBPyConnection, rows: str, time: str, count: int, group_rows: int
) -> list[str]:
    """Conditions that cut the rows by time. Time, zone and group share the row groups evenly."""
    wanted = max(round((count / group_rows) ** (1 / 3)), math.ceil(count / _LARGEST_STRETCH))
    if wanted < 2:
        return ["true"]
    stretches = min(wanted, _MOST_STRETCHES)
    shares = [number / stretches for number in range(1, stretches)]
    [(cuts,)] = connection.execute(
        f"""select quantile_disc(epoch_us({time}), {shares}) from ({rows})
        where hash(seq) % {count // 4096} = 0"""
    ).fetchall()
    edges = [f"make_timestamptz({cut})" for cut in sorted(set(cuts))]
    bounds = ["timestamptz '-infinity'", *edges, "timestamptz 'infinity'"]
    return [f"{time} >= {start} and {time} < {end}" for start, end in pairwise(bounds)]


def _write_with_arrow(
    connection: duckdb.DuckDBPyConnection,
    table: str,
    queries: Sequence[str],
    group_rows: int,
    path: Path,
) -> None:
    """Arrow's writer can filter a column that has no dictionary, and append query after query."""
    import pyarrow.parquet as pq

    schema = connection.sql(f"{queries[0]} limit 0").to_arrow_table().schema
    repetitive = [
        name
        for name, kind in COLUMNS[table].items()
        if kind == "varchar" and name not in _MOSTLY_DISTINCT
    ]
    filters = {_ID[table]: {"ndv": group_rows, "fpp": 0.01}}
    with (
        path.open("wb") as file,
        pq.ParquetWriter(
            file,
            schema,
            use_dictionary=repetitive,
            bloom_filter_options=filters,
            store_schema=False,
        ) as writer,
    ):
        for query in queries:
            for rows in connection.sql(query).to_arrow_reader(group_rows):
                writer.write_batch(rows)
