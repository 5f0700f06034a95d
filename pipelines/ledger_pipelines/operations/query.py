"""A DuckDB connection on a lake, with every table as a view."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from ledger_pipelines import engine
from ledger_pipelines.config import Config, load_config
from ledger_pipelines.errors import UsageError
from ledger_pipelines.store import Lake, journal, ledger
from ledger_pipelines.store.builds import builds_by_day, latest_build
from ledger_pipelines.store.folder import if_writable


def open_lake(lake: str | Path | None) -> duckdb.DuckDBPyConnection:
    """Return a connection with a view of each table of `lake`, or else of the config's lake."""
    config = Config() if lake else load_config()
    connection = engine.connect(config.engine, None)
    # In a notebook, a query may name a data frame.
    connection.execute("set python_enable_replacements = true")
    add_views(connection, Lake(lake or config.lake))
    return connection


@contextmanager
def read_only_query(
    lake: Lake, config: Config, sql: str
) -> Iterator[tuple[list[str], Iterator[tuple[object, ...]]]]:
    """Run one SELECT on the lake, and lend its column names and its rows."""
    with TemporaryDirectory() as spill, engine.connect(config.engine, Path(spill)) as connection:
        add_views(connection, lake)
        # Some table functions change settings, and so could write logs or profiles anywhere.
        connection.execute("set lock_configuration = true")
        try:
            kinds = [statement.type for statement in connection.extract_statements(sql)]
            if kinds != [duckdb.StatementType.SELECT]:
                raise UsageError(
                    "`query` only reads: give it one SELECT, FROM, SHOW, DESCRIBE or SUMMARIZE (a "
                    "PIVOT must list its values with IN). "
                    "To save the rows, add --format csv and redirect them to a file."
                )
            connection.execute(sql)
            columns = [column[0] for column in connection.description]
            yield columns, chain.from_iterable(iter(lambda: connection.fetchmany(10_000), []))
        except duckdb.Error as error:
            raise UsageError(f"{error}\n`query 'show tables'` lists the tables.") from None


def add_views(connection: duckdb.DuckDBPyConnection, lake: Lake) -> None:
    """Create a view of each table of the ledger, of the latest build and of the history."""
    lake.require()
    if journal.is_unfinished(lake.root):
        # A reading may be half replaced. Taking a turn finishes that.
        with if_writable(journal.turn(lake.root)):
            pass
    views = ledger.relations(lake, ledger.snapshot(lake))

    if latest := latest_build(lake):
        for table in latest.path.glob("*/"):
            scan = engine.parquet_scan(latest.files(table.name))
            views[engine.identifier(table.name)] = f"select * from {scan}"
    kept: dict[str, list[Path]] = defaultdict(list)
    for build in builds_by_day(lake).values():
        for folder in lake.history.glob("*/"):
            kept[folder.name] += build.files(folder.name)
    for name, files in kept.items():
        if files:
            scan = engine.parquet_scan(files, union_by_name=True)
            views[f"history.{engine.identifier(name)}"] = f"select * from {scan}"

    connection.execute("create schema history")
    for name, select in views.items():
        connection.execute(f"create view {name} as {select}")
