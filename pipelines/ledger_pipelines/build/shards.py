"""Cuts a ledger into shards: runs of whole groups that are about equally large.

A small ledger is one shard, and stays in memory. Of a larger one, two are in memory at a time, or
a cluster's workers take a shard each. The shards' rows then wait in files between two tasks.
"""

import math
import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa

from ledger_pipelines import engine
from ledger_pipelines.build import cluster
from ledger_pipelines.config.operations import Engine
from ledger_pipelines.frames import Ledger
from ledger_pipelines.models.inputs import GROUP
from ledger_pipelines.queries import Rows, as_arrow, stream_query

#: The memory that each decision takes while its tables are computed, apart from its `extra`.
BYTES_PER_DECISION = 2_000
#: A larger shard is no quicker, whatever the memory.
_MOST_MEMORY = 1.6e9
_SIZES = """
select agent_id, task_type, sum($usual::double + 2 * coalesce(strlen(extra), 0)) as size
from decisions
group by all
"""

#: A shard's tables by name, in memory or in files.
Held: TypeAlias = dict[str, Rows | Path]

#: For each table, the column that names a decision, and the columns that no build reads.
_DEALT = {
    "decisions": ("id", "source, source_file, batch, item_id, input_id, answer, hold_reason"),
    "outcomes": ("decision_id", "id, void, notes, extra, source_file, batch"),
    "twins": ("id", ""),
    "shared_outcomes": ("decision_id", ""),
}


@dataclass(frozen=True)
class Shard:
    #: The agent and task of each of its groups, in order.
    groups: pl.DataFrame
    #: The ledger, of which only these groups count.
    ledger: Ledger
    #: The files that hold these groups' rows of each table, in place of the ledger's.
    files: Mapping[str, Path] = field(default_factory=dict)

    def rows(self) -> Ledger:
        """Return the ledger of the shard's groups."""
        frames = {name: loaded(file) for name, file in self.files.items()}
        return replace(self.ledger, frames={**self.ledger.frames, **frames})


def cut(ledger: Ledger, settings: Engine, scratch: Path | None) -> list[Shard]:
    """Return the shards that the memory or the cluster calls for. Without `scratch`, one."""
    groups = ledger.query(_SIZES, usual=BYTES_PER_DECISION)
    groups, size = groups.sort(GROUP), pl.col("size")
    wanted = _shards_wanted(float(groups["size"].sum()), settings) if scratch else 1
    # A group goes to the shard that holds its middle.
    groups = groups.select(*GROUP, shard=(2 * size.cum_sum() - size) * wanted // (2 * size.sum()))
    if scratch is None or groups["shard"].n_unique() < 2:
        return [Shard(groups.select(GROUP), ledger)]
    groups = groups.with_columns(pl.col("shard").rle_id())
    files = {name: _deal(ledger, name, groups, scratch) for name in _DEALT}
    rowless = Ledger({}, source_tallies=ledger.source_tallies)
    return [
        Shard(own.select(GROUP), rowless, {name: files[name][number] for name in _DEALT})
        for number, own in enumerate(groups.partition_by("shard"))
    ]


def _shards_wanted(size: float, settings: Engine) -> int:
    """Return into how many shards decisions that take so many bytes should be cut."""
    memory = min(engine.limit_in_bytes(settings) or math.inf, _MOST_MEMORY)
    needed = size / memory
    # Workers are given whole rounds of shards, so that none idles through the last.
    if settings.scheduler:
        workers = cluster.capacity(settings)
        return math.ceil(needed / workers) * workers
    return math.ceil(needed) * engine.side_by_side(settings) if needed > 1 else 1


def _deal(ledger: Ledger, table: str, groups: pl.DataFrame, scratch: Path) -> list[Path]:
    """Return a file for each shard with its rows of a table, which is read only once."""
    key, unread = _DEALT[table]
    owners = "shards using (agent_id, task_type)"
    if table != "decisions":
        owners = f"(select id as owned, shard from decisions join {owners}) on owned = {key}"
    columns = f"{table}.* exclude ({unread})" if unread else f"{table}.*"
    sql, given = (
        f"select shard, {columns} from {table} join {owners}",
        {**ledger.frames, "shards": groups},
    )
    files = [_new_file(scratch) for _ in groups["shard"].unique()]
    with ExitStack() as stack:
        batches = stack.enter_context(
            stream_query(ledger.settings, sql, ledger.views, given, scratch / "spill")
        )
        writers = [stack.enter_context(pa.ipc.new_stream(str(f), batches.schema)) for f in files]
        for batch in batches:
            owner = batch["shard"].to_numpy()
            for shard in np.flatnonzero(np.bincount(owner)):
                writers[shard].write(batch.filter(owner == shard))
    return files


def _new_file(scratch: Path) -> Path:
    """Return a name that no file has had, so that a task can run twice."""
    return scratch / f"{uuid.uuid4().hex}.arrow"


def saved(tables: Mapping[str, Rows], scratch: Path | None) -> Held:
    """Return the tables as they wait for the next task: in files, given a `scratch` folder."""
    if scratch is None:
        return dict(tables)
    files = {name: _new_file(scratch) for name in tables}
    for name, rows in tables.items():
        table = as_arrow(rows)
        with pa.ipc.new_stream(str(files[name]), table.schema) as file:
            file.write(table)
    return {**files}


def loaded(held: Rows | Path) -> Rows:
    """Return one of a shard's tables. Of a file, only the columns that are used are ever read."""
    return (
        pa.ipc.open_stream(pa.memory_map(str(held))).read_all() if isinstance(held, Path) else held
    )
