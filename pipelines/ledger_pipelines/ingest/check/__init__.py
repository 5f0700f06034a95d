"""Step 3 settles what each file means, and which rows are new, repeated or quarantined."""

from dataclasses import dataclass, field

from ledger_pipelines.ingest.check import admission, completeness, quarantine, replacement, scale
from ledger_pipelines.ingest.check.candidates import ROW_BITS, define_candidates
from ledger_pipelines.ingest.check.deduplication import deduplicate
from ledger_pipelines.ingest.check.erased_rows import ErasedRows
from ledger_pipelines.ingest.find.state import Run
from ledger_pipelines.ingest.read.staging import Part, Staged
from ledger_pipelines.ingest.report import file_notes
from ledger_pipelines.store.ledger.erased import Erased, load_erased
from ledger_pipelines.store.ledger.manifest import require_whole


@dataclass(frozen=True)
class Checked:
    """What there is to load. The rows are in the views `kept_decisions` and `kept_outcomes`."""

    #: By their numbers, the parts that have rows to load.
    parts: dict[int, Part] = field(default_factory=dict)
    #: The numbers of the parts whose drafts are right as they are.
    finished: set[int] = field(default_factory=set)
    #: The names that this run gave to graded files.
    origins: tuple[str, ...] = ()
    #: What the lake is to remember of its erasures, if it has had any.
    erased: Erased | None = None


def check(run: Run, staged: Staged) -> Checked:
    """Return the rows to load, and note on each reading what became of its own."""
    manifest = run.manifest
    admission.refuse_too_many_groups(run, staged.parts)
    scale.settle_scales(run, staged.parts)
    completeness.refuse_misleading(run, staged.parts)
    unkeyed = completeness.check_keys(run, staged.parts)
    run.notes += file_notes(run, staged.notes) + file_notes(run, unkeyed)
    admission.refuse_repeated_ids(run, staged.parts)
    origins = admission.assign_origins(run, staged.parts)
    run.progress("Storing new records")
    stored = [*manifest.files_of("decisions"), *manifest.files_of("outcomes")]
    require_whole(run.lake, manifest, stored)
    remembered = load_erased(run.lake, manifest)
    erased = ErasedRows(run, remembered) if remembered else None
    parts = _compare_with_ledger(run, staged, erased)
    quarantine.gather(run, staged, erased)
    _count_rows(run, staged)
    admission.refuse_unusable(run)
    finished = {number for number, part in parts.items() if _drafts_are_final(run, part)}
    finished -= {n for (n,) in run.fetch(f"select distinct seq >> {ROW_BITS} from skipped_rows")}
    if erased:
        erased.blank_refusals()
        finished, remembered = finished - erased.parts, erased.erased
    return Checked(parts, finished, origins, remembered)


def _drafts_are_final(run: Run, part: Part) -> bool:
    """Say whether all of a part's rows are in drafts, from accepted files and rightly scaled."""
    readings = [run.readings[number] for number in part.tallies]
    if part.kind == "outcomes" and any(map(replacement.may_hold_edits, readings)):
        return False
    if scale.off_scale_problem(run, part) or any(reading.refusal for reading in readings):
        return False
    scales = {reading.scale or 100 for reading in readings if part.tallies[reading.number].claims}
    return all(piece.draft and scales <= {piece.scale} for piece in part.pieces)


def _compare_with_ledger(run: Run, staged: Staged, erased: ErasedRows | None) -> dict[int, Part]:
    """Sort the rows into new and repeated ones, starting over if that gets a file refused.

    Return the parts that have a file which is not refused, by their numbers.
    """
    while True:
        run.connection.begin()
        parts = define_candidates(run, staged.parts)
        has_graded = any(part.graded for part in parts.values())
        if erased:
            erased.strip(has_graded)
        replacement.create_tables(run)
        if has_graded:
            # Imported here, so that other runs need not load Polars.
            from ledger_pipelines.ingest.check import overlaps

            overlaps.set_copies_aside(run)
        replacement.find_stale(run, has_graded)
        if not (has_graded and overlaps.settle(run)):
            deduplicate(run, has_graded)
            if not admission.refuse_other_systems(run, staged.parts):
                run.connection.commit()
                return parts
        run.connection.rollback()


def _count_rows(run: Run, staged: Staged) -> None:
    """Note on each reading how many of its rows are usable, new, in conflict or replaced."""
    readings = run.readings
    for part in staged.parts:
        for number, tally in part.tallies.items():
            readings[number].usable += tally.rows - tally.blank
    for reading in readings:
        unreadable = sum(parsed.unreadable_count for parsed in staged.logs.get(reading.number, ()))
        rows = 0 if reading.refusal else reading.usable + unreadable
        reading.stored = reading.usable = rows - reading.quarantined
    for number, repeats, conflicts, filled_in in run.fetch(
        """select file, count(*) - count(conflict), count(conflict), count(*) filter (is_filled_in)
        from skipped_rows group by file"""
    ):
        reading = readings[number]
        reading.stored -= repeats
        reading.conflicts, reading.filled_in = conflicts, filled_in
    # A graded row is counted by its decision, not by its verdict as well.
    for number, batch, decisions, outcomes in run.fetch(
        """select file, batch, count(distinct id), count(distinct content) filter (is_own)
        from (from stale_decisions union all by name from stale_outcomes)
        left join (select *, true as is_own from own_rows) using (file, batch, source_file)
        group by all"""
    ):
        reading = readings[number]
        before = reading.file.before
        graded = reading.graded or (before and before.origin)
        reading.replaced[batch] = decisions + (0 if graded else outcomes)
