"""Every table of a lake as a DuckDB view."""

from collections import defaultdict
from pathlib import Path

import duckdb

from ledger_pipelines import engine
from ledger_pipelines.store import Lake, journal, ledger
from ledger_pipelines.store.builds import builds_by_day, latest_build
from ledger_pipelines.store.folder import if_writable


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
