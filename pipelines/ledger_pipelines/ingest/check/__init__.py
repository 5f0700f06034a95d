"""Step 3 settles what each file means, and which rows are new, repeated or quarantined."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb

from ledger_pipelines.ingest.check import (
    admission,
    completeness,
    copies,
    edits,
    overlaps,
    quarantine,
    replacement,
    scale,
)
from ledger_pipelines.ingest.check.candidates import ROW_BITS, Candidates
from ledger_pipelines.ingest.check.deduplication import Deduplication, standing
from ledger_pipelines.ingest.check.erased_rows import ErasedRows
from ledger_pipelines.ingest.check.repeated_ids import refuse_repeated_ids
from ledger_pipelines.ingest.find.worklist import Reading, Worklist
from ledger_pipelines.ingest.read.staging import Part, Staged
from ledger_pipelines.ingest.report import file_notes
from ledger_pipelines.ingest.workspace import Workspace
from ledger_pipelines.store.ledger.erased import Erased, load_erased
from ledger_pipelines.store.ledger.manifest import require_whole


@dataclass(frozen=True)
class Checked:
    """What there is to load. The rows are in the views `kept_decisions` and `kept_outcomes`."""

    #: By their numbers, the parts that have rows to load.
    parts: dict[int, Part]
    #: The numbers of those whose drafts are right as they are.
    finished: set[int]
    #: This run's quarantined rows, as JSON Lines.
    rejections: Path
    #: Every name that graded files have been known by, this run's included.
    origins: tuple[str, ...]
    #: What the lake is to remember of its erasures, if it has had any.
    erased: Erased | None = None


def check(workspace: Workspace, worklist: Worklist, staged: Staged) -> Checked:
    """Return the rows to load, and note on each reading what became of its own."""
    readings, manifest, connection = worklist.readings, workspace.manifest, workspace.connection
    rejections = workspace.scratch / "rejections.jsonl"
    rejections.touch()
    if not readings:
        return Checked({}, set(), rejections, manifest.origins)
    admission.refuse_too_many_groups(readings, staged.parts)
    worklist.notes += scale.settle_scales(readings, staged.parts, manifest.logs)
    completeness.refuse_misleading(connection, readings, staged.parts)
    unkeyed = completeness.check_keys(connection, readings, staged.parts)
    worklist.notes += file_notes(readings, staged.notes) + file_notes(readings, unkeyed)
    refuse_repeated_ids(connection, readings, staged.parts)
    for reading in readings:
        if reading.refusal:
            reading.refusal += reading.recipe.form.advice(reading.hint)
    origins = admission.assign_origins(readings, staged.parts, manifest)
    workspace.progress("Storing new records")
    stored = [*manifest.files_of("decisions"), *manifest.files_of("outcomes")]
    require_whole(workspace.lake, manifest, stored)
    remembered = load_erased(workspace.lake, manifest)
    erased = ErasedRows(workspace, remembered) if remembered else None
    candidates = _compare_with_ledger(workspace, readings, staged, erased)
    quarantine.gather(connection, readings, staged.parts, staged.sheets, rejections, erased)
    _count_rows(connection, readings, staged)
    admission.refuse_unusable(readings)
    thinned = connection.execute(f"select distinct seq >> {ROW_BITS} from passed_over").fetchall()
    finished = {n for n, part in candidates.parts.items() if _is_drafted_rightly(part, readings)}
    finished -= {n for (n,) in thinned}
    if erased:
        erased.blank_refusals(readings)
        finished, remembered = finished - erased.parts, erased.erased
    return Checked(candidates.parts, finished, rejections, origins, remembered)


def _is_drafted_rightly(part: Part, readings: Sequence[Reading]) -> bool:
    """Say whether all of a part's rows are in drafts, from accepted files and rightly scaled."""
    if part.kind == "outcomes" and any(edits.may_hold_edits(readings[n]) for n in part.tallies):
        return False
    scales = {readings[n].scale or 100 for n, tally in part.tallies.items() if tally.claims}
    if scale.contradicted(readings, part):
        return False
    return not any(readings[number].refusal for number in part.tallies) and all(
        piece.draft and scales <= {piece.scale} for piece in part.pieces
    )


def _compare_with_ledger(
    workspace: Workspace, readings: Sequence[Reading], staged: Staged, erased: ErasedRows | None
) -> Candidates:
    """Sort the rows into new and repeated ones, starting over if that gets a file refused."""
    connection = workspace.connection
    while True:
        candidates = Candidates(readings, staged.parts, workspace.day)
        connection.begin()
        candidates.define(connection)
        if erased:
            erased.strip(candidates.has_graded)
        connection.execute("create temp table copied_rows (seq bigint, file integer, id text)")
        if candidates.has_graded:
            copies.set_copies_aside(workspace, readings)
        replacement.find_stale(workspace, readings, candidates.has_graded)
        stored = workspace.manifest.files_of("outcomes")
        edits.date_edits(
            connection, readings, standing(connection, workspace.lake, "outcomes", stored)
        )
        if candidates.has_graded and overlaps.settle(workspace, readings):
            connection.rollback()
            continue
        repeats = Deduplication(connection, workspace.lake, workspace.manifest)
        repeats.run(workspace.day, candidates.has_graded)
        repeated = repeats.repeated_decisions()
        if not (
            admission.refuse_foreign_ledgers(readings, repeated)
            or admission.refuse_other_systems(readings, staged.parts, repeated, repeats.clashes())
        ):
            connection.commit()
            return candidates
        connection.rollback()


def _count_rows(
    connection: duckdb.DuckDBPyConnection, readings: Sequence[Reading], staged: Staged
) -> None:
    """Note on each reading how many of its rows are usable, new, in conflict or newly graded."""
    for part in staged.parts:
        for number, tally in part.tallies.items():
            if not readings[number].refusal:
                readings[number].usable += tally.rows - tally.blank
    for number, sheets in staged.sheets.items():
        if not readings[number].refusal:
            readings[number].usable += sum(sheet.unreadable_count for sheet in sheets)
    for reading in readings:
        reading.usable -= reading.quarantined
        reading.stored = reading.usable
    for number, repeats, conflicts in connection.execute(
        "select file, count(*) - count(conflict), count(conflict) from passed_over group by 1"
    ).fetchall():
        readings[number].stored -= repeats
        readings[number].conflicts = conflicts
    for number, rows in connection.execute(
        "select file, count(*) from filled_in group by file"
    ).fetchall():
        readings[number].filled_in = rows
    # A graded row is counted by its decision, not by its verdict as well.
    for number, batch, decisions, outcomes in connection.execute(
        """select file, batch, count(distinct id), count(distinct content) filter (is_own)
        from (from stale_decisions union all by name from stale_outcomes)
        left join (select *, true as is_own from own_rows) using (file, batch, source_file)
        group by all"""
    ).fetchall():
        reading = readings[number]
        before = reading.file.before
        graded = reading.graded or (before and before.origin)
        reading.replaced[batch] = decisions + (0 if graded else outcomes)
