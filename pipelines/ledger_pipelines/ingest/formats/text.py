"""Text files: their encoding, and their lines within a limit."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from ledger_pipelines.ingest.rows import Refusal

BLOCK_BYTES = 2**18

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_NOT_ASCII = re.compile("[^\0-\x7f]")
_UNDECODED = re.compile("[\udc80-\udcff]")

_MARK_DAMAGE = "confidence-ledger-mark"


def _mark_damage(error: UnicodeError) -> tuple[str, int]:
    """Like `surrogateescape`, for any encoding: damage marks its row and spares the others."""
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error(_MARK_DAMAGE, _mark_damage)


def evident_encoding(path: Path, declared: str | None) -> str | None:
    """What a byte-order mark, the source or the zero bytes of UTF-16 say; None for 8-bit text."""
    with path.open("rb") as file:
        start = file.read(512)
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    if declared and not declared.lower().replace("_", "-").startswith(("utf-16", "utf16")):
        return declared
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if abs(even - odd) > len(start) // 4 or declared:
        return "utf-16-le" if odd >= even else "utf-16-be"
    return None


def find_encoding(path: Path, declared: str | None, blocks: int = -1) -> str:
    """UTF-8, unless most of what is not ASCII in the first `blocks` blocks fails as UTF-8."""
    if encoding := evident_encoding(path, declared):
        return encoding
    good = bad = 0
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        while blocks and good + bad < 100_000 and (block := file.read(BLOCK_BYTES)):
            blocks -= 1
            if not block.isascii():
                undecoded = len(_UNDECODED.findall(block))
                good += len(_NOT_ASCII.findall(block)) - undecoded
                bad += undecoded
    return "cp1252" if bad > 4 * good else "utf-8"


def read_start(path: Path, declared: str | None) -> str:
    return next(blocks(path, find_encoding(path, declared, blocks=1)), "")


def blocks(path: Path, encoding: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding, errors=_MARK_DAMAGE, newline="") as file:
            while block := file.read(BLOCK_BYTES):
                yield block
    except UnicodeError:
        raise _not_in(encoding) from None


class Overlong(str):
    """The start of a line that was too long to read."""


def lines(path: Path, encoding: str, limit: int) -> Iterator[str]:
    """Lines with their ends, which may be of any kind."""
    try:
        with path.open(encoding=encoding, errors=_MARK_DAMAGE, newline="") as file:
            while line := file.readline(limit + 2):
                if len(line) <= limit or len(line.rstrip("\r\n")) <= limit:
                    yield line
                    continue
                yield Overlong(line[:1000])
                while line and not line.endswith(("\n", "\r")):
                    line = file.readline(BLOCK_BYTES)
    except UnicodeError:
        raise _not_in(encoding) from None


def _not_in(encoding: str) -> Refusal:
    return Refusal(f"it is not {encoding} text. Correct its `encoding`, or save it as UTF-8.")
