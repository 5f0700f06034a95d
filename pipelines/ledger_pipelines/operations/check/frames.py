"""Writes a pandas, Polars or Arrow table as a Parquet file, for ingest to read."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ledger_pipelines.errors import UsageError
from ledger_pipelines.ingest.read.formats.parsed import storable

_NOT_IN_ARROW = (pl.Object, pl.Int128, pl.UInt128, pl.Struct({}))


def write_frame(frame: Any, path: Path) -> None:
    """Write the frame to `path`, whose name is what messages call it."""
    table = _as_arrow(frame, path.name)
    for name, count in Counter(table.column_names).items():
        if count > 1:
            raise UsageError(f"{path.name}: {count} columns are called {name!r}. Keep one of them.")
    if not table.num_rows:
        raise UsageError(f"{path.name}: the frame has no rows.")
    # Unpacked, no frame can be taken for a file that unpacks to too much.
    with path.open("wb") as file:
        pq.write_table(table, file, compression="none", use_dictionary=False, store_schema=False)


def _as_arrow(frame: Any, name: str) -> pa.Table:
    """Return any kind of frame as an Arrow table."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        columns = frame.lazy().collect().get_columns()
        arrays = [
            _as_texts(each) if each.dtype in _NOT_IN_ARROW else each.to_arrow() for each in columns
        ]
        return pa.table(arrays, names=[each.name for each in columns])
    if (pandas := sys.modules.get("pandas")) and isinstance(frame, pandas.DataFrame):
        return _from_pandas(frame)
    if hasattr(frame, "__arrow_c_stream__"):
        with suppress(pa.ArrowInvalid):  # A lone column is a stream too.
            return pa.RecordBatchReader.from_stream(frame).read_all()
    raise UsageError(
        f"`{name}` must be a pandas, Polars or Arrow table, or the path of a file, and not "
        f"{type(frame).__name__}. For a list of records, pass pandas.DataFrame(records)."
    )


def _from_pandas(frame: Any) -> pa.Table:
    """Return a pandas frame's columns, after each named level of its index that is not one too."""
    columns = [
        (name, frame.index.get_level_values(level).to_series())
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    columns += frame.items()
    names = [
        ".".join(str(part) for part in name if part != "") if isinstance(name, tuple) else str(name)
        for name, _ in columns
    ]
    return pa.table([_from_series(values) for _, values in columns], names=names)


def _from_series(values: Any) -> pa.Array:
    """Return numbers, flags and times in their own type, and all else as text."""
    if values.dtype.kind in "biufM" or values.dtype.type is str:
        # Arrow takes neither a sparse column nor half of a surrogate pair.
        with suppress(TypeError, UnicodeError):
            return pa.Array.from_pandas(values)
    return _as_texts(values.astype(object))


def _as_texts(cells: Iterable[object]) -> pa.Array:
    """Return each cell as a log would spell it, so that one odd cell spoils only its own row."""
    texts = (
        cell if cell is None or isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)
        for cell in map(_plain, cells)
    )
    return pa.array([text and storable(text) for text in texts], pa.large_string())


def _plain(cell: Any) -> object:
    """Return a cell in the types of JSON, with None for every kind of missing value."""
    if cell is None or isinstance(cell, str | int):
        return cell
    if isinstance(cell, Mapping):
        return {str(key): _plain(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple | set | np.ndarray):
        items = sorted(cell, key=str) if isinstance(cell, set) else cell
        return [_plain(item) for item in items]
    if (pandas := sys.modules.get("pandas")) and pandas.isna(cell) is True:
        return None
    if isinstance(cell, float | np.floating):
        # By way of its text, a float32 of 0.9 stays 0.9. A blank turns whole ids into floats.
        number = float(str(cell))
        if number.is_integer() and abs(number) < 2**53:
            return int(number)
        return None if np.isnan(number) else number
    if isinstance(cell, np.bool_ | np.integer):
        return cell.item()
    if isinstance(cell, bytes):
        return cell.decode("utf-8", "backslashreplace")
    return cell.isoformat() if isinstance(cell, date) else str(cell)
