"""Computes tables two at a time, each as soon as its inputs are there."""

import time
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from ledger_pipelines import engine
from ledger_pipelines.build import contract
from ledger_pipelines.models import catalog
from ledger_pipelines.models.day import Day
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.spec import Table
from ledger_pipelines.queries import Rows, as_arrow, as_frame


def compute_tables(
    tables: Sequence[Table],
    day: Day,
    given: Mapping[str, Rows],
    profiles: Mapping[str, bytes],
    kept: Collection[str],
    width: int | None = None,
) -> tuple[dict[str, Rows], dict[str, float]]:
    """Compute `tables`, which are in build order, and return the `kept` ones and all seconds.

    Any other is dropped once its readers are done. Planning a query and most of a fit use one
    core, so a second table keeps the other busy.
    """
    frames, seconds = dict(given), {}
    width = width or engine.side_by_side(day.config.engine)
    waiting = _most_awaited_first(tables)
    running: dict[Future[Rows], Table] = {}

    def make(table: Table, inputs: Inputs) -> Rows:
        began = time.perf_counter()
        rows = compute_table(table, inputs)
        seconds[table.name] = time.perf_counter() - began
        return rows

    def is_ready(table: Table) -> bool:
        return not any(other.name in table.inputs for other in (*waiting, *running.values()))

    with ThreadPoolExecutor(width) as pool:
        while waiting or running:
            while len(running) < width and (table := next(filter(is_ready, waiting), None)):
                waiting.remove(table)
                declared = {name: frames[name] for name in table.inputs if name in frames}
                inputs = Inputs(day, declared, profiles if "profiles" in table.inputs else {})
                running[pool.submit(make, table, inputs)] = table
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                frames[running.pop(future).name] = future.result()
            needed = {*kept, *(name for table in waiting for name in table.inputs)}
            frames = {name: rows for name, rows in frames.items() if name in needed}
    return {table.name: frames[table.name] for table in tables if table.name in kept}, seconds


def compute_table(table: Table, inputs: Inputs) -> Rows:
    """Return one table, or raise ContractError if it is published and breaks its spec."""
    if table.sql is None:
        rows = catalog.computing_module(table).compute(inputs)
    else:
        typed = () if table.row_level and not table.published else table.columns
        names = ((engine.identifier(each.name), each.sql_type) for each in typed)
        columns = ", ".join(f"cast({name} as {kind}) as {name}" for name, kind in names)
        rows = inputs.query_as_arrow(f"select {columns or '*'} from (\n{table.sql}\n)")
    rows = as_arrow(rows) if table.row_level else contract.conformed(table, as_frame(rows))
    if table.published and (found := contract.breaches(table, rows)):
        raise contract.ContractError(
            table.name,
            f"{table.name} for {inputs.as_of} breaks its contract: {'; '.join(found)}. "
            "Nothing was published. This is a fault in confidence-ledger: please report it.",
        )
    return rows


def _most_awaited_first(tables: Sequence[Table]) -> list[Table]:
    """Return the tables in falling order of the longest chain of others that each holds up."""
    chain: dict[Table, int] = {}
    for table in reversed(tables):
        readers = (length for other, length in chain.items() if table.name in other.inputs)
        chain[table] = 1 + max(readers, default=0)
    return sorted(tables, key=lambda table: -chain[table])
