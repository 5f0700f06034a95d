"""Opens the review queue of a lake, for a sheet or for the grading page."""

from datetime import date, datetime, time

import polars as pl

from ledger_pipelines import clock
from ledger_pipelines.build.builder import Builder
from ledger_pipelines.config import Config
from ledger_pipelines.models.inputs import GROUP
from ledger_pipelines.models.sheets.fleet_queue import TABLES, FleetQueue
from ledger_pipelines.operations.names import known_name
from ledger_pipelines.store import Lake, ledger
from ledger_pipelines.store.frames import read_ledger


def open_queue(
    lake: Lake,
    config: Config,
    as_of: date | None = None,
    agent_id: str | None = None,
    task_type: str | None = None,
) -> FleetQueue:
    """Return the queue of one agent or task if given, and else of the fleet, as of a day."""
    lake.require()
    now = clock.now()
    if as_of and as_of != now.date():
        now = datetime.combine(as_of, time(23, 59), now.tzinfo)
    with lake.scratch() as scratch:
        builder = Builder(read_ledger(lake, ledger.snapshot(lake)), config, scratch, now=now)
        newest = builder.build(now.date(), TABLES)
        builds = [newest, *builder.other_versions(newest, TABLES)]
    groups = newest.frame("groups", *GROUP)
    for column, name in zip(GROUP, (agent_id, task_type), strict=True):
        if name is not None:
            name = known_name(name, groups[column], f"{column} in the window")
            groups = groups.filter(pl.col(column) == name)
    return FleetQueue(builds, newest.without_retired(groups), now)
