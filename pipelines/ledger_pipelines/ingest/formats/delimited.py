"""CSV and its relatives. The header is found here: DuckDB's sniffer drops rows without a word."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from ledger_pipelines.config.sources import Ingest
from ledger_pipelines.ingest.binding import fits, too_many_columns
from ledger_pipelines.ingest.formats import text
from ledger_pipelines.ingest.formats.sheet import Layout, Opening, Sheet, convert, storable
from ledger_pipelines.ingest.rows import Row, too_long

#: Titles and export details may fill this many lines above the header.
HEADER_SEARCH_ROWS = 50

_IsHeader = Callable[[Sequence[str]], bool]

# Past this many lines read again, each is taken alone: else open quotes could take square time.
_RETRIED_LINES = 1_000
_DELIMITERS = ",\t;|"
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_FENCE = re.compile(r"```\w*\s*")


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    names: tuple[str, ...]


def open_delimited(path: Path, opening: Opening, slowly: bool) -> Sheet:
    declared = opening.recipe.source.encoding
    start = text.read_start(path, declared)
    header = _find_header(start, partial(fits, opening.recipe, opening.kind))
    if len(header.names) > opening.recipe.limits.max_columns:
        raise too_many_columns(opening.recipe.limits.max_columns)
    regular = (
        header.line == 1 and len(header.names) > 1 and "\r" not in start[:-1].replace("\r\n", "")
    )
    if regular and not slowly and text.evident_encoding(path, declared) in (None, "utf-8-sig"):
        layout = Layout("csv", tuple(map(storable, header.names)), header.delimiter)
        return Sheet(path, layout, _count_lines(path) - 1)
    encoding = text.find_encoding(path, declared)
    lines = text.lines(path, encoding, opening.recipe.limits.max_line_bytes)
    rows = _rows(islice(lines, header.line, None), header, opening.recipe.limits.max_line_bytes)
    sheet = convert(rows, opening, header.names)
    if encoding == "cp1252" and not declared:
        return replace(sheet, notes=("is not UTF-8, and was read as Windows-1252",))
    return sheet


def read_rows(path: Path, limits: Ingest) -> Iterator[Row]:
    """Rows by the names in the first line. Of two columns with one name, the last stands."""
    header = _find_header(text.read_start(path, None), lambda cells: len(cells) > 1)
    lines = text.lines(path, text.find_encoding(path, None), limits.max_line_bytes)
    for row in _rows(islice(lines, header.line, None), header, limits.max_line_bytes):
        if isinstance(row.cells, str):
            yield row
        else:
            yield row._replace(cells=dict(zip(header.names, row.cells.values(), strict=False)))


def pick_header(rows: Sequence[Sequence[str]], is_header: _IsHeader) -> int:
    """The first row that has the required columns; else the likeliest, for the refusal to list."""
    for index, cells in enumerate(rows):
        if any(cells) and is_header(cells):
            return index
    widths = [sum(map(bool, cells)) for cells in rows]
    return next(index for index, width in enumerate(widths) if 3 * width > 2 * max(widths) - 1)


def _find_header(start: str, is_header: _IsHeader) -> _Header:
    # The limit is global, and its default of 128 KiB would cut long prompts.
    csv.field_size_limit(2**31 - 1)
    candidates = []
    for number, line in enumerate(islice(_LINE.finditer(start), HEADER_SEARCH_ROWS), 1):
        delimiter = max(_DELIMITERS, key=re.sub(r'"[^"]*"', "", line[0]).count)
        for tried in (delimiter, *(d for d in _DELIMITERS if d != delimiter and d in line[0])):
            cells = next(csv.reader([line[0]], delimiter=tried, skipinitialspace=True), [])
            candidates.append(_Header(number, tried, tuple(cell.strip() for cell in cells)))
    if not candidates:
        return _Header(0, ",", ())
    return candidates[pick_header([header.names for header in candidates], is_header)]


def _count_lines(path: Path) -> int:
    """Without the empty lines at the end."""
    breaks = trailing = 0
    with path.open("rb") as file:
        while block := file.read(text.BLOCK_BYTES):
            breaks += block.count(b"\n")
            content = len(block.rstrip(b"\r\n"))
            trailing = block.count(b"\n", content) + (0 if content else trailing)
    return breaks - trailing + 1


class _Lines:
    """Lines for the CSV reader, of which those of a failed record can be offered again."""

    def __init__(self, lines: Iterator[str], limit: int) -> None:
        self._lines = lines
        self._limit = limit
        self._again: deque[str] = deque()
        self._size = 0
        self._replaying = False
        self._retried = 0
        self.record: list[str] = []

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        if self.record and self._retried > _RETRIED_LINES:
            raise csv.Error
        if not self.record:
            self._replaying = bool(self._again)
            self._retried *= self._replaying
        line = self._again.popleft() if self._again else next(self._lines)
        self._size = len(line) + (self._size if self.record else 0)
        self.record.append(line)
        if isinstance(line, text.Overlong) or self._size > self._limit + 2:
            raise csv.Error
        return line

    def keep_only_first(self) -> None:
        self._retried += len(self.record) if self._replaying else 0
        self._again.extendleft(reversed(self.record[1:]))
        del self.record[1:]


def _rows(source: Iterator[str], header: _Header, limit: int) -> Iterator[Row]:
    lines = _Lines(source, limit)
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    keys = [f"c{index}" for index in range(len(header.names))]
    named = max((index + 1 for index, name in enumerate(header.names) if name), default=0)
    number = header.line + 1
    while True:
        cells: list[str] | None
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        if cells is None or len(cells) < named or any(map(str.strip, cells[len(keys) :])):
            # An open quote swallows the lines below it, which are probably sound.
            lines.keep_only_first()
            if not _FENCE.fullmatch(line := lines.record[0]):
                found = _second_try(line, header, named, limit)
                if isinstance(found, str):
                    yield Row(number, found, line.rstrip("\r\n"))
                elif found:
                    yield Row(number, dict(zip(keys, found, strict=False)), line.rstrip("\r\n"))
        elif any(cells):
            raw = "".join(lines.record).rstrip("\r\n")
            yield Row(number, dict(zip(keys, cells, strict=False)), raw)
        number += len(lines.record)
        lines.record.clear()


def _second_try(line: str, header: _Header, named: int, limit: int) -> list[str] | str:
    """A line's cells when only its padding was at fault, none when it is empty, else the reason."""
    if isinstance(line, text.Overlong) or len(line) > limit + 2:
        return too_long(limit)
    unpadded = re.sub(rf'" +(?={re.escape(header.delimiter)}|\s*$)', '"', line)
    try:
        [cells] = csv.reader(
            [unpadded], delimiter=header.delimiter, skipinitialspace=True, strict=True
        )
    except csv.Error:
        return 'a quote is left open or stands inside a quoted value; write it as ""'
    if not any(cell.strip("\0\x1a \t") for cell in cells):
        return []
    if len(cells) < named or any(map(str.strip, cells[len(header.names) :])):
        return f"it has {len(cells)} fields where the header has {named}"
    return cells
