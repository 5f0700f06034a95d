"""Keeps the summary of old decisions between nights. It is a cache, and may be deleted."""

import hashlib
import shutil
from datetime import date

import msgspec
import polars as pl

from ledger_pipelines.frames import Ledger, Summary
from ledger_pipelines.store.files import write_atomically
from ledger_pipelines.store.folder import Lake
from ledger_pipelines.store.frames import read_ledger
from ledger_pipelines.store.ledger.reading import Snapshot
from ledger_pipelines.version import __version__


class _Stored(msgspec.Struct, frozen=True):
    #: A hash of all that the summary depends on, but for the ledger and its profiles.
    key: str
    #: The ledger's files that it has been brought up to.
    covers: frozenset[str]
    before: date
    made_on: date
    set_aside: frozenset[tuple[str, str]]
    #: The two tables, in Arrow's format.
    groups: bytes
    source_days: bytes


class StoredSummary:
    """The lake's summary for one policy. The caller holds the lake's lock."""

    def __init__(self, lake: Lake, policy: object, snapshot: Snapshot) -> None:
        """Read nothing yet. `policy` is all of the config that figures depend on, as plain data."""
        self._lake, self._snapshot, self._folder = lake, snapshot, lake.staging / "summaries"
        self._files = frozenset(snapshot.decisions + snapshot.outcomes)
        exact = [tally.source for tally in snapshot.sources if tally.exact]
        pinned = (__version__, pl.__version__, policy, exact, snapshot.disputed)
        self._key = hashlib.sha256(msgspec.json.encode(pinned, order="sorted")).hexdigest()

    def load(self) -> tuple[Summary, Ledger] | None:
        """Return the summary and the rows stored since, or None if it is absent or unfit."""
        try:
            # The file is named by its checksum, so a damaged one is never believed.
            [file] = self._folder.glob("[!.]*")
            content = file.read_bytes()
            if hashlib.sha256(content).hexdigest() != file.name:
                return None
            stored = msgspec.msgpack.decode(content, type=_Stored)
        except (OSError, ValueError):
            return None
        if stored.key != self._key or not stored.covers <= self._files:
            return None
        groups, days = pl.read_ipc(stored.groups), pl.read_ipc(stored.source_days)
        added = read_ledger(self._lake, self._snapshot, leaving_out=stored.covers)
        return Summary(stored.before, stored.made_on, groups, days, stored.set_aside), added

    def save(self, summary: Summary | None) -> None:
        """Store a summary that is true of the snapshot, or none, in place of any other."""
        shutil.rmtree(self._folder, ignore_errors=True)
        if summary is None:
            return
        facts = (summary.before, summary.made_on, summary.set_aside)
        tables = (
            rows.write_ipc(None, compression="lz4").getvalue()
            for rows in (summary.groups, summary.source_days)
        )
        content = msgspec.msgpack.encode(_Stored(self._key, self._files, *facts, *tables))
        write_atomically(self._folder / hashlib.sha256(content).hexdigest(), content)
