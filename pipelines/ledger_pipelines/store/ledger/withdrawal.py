"""Takes a wrongly read batch out of the ledger."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

from msgspec.structs import replace

from ledger_pipelines.errors import UsageError
from ledger_pipelines.store import Lake
from ledger_pipelines.store.builds import builds_by_day
from ledger_pipelines.store.journal import recover
from ledger_pipelines.store.ledger.manifest import Batch, LedgerManifest, LogFile, load_manifest
from ledger_pipelines.store.ledger.reading import Snapshot, snapshot_of
from ledger_pipelines.store.ledger.revision import Revision

_BATCHES_LISTED = 10


@dataclass(frozen=True)
class Withdrawal:
    batch: str
    decisions: int
    outcomes: int
    #: The folder that now holds its files.
    kept_in: Path
    #: The log files that it came from. A run that names them reads them again.
    log_files: tuple[str, ...]
    #: The day of its earliest record.
    first_day: date
    #: The built days that saw its records.
    days: tuple[date, ...]


def withdraw(lake: Lake, batch: str) -> Withdrawal:
    """Move `batch` to `withdrawn/`, which frees its ids, and return what it held."""
    lake.require()
    with lake.scratch() as scratch:
        recover(lake.root)
        manifest = load_manifest(lake)
        found = _find(manifest, batch)
        kept_in = f"withdrawn/{found.id}"
        revision = Revision(lake, _without(manifest, found), scratch)
        revision.removed = {name: f"{kept_in}/{name.replace('/', '-')}" for name in found.files}
        revision.commit()
        return Withdrawal(
            batch=found.id,
            decisions=found.decisions,
            outcomes=found.outcomes,
            kept_in=lake.root / kept_in,
            log_files=tuple(log.name for log in manifest.logs if found.id in log.batches),
            first_day=found.first_day,
            days=tuple(day for day in sorted(builds_by_day(lake)) if day >= found.first_day),
        )


def snapshot_without(lake: Lake, batch: str) -> Snapshot:
    """Return the ledger as it will be once `batch` is withdrawn."""
    manifest = load_manifest(lake)
    return snapshot_of(_without(manifest, _find(manifest, batch)))


def _find(manifest: LedgerManifest, wanted: str) -> Batch:
    """Return the batch that has this id or file, or raise `UsageError`."""
    for batch in manifest.batches:
        if wanted == batch.id or wanted in batch.files:
            return batch
    newest = "".join(
        f"\n  {batch.id}: {batch.decisions:,} decisions, {batch.outcomes:,} outcomes"
        for batch in manifest.batches[-_BATCHES_LISTED:]
    )
    listing = f"The newest are:{newest}" if newest else "It is empty."
    raise UsageError(f"The ledger has no batch {wanted!r}. {listing}")


def _without(manifest: LedgerManifest, batch: Batch) -> LedgerManifest:
    """Return the manifest less `batch`. A source that this leaves empty is no longer exact."""
    logs = [_forget(log, batch.id) for log in manifest.logs]
    emptied = {name for log in manifest.logs if batch.id in log.batches for name in log.sources}
    emptied -= {name for log in logs if log.batches for name in log.sources}
    return replace(
        manifest,
        batches=tuple(other for other in manifest.batches if other is not batch),
        logs=tuple(replace(log, exact=False) if log.source in emptied else log for log in logs),
        declared_exact=tuple(name for name in manifest.declared_exact if name not in emptied),
    )


def _forget(log: LogFile, batch: str) -> LogFile:
    """Return a log's entry as it must be for the next run to do without `batch`."""
    if batch in log.batches:
        others = {name: rows for name, rows in log.batches.items() if name != batch}
        gone = log.batches[batch]
        return replace(log, stamp="", scale=None, batches=others, usable=max(log.usable - gone, 0))
    # Rows that were passed over as repeats or conflicts may now be the first of their ids.
    passed_over = log.usable > log.stored or log.quarantined or log.origin
    return replace(log, stamp="") if passed_over else log
