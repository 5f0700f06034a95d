"""A review sheet's file: writing it as CSV or xlsx, and reading it back, also from Label Studio."""

import io
import json
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import msgspec
from msgspec.structs import replace

from ledger_pipelines.config import Config
from ledger_pipelines.config.sources import Source
from ledger_pipelines.errors import UsageError
from ledger_pipelines.ingest.read.binding import plain_name
from ledger_pipelines.ingest.read.formats import parse_log
from ledger_pipelines.ingest.read.formats.parsed import (
    ReadContext,
    locate,
    select_cells,
    unreadable_lines,
)
from ledger_pipelines.ingest.read.formats.text import find_encoding
from ledger_pipelines.ingest.read.validation import value_macros
from ledger_pipelines.ingest.recipe import make_recipe
from ledger_pipelines.ingest.rows import Refusal
from ledger_pipelines.operations.review.columns import ID, KEY, NOTES, VERDICT, SheetText
from ledger_pipelines.operations.review.ids import looks_like_value
from ledger_pipelines.text import first_few

ENDINGS = (".csv", ".xlsx")

# Excel's limits. It counts a character beyond U+FFFF as two.
_LONGEST_CELL, _MOST_COLUMNS = 32_767, 16_384
_CUT = " [cut short]"
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_FORMULA = re.compile(r"(?!-[0-9]+(?:\.[0-9]+)?\Z)'*(?:\s*[=+@-]|\t)")
#: The values that still mean the same once a spreadsheet has read them.
_KEEPS_MEANING = re.compile(
    r"(?i)true|false|-?(?:0|[1-9][0-9]{0,10})(?:\.[0-9]+)?%?"
    r"|[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9:.]+)?"
)
_WIDTHS = range(12, 61)


@dataclass(frozen=True)
class SheetRow:
    #: As a spreadsheet numbers it.
    number: int
    decision_id: str
    key: str
    word: str
    #: 1 is right, 0 wrong and -1 void. None if the word is blank or unknown.
    verdict: int | None
    notes: str
    #: What `number` counts.
    unit: str = "row"


def render(table: SheetText, ending: str) -> bytes:
    """Return the bytes of a sheet's file."""
    rows = [[_fitted(cell) for cell in row] for row in (table.header, *table.rows)]
    return _as_workbook(rows) if ending == ".xlsx" else _as_csv(rows)


def is_same(one: bytes, other: bytes) -> bool:
    """Say whether two files are equal but for the time at which a workbook was written."""

    def parts(content: bytes) -> object:
        """Return a workbook's parts without the one that has its times, or a CSV file whole."""
        if not zipfile.is_zipfile(io.BytesIO(content)):
            return content
        book = zipfile.ZipFile(io.BytesIO(content))
        return {name: book.read(name) for name in book.namelist() if name != "docProps/core.xml"}

    return parts(one) == parts(other)


