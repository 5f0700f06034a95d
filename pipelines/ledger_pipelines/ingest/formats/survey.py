"""Skims JSON Lines for every key and every bad line.

DuckDB would pass over a key that first comes late in a file, and fail the file for one bad line.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from ledger_pipelines.ingest.binding import too_many_columns
from ledger_pipelines.ingest.formats import text
from ledger_pipelines.ingest.formats.json_records import line_records
from ledger_pipelines.ingest.formats.sheet import Layout, Opening, Sheet, Unreadable

# Keys that neither DuckDB nor msgspec can take as a column's name.
_AWKWARD_KEY = re.compile(r'^$|["\\\0-\x1f\ud800-\udfff]|^file_index$', re.IGNORECASE)


class Survey:
    """Where a line is bad, the sheet is a copy of the file in which that line is blank."""

    def __init__(self, path: Path, opening: Opening) -> None:
        self._path = path
        self._opening = opening
        self._limits = opening.recipe.limits
        self._keys: tuple[str, ...] = ()
        self._unreadable = Unreadable(opening)
        self._rows = 0
        #: Where each mended block starts and ends, and the length of its new text in `_patches`.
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
            records = line_records(line, self._limits)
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
