"""A DuckDB connection on a lake, with every table as a view."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from ledger_pipelines import engine
from ledger_pipelines.config import Config, load_config
from ledger_pipelines.errors import UsageError
from ledger_pipelines.store import Lake
from ledger_pipelines.store.views import add_views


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
