"""Prepares UTF-8 JSON Lines for DuckDB, which must be told the keys and fails on one bad line.

A quick scan finds the keys and the bad lines without decoding any value. It is also the judge of
what JSON is, since DuckDB lets a trailing comma pass.
"""

import re
import shutil
from contextlib import ExitStack, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from ledger_pipelines.ingest.read.binding import too_many_columns
from ledger_pipelines.ingest.read.formats import text
from ledger_pipelines.ingest.read.formats.json_text import parse_line
from ledger_pipelines.ingest.read.formats.parsed import Layout, ParsedLog, ReadContext, Spool

# Keys that DuckDB cannot take as a column's name.
_AWKWARD_KEY = re.compile(r'^$|["\\\0-\x1f\ud800-\udfff]|^file_index$', re.IGNORECASE)
_ANY_KEYS = msgspec.json.Decoder(dict[str, msgspec.Raw])


def scan(path: Path, context: ReadContext) -> ParsedLog | None:
    """Return a parsed log with every key, or None if the file must be read row by row.

    If there are bad lines, the parsed log is a copy of the file in which they are blank.
    """
    limits, unreadable = context.recipe.limits, Spool(context)
    # In the order of the file, which is the order in which the decoder tries them.
    keys: dict[str, object] = {}
    rows = lines = 0
    copy: BinaryIO | None = None
    with path.open("rb") as file, ExitStack() as closing:
        # Most lines have the first line's keys, and are skimmed more quickly once those are known.
        _skim(file.readline(limits.max_line_bytes), keys)
        file.seek(0)
        while block := file.read(text.BLOCK_BYTES):
            position = file.tell() - len(block)
            block += file.readline(limits.max_line_bytes)
            if not block.endswith(b"\n") and file.peek(1):
                return None
            if (count := _skim(block, keys)) is not None:
                rows += count
            else:
                for number, raw in enumerate(block.splitlines(keepends=True), lines + 1):
                    if raw.endswith(b"\r"):
                        return None
                    line = raw.decode("utf-8", "surrogateescape")
                    if isinstance(found := parse_line(line, limits), dict):
                        keys |= dict.fromkeys(found)
                        rows += 1
                    elif found:
                        unreadable.add_unreadable(number, found, line.rstrip("\r\n"))
                        if copy is None:
                            path = shutil.copyfile(path, context.new_path(".jsonl"))
                            copy = closing.enter_context(path.open("r+b"))
                        copy.seek(position)
                        copy.write(b" " * len(raw.rstrip(b"\n")))
                    position += len(raw)
            if len(keys) > limits.max_columns:
                raise too_many_columns(limits.max_columns)
            lines += text.count_breaks(block)
    if any(map(_AWKWARD_KEY.search, keys)) or len({key.lower() for key in keys}) < len(keys):
        return None
    layout = Layout("jsonl", tuple(sorted(keys)), sparse=True)
    return ParsedLog(path, layout, rows, unreadable.flush() if copy else None, unreadable.count)


def _skim(block: bytes, keys: dict[str, object]) -> int | None:
    """Add the keys on these lines to `keys`. Return their number, or None if one is bad."""
    try:
        # A new key fails here, and so does one that cannot name a field.
        with suppress(ValueError, msgspec.ValidationError):
            return len(_known_keys_only(tuple(keys)).decode_lines(block))
        records = _ANY_KEYS.decode_lines(block)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    keys |= dict.fromkeys(chain.from_iterable(records))
    return len(records)


@lru_cache(maxsize=64)
def _known_keys_only(keys: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    """Return a decoder that fails on any other key, and is twice as quick for building no dict."""
    names = {f"k{index}": key for index, key in enumerate(keys)}
    fields: list[Any] = [(name, msgspec.Raw, None) for name in names]
    line = msgspec.defstruct("Line", fields, rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(line)
