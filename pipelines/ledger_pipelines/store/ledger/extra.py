"""The one way in which Python reads a row's stored `extra`.

DuckDB writes that text, and lets `nan`, `inf` and trailing commas in a log's cells pass. Strict
parsers refuse them, so whole columns are read with DuckDB, and single rows here.
"""

import json
import math
import re
from typing import Any

#: A JSON string.
QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
# Python refuses to read whole numbers of thousands of digits.
_STRICT_WORD = r"(?:true|false|null|-?(?:0|[1-9]\d{0,299})(?:\.\d+)?(?:[eE][+-]?\d+)?)(?![\w.+-])"
_PIECE = re.compile(rf"({QUOTED.pattern}|{_STRICT_WORD})|([\w.+-]+)|,\s*(?=[\]}}])")


class _Number(float):
    """A number from JSON that remembers how it was written."""

    def __init__(self, written: str) -> None:
        self.written = written


def parse_extra(extra: str | None) -> dict[str, Any]:
    """Return the log's other columns. A number that JSON cannot hold is returned as text.

    >>> parse_extra('{"loss": nan, "tries": [1, 2.5,],}')
    {'loss': 'nan', 'tries': [1, 2.5]}
    """
    strict = _PIECE.sub(lambda m: m[1] or (f'"{m[2]}"' if m[2] else ""), extra or "{}")
    columns: dict[str, Any] = json.loads(
        strict,
        strict=False,
        parse_float=lambda text: _Number(text) if math.isfinite(float(text)) else text,
    )
    return columns


def as_written(value: object) -> str:
    """Return a value of `parse_extra` as text, so that 1.50 stays 1.50."""
    if isinstance(value, _Number):
        return value.written
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def logged_slices(slices: str | None) -> dict[str, str]:
    """Return the stored object `slices` as the scorer takes it."""
    found = parse_extra(slices).items() if slices and slices.startswith("{") else ()
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in found
        if name.strip() and value is not None
    }
