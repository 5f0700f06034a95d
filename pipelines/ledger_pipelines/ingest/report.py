"""What an ingest tells its caller."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ledger_pipelines.config.hints import toml_advice_in
from ledger_pipelines.ingest.find.state import Reading, Run
from ledger_pipelines.text import counted, first_few

_FILES_NOTED = 5


@dataclass(frozen=True)
class FileReport:
    """What became of one file. Unless it was refused, rows = stored + duplicates + quarantined."""

    path: str
    #: The source's kind, or `graded` for a decisions file with verdicts.
    kind: str
    #: None when it added nothing.
    batch: str | None = None
    rows: int = 0
    stored: int = 0
    duplicates: int = 0
    quarantined: int = 0
    #: It is as it was when last read, and was not read again.
    unchanged: bool = False
    #: Names the file, the cause and the fix.
    refusal: str | None = None


@dataclass(frozen=True)
class IngestReport:
    files: list[FileReport]
    #: Sentences for the user: what was inferred, quarantined or passed over.
    notes: list[str]
    #: Those of the notes that quote a cell.
    quoting: list[str]

    @property
    def refusals(self) -> list[str]:
        """Return the message for each file that stands refused."""
        return [file.refusal for file in self.files if file.refusal]

    def without_cells(self) -> "IngestReport":
        """Return the report as it may be kept outside the lake, where no erasure reaches."""
        why = "was refused. `confidence-ledger run --dry-run` says why."
        files = [
            replace(f, refusal=f.refusal and f"{f.path} {why}{toml_advice_in(f.refusal)}")
            for f in self.files
        ]
        return IngestReport(files, [note for note in self.notes if note not in self.quoting], [])

    @property
    def nothing_usable(self) -> bool:
        """Say whether files were refused and no other had a row."""
        return any(file.refusal for file in self.files) and not any(
            file.unchanged or (file.rows and not file.refusal) for file in self.files
        )


def make_report(run: Run) -> IngestReport:
    """Return what became of each file, with the notes for the user."""
    read = {id(reading.file) for reading in run.readings}
    files = [
        FileReport(name, source.kind, refusal=f"{name}: {refusal}")
        for name, (source, refusal) in run.failures.items()
    ]
    files += [
        FileReport(file.log.name, file.source.kind, unchanged=True)
        for file in run.files
        if id(file) not in read
    ]
    files += map(_file_report, run.readings)
    accepted = [reading for reading in run.readings if not reading.refusal]
    quarantined = [
        f"{r.name}: {r.quarantined:,} quarantined, in the table `rejected`. "
        f"The first is {r.first_problem}."
        for r in accepted
        if r.quarantined
    ]
    empty = [f"{r.name} has no rows yet." for r in accepted if not r.usable + r.quarantined]
    reread = [note for reading in accepted if (note := _reread_note(reading))]
    if overwritten := [r.name for r in accepted if r.overwritten]:
        reread.insert(
            0,
            f"{first_few(overwritten, 3)}: with no dates, each reading is a new record, with its "
            "own chance of a false certificate (5% by default). A file that is overwritten and "
            "checked every night may in time pass by luck. For one promise over all nights, add "
            "`decided_at` and keep the old rows, as in one file for each night.",
        )
    copies = [note for reading in accepted if (note := _copy_note(reading))]
    notes = [note for each in (copies, reread, quarantined, empty) for note in _abridged(each)]
    return IngestReport(files, [*run.notes, *notes], quoting=quarantined)


def _copy_note(reading: Reading) -> str | None:
    """Return a note if a graded file repeats another's rows."""
    if reading.copy_of:
        return f"{reading.name} is a copy of {reading.copy_of}. The rows of both count once."
    if reading.shared:
        rows = counted(reading.shared, "row")
        return f"{reading.name} shares {rows} with other files. Each counts once."
    return None


def _reread_note(reading: Reading) -> str | None:
    """Return a note on what became of the rows from an earlier reading of the file."""
    before = reading.file.before
    if not (before and before.stored):
        return None
    if replaced := sum(reading.replaced.values()):
        return (
            f"{reading.name}: this reading replaces {counted(replaced, 'row')} stored from it "
            "before, now kept in the lake's withdrawn/ folder."
        )
    if reading.recipe.is_tool:
        return None
    if 2 * reading.conflicts > before.stored:
        happened = "its rows differ from those stored from it before, which stand"
    elif before.signature == reading.file.signature and reading.stored > before.quarantined:
        happened = "it was read before with other settings, and both readings now count"
    elif reading.origin and reading.stored and reading.usable - reading.stored < before.usable:
        happened = "rows stored from it before are now changed or gone, and still count"
    else:
        return None
    batches = ", ".join(list(before.batches)[-_FILES_NOTED:])
    return (
        f"{reading.name}: {happened}. If the earlier reading was wrong, take it out with "
        f"`confidence-ledger withdraw` ({batches}) and run again."
    )


def _abridged(notes: list[str]) -> list[str]:
    """Return the first notes and a count of the rest, so that many files do not bury the others."""
    if len(notes) <= _FILES_NOTED + 1:
        return notes
    return [*notes[:_FILES_NOTED], f"Likewise for {len(notes) - _FILES_NOTED:,} more files."]


def _file_report(reading: Reading) -> FileReport:
    """Return the counts of one reading."""
    stored = reading.stored + reading.filled_in
    return FileReport(
        path=reading.name,
        kind="graded" if reading.graded else reading.recipe.source.kind,
        batch=reading.batch,
        rows=reading.usable + reading.quarantined,
        stored=stored,
        duplicates=reading.usable - stored,
        quarantined=reading.quarantined,
        refusal=f"{reading.name}: {reading.refusal}" if reading.refusal else None,
    )


def file_notes(run: Run, by_reading: Mapping[int, list[str]]) -> list[str]:
    """Return the readers' notes, each after the name of its file or of its tool's source."""
    of_files, of_tools = [], []
    for number, notes in by_reading.items():
        reading = run.readings[number]
        if reading.recipe.is_tool:
            of_tools += [f"{reading.source}: {note}" for note in notes]
        elif not reading.refusal:
            of_files += [f"{reading.name}: {note}" for note in dict.fromkeys(notes)]
    return [*of_tools, *_abridged(of_files)]
