"""`audit(frame)`, which writes a pandas, Polars or Arrow table as Parquet for ingest to read."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from ledger_pipelines.clock import parse_day, today
from ledger_pipelines.config import load_config
from ledger_pipelines.config.hints import Form
from ledger_pipelines.config.load import in_plain_words, parse_config, parse_tolerance, suggest_key
from ledger_pipelines.config.sources import Source
from ledger_pipelines.errors import UsageError
from ledger_pipelines.ingest.read.formats.parsed import storable
from ledger_pipelines.ingest.recipe import KINDS_OF_KEY
from ledger_pipelines.operations.check.answer import Tables
from ledger_pipelines.operations.check.reading import read_logs
from ledger_pipelines.operations.check.result import Audit

_Words = str | int | Sequence[str | int]


_NOT_IN_ARROW = (pl.Object, pl.Int128, pl.UInt128, pl.Struct({}))


def audit(
    decisions: Any,
    outcomes: Any = None,
    *,
    tolerance: float | str | None = None,
    columns: Mapping[str, str] | None = None,
    set: Mapping[str, object] | None = None,
    scale: Literal[1, 100, "log"] | None = None,
    exact: bool | None = None,
    match: str | None = None,
    predicts: str | None = None,
    blank_key: Literal["pending", "none"] | None = None,
    answer_key: Any = None,
    on: str | None = None,
    choices: str | None = None,
    levels: Mapping[str, float | str] | None = None,
    no_confidence: bool = False,
    key: _Words = (),
    correct: _Words = (),
    wrong: _Words = (),
    void: _Words = (),
    config: str | Path | Mapping[str, Any] | None = None,
    window_days: int | None = None,
    as_of: date | str | None = None,
    **source_keys: object,
) -> Audit:
    """Audit the confidence claims in a table, as `run` would, with no lake and no file left behind.

    Args:
        decisions: A pandas, Polars or Arrow table, or the path of a log. It is graded if it has a
            `correct` column.
        outcomes: The verdicts, where they are kept apart from the decisions.
        tolerance: The share of unreviewed work that may be wrong, such as 0.02. Left out, it is
            the config's.
        columns: Fields to read from columns of another name: `{"claimed_confidence": "p"}`.
        set: Values for fields that the table lacks: `{"agent_id": "reader"}`.
        scale: The scale of the claims. Left out, it is inferred.
        exact: The verdicts come from an answer key or a test, and need no check by people.
        match: "ANSWER=KEY" grades each row by whether these two columns agree.
        predicts: The claim is the chance that this column is true. With `choices`, the true option.
        blank_key: With `match`, a blank key is "pending", or "none" if the right answer is blank.
        answer_key: A second table or file that has the key's column.
        on: The column that joins it.
        choices: One probability for each option, in columns such as "p_*" or in one object.
        levels: Confidence words and their claims: `{"high": 0.9, "low": 0.5}`.
        no_confidence: The agent states none. All of its work is certified, or none.
        key: Further columns that tell rows with one `id` apart.
        correct: The table's own words for a right decision.
        wrong: Its words for a wrong one.
        void: Its words for one that is annulled.
        config: The path of a `ledger.toml`, or its content as a dict. Left out, it is found as
            the command line finds it.
        window_days: The days that the tables cover; 0 means all.
        as_of: The day to build. Left out, it is today in UTC.
        source_keys: Any other key of a `[[sources]]` entry, such as `timezone`.
    """
    settings = (
        parse_config(config, "config") if isinstance(config, Mapping) else load_config(config)
    )
    if window_days is not None:
        window = parse_config({"window_days": window_days}, "audit").window_days
        settings = replace(settings, window_days=window)
    if tolerance is not None:
        try:
            settings = settings.with_tolerance(parse_tolerance(tolerance))
        except ValueError as error:
            raise UsageError(f"tolerance: {error}") from None
    lists = {"key": key, "correct": correct, "wrong": wrong, "void": void}
    keys = {
        **source_keys,
        **{name: _listed(words) for name, words in lists.items()},
        "scale": scale,
        "exact": exact,
        "match": match,
        "predicts": predicts,
        "blank_key": blank_key,
        "on": on,
        "choices": choices,
        "levels": levels or {},
        "no_confidence": no_confidence,
        "columns": columns or {},
        "set": set or {},
    }
    given = {"decisions": decisions} | ({} if outcomes is None else {"outcomes": outcomes})
    with TemporaryDirectory() as folder:
        sources, home = [], Path.cwd()
        if not isinstance(answer_key, str | os.PathLike | None):
            write_frame(answer_key, Path(folder, "answer_key"))
            answer_key = Path(folder, "answer_key")
        keys["answer_key"] = answer_key and os.fspath(answer_key)
        for kind, rows in given.items():
            if not isinstance(rows, str | os.PathLike):
                home = Path(folder)
                write_frame(rows, home / kind)
                rows = home / kind
            sources.append(_source(kind, os.fspath(rows), keys))
        logs = read_logs(settings, sources, _day(as_of), home, Form.KEYWORDS)
    return Audit(Tables(logs))


def _listed(words: _Words) -> list[str]:
    """Return one word or several as a list of text."""
    return [str(word) for word in ([words] if isinstance(words, str | int) else words)]


def _source(kind: str, path: str, keys: Mapping[str, object]) -> Source:
    """Return a source with those of the keys that its kind takes."""
    known = [name for name in Source.__struct_fields__ if name not in ("kind", "path")]
    for name in keys.keys() - known:
        raise UsageError(f"audit has no keyword `{name}`. {suggest_key(name, known)}")
    own = {name: value for name, value in keys.items() if kind in KINDS_OF_KEY.get(name, [kind])}
    try:
        return msgspec.convert({**own, "kind": kind, "path": path}, Source)
    except msgspec.ValidationError as error:
        raise UsageError(f"audit: {in_plain_words(error)}") from None


def _day(as_of: date | str | None) -> date:
    """Return the day to build. A time with a zone stands for its day in UTC."""
    if isinstance(as_of, datetime):
        as_of = (as_of.astimezone(UTC) if as_of.tzinfo else as_of).date()
    try:
        return today() if as_of is None else parse_day(str(as_of))
    except ValueError as error:
        raise UsageError(f"as_of: {error}") from None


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
