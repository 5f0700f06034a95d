"""Computes a day's tables from joined rows, whole or in rounds over their shards."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

import polars as pl

from ledger_pipelines.build import cluster, shards
from ledger_pipelines.build.joining import join
from ledger_pipelines.build.schedule import compute_tables
from ledger_pipelines.config import Config
from ledger_pipelines.engine import side_by_side
from ledger_pipelines.frames import Ledger
from ledger_pipelines.models import catalog
from ledger_pipelines.models.day import Day
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.spec import AS_OF, Table
from ledger_pipelines.text import on_lake

#: Is handed each table as soon as it is built: its spec, its rows as they are published, in one
#: or more parts, and the seconds that it took. An internal table comes without rows. The parts of
#: a row-level table arrive while it is built; if that fails, it may be handed over again.
Receiver = Callable[[Table, Iterable[pl.LazyFrame], float], None]

_COMMAND = "command"
_Task = TypeVar("_Task", shards.JoinTask, shards.TablesTask)


class JoinedRows:
    """A ledger's decisions and outcomes, joined, from which any day can be built."""

    def __init__(
        self, ledger: Ledger, given: dict[str, pl.DataFrame], config: Config, scratch: Path | None
    ) -> None:
        """Join the rows. `given` has the other inputs. Rows can wait in files under `scratch`."""
        self._given, self._config, self._profiles = dict(given), config, ledger.profiles
        #: Each shard's joined rows; none if the ledger is small enough to be built whole.
        self._shards: dict[shards.Shard, shards.Held] = {}
        size = ledger.decisions.select(pl.len()).collect(engine="streaming").item()
        cut = shards.cut(ledger, size, config.engine) if scratch else []
        self._scratch = scratch if cut else None
        if self._scratch:
            tasks = [shards.JoinTask(ledger, config, s, self._scratch, config.engine) for s in cut]
            self._shards = dict(zip(cut, self._run(shards.join_shard, tasks), strict=True))
        elif size > shards.ROWS_AT_ONCE:
            self._shards = shards.cut_joined(join(ledger, config))
        else:
            self._given |= join(ledger, config)

    def tables(
        self, day: Day, kept: Collection[str], also: Collection[str], receiver: Receiver
    ) -> Inputs:
        """Return the tables named in `kept`. Those in `also` are only handed to `receiver`."""
        tables, frames = catalog.build_order({*kept, *also} - self._given.keys()), dict(self._given)
        held = {shard: dict(joined) for shard, joined in self._shards.items()}
        spent: list[Path] = []
        handed: list[Future[None]] = []

        def hand_over(table: Table, parts: Iterable[pl.LazyFrame], seconds: float) -> None:
            published = (_as_published(table, part, day) for part in parts if table.published)
            handed.append(beside.submit(receiver, table, published, seconds))

        def hand_whole(table: Table, rows: pl.DataFrame, seconds: float) -> None:
            hand_over(table, [rows.lazy()], seconds)

        # Writing a table needs no interpreter, so it fills the time in which a fit uses one core.
        with ThreadPoolExecutor(1) as beside:
            while tables:
                # A round is all that the fleet, or all that the shards, can do without the other.
                fleet = _next_round(tables, by_shard=False) if held else tables
                this_round = fleet or _next_round(tables, by_shard=True)
                tables = [table for table in tables if table not in this_round]
                later = {*kept, *(name for table in tables for name in table.inputs)}
                if fleet:
                    frames |= compute_tables(fleet, day, frames, self._profiles, later, hand_whole)
                else:
                    passing = {t: _Stream() for t in this_round if _passes_through(t, later)}
                    for table, stream in passing.items():
                        hand_over(table, stream, 0.0)
                    began = time.perf_counter()
                    made = self._on_shards(this_round, day, frames, held, {*later, *also})
                    _collect(made, held, passing)
                    seconds = (time.perf_counter() - began) / len(this_round)
                    for table in this_round:
                        if table not in passing:
                            hand_over(table, _gathered(table, held, frames, kept), seconds)
                frames = {name: rows for name, rows in frames.items() if name in later}
                for shard, own in held.items():
                    for name in own.keys() - later - self._shards[shard].keys():
                        spent += [own[name]] if self._scratch else []  # type: ignore[list-item]
                        del own[name]
            for future in handed:
                future.result()
        for file in spent:
            file.unlink()
        return Inputs(day, {name: _with_commands(frames[name], day) for name in kept})

    def _on_shards(
        self,
        tables: list[Table],
        day: Day,
        frames: dict[str, pl.DataFrame],
        held: dict[shards.Shard, shards.Held],
        kept: set[str],
    ) -> Iterator[shards.Held]:
        """Yield the `kept` ones of `tables` for each shard in turn."""
        engine = self._config.engine
        read = {name for table in tables for name in table.inputs}
        given = [
            {name: _part(frames[name], shard) for name in read & frames.keys() - own.keys()}
            | {name: own[name] for name in read & own.keys()}
            for shard, own in held.items()
        ]

        def in_memory(own: shards.Held) -> shards.Held:
            rows = {name: each for name, each in own.items() if isinstance(each, pl.DataFrame)}
            return {**compute_tables(tables, day, rows, self._profiles, kept, width=1)}

        if self._scratch:
            rest = self._profiles, frozenset(kept), self._scratch, engine
            tasks = [shards.TablesTask(tables, day, own, *rest) for own in given]
            yield from self._run(shards.build_shard, tasks)
        else:
            with ThreadPoolExecutor(side_by_side(engine)) as pool:
                yield from pool.map(in_memory, given)

    def _run(
        self, work: Callable[[_Task], shards.Held], tasks: Sequence[_Task]
    ) -> list[shards.Held]:
        """Return the result of each task, from the cluster if there is one."""
        return cluster.run(work, tasks) if self._config.engine.scheduler else [*map(work, tasks)]


