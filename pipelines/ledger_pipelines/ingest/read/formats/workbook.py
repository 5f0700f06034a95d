"""Excel workbooks."""

import errno
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import openpyxl

from ledger_pipelines.ingest.read.binding import bind, fits
from ledger_pipelines.ingest.read.fetching import check_unpacked_size
from ledger_pipelines.ingest.read.formats.delimited import HEADER_SEARCH_ROWS, pick_header
from ledger_pipelines.ingest.read.formats.parsed import ParsedLog, ReadContext, convert
from ledger_pipelines.ingest.rows import Refusal, Row

_EXCEL_ROWS = 2**20
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
# A library that cannot calculate asks the spreadsheet to do so when it opens the file.
_UNCALCULATED = re.compile(rb'fullCalcOnLoad="(?:1|true)"')


def open_workbook(path: Path, context: ReadContext) -> ParsedLog:
    """Parse the log in a workbook."""
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            unpacked = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
            check_unpacked_size(unpacked, path.stat().st_size, context.recipe.limits)
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            return _read(book.worksheets, file, context)
        except Refusal:
            raise
        except Exception as error:  # A damaged workbook fails in any layer of zip, XML or openpyxl.
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise
            raise Refusal(
                "it is a zip archive but not a readable .xlsx workbook. Unpack it, or save it "
                "again as .xlsx or CSV."
            ) from None


def _read(tabs: list[Any], file: BinaryIO, context: ReadContext) -> ParsedLog:
    """Parse the named tab, or else the first that has the required columns."""
    wanted = context.recipe.source.sheet
    if wanted and wanted not in (names := [tab.title for tab in tabs]):
        raise Refusal(f"it has no sheet {wanted!r}. Its sheets are: {', '.join(map(repr, names))}.")
    tabs = [tab for tab in tabs if wanted in (None, tab.title)]
    is_header = partial(fits, context.recipe, context.kind)
    fitting = [tab for tab in tabs if any(map(is_header, islice(_cells(tab), HEADER_SEARCH_ROWS)))]
    rows = _cells((fitting or tabs)[0])
    top = list(islice(rows, HEADER_SEARCH_ROWS)) or [[]]
    at = pick_header(top, is_header)
    header = [name.strip() for name in top[at]]
    if fitting and _holds(file, _FORMULA):
        _refuse_uncalculated(fitting[0], file, header, at + 2, context)
    records = (
        _row(number, cells, header)
        for number, cells in enumerate(chain(top[at + 1 :], rows), at + 2)
        if cells
    )
    parsed = convert(records, context, header)
    if len(fitting) > 1:
        others = ", ".join(repr(tab.title) for tab in fitting[1:])
        note = f"was read from sheet {fitting[0].title!r} only"
        return replace(parsed, notes=((note, f"name a `sheet` to read {others}"),))
    return parsed


def _holds(file: BinaryIO, pattern: re.Pattern[bytes]) -> bool:
    """Say whether a pattern occurs in the XML of a workbook."""
    archive = zipfile.ZipFile(file)
    for name in archive.namelist():
        with archive.open(name) as member:
            tail = b""
            while name.endswith(".xml") and (block := member.read(2**20)):
                if pattern.search(tail + block):
                    return True
                tail = block[-32:]
    return False


def _refuse_uncalculated(
    tab: Any, file: BinaryIO, header: list[str], first_row: int, context: ReadContext
) -> None:
    """Refuse a tab in which a field comes from formulas that no spreadsheet has calculated.

    Libraries store nothing as the value of such a formula, or else 0.
    """
    binding = bind(context.recipe, context.kind, header)
    used = {p.column for places in (*binding.places.values(), binding.answer) for p in places}
    formulas = openpyxl.load_workbook(file, read_only=True, keep_links=False)[tab.title]
    formulas.reset_dimensions()
    empty: list[str] = []
    zero: list[str] = []
    calculated = False
    rows = (islice(sheet.iter_rows(), first_row - 1, _EXCEL_ROWS) for sheet in (formulas, tab))
    for written, stored in zip(*rows, strict=True):
        for column, (formula, cell) in enumerate(zip(written, stored, strict=True)):
            if formula.data_type != "f":
                continue
            if cell.data_type != "n" or cell.value:
                calculated = True
            elif column in used:
                (empty if cell.value is None else zero).append(formula.coordinate)
    if stale := empty or (zero if not calculated and _holds(file, _UNCALCULATED) else []):
        raise Refusal(
            f"its formulas have never been calculated, so {len(stale):,} cells from {stale[0]} on "
            "hold no real value. Open it in a spreadsheet, recalculate and save it, or write "
            "values in place of the formulas."
        )


def _row(number: int, cells: list[str], header: list[str]) -> Row:
    """Return a row with its cells by position, and widen `header` to hold them."""
    # Cells to the right of the header are notes in the margin, and are kept as unnamed columns.
    header.extend([""] * (len(cells) - len(header)))
    return Row(number, {f"c{index}": cell for index, cell in enumerate(cells)}, "\t".join(cells))


def _cells(tab: Any) -> Iterator[list[str]]:
    """Yield each row of a tab as text, without its empty cells at the end."""
    # Some writers state a wrong size, and openpyxl would stop there.
    tab.reset_dimensions()
    for row in islice(tab.iter_rows(), _EXCEL_ROWS):
        cells = [_text(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        yield cells


def _text(cell: Any) -> str:
    """Return a cell's value as text, with a percent sign if it is shown with one."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, int | float) and not isinstance(value, bool):
        if "%" in (cell.number_format or ""):
            # A quoted percent sign is only decoration: the cell holds 85, not 0.85.
            literal_sign = '"%' in cell.number_format or "\\%" in cell.number_format
            return f"{value * (1 if literal_sign else 100):.15g}%"
        return repr(value).removesuffix(".0")
    return str(value)