def unguarded(cell: str) -> str:
    """Return a CSV cell without the apostrophe that kept it from being run."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _fitted(cell: str) -> str:
    """Return text with its control characters spelled out, and short enough for a cell."""
    cell = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], cell.replace("\r\n", "\n"))
    units = cell.encode("utf-16-le")
    if len(units) < 2 * _LONGEST_CELL:
        return cell
    return units[: 2 * (_LONGEST_CELL - len(_CUT) - 1)].decode("utf-16-le", "ignore") + _CUT


def _as_csv(rows: Sequence[Sequence[str]]) -> bytes:
    """Return rows as CSV, with an apostrophe before what a spreadsheet would run or spoil."""

    def written(column: int, cell: str) -> str:
        """Return one cell. Programs join on the first column, which the row's key protects."""
        spoiled = column > 0 and looks_like_value(cell) and not _KEEPS_MEANING.fullmatch(cell)
        if spoiled or _FORMULA.match(cell):
            cell = "'" + cell
        # The csv module would leave a semicolon or a tab bare, and spreadsheets split there too.
        return '"' + cell.replace('"', '""') + '"' if re.search('[",;|\t\n]', cell) else cell

    text = "".join(",".join(written(*cell) for cell in enumerate(row)) + "\r\n" for row in rows)
    # Excel needs the byte-order mark to read UTF-8, and some programs stumble on it.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _as_workbook(rows: Sequence[Sequence[str]]) -> bytes:
    """Return rows as a workbook in which every cell is text."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    tab = book.create_sheet("Review")
    tab.freeze_panes = "D2"
    for number, column in enumerate(zip(*rows, strict=True), 1):
        width = min(max(_WIDTHS[0], max(map(len, column)) + 2), _WIDTHS[-1])
        tab.column_dimensions[get_column_letter(number)].width = width
    bold, wrapped = Font(bold=True), Alignment(wrap_text=True, vertical="top")
    for number, row in enumerate(rows):
        cells = []
        for text in row:
            # A workbook reads `_x0041_` as the letter A, unless its underscore is escaped.
            escaped = re.sub("_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", text)
            cell = WriteOnlyCell(tab, escaped or None)
            cell.number_format, cell.alignment = "@", wrapped
            if text:
                cell.data_type = "s"
            if number == 0:
                cell.font = bold
            cells.append(cell)
        tab.append(cells)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def read_sheet(
    path: Path, config: Config, connection: duckdb.DuckDBPyConnection, scratch: Path
) -> tuple[list[SheetRow], list[str]]:
    """Return a sheet's rows and the readers' remarks on it, or raise `UsageError`."""
    if not path.is_file():
        raise UsageError(f"There is no file {path}. Name the sheet that the reviewer saved.")
    if (tasks := read_tasks(path)) is not None:
        with value_macros(connection):
            return _task_rows(connection, tasks), []
    if path.suffix.lower() == ".csv":
        try:
            find_encoding(path, None)
        except Refusal:
            raise UsageError(
                f"{path} is not UTF-8, and the alphabet of its text cannot be told. Open it in the "
                "spreadsheet that saved it, save it as xlsx or as CSV UTF-8, and import that file."
            ) from None
    # With these two set, ingest's readers take the first row that has `correct` for the header.
    source = Source(kind="outcomes", path=str(path), set={ID: "-", "resolved_at": "-"})
    limits = replace(config.ingest, max_columns=_MOST_COLUMNS)
    context = ReadContext(make_recipe(source, [], limits), "outcomes", scratch, connection)
    try:
        sheet = parse_log(path, context, row_by_row=True)
    except Refusal as refusal:
        raise UsageError(f"{path} cannot be read: {refusal}") from None
    for line, reason, _ in unreadable_lines(sheet):
        raise UsageError(
            f"{path}, line {line}: {reason}. Mend that line, or save the sheet again as xlsx."
        )
    named, key, word, notes = _find_columns(path, sheet.layout.columns)
    if not sheet.rows:
        return [], []
    every = ", ".join(f"c{index}" for index in range(len(sheet.layout.columns)))
    with value_macros(connection):
        found = connection.execute(
            f"""select tidy({named}), lower(tidy({key})), tidy({word}), as_verdict({word}),
                tidy({notes}), len(regexp_extract_all(concat_ws(' ', {every}), '\r\n|\r|\n'))
            from ({select_cells([sheet], limits)})"""
        ).fetchall()
    lines = locate(sheet, range(sheet.rows), connection)
    rows, line_breaks, is_text = [], 0, not zipfile.is_zipfile(path)
    for (line, _), (*cells, breaks) in zip(lines, found, strict=True):
        rows.append(SheetRow(line - line_breaks, *cells))
        line_breaks += breaks if is_text and path.suffix.lower() != ".jsonl" else 0
    # The sheet's encoding and tab cannot be set, so the readers' advice on that is left off.
    return rows, [f"{path} {assumed}." for assumed, _ in sheet.notes]


def _task_rows(
    connection: duckdb.DuckDBPyConnection, tasks: Sequence[tuple[int, str, str, str, str]]
) -> list[SheetRow]:
    """Return Label Studio's annotations as rows, read by the same rules as a sheet's cells."""
    found = connection.execute(
        """select cells[1]::bigint, tidy(cells[2]), lower(tidy(cells[3])), tidy(cells[4]),
            as_verdict(cells[4]), tidy(cells[5]), 'task'
        from (select unnest(from_json($1, '[["varchar"]]')) as cells)""",
        [json.dumps(tasks)],
    )
    return [SheetRow(*row) for row in found.fetchall()]


def _find_columns(path: Path, header: Sequence[str]) -> list[str]:
    """Return SQL for the text of the id, the key, the verdict and the notes."""
    places = {}
    for name in (ID, KEY, VERDICT, NOTES):
        found = [n for n, column in enumerate(header) if plain_name(column) == plain_name(name)]
        if len(found) > 1:
            raise UsageError(f"{path} has {len(found)} columns called `{name}`. Keep one.")
        places[name] = f"coalesce(c{found[0]}, '')" if found else "''"
    for needed in ((VERDICT,), (ID, KEY)):
        if all(places[name] == "''" for name in needed):
            columns = first_few([repr(column[:40]) for column in header if column], 10)
            raise UsageError(
                f"{path} has no column `{needed[0]}`. Its columns are: {columns or '(none)'}. "
                "Put back the header that `review export` wrote."
            )
    return list(places.values())


class _Result(msgspec.Struct):
    from_name: str = ""
    type: str = ""
    value: dict[str, Any] = {}


class _Annotation(msgspec.Struct):
    result: list[_Result] = []
    was_cancelled: bool = False
    completed_by: Any = None
    updated_at: str | None = None


class _Task(msgspec.Struct):
    id: int
    data: dict[str, Any]
    annotations: list[_Annotation]


def read_tasks(path: Path) -> list[tuple[int, str, str, str, str]] | None:
    """Return the rows of Label Studio's JSON export, or None for another kind of file.

    Each is an annotation's task, id, key, word and notes. A task that nobody answered has one
    row, with no word.
    """
    if path.suffix.lower() != ".json":
        return None
    try:
        found = msgspec.convert(json.loads(path.read_bytes()), list[dict[str, Any]])
        if not any("annotations" in task and "data" in task for task in found):
            return None
    except (ValueError, RecursionError, msgspec.ValidationError):
        return None
    try:
        tasks = msgspec.convert(found, list[_Task], strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(
            f"{path} is not as Label Studio writes it: {error}. Export it again as JSON."
        ) from None
    rows = []
    # Tasks are numbered in the order of the sheet, whatever that of the export.
    for task in sorted(tasks, key=lambda task: task.id):
        data = {plain_name(name): value for name, value in task.data.items() if value is not None}
        named, key = (str(data.get(plain_name(name), "")) for name in (ID, KEY))
        if not named and not key:
            raise UsageError(
                f"{path}, task {task.id}: its data has no `{ID}` or `{KEY}`. Make the tasks by "
                "importing a CSV file that `review export` wrote."
            )
        given = sorted(task.annotations, key=lambda each: each.updated_at or "")
        latest = {str(each.completed_by): each for each in given if not each.was_cancelled}
        for annotation in latest.values() or [_Annotation()]:
            words = _entries(annotation, "choices", "choices", VERDICT)
            notes = _entries(annotation, "textarea", "text", NOTES)
            rows.append((task.id, named, key, ", ".join(words), "\n".join(notes)))
    return rows


def _entries(annotation: _Annotation, kind: str, field: str, name: str) -> list[str]:
    """Return what was entered in the control of this name, or else in all those of its kind."""
    results = [result for result in annotation.result if result.type == kind]
    named = [result for result in results if plain_name(result.from_name) == name]
    values = (result.value.get(field) or [] for result in named or results)
    return [
        str(each) for value in values for each in (value if isinstance(value, list) else [value])
    ]
