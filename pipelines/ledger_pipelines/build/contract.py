"""Gives a table the types and order that its spec promises, and checks its values."""

import math
from typing import cast

import polars as pl

from ledger_pipelines.errors import LedgerError
from ledger_pipelines.models.spec import Column, Table
from ledger_pipelines.queries import Rows, as_frame

# A sum of shares may pass 1 in its last bit. That is rounding, and must not cost a night.
_ROUNDING = 1e-9
_NUMERIC = ("count", "fraction", "number", "numbers")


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
