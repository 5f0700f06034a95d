"""Writes rows as one of the ledger's Parquet files, laid out so that look-ups skip most of it.

Rows are cut into stretches of time, and decisions are sorted by zone and group within each, so
every row group has narrow bounds on all three. Ids are random, and get a Bloom filter instead.
"""

from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ledger_pipelines.engine import literal
from ledger_pipelines.ingest.read.formats.parsed import ReadContext
from ledger_pipelines.ingest.rows import Draft, Piece, per_file
from ledger_pipelines.schema import COLUMNS
from ledger_pipelines.store.journal import describe

_TIME = {"decisions": "decided_at", "outcomes": "known_at"}
_ID = {"decisions": "id", "outcomes": "decision_id"}
_SORTED_BY = ("zone", "agent_id", "task_type")
_FREE_TEXT = ("signals", "extra", "notes")
_MOSTLY_DISTINCT = ("id", "logged_id", "decision_id", *_FREE_TEXT)
_TYPES = {
    "varchar": pa.string(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "timestamptz": pa.timestamp("us", "UTC"),
}

_ROW_GROUP = 8_192
# No more than this is sorted at once, which bounds the memory however wide the rows are.
_PIECE_BYTES = 2**25
# Arrow writes a dictionary whole into every row group, used or not.
_LARGEST_DICTIONARY = 256
_FALSE_POSITIVES = 0.01
# Fewer rows are gathered with others by `load`, so that the ledger does not fill with tiny files.
_SMALLEST_DRAFT = 8_192
_TALLIED = ("agent_id", "task_type")


def fetch_pieces(connection: duckdb.DuckDBPyConnection, query: str) -> Iterator[pa.RecordBatch]:
    """Yield the rows of a query in order, in pieces that are small enough to sort in memory."""
    held: list[pa.RecordBatch] = []
    size = 0

    def joined() -> pa.RecordBatch:
        """Return the held rows as one piece, and let go of them."""
        piece = pa.concat_batches(held)
        held.clear()
        return piece

    for rows in connection.sql(query).to_arrow_reader(_ROW_GROUP):
        held.append(_encode_groups(rows))
        size += held[-1].get_total_buffer_size()
        if size > _PIECE_BYTES:
            size = 0
            yield joined()
    if held:
        yield joined()


def _encode_groups(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Return the rows with zone and group as dictionaries, which are small and quick to sort."""
    for index, name in enumerate(rows.schema.names):
        if name in _SORTED_BY:
            rows = rows.set_column(index, name, rows[name].dictionary_encode())
    return rows


def provenance(
    connection: duckdb.DuckDBPyConnection, batch: str, files: Mapping[int, tuple[str, str]]
) -> dict[str, pa.Array]:
    """Return the columns that follow from a row's file, each with a value for every file number.

    Args:
        files: By its number, each file's source and name.
    """
    source, name = (per_file({n: literal(file[i]) for n, file in files.items()}) for i in (0, 1))
    # Made by DuckDB, because Arrow imports pandas to convert a Python list.
    values = connection.sql(
        f"""select {source} as source, {name} as source_file, {literal(batch)} as batch
        from range({max(files) + 1}) as files(file)"""
    ).to_arrow_table()
    return {n: values[n].combine_chunks().dictionary_encode() for n in values.column_names}


def write_draft(
    rows: pa.RecordBatch, table: str, by_file: dict[str, pa.Array], path: Path
) -> tuple[Draft, pa.Array]:
    """Write `rows` to `path` as a file of `table`. Return it, and the order that the rows have."""
    types = {name: _TYPES[kind] for name, kind in COLUMNS[table].items()}
    repetitive = [n for n in types if types[n] == pa.string() and n not in _MOSTLY_DISTINCT]
    encoded = {name: pa.dictionary(pa.int32(), pa.string()) for name in (*_SORTED_BY, *by_file)}
    schema = pa.schema({name: encoded.get(name, kind) for name, kind in types.items()})
    filled = {n for n in rows.schema.names if n in types and rows[n].null_count < len(rows)}
    times = np.from_dlpack(rows[_TIME[table]].view(pa.int64()))
    order = _order(rows, times)

    def column(group: pa.RecordBatch, field: pa.Field) -> pa.Array:
        """Return one column of a row group, in the type that the file has for it."""
        if field.name in by_file:
            values = by_file[field.name].take(group["file"])
        elif field.name in filled:
            values = group[field.name]
        else:
            return pa.nulls(len(group), field.type)
        if field.name in encoded and len(values.dictionary) > _LARGEST_DICTIONARY:
            return values.dictionary_decode().dictionary_encode()
        return values

    with (
        path.open("wb") as file,
        pq.ParquetWriter(
            file,
            schema,
            use_dictionary=repetitive,
            write_statistics=[name for name in types if name not in _FREE_TEXT],
            bloom_filter_options={_ID[table]: {"ndv": _ROW_GROUP, "fpp": _FALSE_POSITIVES}},
            # Without Arrow's own schema, every reader sees plain text where we had dictionaries.
            store_schema=False,
            write_batch_size=_ROW_GROUP,
        ) as writer,
    ):
        wanted = rows.select(["file", *filled])
        for start in range(0, len(rows), _ROW_GROUP):
            group = wanted.take(order.slice(start, _ROW_GROUP))
            writer.write_batch(pa.record_batch([column(group, f) for f in schema], schema=schema))
    first_day = date(1970, 1, 1) + timedelta(microseconds=int(times.min()))
    return Draft(path, describe(path), len(rows), first_day, "logged_id" in filled), order


def _order(rows: pa.RecordBatch, times: np.ndarray) -> pa.Array:
    """Return the rows' positions by stretch of time, zone and group, which share the row groups."""
    stretches = max(round((len(rows) / _ROW_GROUP) ** (1 / 3)), 1)
    cuts = np.quantile(times[:: len(rows) // 4096 + 1], np.arange(1, stretches) / stretches)
    keys = [cuts.astype(np.int64).searchsorted(times).astype(np.uint8)]
    for name in _SORTED_BY:
        if name in rows.schema.names:
            # Sorting small whole numbers is many times quicker than sorting text.
            values = rows[name]
            ranks = pc.rank(values.dictionary).take(values.indices)
            key = np.from_dlpack(pc.coalesce(ranks, pc.count(values.dictionary).cast("uint64")))
            keys.append(key.astype(np.min_scalar_type(len(values.dictionary))))
    order = np.lexsort(keys[::-1])
    return pa.Array.from_buffers(pa.int64(), len(order), [None, pa.py_buffer(order)])


def write_pieces(
    context: ReadContext, query: str, graded: bool, by_file: dict[str, pa.Array]
) -> Iterator[Piece]:
    """Run a validation query once, and yield its rows as files in scratch.

    Args:
        graded: The rows get their ids only when they are checked, so no draft can be made.
    """
    kind = context.kind
    if kind == "decisions":
        query = f"""select *, as_points(claim, coalesce(claim_scale, 1)) as points_if_1,
            as_points(claim, coalesce(claim_scale, 100)) as points_if_100 from ({query})"""
    fewest = _SMALLEST_DRAFT
    for rows in fetch_pieces(context.connection, query):
        draft, scale = None, None
        staged = [name for name in rows.schema.names if not name.startswith("points_if_")]
        few, fewest = len(rows) < fewest, 0
        if graded or few or rows["problem"].null_count < len(rows):
            rows = rows.select(staged)
        else:
            if kind == "decisions":
                highest = pc.max(rows["claim"].filter(rows["claim_scale"].is_null())).as_py()
                scale = 100 if (highest or 0) > 1.0001 else 1
                rows = rows.append_column("claimed_confidence", rows[f"points_if_{scale}"])
            draft, order = write_draft(rows, kind, by_file, context.new_path(".parquet"))
            rows = rows.select([n for n in staged if n not in COLUMNS[kind] or n in _TALLIED])
            rows = rows.take(order)
        path = context.new_path(".parquet")
        # It is read back once or twice, so the time to pack it would be lost.
        with path.open("wb") as file:
            pq.write_table(
                pa.Table.from_batches([rows]),
                file,
                compression="none",
                use_dictionary=_TALLIED,
                write_statistics=False,
                row_group_size=2**16,
            )
        # Otherwise these rows would stay in memory while the next are fetched.
        del rows
        yield Piece(path, draft, scale)
