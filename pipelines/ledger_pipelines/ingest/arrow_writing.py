"""Writes a large batch with Arrow, which can filter a column that has no dictionary."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

_TYPES = {
    "varchar": pa.string(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "timestamptz": pa.timestamp("us", "UTC"),
}
_MOSTLY_DISTINCT = ("id", "logged_id", "decision_id", "signals", "extra", "notes")
_FALSE_POSITIVES = 0.01
# Rows that may wait for the writer while DuckDB sorts the next ones.
_BACKLOG_BYTES = 2**27
# Arrow writes a dictionary whole into every row group, used or not.
_LARGEST_DICTIONARY = 256


def write_row_groups(
    batches: Iterable[pa.RecordBatch],
    types: dict[str, str],
    by_file: pa.Table,
    id_column: str,
    group_rows: int,
    path: Path,
) -> None:
    """Writes each batch as a row group.

    Args:
        by_file: Columns that the batches lack, with a row for each value of their `file`.
    """
    lookups = {
        name: by_file[name].combine_chunks().dictionary_encode() for name in by_file.column_names
    }

    def complete(rows: pa.RecordBatch) -> pa.RecordBatch:
        columns = {}
        for name, kind in types.items():
            if name in lookups:
                column = lookups[name].take(rows["file"])
            elif name in rows.schema.names:
                column = rows[name]
            else:
                column = pa.nulls(len(rows), _TYPES[kind])
            encoded = pa.types.is_dictionary(column.type)
            keep = encoded and len(column.dictionary) <= _LARGEST_DICTIONARY
            columns[name] = column if keep else column.cast(_TYPES[kind])
        return pa.record_batch(columns)

    completed = map(complete, batches)
    first = next(completed)
    options = {
        "use_dictionary": [n for n in types if types[n] == "varchar" and n not in _MOSTLY_DISTINCT],
        "bloom_filter_options": {id_column: {"ndv": group_rows, "fpp": _FALSE_POSITIVES}},
        # Without Arrow's own schema, every reader sees plain text where we had dictionaries.
        "store_schema": False,
    }
    with (
        path.open("wb") as file,
        pq.ParquetWriter(file, first.schema, **options) as writer,
        ThreadPoolExecutor(max_workers=1) as thread,
    ):
        waiting: deque[Future[None]] = deque([thread.submit(writer.write_batch, first)])
        for rows in completed:
            waiting.append(thread.submit(writer.write_batch, rows))
            while len(waiting) * rows.get_total_buffer_size() > _BACKLOG_BYTES:
                waiting.popleft().result()
        for written in waiting:
            written.result()
