"""Builds a day's tables two at a time, each as soon as its inputs are there."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

import duckdb

from ledger_pipelines import engine
from ledger_pipelines.tables import catalog, shards, summary
from ledger_pipelines.tables.build import build_table
from ledger_pipelines.tables.plan import Plan
from ledger_pipelines.tables.record import Table


@dataclass(frozen=True)
class BuiltTable:
    name: str
    rows: int
    seconds: float


def build_tables(
    connection: duckdb.DuckDBPyConnection, plan: Plan, tables: Sequence[Table]
) -> Iterator[BuiltTable]:
    """Stages `tables`, which are in build order, and yields each after its inputs."""
    if summary.boundary(plan) and any(map(shards.reads_rows, tables)):
        yield from _build(connection, plan, [table for table in tables if table.all_time])
        tables = [table for table in tables if not table.all_time]
        plan = summary.summarised(connection, plan)
    yield from _build(connection, plan, tables)


def _build(
    connection: duckdb.DuckDBPyConnection, plan: Plan, tables: Sequence[Table]
) -> Iterator[BuiltTable]:
    """Planning a query and most of a fit use one core, so a second table keeps the others busy."""
    cut = shards.shards_of(connection, plan) if any(map(shards.is_sharded, tables)) else []
    width = engine.side_by_side(plan.config.engine)
    inputs = {table.name: catalog.stored_inputs(table.name) for table in tables}
    # These read all shards' rows and overrun DuckDB's share, so they go before the fits take any.
    alone = {t.name for t in tables if cut and shards.reads_rows(t) and not shards.is_sharded(t)}
    waiting = sorted(_most_awaited_first(tables, inputs), key=lambda t: t.name not in alone)
    running: dict[Future[BuiltTable], Table] = {}

    def may_start(table: Table) -> bool:
        if any(other.name in inputs[table.name] for other in (*waiting, *running.values())):
            return False
        if running and any(other.name in alone for other in (table, *running.values())):
            return False
        # A shard is sized for one query over rows to fill the memory.
        return not (
            cut and shards.reads_rows(table) and any(map(shards.reads_rows, running.values()))
        )

    def build(table: Table, scratch: Path) -> BuiltTable:
        began = time.perf_counter()
        with connection.cursor() as cursor:
            rows = build_table(cursor, plan, table, cut, scratch / table.name)
        return BuiltTable(table.name, rows, time.perf_counter() - began)

    with plan.lake.scratch() as scratch, ThreadPoolExecutor(width) as pool:
        while waiting or running:
            while len(running) < width and (table := next(filter(may_start, waiting), None)):
                waiting.remove(table)
                running[pool.submit(build, table, scratch)] = table
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                del running[future]
                yield future.result()


def _most_awaited_first(tables: Sequence[Table], inputs: dict[str, frozenset[str]]) -> list[Table]:
    """By the longest chain of tables that each one holds up."""
    chain: dict[str, int] = {}
    for table in reversed(tables):
        readers = (length for name, length in chain.items() if table.name in inputs[name])
        chain[table.name] = 1 + max(readers, default=0)
    return sorted(tables, key=lambda table: -chain[table.name])
