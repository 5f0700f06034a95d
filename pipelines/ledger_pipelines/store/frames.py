"""Hands the stored ledger to a build, as views that are read only when it asks."""

from collections.abc import Sequence

import msgspec
import polars as pl

from ledger_pipelines.config.operations import Engine
from ledger_pipelines.frames import DRAW_SCHEMA, REJECTED_SCHEMA, TALLY_SCHEMA, Ledger
from ledger_pipelines.queries import as_frame, run_query
from ledger_pipelines.store import ledger
from ledger_pipelines.store.folder import Lake
from ledger_pipelines.store.ledger.manifest import load_manifest, require_whole
from ledger_pipelines.store.ledger.reading import Snapshot, relations, views_of
from ledger_pipelines.store.profiles import StoredProfiles


def read_ledger(lake: Lake, snapshot: Snapshot) -> Ledger:
    """Return the ledger at `snapshot`, with the lake's profiles."""
    manifest = load_manifest(lake)
    quarantine = manifest.files_of("rejected") if snapshot.quarantined_logs else ()
    # A damaged file would otherwise be found late, and with no word on what to do.
    require_whole(
        lake, manifest, [*snapshot.decisions, *snapshot.outcomes, *snapshot.draws, *quarantine]
    )

    tallies = pl.DataFrame([*map(msgspec.structs.asdict, snapshot.sources)], TALLY_SCHEMA)
    rejected = _scan_rejected(lake, snapshot, quarantine)
    draws = [
        pl.read_parquet(lake.root / name, glob=False, hive_partitioning=False)
        for name in snapshot.draws
    ]
    drawn = pl.concat([DRAW_SCHEMA.to_frame(), *draws], how="diagonal").select(*DRAW_SCHEMA)
    return Ledger(views_of(lake, snapshot), {}, tallies, StoredProfiles(lake), rejected, drawn)


def _scan_rejected(lake: Lake, snapshot: Snapshot, files: Sequence[str]) -> pl.LazyFrame:
    """Return the rows in the quarantine's `files`, each with its log's source and day."""
    if not files:
        return REJECTED_SCHEMA.to_frame().lazy()
    columns = {"source_file": pl.String, "source": pl.String, "read_on": pl.Date}
    logs = pl.LazyFrame(snapshot.quarantined_logs, columns, orient="row")
    rows = pl.scan_parquet([lake.root / f for f in files], glob=False, hive_partitioning=False)
    return rows.join(logs, on="source_file", maintain_order="left").select(*REJECTED_SCHEMA)


def look_up(lake: Lake, sql: str, **given: object) -> pl.DataFrame:
    """Return the rows of a SELECT over the ledger's `decisions`, `outcomes` and `rejected`.

    Each frame in `given` is one more table, and any other value is a `$name` parameter.
    """
    return as_frame(run_query(Engine(), sql, relations(lake, ledger.snapshot(lake)), given))


def all_groups(lake: Lake) -> list[tuple[str, str]]:
    """Return the agent and the task of every group that the ledger has."""
    return look_up(lake, "select distinct agent_id, task_type from decisions").rows()
