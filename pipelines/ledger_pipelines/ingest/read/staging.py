"""Reads and validates log files into staged Parquet.

A task and its result can be pickled. It reads only its files and writes only to its scratch folder,
so tasks may run in any order, anywhere that sees that folder, and more than once.
"""

import errno
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from ledger_pipelines import engine
from ledger_pipelines.config.hints import Form
from ledger_pipelines.config.operations import Engine
from ledger_pipelines.ingest.fields import required_fields
from ledger_pipelines.ingest.find.discovery import LogPath
from ledger_pipelines.ingest.find.kinds import evaluation_kind
from ledger_pipelines.ingest.read.answer_key import read_key
from ledger_pipelines.ingest.read.binding import Binding, MissingFields, bind, plain_name
from ledger_pipelines.ingest.read.fetching import fetch
from ledger_pipelines.ingest.read.formats import open_sheet, parquet
from ledger_pipelines.ingest.read.formats.scanning import select_cells
from ledger_pipelines.ingest.read.formats.sheet import Converter, Layout, Opening, Sheet
from ledger_pipelines.ingest.read.suggestions import sample, suggest_mapping
from ledger_pipelines.ingest.read.tally import Tally, count_rows, decide_month_first
from ledger_pipelines.ingest.read.validation import MOST_PATHS, Validation, define_macros
from ledger_pipelines.ingest.recipe import Recipe
from ledger_pipelines.ingest.rows import Kind, Piece, Refusal


@dataclass(frozen=True)
class Task:
    recipe: Recipe
    #: By numbers that are unique in the run.
    files: dict[int, LogPath]
    #: The name of each file's source.
    sources: dict[int, str]
    #: The id that its rows' batch is expected to get.
    batch: str
    scratch: Path
    engine: Engine


@dataclass(frozen=True)
class Part:
    """Every row of some sheets, with its `position` in them and a `problem` if it is invalid."""

    pieces: tuple[Piece, ...]
    batch: str
    kind: Kind
    graded: bool
    columns: tuple[str, ...]
    #: Each with the number of its file.
    sheets: tuple[tuple[int, Sheet], ...]
    tallies: dict[int, Tally]


@dataclass
class Staged:
    parts: list[Part] = field(default_factory=list)
    #: Every sheet that was opened, also those with no rows.
    sheets: dict[int, list[Sheet]] = field(default_factory=dict)
    refusals: dict[int, str] = field(default_factory=dict)
    #: For the user. A tool's are about the whole source, and stand with its first file.
    notes: dict[int, list[str]] = field(default_factory=dict)


def stage(task: Task) -> Staged:
    """Return a task's staged rows, working on a connection of its own."""
    with engine.connect(task.engine, task.scratch / uuid.uuid4().hex) as connection:
        define_macros(connection)
        return stage_on(connection, task)


def stage_on(connection: duckdb.DuckDBPyConnection, task: Task) -> Staged:
    """Return a task's staged rows, working on a connection that has the validation macros."""
    return _Stager(connection, task).run()


@dataclass(frozen=True)
class _Opened:
    file: int
    sheet: Sheet
    #: The local file that the sheet was made from, while it may yet be read more slowly.
    origin: Path | None = None


