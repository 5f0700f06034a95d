"""The one place where DuckDB is opened, and where text is put into SQL."""

import glob
import hashlib
import math
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from ledger_pipelines.config.operations import Engine

# The rest of the configured limit is left to Python, the fits and the allocator.
_DUCKDB_MEMORY_SHARE = 0.6
# After longer work a database is closed. That gives its memory back, and reopening costs little.
_BRIEF_SECONDS = 2.0

#: Databases that nobody is using, by process and settings.
_idle: defaultdict[tuple[object, ...], list[duckdb.DuckDBPyConnection]] = defaultdict(list)


def connect(settings: Engine, spill_dir: Path | None) -> duckdb.DuckDBPyConnection:
    """Open an in-memory database that works in UTC and downloads nothing."""
    options: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": str(spill_dir or ""),
    }
    if limit := limit_in_bytes(settings):
        options["memory_limit"] = f"{limit * _DUCKDB_MEMORY_SHARE:.0f}B"
    if settings.threads:
        options["threads"] = settings.threads
    connection = duckdb.connect(config=options)
    connection.execute("set global TimeZone = 'UTC'; set enable_progress_bar = false")
    return connection


@contextmanager
def borrow(
    settings: Engine, spill_dir: Path | None = None, *, long_texts: bool = False
) -> Iterator[duckdb.DuckDBPyConnection]:
    """Lend a connection to a database that nobody else is using, and keep it for the next caller.

    Opening a database takes longer than most queries on a small ledger. Temporary tables and
    registered frames end with the loan. Macros stay, so the borrower must create nothing else.
    With `long_texts`, a batch of Arrow may hold over 2 GB of text, as logged prompts can.
    """
    idle = _idle[os.getpid(), settings.memory_limit, settings.threads]
    try:
        database = idle.pop()
    except IndexError:
        database = connect(settings, None)
    began, reusable = time.monotonic(), False
    try:
        database.execute(f"set temp_directory = {literal(spill_dir or '')}")
        database.execute(f"set arrow_large_buffer_size = {long_texts}")
        with database.cursor() as connection:
            connection.execute("set enable_progress_bar = false")
            yield connection
        # A database that has spilled is tied to that folder.
        spilled = spill_dir is not None and spill_dir.exists()
        reusable = not spilled and time.monotonic() - began < _BRIEF_SECONDS
    finally:
        if reusable:
            idle.append(database)
        else:
            database.close()


def define_once(connection: duckdb.DuckDBPyConnection, macros: str) -> None:
    """Run a script that creates macros, unless the database already has them."""
    mark = f"has_{hashlib.sha256(macros.encode()).hexdigest()[:16]}()"
    try:
        connection.execute(f"select {mark}").fetchall()
    except duckdb.CatalogException:
        connection.execute(f"begin; {macros}; create macro {mark} as true; commit")


def limit_in_bytes(settings: Engine) -> float | None:
    """Return the memory limit in bytes, or None if there is none."""
    if not settings.memory_limit:
        return None
    size, unit = re.split(r" ?(?=[MGT])", settings.memory_limit)
    power = 2 + "MGT".index(unit[0])
    return float(size) * math.pow(1024 if "i" in unit else 1000, power)


def side_by_side(settings: Engine) -> int:
    """Return how many files, tables or blocks are worked on at once."""
    return 1 if settings.threads == 1 else 2


def literal(text: str | Path) -> str:
    """Return the text as an SQL string literal."""
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    """Return the name as a quoted SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def parquet_scan(paths: Iterable[Path], *, union_by_name: bool = False) -> str:
    """Return SQL that reads exactly these files: no name is a glob, no `x=9/` a column."""
    files = ", ".join(literal(glob.escape(str(path))) for path in paths)
    return f"read_parquet([{files}], hive_partitioning = false, union_by_name = {union_by_name})"
