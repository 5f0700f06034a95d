"""Pins the ledger as it stands, and gives SQL that reads exactly that."""

from collections import defaultdict
from datetime import date

import msgspec

from ledger_pipelines.schema import SHEET_SOURCE, ledger_views, select_all
from ledger_pipelines.store import Lake
from ledger_pipelines.store.ledger.manifest import LedgerManifest, LogFile, load_manifest


class SourceTally(msgspec.Struct, frozen=True, kw_only=True):
    """What became of one source's rows."""

    source: str
    kind: str
    configured: bool
    files: int
    refused_files: int = 0
    stored_count: int
    duplicate_count: int = 0
    quarantined_count: int = 0
    #: Of the files that changed last.
    latest_rows: int
    latest_quarantined: int = 0
    problem: str | None = None
    #: The same without anything that the file holds.
    problem_place: str | None = None
    problem_since: date | None = None
    first_read_on: date | None
    #: Its machine verdicts were declared to come from an answer key or a test.
    exact: bool = False


class Snapshot(msgspec.Struct, frozen=True):
    batches: tuple[str, ...] = ()
    #: Files, relative to the lake.
    decisions: tuple[str, ...] = ()
    outcomes: tuple[str, ...] = ()
    #: The decisions files that hold graded rows with ids of their own.
    with_logged_ids: tuple[str, ...] = ()
    sources: tuple[SourceTally, ...] = ()
    #: Each log file with rows in quarantine: its name, its source and the day it was last read.
    quarantined_logs: tuple[tuple[str, str, date | None], ...] = ()
    #: The ids that two files use for different decisions.
    disputed: tuple[str, ...] = ()
    #: The files that record the draws of review sheets.
    draws: tuple[str, ...] = ()


def snapshot(lake: Lake) -> Snapshot:
    """Return the committed ledger. This takes no lock, and sees a change whole or not at all."""
    return snapshot_of(load_manifest(lake))


def snapshot_of(manifest: LedgerManifest) -> Snapshot:
    """Return the ledger that a manifest describes."""
    decisions = manifest.files_of("decisions")
    logged = {name for batch in manifest.batches if batch.has_logged_ids for name in batch.files}
    return Snapshot(
        batches=tuple(batch.id for batch in manifest.batches),
        decisions=decisions,
        outcomes=manifest.files_of("outcomes"),
        with_logged_ids=tuple(name for name in decisions if name in logged),
        sources=_tallies(manifest),
        quarantined_logs=tuple(
            (log.name, log.source, log.read_on) for log in manifest.logs if log.quarantined
        ),
        draws=manifest.files_of("draws"),
        disputed=tuple(sorted({key for log in manifest.logs for key in log.disputed})),
    )


def views_of(lake: Lake, snapshot: Snapshot) -> dict[str, str]:
    """Return the SELECT of each of the ledger's views at `snapshot`."""
    graded = snapshot.with_logged_ids
    return ledger_views(
        select_all("decisions", lake.root, snapshot.decisions),
        select_all("outcomes", lake.root, snapshot.outcomes),
        select_all("decisions", lake.root, graded) if graded else None,
        snapshot.disputed,
    )


def relations(lake: Lake, snapshot: Snapshot) -> dict[str, str]:
    """Return a SELECT for each of `decisions`, `outcomes` and `rejected`, as users see them.

    `rejected` alone is not pinned: it is what stands rejected now.
    """
    views = views_of(lake, snapshot)
    rejected = sorted(f"rejected/{file.name}" for file in lake.root.glob("rejected/[!.]*.parquet"))
    return {
        "decisions": views["decisions"],
        "outcomes": views["outcomes"],
        "rejected": select_all("rejected", lake.root, rejected),
    }


def _without_cells(log: LogFile) -> str | None:
    """Return where a file's problem is and what kind it is, in words that may leave the lake."""
    if log.problem is None:
        return None
    if log.refused or not log.problem_kind:
        return f"{log.name} has a fault, which `problem` in the table data_quality describes."
    line, fault = log.problem_kind
    return f"{log.name}, line {line}: {fault}."


def _tallies(manifest: LedgerManifest) -> tuple[SourceTally, ...]:
    """Return what became of each source's rows."""
    by_source: dict[str, list[LogFile]] = defaultdict(list, {s: [] for s in manifest.configured})
    for log in manifest.logs:
        by_source[log.source].append(log)
    kinds = {source: log.kind for log in manifest.logs for source in log.sources}
    exact = manifest.exact_sources()
    # Stored outcomes keep the name of a source whose files have all passed to another.
    for source in exact & kinds.keys():
        by_source.setdefault(source, [])
    tallies = []
    for source, logs in sorted(by_source.items()):
        newest = max((log.revision for log in logs), default=0)
        latest = [log for log in logs if log.revision == newest]
        worst = max(logs, key=lambda log: (log.refused, log.quarantined), default=None)
        tallies.append(
            SourceTally(
                source=source,
                kind=manifest.configured.get(source) or (latest[0].kind if logs else kinds[source]),
                configured=source in manifest.configured,
                files=len(logs),
                refused_files=sum(log.refused for log in logs),
                stored_count=sum(log.stored for log in logs),
                # A file's own rows, met again because it grew, are not duplicates.
                duplicate_count=sum(max(log.usable - log.stored, 0) for log in logs),
                quarantined_count=sum(log.quarantined for log in logs),
                latest_rows=sum(log.usable + log.quarantined for log in latest),
                latest_quarantined=sum(log.quarantined for log in latest),
                problem=worst.problem if worst else None,
                problem_place=_without_cells(worst) if worst else None,
                problem_since=min(filter(None, (log.problem_since for log in logs)), default=None),
                first_read_on=min((log.first_read_on for log in logs), default=None),
                exact=source in exact,
            )
        )
    return (*tallies, *_sheet_tallies(manifest))


def _sheet_tallies(manifest: LedgerManifest) -> list[SourceTally]:
    """Return the tally of the imported review sheets, if there are any. None has a bad row."""
    if not (batches := [batch for batch in manifest.batches if batch.sheet]):
        return []
    tally = SourceTally(
        source=SHEET_SOURCE,
        kind="outcomes",
        configured=False,
        files=len({batch.sheet for batch in batches}),
        stored_count=sum(batch.outcomes for batch in batches),
        latest_rows=batches[-1].outcomes,
        first_read_on=batches[0].first_day,
    )
    return [tally]