class _Stager:
    def __init__(self, connection: duckdb.DuckDBPyConnection, task: Task) -> None:
        self._connection = connection
        self._task = task
        self._recipe = task.recipe
        self._staged = Staged()
        self._answer_key = ""

    def run(self) -> Staged:
        """Return the staged rows of the task's files."""
        paths = {}
        if self._recipe.source.answer_key:
            try:
                self._answer_key = read_key(self._opening("decisions"))
            except Refusal as refusal:
                return Staged(refusals=dict.fromkeys(self._task.files, str(refusal)))
        for number in self._task.files:
            try:
                paths[number] = self._fetch(number)
            except Refusal as refusal:
                self._refuse(number, refusal)
        if self._recipe.is_tool:
            for kind, opened in self._read_tool(paths).items():
                self._stage_all(kind, opened)
        else:
            kind = "outcomes" if self._recipe.source.kind == "outcomes" else "decisions"
            self._stage_all(kind, [o for n, p in paths.items() for o in self._open(n, p, kind)])
            for number in self._staged.refusals.keys() & paths.keys():
                if tool := evaluation_kind(paths[number]):
                    self._staged.refusals[number] = (
                        "it is an evaluation log. Name it apart from other kinds of file, or "
                        f'give its source kind = "{tool}" in ledger.toml.'
                    )
        return self._staged

    def _fetch(self, number: int, private: bool = False) -> Path:
        """Return the local, unpacked path of one of the task's files."""
        log, recipe = self._task.files[number], self._recipe
        return fetch(log, recipe.source, recipe.limits, self._task.scratch, private)

    def _opening(self, kind: Kind) -> Opening:
        """Return what the readers need to open a file of this kind."""
        return Opening(self._recipe, kind, self._task.scratch, self._connection)

    def _refuse(self, number: int, refusal: Refusal) -> None:
        """Note that a file is refused."""
        self._staged.refusals[number] = str(refusal)

    def _open(self, number: int, path: Path, kind: Kind, row_by_row: bool = False) -> list[_Opened]:
        """Return a file's sheet in a list, which is empty if the file was refused."""
        self._staged.notes.pop(number, None)
        try:
            sheet = open_sheet(path, self._opening(kind), row_by_row)
        except Refusal as refusal:
            self._refuse(number, refusal)
            return []
        except (FileNotFoundError, PermissionError):
            self._refuse(number, Refusal("it was moved while it was read. Run again."))
            return []
        self._staged.sheets[number] = [sheet]
        return [_Opened(number, sheet, None if sheet.layout.format == "converted" else path)]

    def _read_tool(self, paths: dict[int, Path]) -> dict[Kind, list[_Opened]]:
        """Return the sheets of a tool's export by kind, leaving out each file that is refused."""
        from ledger_pipelines.ingest.read import tools

        source, limits = self._recipe.source, self._recipe.limits
        while numbers := list(paths):
            converters: dict[tuple[int, Kind], Converter] = {}
            notes = []
            try:
                for item in tools.read(source, list(paths.values()), limits):
                    if isinstance(item, str):
                        notes.append(item)
                        continue
                    position, kind, row = item
                    if (key := (numbers[position], kind)) not in converters:
                        converters[key] = Converter(self._opening(kind))
                    converters[key].add(row)
            except Refusal as refusal:
                for number in numbers if refusal.file is None else [numbers[refusal.file]]:
                    self._refuse(number, refusal)
                    del paths[number]
                continue
            self._staged.notes[numbers[0]] = notes
            opened: dict[Kind, list[_Opened]] = defaultdict(list)
            for (number, kind), converter in sorted(converters.items(), key=lambda item: item[0]):
                sheet = converter.finish()
                self._staged.sheets.setdefault(number, []).append(sheet)
                opened[kind].append(_Opened(number, sheet))
            return opened
        return {}

    def _stage_all(self, kind: Kind, opened: Sequence[_Opened]) -> None:
        """Stage these sheets with one query for each layout, however many files have it."""
        alike: dict[tuple[Layout, bool], list[_Opened]] = defaultdict(list)
        for one in opened:
            layout = one.sheet.layout
            if one.sheet.rows and not layout.columns:
                self._refuse(one.file, Refusal("its records have no keys."))
            elif one.sheet.rows or (any(layout.columns) and not one.sheet.unreadable_count):
                alike[layout, layout.sparse and not self._task.files[one.file].named].append(one)
        for (layout, sparse), group in alike.items():
            try:
                binding = bind(self._recipe, kind, layout.columns, sparse=sparse)
            except Refusal as refusal:
                if isinstance(refusal, MissingFields):
                    refusal = Refusal(f"{refusal} {self._advice(refusal, kind, group[0])}")
                for one in group:
                    self._refuse(one.file, refusal)
                continue
            for one in group:
                notes = (*one.sheet.notes, *binding.notes)
                self._staged.notes.setdefault(one.file, []).extend(f"it {note}." for note in notes)
            if filled := [one for one in group if one.sheet.rows]:
                self._stage(binding, filled, self._recipe.source.date_order == "month_first")

    def _advice(self, missing: MissingFields, kind: Kind, one: _Opened) -> str:
        """Return how to read a file that lacks fields."""
        other: Kind = "outcomes" if kind == "decisions" else "decisions"
        names, form = set(map(plain_name, one.sheet.layout.columns)), self._recipe.form
        if names >= set(map(plain_name, required_fields(other, graded=False))):
            given = form.spell(kind=other) if form is Form.TOML else form.key(other)
            return f"It looks like a file of {other}: pass it with {given}."
        found = sample(one.sheet, self._recipe, self._connection)
        text, hint = suggest_mapping(missing, found, self._recipe)
        if not self._task.files[one.file].named:
            text += " If the files beside it have other columns, move it to a source of its own."
        return text + form.advice(hint)

    def _stage(self, binding: Binding, group: list[_Opened], month_first: bool) -> None:
        """Stage sheets of one layout, and do so again if their dates have the month first."""
        part = self._write(binding, group, month_first)
        if isinstance(part, str):
            self._narrow_down(binding, group, month_first, cause=part)
            return
        if not self._recipe.source.date_order and not month_first:
            orders = self._date_orders(part)
            if any(orders.values()):
                for order in (False, True):
                    if files := [one for one in group if orders.get(one.file) is order]:
                        self._stage(binding, files, order)
                return
        self._name_empty_paths(binding, part)
        self._staged.parts.append(part)

    def _name_empty_paths(self, binding: Binding, part: Part) -> None:
        """Treat a path that no row of a file has as `bind` treats a column that the file lacks."""
        for number, sheet in part.sheets:
            optional = sheet.layout.sparse and not self._task.files[number].named
            for bit, name in enumerate(binding.paths[:MOST_PATHS]):
                if part.tallies[number].paths_found >> bit & 1 or name in self._recipe.shared:
                    continue
                fault = f"{name} is mapped to `{self._recipe.columns[name]}`, which no row has."
                if optional and name != "task_type":
                    self._staged.notes[number].append(fault)
                else:
                    advice = "Correct the path, and check that its column holds JSON."
                    self._refuse(number, Refusal(f"{fault} {advice}"))

    def _date_orders(self, part: Part) -> dict[int, bool]:
        """Return whether each file has the month first, and refuse those that do not say."""
        orders = {}
        for number, tally in part.tallies.items():
            try:
                orders[number] = decide_month_first(tally)
            except Refusal as refusal:
                self._refuse(number, refusal)
        return orders

    def _narrow_down(
        self, binding: Binding, group: list[_Opened], month_first: bool, cause: str
    ) -> None:
        """Find the files that DuckDB cannot read exactly, and have Python read those."""
        if len(group) > 1:
            self._stage(binding, group[: len(group) // 2], month_first)
            self._stage(binding, group[len(group) // 2 :], month_first)
            return
        [one] = group
        if one.origin is None:
            self._refuse(one.file, Refusal(f"its rows cannot be read ({cause}). Export it again."))
            return
        log = self._task.files[one.file]
        try:
            grew = str(one.origin) == log.address and one.origin.stat().st_size != log.size
            path = self._fetch(one.file, private=True) if grew else one.origin
        except (Refusal, FileNotFoundError):
            self._refuse(one.file, Refusal("it was moved while it was read. Run again."))
            return
        if one.sheet.layout.format == "parquet" and not grew:
            self._refuse(one.file, parquet.unreadable(cause))
            return
        self._stage_all(binding.kind, self._open(one.file, path, binding.kind, not grew))

    def _write(self, binding: Binding, group: list[_Opened], month_first: bool) -> Part | str:
        """Return the staged rows of these sheets, or why they could not be read."""
        # Imported here, so that commands which read nothing need not load Arrow and NumPy.
        from ledger_pipelines.ingest.read.pieces import write_pieces
        from ledger_pipelines.ingest.writing import provenance

        task, kind, numbers = self._task, binding.kind, [one.file for one in group]
        names = {number: (task.sources[number], task.files[number].name) for number in numbers}
        by_file = provenance(self._connection, task.batch, names)
        validation = Validation(self._recipe, binding, group[0].sheet.layout, month_first)
        file = f"{numbers}[file_index::bigint + 1]" if len(group) > 1 else numbers[0]
        pieces: list[Piece] = []
        try:
            cells = select_cells([one.sheet for one in group], self._recipe.limits)
            query = validation.query(
                f"""select {file}::integer as file, row_number() over () - 1 as position, *
                from ({cells})""",
                self._answer_key,
            )
            for piece in write_pieces(self._opening(kind), query, binding.graded, by_file):
                pieces.append(piece)
        except (duckdb.Error, UnicodeDecodeError, OSError) as error:
            _raise_if_machines_fault(error)
            _discard(pieces)
            return parquet.cause_of(error)
        paths, most = [piece.path for piece in pieces], self._recipe.limits.max_groups
        tallies = count_rows(self._connection, paths, kind, most) if pieces else {}
        if {n: t.rows for n, t in tallies.items()} != {o.file: o.sheet.rows for o in group}:
            _discard(pieces)
            read = sum(tally.rows for tally in tallies.values())
            return f"{read:,} rows were read of {sum(one.sheet.rows for one in group):,}"
        sheets = tuple((one.file, one.sheet) for one in group)
        columns = validation.columns
        return Part(tuple(pieces), task.batch, kind, binding.graded, columns, sheets, tallies)


def _discard(pieces: Sequence[Piece]) -> None:
    """Delete the files of a reading that failed, to leave room for the next."""
    for piece in pieces:
        piece.path.unlink()
        if piece.draft:
            piece.draft.path.unlink()


def _raise_if_machines_fault(error: Exception) -> None:
    """Raise an error of memory, disk or Ctrl-C, which no other way of reading helps.

    Arrow passes on an error in the middle of DuckDB's rows as an `OSError` with only its text.
    """
    if str(error).startswith("Out of Memory"):
        raise MemoryError from error
    if isinstance(error, duckdb.InterruptException) or str(error).startswith("INTERRUPT"):
        raise error
    failed_call = isinstance(error, OSError) and error.errno not in (None, errno.ENOENT)
    if failed_call or (str(error).startswith("IO Error") and "No space left" in str(error)):
        raise error
