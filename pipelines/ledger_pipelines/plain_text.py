"""Keeps users' text from acting on whatever shows it."""

import re

# Control characters and the marks that reorder text could rewrite what a reader sees.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str, *, keep_lines: bool = False) -> str:
    return _UNPRINTABLE.sub(
        lambda found: "\n" if keep_lines and found[0] == "\n" else ascii(found[0])[1:-1], text
    )
