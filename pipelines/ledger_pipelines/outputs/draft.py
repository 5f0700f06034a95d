"""Writes all that is published for a day into a draft folder: tables, profile, report, metrics."""

import hashlib
import json
import shutil
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import duckdb
import msgspec
import polars as pl

from ledger_pipelines.build.builder import VERSIONS, Builder, all_versions
from ledger_pipelines.build.runner import Receiver
from ledger_pipelines.models import catalog
from ledger_pipelines.models.catalog import Table
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.outputs import metrics, profile, report
from ledger_pipelines.store.builds import BuildFacts, PublishedBuild, recorded_policy
from ledger_pipelines.store.journal import FORMAT_VERSION
from ledger_pipelines.store.ledger import Snapshot
from ledger_pipelines.version import __version__

# Small enough for a look-up by group, time or zone to skip most of `verdicts`.
_ROW_GROUP = 30_720

# The driver imports this module in the background, so SciPy loads while the logs are read.
_TABLES = catalog.tables()


@dataclass(frozen=True)
class Circumstances:
    """What the outputs need to know of the lake."""

    snapshot: Snapshot
    #: The day becomes `latest`, and so gets every table and the documents.
    as_latest: bool
    #: The newest earlier day, which the report compares with.
    previous: PublishedBuild | None
    #: The lake holds the demo's simulated records.
    simulated: bool
    #: The lake's folder.
    lake: str


def write_draft(
    builder: Builder,
    as_of: date,
    circumstances: Circumstances,
    folder: Path,
    seconds: dict[str, float],
    receiver: Receiver,
) -> BuildFacts:
    """Build a day into `folder`, note each table's time in `seconds`, and return the facts."""
    as_latest = circumstances.as_latest
    history = [name for name, table in _TABLES.items() if table.keep == "history"]
    written = [name for name, table in _TABLES.items() if table.published] if as_latest else history

    def write(table: Table, parts: Iterable[pl.LazyFrame], took: float) -> None:
        began = time.perf_counter()
        if table.name in written:
            parts = _write_table(parts, folder / table.name)
        seconds[table.name] = took + time.perf_counter() - began
        receiver(table, parts, took)

    read = {*profile.INPUTS, *report.INPUTS, *metrics.INPUTS} if as_latest else set()
    tables, version = builder.build(as_of, read, written, write), None
    if as_latest:
        began = time.perf_counter()
        if others := builder.other_versions(tables, [*profile.INPUTS, VERSIONS]):
            versions = all_versions(tables, others)
            _write_table([versions.lazy()], folder / VERSIONS)
            tables = Inputs(tables.day, {**tables.tables, VERSIONS: versions})
        document = profile.compose(tables, others)
        version = document["version"]
        for name, text in (
            ("profile.json", json.dumps(document, allow_nan=False)),
            ("report.html", report.render(tables, circumstances.previous, circumstances.simulated)),
            ("metrics.prom", metrics.render(tables, circumstances.lake)),
        ):
            # As bytes: a changed line end would break the report's script hashes, and Prometheus.
            (folder / name).write_bytes(text.encode())
        seconds["documents"] = time.perf_counter() - began

    day, policy = tables.day, recorded_policy(tables.config)
    # DuckDB's hash picks the samples, so its version is part of what the figures depend on.
    pinned = (
        FORMAT_VERSION,
        __version__,
        duckdb.__version__,
        as_of,
        policy,
        circumstances.snapshot,
    )

    def count(*conditions: pl.Expr) -> int:
        return int(builder.source_days.filter(*conditions, kind="decisions")["row_count"].sum())

    return BuildFacts(
        as_of=as_of,
        fingerprint=hashlib.sha256(msgspec.json.encode(pinned, order="sorted")).hexdigest()[:16],
        window_start=day.window_start.date() if day.config.window_days else None,
        window_end=day.window_end,
        decisions_before_window=count(pl.col("day") < day.window_start.date(), ~pl.col("undated")),
        decisions_after_day=count(pl.col("day") > as_of),
        undated_decisions=count(pl.col("day") <= as_of, pl.col("undated")),
        profile_version=version,
        config=policy,
        batches=list(circumstances.snapshot.batches),
        history_tables=history,
    )


def _write_table(parts: Iterable[pl.LazyFrame], folder: Path) -> list[pl.LazyFrame]:
    """Write a table's parts in place of any earlier try, and return them as they are stored."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    stored = []
    for number, part in enumerate(parts):
        # Readers reopen files by name, so no name is ever used twice.
        path = folder / f"{number:05}-{uuid.uuid4().hex}.parquet"
        with path.open("wb") as file:
            part.sink_parquet(file, compression="snappy", row_group_size=_ROW_GROUP)
        stored.append(pl.scan_parquet(path, glob=False, hive_partitioning=False))
    return stored
