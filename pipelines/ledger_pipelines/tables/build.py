"""Makes one table for one day. The command line and Dagster both call this."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from ledger_pipelines import engine
from ledger_pipelines.config import Config
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.lake import Lake
from ledger_pipelines.tables import catalog, contract, query
from ledger_pipelines.tables.plan import Plan
from ledger_pipelines.tables.record import Table


class ContractError(LedgerError):
    """A table broke its own record, so it was not staged."""


@contextmanager
def builder(lake: Lake, config: Config) -> Iterator[duckdb.DuckDBPyConnection]:
    """The connection that `build_table` needs, under the lake's lock."""
    with lake.scratch() as spill, engine.connect(config.engine, spill) as connection:
        query.define_macros(connection, config)
        yield connection


def build_table(connection: duckdb.DuckDBPyConnection, plan: Plan, table: Table) -> int:
    """Stages `table` under the plan's fingerprint, and returns its row count."""
    inputs = sorted(catalog.stored_inputs(table.name) & catalog.table_names())
    if missing := [name for name in inputs if not plan.files(name)]:
        raise LedgerError(
            f"{table.name} needs {', '.join(missing)} for {plan.as_of}, built from the same "
            "ledger and config. Materialise it together with its upstream assets."
        )
    with plan.lake.scratch() as scratch:
        draft = scratch / table.name
        draft.mkdir()
        # Readers reopen files by name, so no name is ever used twice.
        file = draft / f"{uuid.uuid4().hex}.parquet"
        if table.sql is None:
            rows = _write_computed(plan, table, file)
        else:
            rows = _write_query(connection, plan, table, file)
        if table.published and (found := contract.breaches(connection, table, [file])):
            raise ContractError(
                f"{table.name} for {plan.as_of} breaks its contract: {'; '.join(found)}. "
                "Nothing was published. This is a fault in confidence-ledger: please report it."
            )
        plan.stage.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(plan.stage / table.name, ignore_errors=True)
        draft.rename(plan.stage / table.name)
    return rows


def _write_query(
    connection: duckdb.DuckDBPyConnection, plan: Plan, table: Table, file: Path
) -> int:
    columns = ", ".join(
        f"cast({engine.identifier(c.name)} as {c.sql_type}) as {engine.identifier(c.name)}"
        for c in table.columns
    )
    select = f"select $as_of::date as as_of, {columns} from ({query.with_inputs(plan, table)})"
    if table.key and not table.row_level:
        select += f" order by {', '.join(map(engine.identifier, table.key))}"
    [(rows,)] = connection.execute(
        f"copy ({select}) to {engine.literal(file)} (format parquet)", query.bind(plan, select)
    ).fetchall()
    return int(rows)


def _write_computed(plan: Plan, table: Table, file: Path) -> int:
    import polars as pl

    from ledger_pipelines.tables.inputs import Inputs

    types: dict[str, pl.DataType] = {
        "VARCHAR": pl.String(),
        "BOOLEAN": pl.Boolean(),
        "BIGINT": pl.Int64(),
        "DOUBLE": pl.Float64(),
        "DATE": pl.Date(),
        "TIMESTAMPTZ": pl.Datetime("us", "UTC"),
        "DOUBLE[]": pl.List(pl.Float64),
        "VARCHAR[]": pl.List(pl.String),
    }
    frame: pl.DataFrame = catalog.computing_module(table.name).compute(Inputs(plan, table.inputs))
    # The core says "unknown" with NaN; tables say it with null.
    frame = frame.fill_nan(None).select(
        pl.repeat(plan.as_of, pl.len(), dtype=pl.Date).alias("as_of"),
        *(pl.col(column.name).cast(types[column.sql_type]) for column in table.columns),
    )
    if table.key:
        frame = frame.sort(table.key, nulls_last=True)
    frame.write_parquet(file, compression="snappy")
    return frame.height
