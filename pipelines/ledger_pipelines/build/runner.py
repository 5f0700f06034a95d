"""Computes a day's tables in rounds: on each shard, then for the whole fleet, and so on."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow as pa

from ledger_pipelines.build import cluster, shards
from ledger_pipelines.build.joining import join
from ledger_pipelines.build.schedule import compute_tables
from ledger_pipelines.build.shards import Held, Shard
from ledger_pipelines.config import Config
from ledger_pipelines.config.operations import Engine
from ledger_pipelines.engine import side_by_side
from ledger_pipelines.frames import Ledger
from ledger_pipelines.models import catalog
from ledger_pipelines.models.catalog import AS_OF, Table
from ledger_pipelines.models.inputs import GROUP, Day, Inputs, group_settings, group_zones
from ledger_pipelines.queries import Rows, as_frame
from ledger_pipelines.text import on_lake

#: Is handed each table once it is built: its spec, its rows as they are published, in one or more
#: parts, and the seconds that it took. An internal table comes without rows.
Receiver = Callable[[Table, Iterable[pl.LazyFrame], float], None]

#: Returns a shard's new tables, and the seconds that each took.
Work = Callable[[], tuple[dict[str, Rows], dict[str, float]]]

_COMMAND = "command"


@dataclass(frozen=True)
class ShardTask:
    """Work on one shard, here or on a Dask worker."""

    work: Work
    engine: Engine
    #: Where the new tables wait; None if they stay in memory.
    scratch: Path | None

    def run(self) -> tuple[Held, dict[str, float]]:
        """Return the new tables as they wait, and the seconds that each took."""
        if self.scratch:
            # What earlier shards freed would otherwise stay with the threads that used it.
            pa.system_memory_pool().release_unused()
        tables, seconds = self.work()
        return shards.saved(tables, self.scratch), seconds


class Runner:
    """A ledger's shards with their rows joined, from which any day can be built."""

    def __init__(
        self, ledger: Ledger, source_days: pl.DataFrame, config: Config, scratch: Path | None
    ) -> None:
        """Join the rows. Those of a large ledger wait in files under `scratch`."""
        self._config, self._profiles = config, ledger.profiles
        self._width = side_by_side(config.engine)
        cut = shards.cut(ledger, config.engine, scratch)
        self._scratch = scratch if len(cut) > 1 else None
        if self._scratch and not config.engine.scheduler:
            # Two shards at a time keep two cores busy, so each computes one table at a time.
            self._width = 1
        self._groups = [shard.groups for shard in cut]
        self._joined = [held for held, _ in self._run([partial(_join, s, config) for s in cut])]
        for shard in cut:
            for file in shard.files.values():
                file.unlink()
        groups = pl.concat(self._groups)
        self._given: dict[str, Rows] = {
            "source_days": source_days,
            "source_tallies": ledger.source_tallies,
            "rejected": ledger.rejected.collect(engine="streaming"),
            "draws": ledger.draws,
            "group_settings": group_settings(config, groups),
            "group_zones": group_zones(config, groups),
        }

    def tables(
        self, day: Day, kept: Collection[str], also: Collection[str], receiver: Receiver
    ) -> Inputs:
        """Return the tables named in `kept`. Those in `also` are only handed to `receiver`."""
        waiting = catalog.build_order({*kept, *also})
        fleet, held = dict(self._given), [dict(joined) for joined in self._joined]
        handed: list[Future[None]] = []
        # Writing a table needs no interpreter, so it fills the time in which a fit uses one core.
        with ThreadPoolExecutor(1) as beside:
            while waiting:
                tables = _next_round(waiting, by_shard=False) or _next_round(waiting, by_shard=True)
                waiting = [table for table in waiting if table not in tables]
                wanted = {*kept, *also, *(name for table in waiting for name in table.inputs)}
                if tables[0].by_shard:
                    seconds = self._on_shards(tables, day, fleet, held, wanted)
                else:
                    made, seconds = compute_tables(tables, day, fleet, self._profiles, wanted)
                    fleet |= made
                for table in tables:
                    name = table.name
                    parts = [own[name] for own in held if name in own]
                    if parts and not table.row_level:
                        fleet[name] = _gathered(own.pop(name) for own in held)
                    parts = [fleet[name]] if name in fleet else parts
                    published = map(
                        partial(_as_published, table, day), parts if table.published else ()
                    )
                    handed.append(beside.submit(receiver, table, published, seconds[name]))
            for future in handed:
                future.result()
        for name in set(kept) - fleet.keys():
            fleet[name] = _gathered(own[name] for own in held)
        for own, joined in zip(held, self._joined, strict=True):
            for name, file in own.items():
                if isinstance(file, Path) and name not in joined:
                    file.unlink()
        return Inputs(day, {name: _with_commands(as_frame(fleet[name]), day) for name in kept})

    def _on_shards(
        self,
        tables: list[Table],
        day: Day,
        fleet: dict[str, Rows],
        held: list[Held],
        kept: set[str],
    ) -> dict[str, float]:
        """Add the `kept` ones of `tables` to what each shard holds, and return their seconds."""
        read = {name for table in tables for name in table.inputs}
        work = []
        for groups, own in zip(self._groups, held, strict=True):
            given: Held = {name: own[name] for name in read & own.keys()}
            given |= {name: _rows_of(groups, fleet[name]) for name in read & fleet.keys()}
            work.append(partial(_compute, tables, day, given, self._profiles, kept, self._width))
        seconds = dict.fromkeys((table.name for table in tables), 0.0)
        for own, (made, took) in zip(held, self._run(work), strict=True):
            own |= made
            seconds = {name: total + took[name] for name, total in seconds.items()}
        return seconds

    def _run(self, work: Sequence[Work]) -> list[tuple[Held, dict[str, float]]]:
        """Return the result of each shard's work, from the cluster if there is one."""
        tasks = [ShardTask(each, self._config.engine, self._scratch) for each in work]
        if self._scratch and self._config.engine.scheduler:
            return cluster.run(ShardTask.run, tasks)
        with ThreadPoolExecutor(side_by_side(self._config.engine)) as pool:
            return list(pool.map(ShardTask.run, tasks))


