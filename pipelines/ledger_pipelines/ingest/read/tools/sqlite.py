"""Reads a live SQLite ledger: its tables `decisions` and `outcomes`, as of one moment."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ledger_pipelines.config.sources import Source
from ledger_pipelines.ingest.read.tools.records import nest_signals
from ledger_pipelines.ingest.rows import Kind, Refusal, Row, ToolRow
from ledger_pipelines.schema import FIELDS_IN_EXTRA

_TABLES: tuple[Kind, ...] = ("decisions", "outcomes")
# Filled in after the decision, so it would make a known one look changed.
_IGNORED = "resolution_lag_sec"
_LOCK_WAIT_SECONDS = 30
_COPY_ATTEMPTS = 5
# At byte 18 of a database's header.
_WAL_MODE = b"\2\2"


def read(source: Source, files: Sequence[Path]) -> Iterator[ToolRow]:
    """Yield every row of every ledger. A row's line is its position in its table."""
    known: dict[object, int] = {}
    for file, path in enumerate(files):
        try:
            # A database without a name lives in a temporary file that goes when it is closed.
            with closing(sqlite3.connect("")) as copy:
                with _without_side_files(path) as readable:
                    _copy(readable, copy)
                _check_mapping(copy, source)
                for table in _TABLES:
                    for row in _rows(copy, table, source):
                        if table == "decisions" and len(files) > 1:
                            _check_same_ledger(row, known)
                        yield ToolRow(file, table, row)
        except (sqlite3.Error, FileNotFoundError, PermissionError) as error:
            raise Refusal(
                f"it cannot be read as a SQLite database ({error}). Check the path and its "
                "folder's permissions, or read a copy made with `sqlite3 FILE '.backup COPY'`.",
                file,
            ) from None
        except Refusal as refusal:
            raise Refusal(str(refusal), file) from None


@contextmanager
def _without_side_files(path: Path) -> Iterator[Path]:
    """Yield a path at which SQLite can read the database without making files beside it.

    In WAL mode even a reader makes `-wal` and `-shm` files, which would be this user's and block
    the owner's writes. While they are absent nobody has it open, so its bytes can be copied.
    """
    with path.open("rb") as database:
        in_wal_mode = database.read(20)[18:] == _WAL_MODE
    journal, index = Path(f"{path}-wal"), Path(f"{path}-shm")
    for _ in range(_COPY_ATTEMPTS):
        if not in_wal_mode or (journal.exists() and index.exists()):
            yield path
            return
        with tempfile.TemporaryDirectory() as folder:
            before = _versions(path, journal)
            for original, name in ((path, "copy"), (journal, "copy-wal")):
                with suppress(FileNotFoundError):
                    shutil.copyfile(original, Path(folder, name))
            if _versions(path, journal) == before:
                yield Path(folder, "copy")
                return
    raise sqlite3.OperationalError("it changed each time that it was copied")


def _versions(*paths: Path) -> list[tuple[int, int]]:
    """Return the size and the time of change of each file that exists."""
    versions = []
    for path in paths:
        with suppress(FileNotFoundError):
            status = path.stat()
            versions.append((status.st_size, status.st_ctime_ns))
    return versions


def _copy(path: Path, copy: sqlite3.Connection) -> None:
    """Copy a live database, since reading its rows in place would lock writers out for long."""
    address = f"{path.absolute().as_uri()}?mode=ro"
    with closing(sqlite3.connect(address, uri=True, timeout=_LOCK_WAIT_SECONDS)) as live:
        live.execute("begin")
        listed = live.execute(
            "select lower(name) from sqlite_master where type in ('table', 'view')"
        )
        found = sorted(name for (name,) in listed)
        if not set(_TABLES) <= set(found):
            raise Refusal(
                "a SQLite ledger needs the tables `decisions` and `outcomes`; this file has "
                f"{', '.join(found) or 'no tables'}. Views under those names will do."
            )
        live.backup(copy)


def _columns(copy: sqlite3.Connection, table: Kind) -> list[str]:
    """Return a table's column names in lower case."""
    described = copy.execute(f"select * from {table} limit 0").description
    return [column[0].lower() for column in described]


def _check_mapping(copy: sqlite3.Connection, source: Source) -> None:
    """Raise `Refusal` if the source maps a column that neither table has."""
    found = dict.fromkeys(column for table in _TABLES for column in _columns(copy, table))
    for field, column in source.columns.items():
        if column.lower() not in found:
            raise Refusal(
                f"it has no column {column!r} to read as {field}. Map one of {', '.join(found)}."
            )


def _rows(copy: sqlite3.Connection, table: Kind, source: Source) -> Iterator[Row]:
    """Yield a table's rows with their cells under the ledger's field names."""
    # The default decoder would stop at the first bad byte, and lose every row after it.
    copy.text_factory = bytearray
    columns = _columns(copy, table)
    renamed = {
        field: column.lower()
        for field, column in source.columns.items()
        if column.lower() in columns
    }
    moved = (column for field, column in renamed.items() if field not in FIELDS_IN_EXTRA)
    dropped = {_IGNORED, *moved} - renamed.keys()
    for line, values in enumerate(copy.execute(f"select * from {table}"), 1):
        try:
            stored = dict(zip(columns, map(_decoded, values), strict=True))
        except UnicodeDecodeError:
            yield Row(line, f"a value in the table `{table}` is not UTF-8 text", repr(values))
            continue
        cells = {name: value for name, value in stored.items() if name not in dropped}
        cells |= {field: stored[column] for field, column in renamed.items()}
        yield Row(line, nest_signals(cells))


def _decoded(value: object) -> object:
    """Return a stored value with its bytes as text."""
    if isinstance(value, bytearray):
        return value.decode()
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


def _check_same_ledger(row: Row, known: dict[object, int]) -> None:
    """Raise `Refusal` if an earlier file of the source has another decision of this id.

    Copies of one ledger may share a source. The outcomes of two would grade the wrong rows.
    """
    if isinstance(row.cells, str):
        return
    decision_id = row.cells.get("id")
    content = hash((row.cells.get("agent_id"), row.cells.get("decided_at")))
    if known.setdefault(decision_id, content) != content:
        raise Refusal(
            f"its decision {decision_id!r} is another one in an earlier file of this source. "
            "Make each ledger a source of its own, with its own `id_prefix`."
        )
