"""The one place where DuckDB is opened, and where text is put into SQL."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

import duckdb

from ledger_pipelines.config.operations import Engine

# The rest of the configured limit is left to Python, the fits and the allocator.
_DUCKDB_MEMORY_SHARE = 0.6


def connect(settings: Engine, spill_dir: Path | None) -> duckdb.DuckDBPyConnection:
    """Opens an in-memory database that works in UTC and downloads nothing."""
    options: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": str(spill_dir or ""),
    }
    if settings.memory_limit:
        size, unit = re.split(r" ?(?=[MGT])", settings.memory_limit)
        options["memory_limit"] = f"{float(size) * _DUCKDB_MEMORY_SHARE:f}{unit}"
    if settings.threads:
        options["threads"] = settings.threads
    connection = duckdb.connect(config=options)
    connection.execute("set global TimeZone = 'UTC'; set enable_progress_bar = false")
    return connection


def literal(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def parquet_scan(paths: Iterable[Path], *, union_by_name: bool = False) -> str:
    """Reads exactly these files: no name is a glob, and no `x=9/` folder a column."""
    files = ", ".join(literal(glob.escape(str(path))) for path in paths)
    return f"read_parquet([{files}], hive_partitioning = false, union_by_name = {union_by_name})"