class _Stream:
    """A table's parts on their way from the shards to the receiver's thread."""

    def __init__(self) -> None:
        self._queue = SimpleQueue[pl.LazyFrame | BaseException | None]()
        #: Takes the next part, then None at the end, or the error that ended the build.
        self.put = self._queue.put

    def __iter__(self) -> Iterator[pl.LazyFrame]:
        while (part := self._queue.get()) is not None:
            if isinstance(part, BaseException):
                raise part
            yield part


def _passes_through(table: Table, later: set[str]) -> bool:
    """Return whether a table's parts can be let go one by one, so that they never pile up."""
    return table.row_level and table.published and table.name not in later


def _collect(
    made: Iterable[shards.Held],
    held: dict[shards.Shard, shards.Held],
    passing: dict[Table, _Stream],
) -> None:
    """Add each shard's new tables to those that it holds, or pass them on."""
    ending = None
    try:
        for own, new in zip(held.values(), made, strict=True):
            for table, stream in passing.items():
                stream.put(shards.scan(new.pop(table.name)))
            own |= new
    except BaseException as error:
        ending = error
        raise
    finally:
        for stream in passing.values():
            stream.put(ending)


def _gathered(
    table: Table,
    held: dict[shards.Shard, shards.Held],
    frames: dict[str, pl.DataFrame],
    kept: Collection[str],
) -> list[pl.LazyFrame]:
    """Return a table's parts. Unless it is to stay in its shards, also add it to `frames`."""
    parts = [shards.scan(own[table.name]) for own in held.values() if table.name in own]
    if not parts or (table.row_level and table.name not in kept):
        return parts
    frames[table.name] = pl.concat(parts, how="vertical_relaxed").collect(engine="in-memory")
    return [frames[table.name].lazy()]


def _next_round(tables: list[Table], *, by_shard: bool) -> list[Table]:
    """Return the tables of one kind that wait for none of the other kind."""
    blocked: set[str] = set()
    for table in tables:
        if table.by_shard != by_shard or not blocked.isdisjoint(table.inputs):
            blocked.add(table.name)
    return [table for table in tables if table.name not in blocked]


def _part(rows: pl.DataFrame, shard: shards.Shard) -> pl.DataFrame:
    """Return a shard's rows of a table of groups, and all rows of any other."""
    return rows.filter(shard.holds) if set(GROUP) <= set(rows.columns) else rows


def _as_published(table: Table, rows: pl.LazyFrame, day: Day) -> pl.LazyFrame:
    """Return a table's rows with `as_of`, in the types that users read."""
    columns = [pl.col(column.name).cast(column.dtype) for column in table.columns]
    rows = rows.with_columns(pl.lit(day.as_of).alias(AS_OF.name)).select(AS_OF.name, *columns)
    suggests = any(column.name == _COMMAND for column in table.columns)
    return _with_commands(rows.collect(), day).lazy() if suggests else rows


def _with_commands(rows: pl.DataFrame, day: Day) -> pl.DataFrame:
    """Return the rows with any commands made to find the lake, or with none if there is no lake."""
    if _COMMAND not in rows.columns:
        return rows
    flags = day.lake_flags
    calls = [
        on_lake(call, flags) if call and flags is not None else None for call in rows[_COMMAND]
    ]
    return rows.with_columns(pl.Series(_COMMAND, calls, pl.String))
