"""SQL on a lake: a user's own, and the lookups that commands make."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import duckdb

from ledger_pipelines import engine
from ledger_pipelines.config import Config, load_config
from ledger_pipelines.config.operations import Engine
from ledger_pipelines.errors import UsageError
from ledger_pipelines.store import Lake, ledger
from ledger_pipelines.store.views import add_views

if TYPE_CHECKING:
    import polars as pl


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


def look_up(lake: Lake, sql: str, **given: object) -> "pl.DataFrame":
    """Return the rows of a SELECT over the ledger's `decisions`, `outcomes` and `rejected`.

    Each frame in `given` is one more table, and any other value is a `$name` parameter.
    """
    selects = ledger.relations(lake, ledger.snapshot(lake))
    tables = ", ".join(f"{name} as not materialized ({select})" for name, select in selects.items())
    with engine.borrow(Engine()) as connection:
        for name, value in list(given.items()):
            if hasattr(value, "to_arrow"):
                connection.register(name, value.to_arrow())
                del given[name]
        rows: pl.DataFrame = connection.sql(f"with {tables} from ({sql})", params=given).pl()
    return rows
