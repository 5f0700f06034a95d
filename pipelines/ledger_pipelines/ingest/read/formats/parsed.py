"""A file's rows in a form that DuckDB reads exactly: writing it, selecting it, finding lines."""

import glob
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Literal

import duckdb
import msgspec

from ledger_pipelines.config.sources import Ingest
from ledger_pipelines.engine import identifier, literal, parquet_scan
from ledger_pipelines.ingest.read.binding import too_many_columns
from ledger_pipelines.ingest.recipe import Recipe
from ledger_pipelines.ingest.rows import Kind, Row, too_deep

#: The quarantine keeps this much of a row. The file keeps the rest.
RAW_CHARACTERS = 65_536

_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode
_PLACE = msgspec.json.Decoder(msgspec.defstruct("Place", [("line", int), ("raw", str)]))
_DUCKDB_OBJECT_BYTES = 2**24
_AS_IT_IS = "hive_partitioning = false, compression = 'uncompressed'"
_LINES = "format = 'nd', records = true"


@dataclass(frozen=True)
class ReadContext:
    """What opening a file needs beside its path."""

    recipe: Recipe
    kind: Kind
    scratch: Path
    connection: duckdb.DuckDBPyConnection

    def new_path(self, suffix: str = "") -> Path:
        """Return a path in scratch that is not taken."""
        return self.scratch / f"{uuid.uuid4().hex}{suffix}"


@dataclass(frozen=True)
class Layout:
    """Files with equal layouts are read in one query."""

    #: `converted` is JSON Lines with the keys `c0`, `c1`, ..., `line` and `raw`.
    format: Literal["jsonl", "csv", "parquet", "converted"]
    columns: tuple[str, ...]
    delimiter: str = ""
    #: Parquet's column types.
    types: tuple[str, ...] = ()
    #: Whether a column is absent when no row has a value for it, as in JSON.
    sparse: bool = False


@dataclass(frozen=True)
class ParsedLog:
    path: Path
    layout: Layout
    #: Counted apart from DuckDB, whose own count must agree.
    rows: int
    #: Lines that are not rows at all, as JSON Lines of (line, reason, raw).
    unreadable: Path | None = None
    unreadable_count: int = 0
    #: What the reader assumed, each with the advice on how to have the file read otherwise.
    notes: tuple[tuple[str, str], ...] = ()


class Spool:
    """Collects records as JSON Lines in scratch, because there may be millions.

    It holds no file open, since a tool's export may need thousands of spools at once.
    """

    def __init__(self, context: ReadContext) -> None:
        self.path = context.new_path(".jsonl")
        self.count = 0
        self._pending = bytearray()

    def add(self, record: object) -> None:
        """Add a record."""
        self._pending += _encode(record) + b"\n"
        self.count += 1
        if len(self._pending) > 2**20:
            self.flush()

    def add_unreadable(self, line: int, reason: str, raw: str) -> None:
        """Add a line that is not a row."""
        self.add((line, storable(reason), storable(raw)))

    def flush(self) -> Path:
        """Write what is pending, and return the file's path."""
        with self.path.open("ab") as file:
            file.write(self._pending)
        self._pending.clear()
        return self.path


class Converter:
    """Writes rows from any Python reader as a `converted` log."""

    def __init__(self, context: ReadContext, header: Sequence[str] | None = None) -> None:
        self._context = context
        self._header = header
        self._keys: dict[str, str] = {}
        self._rows = Spool(context)
        self._unreadable = Spool(context)

    def add(self, row: Row) -> None:
        """Add a row. If there is a header, the row's cells are already under `c0`, `c1`, ..."""
        line, cells, raw = row
        if isinstance(cells, str):
            self._unreadable.add_unreadable(line, cells, raw)
            return
        try:
            record = dict(cells) if self._header is not None else self._by_position(cells)
            record["line"] = line
            record["raw"] = (raw or _encode(cells).decode())[:RAW_CHARACTERS]
            self._rows.add(record)
        except UnicodeEncodeError:
            advice = "it has bytes that are not text in the file's encoding (see `encoding`)"
            self._unreadable.add_unreadable(line, advice, raw or repr(cells))
        except RecursionError:
            reason = too_deep(self._context.recipe.limits.max_nesting)
            self._unreadable.add_unreadable(line, reason, raw)

    def finish(self) -> ParsedLog:
        """Return the parsed log of all the rows that were added."""
        columns = tuple(map(storable, self._keys if self._header is None else self._header))
        layout = Layout("converted", columns, sparse=self._header is None)
        rows, unreadable = self._rows, self._unreadable
        return ParsedLog(rows.flush(), layout, rows.count, unreadable.flush(), unreadable.count)

    def _by_position(self, cells: Mapping[str, object]) -> dict[str, object]:
        """Return the cells under `c0`, `c1`, ..., giving each new key the next number."""
        for name in cells:
            if name not in self._keys:
                self._keys[name] = f"c{len(self._keys)}"
        if len(self._keys) > self._context.recipe.limits.max_columns:
            raise too_many_columns(self._context.recipe.limits.max_columns)
        return {self._keys[name]: _cell(value) for name, value in cells.items()}


def convert(
    rows: Iterable[Row], context: ReadContext, header: Sequence[str] | None = None
) -> ParsedLog:
    """Write rows from a Python reader to scratch, and return them as a parsed log."""
    converter = Converter(context, header)
    for row in rows:
        converter.add(row)
    return converter.finish()