def _join(shard: Shard, config: Config) -> tuple[dict[str, Rows], dict[str, float]]:
    """Return a shard's joined rows."""
    return join(shard.rows(), shard.groups, config), {}


def _compute(
    tables: list[Table],
    day: Day,
    given: Held,
    profiles: Mapping[str, bytes],
    kept: set[str],
    width: int,
) -> tuple[dict[str, Rows], dict[str, float]]:
    """Return the `kept` ones of a shard's tables, and the seconds that each took."""
    rows = {name: shards.loaded(each) for name, each in given.items()}
    return compute_tables(tables, day, rows, profiles, kept, width)


def _next_round(tables: list[Table], *, by_shard: bool) -> list[Table]:
    """Return the tables of one kind that wait for none of the other kind."""
    blocked: set[str] = set()
    for table in tables:
        if table.by_shard != by_shard or not blocked.isdisjoint(table.inputs):
            blocked.add(table.name)
    return [table for table in tables if table.name not in blocked]


def _rows_of(groups: pl.DataFrame, table: Rows) -> pl.DataFrame:
    """Return these groups' rows of a table of groups, and all rows of any other."""
    rows = as_frame(table)
    if not set(GROUP) <= set(rows.columns):
        return rows
    return rows.join(groups, on=GROUP, how="semi", maintain_order="left")


def _gathered(parts: Iterable[Rows | Path]) -> pl.DataFrame:
    """Return the shards' parts of a table end to end."""
    return pl.concat((as_frame(shards.loaded(part)) for part in parts), how="vertical_relaxed")


def _as_published(table: Table, day: Day, part: Rows | Path) -> pl.LazyFrame:
    """Return a table's rows with `as_of`, in the types that users read."""
    columns = (pl.col(column.name).cast(column.dtype) for column in table.columns)
    rows = _with_commands(as_frame(shards.loaded(part)), day)
    # With each zone's rows together, a query for one zone skips most of a table of decisions.
    rows = rows.sort("zone", maintain_order=True) if table.row_level else rows
    return rows.lazy().select(pl.lit(day.as_of).alias(AS_OF.name), *columns)


def _with_commands(rows: pl.DataFrame, day: Day) -> pl.DataFrame:
    """Return the rows with any commands made to find the lake, or with none if there is no lake."""
    if _COMMAND not in rows.columns:
        return rows
    flags = day.lake_flags
    calls = [
        on_lake(call, flags) if call and flags is not None else None for call in rows[_COMMAND]
    ]
    return rows.with_columns(pl.Series(_COMMAND, calls, pl.String))
