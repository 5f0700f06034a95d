"""Parses JSON in Python: slowly, but one bad line costs only itself."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ledger_pipelines.config.sources import Ingest
from ledger_pipelines.ingest.formats import text
from ledger_pipelines.ingest.rows import Refusal, Row, too_deep, too_long

# Blank lines, comments and the code fence of a pasted file.
_FILLER = r"[\s\0\x1a\ufeff]+|//[^\r\n]*|```\w*"
_LEADING = re.compile(rf"(?:{_FILLER})*+")
_BETWEEN_RECORDS = re.compile(rf"(?:{_FILLER}|[,\[\]])*+")
_NOT_AN_OBJECT = "it is not a JSON object"
_DECODER = json.JSONDecoder(strict=False)


def without_filler(start: str) -> str:
    return _LEADING.sub("", start, count=1)


def line_records(line: str, limits: Ingest) -> list[dict[str, Any] | str]:
    """The objects on a line, or the reason why it has none; nothing for a blank line."""
    if isinstance(line, text.Overlong):
        return [too_long(limits.max_line_bytes)]
    if _LEADING.fullmatch(line):
        return []
    content = re.sub(r",\s*\}$", "}", line.strip().strip("\0\ufeff").removesuffix(","))
    records: list[dict[str, Any] | str] = []
    try:
        # Two writers can put two objects on one line.
        end = 0
        while end < len(content):
            value, end = _DECODER.raw_decode(content, end + content.startswith(" ", end))
            if not isinstance(value, dict):
                return [_NOT_AN_OBJECT]
            records.append(value)
    except RecursionError:
        return [too_deep(limits.max_nesting)]
    except ValueError as error:
        if not line.endswith(("\n", "\r")):
            return ["the last line is incomplete; it is read again when the file has grown"]
        return [_invalid(error)]
    return records


def _invalid(error: ValueError) -> str:
    cause = getattr(error, "msg", "a number is too long")
    return f"it is not valid JSON ({cause.removesuffix(' at')})"


def document_rows(blocks: Iterator[str], limits: Ingest) -> Iterator[Row]:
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