def _cell(value: object) -> object:
    """Return a value in a form that JSON can hold."""
    # JSON has no infinity, and would turn it into a missing value.
    if isinstance(value, float | Decimal) and value in (float("inf"), float("-inf")):
        return str(value)
    return value


def storable(text: str) -> str:
    """Return the text cut to size, and with undecodable bytes spelled out."""
    return text[:RAW_CHARACTERS].encode("utf-8", "backslashreplace").decode()


def unreadable_lines(parsed: ParsedLog) -> Iterator[tuple[int, str, str]]:
    """Yield the line, reason and text of each of a parsed log's lines that is not a row."""
    if parsed.unreadable and parsed.unreadable_count:
        decode = msgspec.json.Decoder(tuple[int, str, str]).decode
        with parsed.unreadable.open("rb") as file:
            yield from map(decode, file)


def select_cells(logs: Sequence[ParsedLog], limits: Ingest) -> str:
    """Return a SELECT of all cells as text in `c0`, `c1`, ..., in order, beside `file_index`.

    The logs have one layout. No type is detected from them, since their first rows mislead.
    """
    layout, paths = logs[0].layout, [parsed.path for parsed in logs]
    positions = [f"c{index}" for index in range(len(layout.columns))]
    if layout.format == "parquet":
        typed = zip(positions, layout.types, strict=True)
        cells = ", ".join(f"{_as_text(name, kind)} as {name}" for name, kind in typed)
        return f"select file_index, {cells} from {parquet_scan(paths)} log({', '.join(positions)})"
    names = layout.columns if layout.format == "jsonl" else positions
    files = ", ".join(literal(glob.escape(str(path))) for path in paths)
    columns = ", ".join(f"{literal(name)}: 'varchar'" for name in names)
    options = f"[{files}], columns = {{{columns}}}, auto_detect = false, {_AS_IT_IS}"
    if layout.format == "csv":
        return f"""select file_index, * from read_csv({options}, header = true, strict_mode = true,
            delim = {literal(layout.delimiter)}, quote = '"', escape = '"', comment = '')"""
    # DuckDB sets this much aside for each file. Escapes lengthen a converted row.
    longest = (
        8 * limits.max_line_bytes + 2**20 if layout.format == "converted" else _DUCKDB_OBJECT_BYTES
    )
    size = min(max(path.stat().st_size for path in paths) + 2**16, longest, 2**31)
    cells = ", ".join(f"{identifier(name)} as c{index}" for index, name in enumerate(names))
    return f"""select file_index, {cells}
        from read_json({options}, {_LINES}, maximum_object_size = {size})"""


def _as_text(column: str, column_type: str) -> str:
    """Return SQL for a typed column as the text that a CSV of it would hold."""
    if column_type.endswith("]") or column_type.startswith(("STRUCT", "MAP", "VARIANT")):
        return f"to_json({column})::varchar"
    if column_type in ("FLOAT", "DOUBLE"):
        # pandas makes floats of whole ids as soon as one is missing, and NaN of the missing one.
        return f"nullif(regexp_replace({column}::varchar, '\\.0$', ''), 'nan')"
    if column_type == "BLOB":
        return f"coalesce(try(decode({column})), {column}::varchar)"
    if column_type == "TIMESTAMP WITH TIME ZONE":
        # Formatting through the time zone library is many times slower.
        return f"make_timestamp(epoch_us({column}))::varchar || 'Z'"
    return f"{column}::varchar"


def locate(
    parsed: ParsedLog, rows: Sequence[int], connection: duckdb.DuckDBPyConnection
) -> Iterator[tuple[int, str]]:
    """Yield the line and the text of each of `rows`, which are counted from 0 and rise."""
    if parsed.layout.format == "parquet":
        yield from _locate_in_parquet(parsed, rows, connection)
        return
    wanted = iter(rows)
    target = next(wanted, None)
    row = -2 if parsed.layout.format == "csv" else -1
    with parsed.path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.isspace() and parsed.layout.format != "csv":
                continue
            row += 1
            if row == target:
                if parsed.layout.format == "converted":
                    place = _PLACE.decode(line)
                    yield msgspec.structs.astuple(place)
                else:
                    yield number, storable(line.rstrip(b"\r\n").decode("utf-8", "surrogateescape"))
                if (target := next(wanted, None)) is None:
                    return
    # The file was cut or rotated in the meantime.
    for _ in (*wanted, *([] if target is None else [target])):
        yield 0, ""


def _locate_in_parquet(
    parsed: ParsedLog, rows: Sequence[int], connection: duckdb.DuckDBPyConnection
) -> Iterator[tuple[int, str]]:
    """Yield the number of each of `rows`, and its cells as JSON."""
    cells = select_cells([parsed], Ingest())
    pairs = ", ".join(f"{literal(name)}, c{i}" for i, name in enumerate(parsed.layout.columns))
    with connection.cursor() as cursor:
        cursor.execute(
            f"""select line, left(json_object({pairs}), {RAW_CHARACTERS})
            from (select *, row_number() over () as line from ({cells}))
            where line - 1 in (select unnest(from_json($rows, '["bigint"]'))) order by line""",
            {"rows": msgspec.json.encode(list(rows)).decode()},
        )
        while found := cursor.fetchmany(10_000):
            yield from found
