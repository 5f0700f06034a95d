"""Text files: their encoding, and their lines within a limit."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from ledger_pipelines.ingest.rows import Refusal

BLOCK_BYTES = 2**18

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_BLOCKS_EXAMINED = 8
_UNDECODED = re.compile("[\udc80-\udcff]")
_FOREIGN_WORD = re.compile(rb"[\xc0-\xff]{4,}")
_MARK_DAMAGE = "confidence-ledger-mark"


def _mark_damage(error: UnicodeError) -> tuple[str, int]:
    """Do as `surrogateescape` does, for any encoding, so that damage costs only its own row."""
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error(_MARK_DAMAGE, _mark_damage)


def find_encoding(path: Path, declared: str | None, *, start_only: bool = False) -> str:
    """Return a file's encoding. A byte-order mark or evident UTF-16 outranks a declared one."""
    with path.open("rb") as file:
        blocks = iter(partial(file.read, BLOCK_BYTES), b"")
        examined = next(blocks, b"")
        if not start_only:
            telling = (block for block in blocks if not block.isascii())
            examined += b"".join(islice(telling, _BLOCKS_EXAMINED))
    if examined.isascii() and b"\0" not in examined:
        return declared or "utf-8"
    import chardet

    detected = chardet.detect(examined, max_bytes=len(examined), include_encodings=_ENCODINGS)
    found = codecs.lookup(detected["encoding"] or "utf-8").name
    if found not in ("utf-8", "cp1252"):
        return found
    # One damaged byte must not turn every accent of a UTF-8 file into two other letters.
    as_utf8 = examined.decode("utf-8", "surrogateescape")
    damaged = len(_UNDECODED.findall(as_utf8))
    sound = len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) - damaged
    if declared or damaged <= 4 * sound:
        return declared or "utf-8"
    # Western languages have an accent here and there, and never whole words of them.
    if not start_only and 2 * sum(map(len, _FOREIGN_WORD.findall(examined))) > damaged:
        raise Refusal(
            "it is not UTF-8, and reads as nonsense in Windows-1252. Save it as UTF-8, or name its "
            "encoding, such as --encoding windows-1251 for Cyrillic (`encoding` in a [[sources]] "
            "entry)."
        )
    return "cp1252"


def assumed(encoding: str, declared: str | None) -> tuple[tuple[str, str], ...]:
    """Return a note for the user if the encoding is only a guess."""
    note = "is not UTF-8, and was read as Windows-1252", "set `encoding` if it is another"
    return (note,) if encoding == "cp1252" and not declared else ()


def blocks(path: Path, encoding: str) -> Iterator[str]:
    """Yield a file's text in blocks."""
    try:
        with path.open(encoding=encoding, errors=_MARK_DAMAGE, newline="") as file:
            yield from iter(partial(file.read, BLOCK_BYTES), "")
    except UnicodeError:
        raise _not_in(encoding) from None


class Start:
    """The first block of a text file, from which its format is told."""

    def __init__(self, path: Path, declared: str | None) -> None:
        self.encoding = find_encoding(path, declared, start_only=True)
        self.text = next(blocks(path, self.encoding), "")

    @property
    def has_unix_lines(self) -> bool:
        """Say whether every line ends in a line feed, which is how lines are counted in bytes."""
        return "\r" not in self.text[:-1].replace("\r\n", "")


class Overlong(str):
    """The start of a line that was too long to read."""


def lines(path: Path, encoding: str, limit: int) -> Iterator[str]:
    """Yield a file's lines with their ends, which may be of any kind."""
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


def count_breaks(block: bytes) -> int:
    """Return the number of line feeds. NumPy counts more than twice as fast as `bytes.count`."""
    import numpy as np

    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def count_lines(path: Path) -> int:
    """Return the number of a file's lines, without the empty ones at its end."""
    breaks = trailing = 0
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            breaks += count_breaks(block)
            content = len(block.rstrip(b"\r\n"))
            trailing = block.count(b"\n", content) + (0 if content else trailing)
    return breaks - trailing + 1


def _not_in(encoding: str) -> Refusal:
    """Return the refusal of a file that cannot be decoded at all."""
    return Refusal(f"it is not {encoding} text. Correct its `encoding`, or save it as UTF-8.")
