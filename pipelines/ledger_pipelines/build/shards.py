"""Cuts a ledger into shards: runs of whole groups with about equally many decisions.

A small ledger is one shard, and stays in memory. Of a larger one, one shard is in memory at a time,
or a cluster's workers take a shard each. The shards' rows then wait in files between two tasks.
"""

import math
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl
import pyarrow as pa

from ledger_pipelines import engine
from ledger_pipelines.build import cluster
from ledger_pipelines.config.operations import Engine
from ledger_pipelines.frames import Ledger
from ledger_pipelines.models.inputs import GROUP
from ledger_pipelines.queries import Rows, as_arrow, run_query

#: The memory that a shard takes for each decision while its tables are computed.
BYTES_PER_DECISION = 1_500
#: A larger shard is no quicker, whatever the memory.
_MOST_MEMORY = 1.6e9

#: A shard's tables by name, in memory or in files.
Held = dict[str, Rows | Path]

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
    #: The rows of those groups.
    ledger: Ledger


def cut(ledger: Ledger, settings: Engine, scratch: Path | None) -> list[Shard]:
    """Return the shards that the memory or the cluster calls for. Without `scratch`, one."""
    groups = ledger.query(
        "select agent_id, task_type, count(*) as size from decisions group by all"
    )
    groups, size = groups.sort(GROUP), pl.col("size")
    wanted = _shards_wanted(int(groups["size"].sum()), settings) if scratch else 1
    # A group goes to the shard that holds its middle.
    groups = groups.select(*GROUP, shard=(2 * size.cum_sum() - size) * wanted // (2 * size.sum()))
    if scratch is None or groups["shard"].n_unique() < 2:
        return [Shard(groups.select(GROUP), ledger)]
    folder = scratch / uuid.uuid4().hex
    _deal(ledger, groups, folder)
    return [
        Shard(own.select(GROUP), _dealt(ledger, folder, own["shard"][0]))
        for own in groups.partition_by("shard")
    ]


def _shards_wanted(decision_count: int, settings: Engine) -> int:
    """Return into how many shards so many decisions should be cut."""
    memory = min(engine.limit_in_bytes(settings) or math.inf, _MOST_MEMORY)
    # A cluster works in whole rounds, so that no worker idles through the last.
    workers = cluster.capacity(settings) if settings.scheduler else 1
    return math.ceil(decision_count * BYTES_PER_DECISION / memory / workers) * workers


def _deal(ledger: Ledger, groups: pl.DataFrame, folder: Path) -> None:
    """Write each shard's rows into a folder of its own, so that the ledger is read only once."""
    owners = "select id as owned, shard from decisions join shards using (agent_id, task_type)"
    options = "format parquet, partition_by shard, compression uncompressed"
    folder.mkdir()
    for name, (key, unread) in _DEALT.items():
        columns = f"{name}.* exclude ({unread})" if unread else f"{name}.*"
        owner = (
            "shards using (agent_id, task_type)"
            if name == "decisions"
            else f"({owners}) on owned = {key}"
        )
        run_query(
            ledger.settings,
            f"select shard, {columns} from {name} join {owner}",
            ledger.views,
            {**ledger.frames, "shards": groups},
            spill_to=folder / "spill",
            copy_to=f"{engine.literal(folder / name)} ({options})",
        )


def _dealt(ledger: Ledger, folder: Path, shard: int) -> Ledger:
    """Return the ledger of one shard's files. A table of which it has no rows keeps its columns."""
    views, frames = {}, {}
    for name in _DEALT:
        if files := sorted((folder / name).glob(f"shard={shard}/*.parquet")):
            views[name] = f"from {engine.parquet_scan(files)}"
        else:
            frames[name] = ledger.query(f"from {name} where false")
    return replace(Ledger(views, frames), source_tallies=ledger.source_tallies)


def saved(tables: Mapping[str, Rows], scratch: Path | None) -> Held:
    """Return the tables as they wait for the next task: in files, if there is a `scratch` folder.

    Each file gets a new name, so that a task can run twice.
    """
    if scratch is None:
        return dict(tables)
    files = {name: scratch / f"{uuid.uuid4().hex}.arrow" for name in tables}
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
