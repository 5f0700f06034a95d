"""Checks a built table against its record, before anything is published."""

from pathlib import Path

import duckdb

from ledger_pipelines import engine
from ledger_pipelines.tables.record import Table

_OUT_OF_RANGE = {
    "count": ("{0} < 0", "is negative"),
    "fraction": ("not {0} between 0 and 1", "is outside 0 to 1"),
    "number": ("not isfinite({0})", "is not finite"),
    "numbers": ("not isfinite(list_sum({0}))", "is not finite"),
}


def breaches(connection: duckdb.DuckDBPyConnection, table: Table, files: list[Path]) -> list[str]:
    tests = {}
    for column in table.columns:
        name = engine.identifier(column.name)
        if column.kind in _OUT_OF_RANGE:
            condition, fault = _OUT_OF_RANGE[column.kind]
            tests[f"{column.name} {fault}"] = f"count_if({condition.format(name)})"
        if column.name in table.key and column.name not in table.nullable_key:
            tests[f"{column.name} is null"] = f"count(*) - count({name})"
    if table.key and not table.row_level:
        key = ", ".join(map(engine.identifier, table.key))
        tests["the key repeats"] = f"count(*) - count(distinct row({key}))"
    if not tests:
        return []
    [counts] = connection.execute(
        f"select {', '.join(tests.values())} from {engine.parquet_scan(files)}"
    ).fetchall()
    return [f"{fault} in {rows:,} rows" for fault, rows in zip(tests, counts, strict=True) if rows]
