"""Computes tables two at a time, as soon as their inputs are there, and holds each to its spec."""

import math
import time
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import cast

import polars as pl

from ledger_pipelines import engine
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.models import catalog
from ledger_pipelines.models.catalog import Column, Table
from ledger_pipelines.models.inputs import Day, Inputs
from ledger_pipelines.queries import Rows, as_arrow, as_frame

# A sum of shares may pass 1 in its last bit. That is rounding, and must not cost a night.
_ROUNDING = 1e-9
_NUMERIC = ("count", "fraction", "number", "numbers")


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
    rows = as_arrow(rows) if table.row_level else conformed(table, as_frame(rows))
    if table.published and (found := breaches(table, rows)):
        raise ContractError(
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


class ContractError(LedgerError):
    """A table broke its own spec, so nothing was published."""

    def __init__(self, table: str, message: str) -> None:
        super().__init__(message)
        self.table = table

    def __reduce__(self) -> tuple[type["ContractError"], tuple[str, str]]:
        return ContractError, (self.table, str(self))


def conformed(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the spec's columns of `rows`, in its types and in the order of its key."""
    rows = _typed(table, rows)
    if not table.key or rows.height < 2:
        return rows
    return rows.sort(table.key, nulls_last=True, maintain_order=True)


def breaches(table: Table, whole: Rows) -> list[str]:
    """Return a phrase for each way in which conformed rows break the table's spec."""
    checked = [each for each in table.columns if each.kind in _NUMERIC or each.name in table.key]
    rows, tests = as_frame(whole.select([column.name for column in checked])), {}
    for column in checked:
        value, values = pl.col(column.name), rows[column.name]
        if column.kind == "count" and not _lies_within(values, 0, math.inf):
            tests[f"{column.name} is negative"] = value < 0
        elif column.kind == "fraction" and not (
            _lies_within(values, 0, 1) and math.isfinite(values.sum())
        ):
            tests[f"{column.name} is outside 0 to 1"] = ~value.is_between(0, 1)
        elif column.kind in ("number", "numbers"):
            total = value.list.sum() if column.kind == "numbers" else value
            tests[f"{column.name} is not finite"] = ~total.is_finite()
        if column.name in table.key and column.name not in table.nullable_key:
            tests[f"{column.name} is null"] = value.is_null()
    if not table.row_level and rows.height > 1:
        same = (pl.col(name).eq_missing(pl.col(name).shift()) for name in table.key)
        tests["the key repeats"] = pl.all_horizontal(same).slice(1)
    if not tests:
        return []
    counts = rows.select(**{fault: test.sum() for fault, test in tests.items()}).row(0, named=True)
    return [f"{fault} in {count:,} rows" for fault, count in counts.items() if count]


def _typed(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the spec's columns in their types."""
    return pl.DataFrame([_in_type(column, rows[column.name]) for column in table.columns])


def _in_type(column: Column, values: pl.Series) -> pl.Series:
    """Return one column in the type of its spec. Most need no change, and then cost no query."""
    if column.kind == "rows":
        return values
    # The core says "unknown" with NaN; tables say it with null. One NaN makes the sum NaN.
    if values.dtype.is_float() and math.isnan(values.sum()):
        values = values.fill_nan(None)
    if values.dtype != column.dtype:
        values = values.cast(column.dtype)
    if column.kind == "fraction" and not _lies_within(values, 0, 1):
        rounded = values.is_between(-_ROUNDING, 1 + _ROUNDING)
        values = values.clip(0, 1).zip_with(rounded, values)
    return values


def _lies_within(values: pl.Series, low: float, high: float) -> bool:
    """Return whether no value is below `low` or above `high`."""
    least, most = cast("tuple[float | None, float]", (values.min(), values.max()))
    return least is None or (low <= least and most <= high)
