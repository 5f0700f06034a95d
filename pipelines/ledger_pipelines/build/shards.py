"""Cuts a large build into shards: runs of whole groups with about equally many decisions.

A ledger that fits in memory is joined whole, and then cut so that two shards can be worked on at
once in small arrays. Of a larger one, one shard is in memory at a time, and a cluster's
workers take a shard each. Its row-level tables then wait in files between two tasks.
"""

import math
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ledger_calibration.arrays.segments import Ints
from ledger_pipelines import engine
from ledger_pipelines.build import cluster
from ledger_pipelines.build.joining import join
from ledger_pipelines.build.schedule import compute_tables
from ledger_pipelines.config import Config
from ledger_pipelines.config.operations import Engine
from ledger_pipelines.frames import Ledger
from ledger_pipelines.models.day import Day
from ledger_pipelines.models.inputs import GROUP
from ledger_pipelines.models.scoring.samples import Key
from ledger_pipelines.models.spec import Table

#: The memory that a build takes for each decision, when the ledger is joined whole.
BYTES_PER_DECISION = 450
#: A shard from files takes this many times as much, since its tables are computed in one piece.
_SHARD_FACTOR = 1.75
_MEMORY_WITHOUT_LIMIT = 2.5e9

#: Arrays this long are reused by the allocator, and longer ones asked of the system each time.
ROWS_AT_ONCE = 400_000

#: A shard's tables by name, in memory or in files.
Held = dict[str, pl.DataFrame | Path]


@dataclass(frozen=True)
class Shard:
    #: Its first group and the next shard's; None at either end of all groups.
    start: Key | None
    end: Key | None

    @property
    def holds(self) -> pl.Expr:
        """Return whether a row's group is in the shard, in a form that can skip Parquet."""
        agent, task = map(pl.col, GROUP)
        inside = agent.is_not_null()
        if self.start:
            first, first_task = map(pl.lit, self.start)
            inside &= (agent >= first) & ((agent > first) | (task >= first_task))
        if self.end:
            last, last_task = map(pl.lit, self.end)
            inside &= (agent <= last) & ((agent < last) | (task < last_task))
        return inside


def cut(ledger: Ledger, decision_count: int, settings: Engine) -> list[Shard]:
    """Return the shards that the memory or the cluster calls for; none if the build fits whole."""
    memory = engine.limit_in_bytes(settings) or _MEMORY_WITHOUT_LIMIT
    needed = decision_count * BYTES_PER_DECISION / memory
    wanted = math.ceil(needed * _SHARD_FACTOR) if needed > 1 else 1
    if settings.scheduler:
        # Whole rounds, so that no worker idles through the last.
        workers = cluster.capacity(settings)
        wanted = math.ceil(wanted / workers) * workers
    if wanted < 2:
        return []
    sizes = ledger.decisions.group_by(GROUP).len().sort(GROUP).collect(engine="streaming")
    firsts = _firsts(sizes["len"].to_numpy(), wanted)
    return _between(sizes.select(GROUP), firsts) if len(firsts) > 1 else []


def cut_joined(joined: dict[str, pl.DataFrame]) -> dict[Shard, Held]:
    """Return the rows of a whole join dealt to shards, taking them out of `joined`."""
    decisions, names = joined.pop("decisions"), joined.pop("group_names")
    group = decisions["group"].to_numpy()
    # An even number keeps both threads busy.
    firsts = _firsts(np.bincount(group), 2 * math.ceil(decisions.height / ROWS_AT_ONCE / 2))
    shards = _between(names, firsts)
    owner = (firsts.searchsorted(np.arange(names.height), "right") - 1).astype(np.int16).take(group)
    places = np.empty(decisions.height, dtype=np.uint32)
    for number in range(len(shards)):
        own = np.flatnonzero(owner == number)
        places[own] = np.arange(len(own))
    dealt = {"decisions": _dealt(decisions, owner, len(shards))}
    while joined:
        name, outcomes = joined.popitem()
        row = outcomes["row"].to_numpy()
        outcomes = outcomes.with_columns(row=places.take(row))
        dealt[name] = _dealt(outcomes, owner.take(row), len(shards))
    return {
        shard: {"group_names": names, **{name: parts[number] for name, parts in dealt.items()}}
        for number, shard in enumerate(shards)
    }


def _dealt(rows: pl.DataFrame, owner: NDArray[np.int16], count: int) -> list[pl.DataFrame]:
    """Return each shard's rows. `rows` is emptied a column at a time, so none is held twice."""
    masks = [pl.Series(owner == number) for number in range(count)]
    parts: list[list[pl.DataFrame]] = [[] for _ in masks]
    for name in rows.columns:
        column = rows.select(name)
        for part, mask in zip(parts, masks, strict=True):
            part.append(column.filter(mask))
        rows.drop_in_place(name)
    return [pl.concat(part, how="horizontal") for part in parts]


def _firsts(sizes: NDArray[Any], wanted: int) -> Ints:
    """Return the first group of each shard. A group goes to the shard that holds its middle."""
    middles = sizes.cumsum() - sizes / 2
    return np.flatnonzero(np.diff(middles * wanted // sizes.sum(), prepend=-1))


def _between(names: pl.DataFrame, firsts: Ints) -> list[Shard]:
    """Return the shards that begin with these of the groups."""
    return [Shard(*ends) for ends in pairwise([None, *names[firsts[1:]].rows(), None])]


@dataclass(frozen=True)
class JoinTask:
    ledger: Ledger
    config: Config
    shard: Shard
    scratch: Path
    engine: Engine


def join_shard(task: JoinTask) -> Held:
    """Join one shard's decisions and outcomes, and return the files that hold them."""
    return _saved(join(task.ledger, task.config, task.shard.holds), task.scratch)


@dataclass(frozen=True)
class TablesTask:
    tables: list[Table]
    day: Day
    #: Their inputs. A table of groups holds only the shard's.
    given: Held
    profiles: Mapping[str, bytes]
    kept: frozenset[str]
    scratch: Path
    engine: Engine


def build_shard(task: TablesTask) -> Held:
    """Compute tables for one shard, and return the files that hold the ones to be kept."""
    given = {name: scan(held).collect() for name, held in task.given.items()}
    frames = compute_tables(task.tables, task.day, given, task.profiles, task.kept)
    return _saved(frames, task.scratch)


def scan(held: pl.DataFrame | Path) -> pl.LazyFrame:
    """Return one of a shard's tables, wherever it is."""
    return pl.scan_ipc(held, glob=False) if isinstance(held, Path) else held.lazy()


def _saved(frames: Mapping[str, pl.DataFrame], scratch: Path) -> Held:
    """Write frames under new names, so that a task can run twice, and return their files."""
    files = {name: scratch / f"{uuid.uuid4().hex}.arrow" for name in frames}
    for name, rows in frames.items():
        rows.write_ipc(files[name], compression="lz4")
    return {**files}
