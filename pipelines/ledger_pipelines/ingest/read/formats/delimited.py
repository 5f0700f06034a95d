"""CSV and its relatives. The header is found here: DuckDB's sniffer drops rows without a word."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path

from ledger_pipelines.config.sources import Ingest
from ledger_pipelines.ingest.read.binding import fits, too_many_columns
from ledger_pipelines.ingest.read.formats import text
from ledger_pipelines.ingest.read.formats.parsed import (
    Layout,
    ParsedLog,
    ReadContext,
    convert,
    storable,
)
from ledger_pipelines.ingest.rows import Row, too_long

#: Titles and export details may fill this many lines above the header.
HEADER_SEARCH_ROWS = 50

_IsHeader = Callable[[Sequence[str]], bool]
#: A record's cells, or the reason why it has none.
_Cells = list[str] | str

_DELIMITERS = ",\t;|"
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    names: tuple[str, ...]

    @cached_property
    def width(self) -> int:
        """Return the number of columns up to the last that has a name."""
        return max((index + 1 for index, name in enumerate(self.names) if name), default=0)

    def reader(self, lines: Iterable[str]) -> Iterator[list[str]]:
        """Return a strict CSV reader of `lines`."""
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)

    def split_plainly(self, line: str) -> list[str] | None:
        """Return a line's cells with its quotes as text, if it is a whole row of a TSV file.

        Many writers of TSV never quote, and a quoted cell hardly ever holds tabs.
        """
        cells = line.rstrip("\r\n").split("\t")
        return cells if self.delimiter == "\t" and len(cells) == len(self.names) else None

    def misfit(self, cells: list[str]) -> str | None:
        """Return why these cells do not fit under the header, or None if they do or are blank."""
        short = len(cells) < self.width and any(map(str.strip, cells))
        if short or any(map(str.strip, cells[len(self.names) :])):
            return f"it has {len(cells)} fields where the header has {self.width}"
        return None


def open_delimited(path: Path, start: text.Start, context: ReadContext, regular: bool) -> ParsedLog:
    """Parse a CSV file: where it lies if DuckDB can read it exactly, and else by conversion."""
    declared, limits = context.recipe.source.encoding, context.recipe.limits
    header = _find_header(start.text, partial(fits, context.recipe, context.kind))
    if len(header.names) > limits.max_columns:
        raise too_many_columns(limits.max_columns)
    is_utf8 = start.encoding in ("utf-8", "utf-8-sig")
    if regular and is_utf8 and header.line == 1 and len(header.names) > 1:
        layout = Layout("csv", tuple(map(storable, header.names)), header.delimiter)
        return ParsedLog(path, layout, text.count_lines(path) - 1)
    encoding = text.find_encoding(path, declared)
    parsed = convert(_rows(path, encoding, header, limits.max_line_bytes), context, header.names)
    return replace(parsed, notes=text.assumed(encoding, declared))


def read_rows(path: Path, start: text.Start, limits: Ingest) -> Iterator[Row]:
    """Yield rows by the names in the first line. Of two columns with one name, the last stands."""
    header = _find_header(start.text, lambda cells: len(cells) > 1)
    for row in _rows(path, text.find_encoding(path, None), header, limits.max_line_bytes):
        if isinstance(row.cells, str):
            yield row
        else:
            yield row._replace(cells=dict(zip(header.names, row.cells.values(), strict=False)))


def pick_header(rows: Sequence[Sequence[str]], is_header: _IsHeader) -> int:
    """Return the index of the first row with the required columns, or else of the likeliest."""
    for index, cells in enumerate(rows):
        if any(cells) and is_header(cells):
            return index
    widths = [sum(map(bool, cells)) for cells in rows]
    return next(index for index, width in enumerate(widths) if 3 * width > 2 * max(widths) - 1)


def _find_header(start: str, is_header: _IsHeader) -> _Header:
    """Return the header among a file's first lines, with its delimiter."""
    # The limit is global, and its default of 128 KiB would cut long prompts.
    csv.field_size_limit(2**31 - 1)
    likeliest, quoted = [], False
    for number, line in enumerate(islice(_LINE.finditer(start), HEADER_SEARCH_ROWS), 1):
        delimiter = max(_DELIMITERS, key=re.sub(r'"[^"]*"?', "", line[0]).count)
        for tried in (delimiter, *(d for d in _DELIMITERS if d != delimiter and d in line[0])):
            cells = next(csv.reader([line[0]], delimiter=tried, skipinitialspace=True), [])
            header = _Header(number, tried, tuple(cell.strip() for cell in cells))
            if any(header.names) and is_header(header.names):
                return header
            # The commas of a prompt that runs over several lines make no columns.
            if tried == delimiter and not quoted:
                likeliest.append(header)
        quoted ^= line[0].count('"') % 2 == 1
    if not likeliest:
        return _Header(0, ",", ())
    return likeliest[pick_header([header.names for header in likeliest], lambda cells: False)]


def _rows(path: Path, encoding: str, header: _Header, limit: int) -> Iterator[Row]:
    """Yield the rows below the header, each with the line on which it starts."""
    source = islice(text.lines(path, encoding, limit), header.line, None)
    keys = [f"c{index}" for index in range(len(header.names))]
    number = header.line + 1
    for lines, cells in _records(source, header, limit):
        raw = lines.rstrip("\r\n")
        if isinstance(cells, str):
            yield Row(number, cells, raw)
        elif any(cell.strip() for cell in cells):
            yield Row(number, dict(zip(keys, cells, strict=False)), raw)
        number += 1 + len(_LINE_END.findall(raw))


def _records(source: Iterator[str], header: _Header, limit: int) -> Iterator[tuple[str, _Cells]]:
    """Yield each record's text and cells. An open quote costs its own line and no other."""
    taken: list[str] = []

    def take(first: list[str]) -> Iterator[str]:
        """Yield lines to the CSV reader, and keep those of its current record in `taken`."""
        size = 0
        for line in chain(first, source):
            size = len(line) + (size if taken else 0)
            taken.append(line)
            if isinstance(line, text.Overlong) or size > limit + 2:
                raise csv.Error
            yield line

    again: list[str] = []
    while True:
        with suppress(csv.Error):
            for cells in header.reader(take(again)):
                if header.misfit(cells):
                    break
                if len(taken) > 1 and all(map(header.split_plainly, filter(str.strip, taken))):
                    yield from ((line, header.split_plainly(line) or []) for line in taken)
                else:
                    yield "".join(taken), cells
                taken.clear()
        if not taken:
            return
        # The lines that the failed record swallowed are probably sound, and the last of them may
        # begin a record of several lines.
        again = [taken.pop()] if len(taken) > 1 else []
        yield from ((line, _read_alone(line, header, limit)) for line in taken)
        taken.clear()


def _read_alone(line: str, header: _Header, limit: int) -> _Cells:
    """Return the cells of one line, or the reason why it is not a row."""
    if isinstance(line, text.Overlong) or len(line) > limit + 2:
        return too_long(limit)
    unpadded = re.sub(rf'" +(?={re.escape(header.delimiter)}|\s*$)', '"', line)
    try:
        [cells] = header.reader([unpadded])
    except csv.Error:
        fault = 'a quote is left open or stands inside a quoted value; write it as ""'
        return header.split_plainly(line) or fault
    return (header.split_plainly(line) or misfit) if (misfit := header.misfit(cells)) else cells
