"""Settings that change how the job runs, and no figure that it gives."""

from typing import Annotated

import msgspec

from ledger_pipelines.config.section import Days, PositiveCount, Section

MemorySize = Annotated[str, msgspec.Meta(pattern=r"^\d+(\.\d+)? ?[MGT]i?B$")]


class Engine(Section, frozen=True):
    #: The memory that the job may use, such as "4GB". Beyond it DuckDB spills into the lake.
    memory_limit: MemorySize | None = None
    #: DuckDB's threads; left out, one per core.
    threads: PositiveCount | None = None


class Retention(Section, frozen=True):
    #: Days of `history/` to keep, back from the latest day; 0 keeps all.
    history_days: Days = 0
    #: Replaced builds to keep on disk, for readers that are still on them.
    replaced_builds: PositiveCount = 2


class Notify(Section, frozen=True):
    """Where alerts are sent."""


class Schedule(Section, frozen=True):
    """When Dagster runs the job."""
