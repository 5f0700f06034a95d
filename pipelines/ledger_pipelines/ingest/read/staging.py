"""Reads and validates log files into staged Parquet.

A task and its result can be pickled. It reads only its files and writes only to its scratch folder,
so tasks may run in any order, anywhere that sees that folder, and more than once.
"""

import errno
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb

from ledger_pipelines import engine
from ledger_pipelines.config.hints import Form
from ledger_pipelines.config.operations import Engine
from ledger_pipelines.config.sources import Source
from ledger_pipelines.engine import literal, parquet_scan
from ledger_pipelines.ingest.find import evaluation_kind
from ledger_pipelines.ingest.find.discovery import LogPath
from ledger_pipelines.ingest.read.binding import Binding, MissingFields, bind, plain_name, require
from ledger_pipelines.ingest.read.fetching import fetch
from ledger_pipelines.ingest.read.formats import parquet, parse_log
from ledger_pipelines.ingest.read.formats.parsed import (
    Converter,
    Layout,
    ParsedLog,
    ReadContext,
    select_cells,
    unreadable_lines,
)
from ledger_pipelines.ingest.read.suggestions import sample, suggest_mapping
from ledger_pipelines.ingest.read.tally import Tally, count_rows, decide_month_first
from ledger_pipelines.ingest.read.validation import MOST_PATHS, Validation, text_at, value_macros
from ledger_pipelines.ingest.recipe import Recipe, make_recipe
from ledger_pipelines.ingest.rows import Kind, Piece, Refusal, required_fields

_MOVED = "it was moved while it was read. Run again."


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
    """Every row of some logs, with its `position` in them and a `problem` if it is invalid."""

    pieces: tuple[Piece, ...]
    batch: str
    kind: Kind
    graded: bool
    columns: tuple[str, ...]
    #: Each with the number of its file.
    logs: tuple[tuple[int, ParsedLog], ...]
    tallies: dict[int, Tally]

    @property
    def scan(self) -> str:
        """Return SQL that reads what is staged about the rows, apart from their drafts."""
        return parquet_scan([piece.path for piece in self.pieces], union_by_name=True)


@dataclass
class Staged:
    parts: list[Part] = field(default_factory=list)
    #: Every parsed log that was opened, also those with no rows.
    logs: dict[int, list[ParsedLog]] = field(default_factory=dict)
    refusals: dict[int, str] = field(default_factory=dict)
    #: For the user. A tool's are about the whole source, and stand with its first file.
    notes: dict[int, list[str]] = field(default_factory=dict)


def stage(task: Task) -> Staged:
    """Return a task's staged rows, working on a connection of its own."""
    with engine.connect(task.engine, task.scratch / uuid.uuid4().hex) as sql, value_macros(sql):
        return stage_on(sql, task)


def stage_on(connection: duckdb.DuckDBPyConnection, task: Task) -> Staged:
    """Return a task's staged rows, working on a connection that has the validation macros."""
    return _Stager(connection, task).run()


