"""The one way in which the ledger changes: a new manifest, and the files that come and go."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import duckdb
import msgspec
from msgspec.structs import replace

from ledger_pipelines.config.operations import Engine
from ledger_pipelines.engine import borrow, literal, parquet_scan
from ledger_pipelines.errors import LedgerError, UsageError
from ledger_pipelines.schema import COLUMNS, select_all
from ledger_pipelines.store import Lake, journal
from ledger_pipelines.store.builds import builds_by_day
from ledger_pipelines.store.journal import (
    FileFacts,
    Put,
    Remove,
    Step,
    describe,
    find_damage,
    recover,
    write_atomically,
)
from ledger_pipelines.store.ledger.erased import FOLDER, Erased
from ledger_pipelines.store.ledger.manifest import (
    MANIFEST,
    Batch,
    LedgerManifest,
    LogFile,
    load_manifest,
)
from ledger_pipelines.store.ledger.reading import Snapshot, snapshot_of

if TYPE_CHECKING:
    import polars as pl


_BATCHES_LISTED = 10


class Revision:
    """Collects one change, and commits it. The caller holds the lake's lock."""

    def __init__(self, lake: Lake, manifest: LedgerManifest, scratch: Path) -> None:
        self._lake, self._scratch = lake, scratch
        self.manifest = manifest
        #: For each new name in the lake, its finished file in `scratch`.
        self.added: dict[str, Path] = {}
        #: For each name that leaves, where the file is kept, or None to delete it.
        self.removed: dict[str, str | None] = {}

    def add(self, name: str, draft: Path, instead_of: Sequence[str] = ()) -> None:
        """Add a file that belongs to no batch, and delete those that it replaces."""
        self.added[name] = draft
        self.removed |= dict.fromkeys(instead_of)
        kept = {n: facts for n, facts in self.manifest.other_files.items() if n not in instead_of}
        self.manifest = replace(self.manifest, other_files=kept | {name: describe(draft)})

    def swap(self, old: str, draft: Path) -> None:
        """Let `draft` take the place of a file, also of one under `withdrawn/`."""
        path = PurePosixPath(old)
        new = str(path.with_stem(f"{path.stem.partition('_')[0]}_{secrets.token_hex(6)}"))
        self.added[new], self.removed[old] = draft, None

        def swapped(files: dict[str, FileFacts]) -> dict[str, FileFacts]:
            pairs = ((new, describe(draft)) if n == old else (n, f) for n, f in files.items())
            return dict(pairs)

        self.manifest = replace(
            self.manifest,
            batches=tuple(replace(b, files=swapped(b.files)) for b in self.manifest.batches),
            other_files=swapped(self.manifest.other_files),
        )

    def rewrite(
        self, sql: duckdb.DuckDBPyConnection, name: str, join: str, columns: str = ""
    ) -> tuple[Path, int]:
        """Draft a stored file's rows after a `join`, and return the draft and its row count.

        The join calls the rows `stored`. `columns` is SQL for those that get other values.
        """
        path, draft = self._lake.root / name, self._scratch / secrets.token_hex(8)
        # A new checksum would hide the damage.
        if (facts := self.manifest.all_files().get(name)) and (damage := find_damage(path, facts)):
            raise LedgerError(f"{path} {damage}. Restore it from a backup, and try again.")
        # The rows stay in their order, which lets look-ups skip most of a file.
        [(rows,)] = sql.execute(
            f"""copy (
                select stored.* exclude (place) {columns and f"replace ({columns})"}
                from (select *, row_number() over () as place from {parquet_scan([path])}) as stored
                {join} order by place
            ) to {literal(draft)} (format parquet, row_group_size 8192)"""
        ).fetchall()
        return draft, rows

    def remember(self, erased: Erased) -> None:
        """Store what is known of the erasures, if that has changed."""
        draft = self._scratch / "erased.json"
        draft.write_bytes(msgspec.json.encode(erased, order="deterministic"))
        if not (stored := self.manifest.files_of(FOLDER)):
            self.add(f"{FOLDER}/decisions.json", draft)
        elif self.manifest.other_files[stored[0]] != describe(draft):
            self.swap(stored[0], draft)

    def commit(self, others: Sequence[Step] = ()) -> None:
        """Put the manifest in force, in one commit with `others`, which lie outside the ledger."""
        root = self._lake.root
        if not (root / MANIFEST).exists():
            write_atomically(root / MANIFEST, msgspec.json.encode(LedgerManifest()))
        self._add_placeholders()
        manifest = replace(self.manifest, revision=self.manifest.revision + 1)
        copies = [name for name in self.added if name.startswith("withdrawn/")]
        rejected_first = sorted(
            (name for name in self.added if name not in copies),
            key=lambda name: not name.startswith("rejected/"),
        )
        # A replaced file leaves before its successor comes, so that no row is seen twice. A kept
        # one leaves after the manifest has stopped naming it.
        steps: list[Step] = [
            *(Put(root / name, self.added[name]) for name in copies),
            *(Remove(root / name) for name, kept in self.removed.items() if kept is None),
            *(Put(root / name, self.added[name]) for name in rejected_first),
            Put(root / MANIFEST, msgspec.json.encode(manifest)),
            *(Remove(root / name, root / kept) for name, kept in self.removed.items() if kept),
            *others,
        ]
        journal.commit(root, steps)

    def _add_placeholders(self) -> None:
        """Give each table with no file an empty one, since a glob that matches nothing fails."""
        for table in COLUMNS:
            if not self.manifest.files_of(table):
                draft = self._scratch / f"empty-{table}.parquet"
                empty = select_all(table, self._scratch, [])
                with borrow(Engine()) as sql:
                    sql.execute(f"copy ({empty}) to {literal(draft)} (format parquet)")
                self.add(f"{table}/empty-{secrets.token_hex(8)}.parquet", draft)


def store_draw(lake: Lake, strata: "pl.DataFrame", others: Sequence[Step] = ()) -> None:
    """Add a draw's strata to the ledger as its next review sheet, in one commit with `others`."""
    import polars as pl  # Only here, so that commands which read no table start quickly.

    if strata.is_empty():
        return
    with lake.scratch() as scratch:
        revision, draft = Revision(lake, load_manifest(lake), scratch), scratch / "draw"
        sheet = len(revision.manifest.files_of("draws")) + 1
        with draft.open("wb") as file:
            strata.with_columns(sheet=pl.lit(sheet, pl.Int64)).write_parquet(file)
        revision.add(f"draws/{sheet:06d}-{secrets.token_hex(3)}.parquet", draft)
        revision.commit(others)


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
