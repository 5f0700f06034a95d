"""JSON Lines, and JSON documents: an array of records, or records one after another."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from ledger_pipelines.config.sources import Ingest
from ledger_pipelines.ingest.binding import too_many_columns
from ledger_pipelines.ingest.formats import text
from ledger_pipelines.ingest.formats.sheet import Layout, Opening, Sheet, Unreadable, convert
from ledger_pipelines.ingest.rows import Refusal, Row
from ledger_pipelines.ingest.validation import too_deep, too_long

# Blank lines, comments and the code fence of a pasted file.
_FILLER = r"[\s\0\x1a\ufeff]+|//[^\r\n]*|```\w*"
_LEADING = re.compile(rf"(?:{_FILLER})*+")
_BETWEEN_RECORDS = re.compile(rf"(?:{_FILLER}|[,\[\]])*+")
_WHOLE_LINE = re.compile(r'(?:^|[\r\n])\{ ?".*\}(?=[\r\n]|$)')
_NOT_AN_OBJECT = "it is not a JSON object"
# Keys that neither DuckDB nor msgspec can take as a column's name.
_AWKWARD_KEY = re.compile(r'^$|["\\\0-\x1f\ud800-\udfff]|^file_index$', re.IGNORECASE)


def looks_like_json(start: str) -> bool:
    body = _body(start)
    if re.match(r"\{|\[\s*(?:[{\]]|$)", body):
        return True
    # A log that was cut or rotated mid-line starts with a stump.
    following = body.splitlines()[1:3]
    return bool(following) and all(_WHOLE_LINE.match(line) for line in following)


def open_json(path: Path, start: str, opening: Opening, slowly: bool) -> Sheet:
    declared, limits = opening.recipe.source.encoding, opening.recipe.limits
    body = _body(start)
    spread = re.match(r"\{[^\r\n}]*[\r\n]\s+\"", body) and not _WHOLE_LINE.search(body)
    if re.match(r"\[\s*(?:[{\]]|$)", body) or spread:
        blocks = text.blocks(path, text.find_encoding(path, declared))
        return convert(_document_rows(blocks, limits), opening)
    regular = "\r" not in start.replace("\r\n", "") and not text.evident_encoding(path, declared)
    if regular and not slowly and (sheet := _Survey(path, opening).sheet()):
        return sheet
    lines = text.lines(path, text.find_encoding(path, declared), limits.max_line_bytes)
    rows = (
        Row(number, cells, line.rstrip("\r\n"))
        for number, line in enumerate(lines, 1)
        for cells in _line_records(line, limits)
    )
    return convert(rows, opening)


def _body(start: str) -> str:
    return _LEADING.sub("", start, count=1)


def _line_records(line: str, limits: Ingest) -> list[dict[str, Any] | str]:
    """The objects on a line, or the reason why it has none; nothing for a blank line."""
    if isinstance(line, text.Overlong):
        return [too_long(limits.max_line_bytes)]
    if _LEADING.fullmatch(line):
        return []
    content = re.sub(r",\s*\}$", "}", line.strip().strip("\0\ufeff").removesuffix(","))
    records: list[dict[str, Any] | str] = []
    try:
        # Two writers can put two objects on one line.
        while content:
            value, end = _DECODER.raw_decode(content)
            if not isinstance(value, dict):
                return [_NOT_AN_OBJECT]
            records.append(value)
            content = content[end:].lstrip()
    except RecursionError:
        return [too_deep(limits.max_nesting)]
    except ValueError as error:
        if not line.endswith(("\n", "\r")):
            return ["the last line is incomplete; it is read again when the file has grown"]
        return [_invalid(error)]
    return records


_DECODER = json.JSONDecoder(strict=False)


def _invalid(error: ValueError) -> str:
    return f"it is not valid JSON ({getattr(error, 'msg', 'a number is too long').removesuffix(' at')})"


class _Survey:
    """Finds every key and every bad line, because DuckDB would pass over a key that comes late.

    Once a line is bad, a copy is made in which such lines are blank.
    """

    def __init__(self, path: Path, opening: Opening) -> None:
        self._path = path
        self._opening = opening
        self._limits = opening.recipe.limits
        self._keys: tuple[str, ...] = ()
        self._unreadable = Unreadable(opening)
        self._rows = 0
        #: Where each mended block starts and ends in the file, and the file that has its new text.
        self._mended: list[tuple[int, int, int]] = []
        self._patches = opening.new_path()

    def sheet(self) -> Sheet | None:
        """None when the file needs reading row by row."""
        counted_to = line = 0
        with self._path.open("rb") as file:
            while block := file.read(text.BLOCK_BYTES):
                begin = file.tell() - len(block)
                block += file.readline(self._limits.max_line_bytes)
                if not block.endswith(b"\n") and file.peek(1):
                    return None
                if not self._is_clean(block):
                    line += _count_breaks(self._path, counted_to, begin)
                    counted_to = begin
                    if not self._mend(block, begin, line + 1):
                        return None
            size = file.tell()
        path = self._mended_copy(size) if self._mended else self._path
        layout = Layout("jsonl", self._keys, sparse=True)
        return Sheet(path, layout, self._rows, self._unreadable.close(), self._unreadable.count)

    def _is_clean(self, block: bytes) -> bool:
        try:
            try:
                self._rows += len(_strict_decoder(self._keys).decode_lines(block))
            except msgspec.ValidationError:
                records = _ANY_KEYS.decode_lines(block)
                if not self._learn(set().union(*records)):
                    return False
                self._rows += len(records)
        except (ValueError, msgspec.DecodeError, RecursionError):
            return False
        return True

    def _learn(self, found: set[str]) -> bool:
        if found.issubset(self._keys):
            return True
        keys = found.union(self._keys)
        if len(keys) > self._limits.max_columns:
            raise too_many_columns(self._limits.max_columns)
        if any(map(_AWKWARD_KEY.search, keys)) or len({key.lower() for key in keys}) < len(keys):
            return False
        self._keys = tuple(sorted(keys))
        return True

    def _mend(self, block: bytes, begin: int, first_line: int) -> bool:
        kept = []
        for number, raw in enumerate(block.splitlines(keepends=True), first_line):
            line = raw.decode("utf-8", "surrogateescape")
            records = _line_records(line, self._limits)
            if len(records) > 1 or raw.endswith(b"\r"):
                return False
            if records and isinstance(records[0], dict):
                if not self._learn(set(records[0])):
                    return False
                self._rows += 1
                kept.append(raw)
                continue
            if records:
                self._unreadable.add(number, str(records[0]), line.rstrip("\r\n"))
            kept.append(b"\n")
        with self._patches.open("ab") as patches:
            self._mended.append((begin, begin + len(block), patches.write(b"".join(kept))))
        return True

    def _mended_copy(self, size: int) -> Path:
        path = self._opening.new_path(".jsonl")
        with (
            self._path.open("rb") as file,
            self._patches.open("rb") as patches,
            path.open("wb") as copy,
        ):
            for begin, end, length in self._mended:
                _copy_until(file, copy, begin)
                copy.write(patches.read(length))
                file.seek(end)
            _copy_until(file, copy, size)
        return path


_ANY_KEYS = msgspec.json.Decoder(dict[str, msgspec.Raw])


@lru_cache(maxsize=64)
def _strict_decoder(keys: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    """Skips over the values of `keys`, and fails on any other key."""
    names = {f"k{index}": key for index, key in enumerate(keys)}
    fields: list[Any] = [(name, msgspec.Raw, None) for name in names]
    line = msgspec.defstruct("Line", fields, rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(line)


def _pieces(file: BinaryIO, end: int) -> Iterator[bytes]:
    while piece := file.read(min(text.BLOCK_BYTES, end - file.tell())):
        yield piece


def _copy_until(file: BinaryIO, copy: BinaryIO, end: int) -> None:
    copy.writelines(_pieces(file, end))


def _count_breaks(path: Path, begin: int, end: int) -> int:
    with path.open("rb") as file:
        file.seek(begin)
        return sum(piece.count(b"\n") for piece in _pieces(file, end))


def _document_rows(blocks: Iterator[str], limits: Ingest) -> Iterator[Row]:
    """Reads one record at a time, so that an array of any size takes little memory."""
    buffer, position, line = "", 0, 1
    while True:
        skipped = _BETWEEN_RECORDS.match(buffer, position)
        begin = skipped.end() if skipped else position
        try:
            value, end = _DECODER.raw_decode(buffer, begin)
        except RecursionError:
            raise Refusal(f"near line {line:,}, {too_deep(limits.max_nesting)}.") from None
        except ValueError as error:
            too_much = len(buffer) - begin > limits.max_line_bytes
            # Doubling keeps a long record from being parsed again for every block.
            wanted = range(0 if too_much else 1 + (len(buffer) - position) // text.BLOCK_BYTES)
            if more := "".join(next(blocks, "") for _ in wanted):
                buffer, position = buffer[position:] + more, 0
                continue
            if begin == len(buffer):
                return
            failed_at = getattr(error, "pos", begin)
            line += buffer.count("\n", position, failed_at)
            unfinished = failed_at > len(buffer) - 16 or "Unterminated" in str(error)
            cause = too_long(limits.max_line_bytes) if too_much and unfinished else _invalid(error)
            raise Refusal(
                f"at line {line:,}, {cause}. Mend it there, or write JSON Lines, where a bad "
                "line costs only itself."
            ) from None
        line += buffer.count("\n", position, begin)
        raw = buffer[begin:end]
        yield Row(line, value if isinstance(value, dict) else _NOT_AN_OBJECT, raw)
        line += raw.count("\n")
        position = end