@dataclass(frozen=True)
class _Opened:
    file: int
    parsed: ParsedLog
    #: The local file that the parsed log was made from, while it may yet be read more slowly.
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
                self._answer_key = _read_answer_key(self._context("decisions"))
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

    def _context(self, kind: Kind) -> ReadContext:
        """Return what the readers need to open a file of this kind."""
        return ReadContext(self._recipe, kind, self._task.scratch, self._connection)

    def _refuse(self, number: int, refusal: Refusal | str) -> None:
        """Note that a file is refused."""
        self._staged.refusals[number] = str(refusal)

    def _open(self, number: int, path: Path, kind: Kind, row_by_row: bool = False) -> list[_Opened]:
        """Return a file's parsed log in a list, which is empty if the file was refused."""
        self._staged.notes.pop(number, None)
        try:
            parsed = parse_log(path, self._context(kind), row_by_row)
        except Refusal as refusal:
            self._refuse(number, refusal)
            return []
        except (FileNotFoundError, PermissionError):
            self._refuse(number, _MOVED)
            return []
        self._staged.logs[number] = [parsed]
        return [_Opened(number, parsed, None if parsed.layout.format == "converted" else path)]

    def _read_tool(self, paths: dict[int, Path]) -> dict[Kind, list[_Opened]]:
        """Return a tool's parsed export by kind, leaving out each file that is refused."""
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
                        converters[key] = Converter(self._context(kind))
                    converters[key].add(row)
            except Refusal as refusal:
                for number in numbers if refusal.file is None else [numbers[refusal.file]]:
                    self._refuse(number, refusal)
                    del paths[number]
                continue
            self._staged.notes[numbers[0]] = notes
            opened: dict[Kind, list[_Opened]] = defaultdict(list)
            for (number, kind), converter in sorted(converters.items(), key=lambda item: item[0]):
                parsed = converter.finish()
                self._staged.logs.setdefault(number, []).append(parsed)
                opened[kind].append(_Opened(number, parsed))
            return opened
        return {}

    def _stage_all(self, kind: Kind, opened: Sequence[_Opened]) -> None:
        """Stage these parsed logs with one query for each layout, however many files have it."""
        alike: dict[tuple[Layout, bool], list[_Opened]] = defaultdict(list)
        for one in opened:
            layout = one.parsed.layout
            if one.parsed.rows and not layout.columns:
                self._refuse(one.file, "its records have no keys.")
            elif one.parsed.rows or (any(layout.columns) and not one.parsed.unreadable_count):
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
                notes = (*map("; ".join, one.parsed.notes), *binding.notes)
                self._staged.notes.setdefault(one.file, []).extend(f"it {note}." for note in notes)
            if filled := [one for one in group if one.parsed.rows]:
                self._stage(binding, filled, self._recipe.source.date_order == "month_first")

    def _advice(self, missing: MissingFields, kind: Kind, one: _Opened) -> str:
        """Return how to read a file that lacks fields."""
        other: Kind = "outcomes" if kind == "decisions" else "decisions"
        names, form = set(map(plain_name, one.parsed.layout.columns)), self._recipe.form
        if names >= set(map(plain_name, required_fields(other, graded=False))):
            given = form.spell(kind=other) if form is Form.TOML else form.key(other)
            return f"It looks like a file of {other}: pass it with {given}."
        found = sample(one.parsed, self._recipe, self._connection)
        text, hint = suggest_mapping(missing, found, self._recipe)
        if not self._task.files[one.file].named:
            text += " If the files beside it have other columns, move it to a source of its own."
        return text + form.advice(hint)

    def _stage(self, binding: Binding, group: list[_Opened], month_first: bool) -> None:
        """Stage parsed logs of one layout, and do so again if their dates have the month first."""
        part = self._write(binding, group, month_first)
        if isinstance(part, str):
            self._retry_in_python(binding, group, month_first, cause=part)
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
        for number, parsed in part.logs:
            optional = parsed.layout.sparse and not self._task.files[number].named
            for bit, name in enumerate(binding.paths[:MOST_PATHS]):
                if part.tallies[number].paths_found >> bit & 1 or name in self._recipe.shared:
                    continue
                fault = f"{name} is mapped to `{self._recipe.columns[name]}`, which no row has."
                if optional and name != "task_type":
                    self._staged.notes[number].append(fault)
                else:
                    advice = "Correct the path, and check that its column holds JSON."
                    self._refuse(number, f"{fault} {advice}")

    def _date_orders(self, part: Part) -> dict[int, bool]:
        """Return whether each file has the month first, and refuse those that do not say."""
        orders = {}
        for number, tally in part.tallies.items():
            try:
                orders[number] = decide_month_first(tally)
            except Refusal as refusal:
                self._refuse(number, refusal)
        return orders

    def _retry_in_python(
        self, binding: Binding, group: list[_Opened], month_first: bool, cause: str
    ) -> None:
        """Find the files that DuckDB cannot read exactly, and have Python read those."""
        if len(group) > 1:
            self._stage(binding, group[: len(group) // 2], month_first)
            self._stage(binding, group[len(group) // 2 :], month_first)
            return
        [one] = group
        if one.origin is None:
            self._refuse(one.file, f"its rows cannot be read ({cause}). Export it again.")
            return
        log = self._task.files[one.file]
        try:
            grew = str(one.origin) == log.address and one.origin.stat().st_size != log.size
            path = self._fetch(one.file, private=True) if grew else one.origin
        except (Refusal, FileNotFoundError):
            self._refuse(one.file, _MOVED)
            return
        if one.parsed.layout.format == "parquet" and not grew:
            self._refuse(one.file, parquet.unreadable(cause))
            return
        self._stage_all(binding.kind, self._open(one.file, path, binding.kind, not grew))

    def _write(self, binding: Binding, group: list[_Opened], month_first: bool) -> Part | str:
        """Return the staged rows of these parsed logs, or why they could not be read."""
        # Imported here, so that commands which read nothing need not load Arrow and NumPy.
        from ledger_pipelines.ingest.writing import provenance, write_pieces

        task, kind, numbers = self._task, binding.kind, [one.file for one in group]
        names = {number: (task.sources[number], task.files[number].name) for number in numbers}
        by_file = provenance(self._connection, task.batch, names)
        validation = Validation(self._recipe, binding, group[0].parsed.layout, month_first)
        file = f"{numbers}[file_index::bigint + 1]" if len(group) > 1 else numbers[0]
        pieces: list[Piece] = []
        try:
            cells = select_cells([one.parsed for one in group], self._recipe.limits)
            query = validation.query(
                f"""select {file}::integer as file, row_number() over () - 1 as position, *
                from ({cells})""",
                self._answer_key,
            )
            for piece in write_pieces(self._context(kind), query, binding.graded, by_file):
                pieces.append(piece)
        except (duckdb.Error, UnicodeDecodeError, OSError) as error:
            _raise_if_system_error(error)
            _discard(pieces)
            return parquet.cause_of(error)
        paths, most = [piece.path for piece in pieces], self._recipe.limits.max_groups
        tallies = count_rows(self._connection, paths, kind, most) if pieces else {}
        if {n: t.rows for n, t in tallies.items()} != {o.file: o.parsed.rows for o in group}:
            _discard(pieces)
            read = sum(tally.rows for tally in tallies.values())
            return f"{read:,} rows were read of {sum(one.parsed.rows for one in group):,}"
        logs = tuple((one.file, one.parsed) for one in group)
        columns = validation.columns
        return Part(tuple(pieces), task.batch, kind, binding.graded, columns, logs, tallies)


def _discard(pieces: Sequence[Piece]) -> None:
    """Delete the files of a reading that failed, to leave room for the next."""
    for piece in pieces:
        piece.path.unlink()
        if piece.draft:
            piece.draft.path.unlink()


def _raise_if_system_error(error: Exception) -> None:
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


def _read_answer_key(context: ReadContext) -> str:
    """Return SQL for a table with one `truth` for each `question`, or raise `Refusal`."""
    recipe, connection, stored = context.recipe, context.connection, context.new_path(".parquet")
    path, on = Path(recipe.source.answer_key or ""), recipe.source.on or ""
    # Its header is found as that of an outcomes file is.
    columns = {"decision_id": on, "correct": recipe.columns["correct"]}
    source = Source(kind="outcomes", path=str(path), columns=columns, set={"resolved_at": "-"})
    own = replace(context, recipe=make_recipe(source, [], recipe.limits), kind="outcomes")
    try:
        log = LogPath(str(path.absolute()), path.name, path.stat().st_size, "", named=True)
        local = fetch(log, source, recipe.limits, context.scratch, False)
        parsed = parse_log(local, own, row_by_row=True)
        for line, reason, _ in unreadable_lines(parsed):
            raise Refusal(f"at line {line}, {reason}. Correct that line.")
        question, truth = (
            text_at(require(role, name, parsed.layout.columns))
            for role, name in (("`on`", on), ("the key", columns["correct"]))
        )
        connection.execute(
            f"""copy (
                select as_question({question}) as question, min(coalesce({truth}, '')) as truth,
                    count(distinct coalesce(as_word({truth}), '')) as truths
                from ({select_cells([parsed], recipe.limits)}) group by 1
            ) to {literal(stored)} (format parquet)"""
        )
        for (name,) in connection.execute(
            f"""select shown(question) from {parquet_scan([stored])}
            where truths > 1 and question is not null order by 1 limit 1"""
        ).fetchall():
            raise Refusal(f"it has different keys where {on} is {name}. Keep one for each.")
    except (Refusal, OSError, duckdb.InvalidInputException) as error:
        cause = f"{error.strerror}." if isinstance(error, OSError) else error
        raise Refusal(f"its answer key {path} cannot be used: {cause}") from None
    return parquet_scan([stored])
