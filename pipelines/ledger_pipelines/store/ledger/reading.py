"""Pins the ledger as it stands, and gives SQL that reads exactly that."""

import re
from collections import defaultdict
from datetime import date

import msgspec

from ledger_pipelines.engine import literal
from ledger_pipelines.schema import SHEET_SOURCE, select_all, with_fields_in_extra
from ledger_pipelines.store import Lake
from ledger_pipelines.store.ledger.manifest import LedgerManifest, LogFile, load_manifest

#: Goes before a disputed id in an outcome, which then matches no decision.
DISPUTED = "disputed id: "
# A reason puts what it shows of a row after a colon, or in quotes or brackets.
_LINE_AND_REASON = re.compile(r", line \d+: [\w ,.-]+")


class SourceTally(msgspec.Struct, frozen=True):
    """What became of one source's rows."""

    source: str
    kind: str
    configured: bool
    files: int
    refused_files: int
    stored_count: int
    duplicate_count: int
    quarantined_count: int
    #: Of the files that changed last.
    latest_rows: int
    latest_quarantined: int
    problem: str | None
    #: The same without anything that the file holds.
    problem_place: str | None
    problem_since: date | None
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


def relations(lake: Lake, snapshot: Snapshot) -> dict[str, str]:
    """Return a SELECT for each of `decisions`, `outcomes` and `rejected`.

    `rejected` alone is not pinned: it is what stands rejected now.
    """
    decisions = select_all("decisions", lake.root, snapshot.decisions)
    outcomes = select_all("outcomes", lake.root, snapshot.outcomes)
    outcomes = _with_ids_as_logged(outcomes, decisions)
    if snapshot.disputed:
        ids = literal(msgspec.json.encode(snapshot.disputed).decode())
        outcomes = f"""select * replace (if(
            decision_id in (select unnest(from_json({ids}, '["varchar"]'))),
            {literal(DISPUTED)} || decision_id, decision_id) as decision_id) from ({outcomes})"""
    if snapshot.with_logged_ids:
        outcomes = f"""
            select stored.* replace (coalesce(named.id, stored.decision_id) as decision_id)
            from ({outcomes}) as stored
            left join ({select_logged_ids(lake, snapshot)}) as named
                on named.logged_id = stored.decision_id"""
    rejected = sorted(f"rejected/{file.name}" for file in lake.root.glob("rejected/[!.]*.parquet"))
    return {
        "decisions": with_fields_in_extra(decisions),
        "outcomes": outcomes,
        "rejected": select_all("rejected", lake.root, rejected),
    }


def _with_ids_as_logged(outcomes: str, decisions: str) -> str:
    """Return the outcomes with `7.0` for `7`, or the reverse, where only that names a decision."""
    ids = f"select unnest([id, logged_id]) as id from ({decisions})"
    is_float = r"suffix({0}, '.0') and regexp_full_match({0}, '\D*\d{{1,15}}\.0')".format
    floats = f"select id from ({ids}) where {is_float('id')}"
    return f"""select * replace (case
        when {is_float("decision_id")} and decision_id not in ({floats}) then decision_id[:-3]
        when decision_id in (select id[:-3] from ({floats}) as floats anti join ({ids}) as whole
            on whole.id = floats.id[:-3]) then decision_id || '.0'
        else decision_id end as decision_id) from ({outcomes})"""


def select_logged_ids(lake: Lake, snapshot: Snapshot) -> str:
    """Return a SELECT of the `logged_id` and `id` of each graded row that outcomes may name."""
    graded = select_all("decisions", lake.root, snapshot.with_logged_ids)
    decisions = select_all("decisions", lake.root, snapshot.decisions)
    return f"""
        select logged_id, min(id) as id from ({graded}) as graded
        anti join ({decisions}) as plain on plain.id = graded.logged_id
        where logged_id is not null group by logged_id having count(*) = 1"""


def _without_cells(log: LogFile) -> str | None:
    """Return where a file's problem is and what kind it is, in words that may leave the lake."""
    if log.problem is None:
        return None
    found = _LINE_AND_REASON.match(log.problem.removeprefix(log.name))
    if log.refused or not found:
        return f"{log.name} has a fault, which `problem` in the table data_quality describes."
    return f"{log.name}{found[0].rstrip(' ,.')}."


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
        refused_files=0,
        stored_count=sum(batch.outcomes for batch in batches),
        duplicate_count=0,
        quarantined_count=0,
        latest_rows=batches[-1].outcomes,
        latest_quarantined=0,
        problem=None,
        problem_place=None,
        problem_since=None,
        first_read_on=batches[0].first_day,
    )
    return [tally]
