"""Puts a hint, which is some keys of a source and their values, into the words of its reader."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any

#: A value in capitals, such as COLUMN, is one that only the user can know.
Hint = Mapping[str, Any]

_BEFORE_TOML = " Try, in its [[sources]] entry:\n"
_FLAGS = {"columns": "column", "levels": "level"}


class Form(Enum):
    """Where the user gives settings: on the command line, in `ledger.toml`, or to `audit`."""

    FLAGS, TOML, KEYWORDS = range(3)

    def key(self, name: str) -> str:
        """Return what a source's key is called."""
        if self is Form.FLAGS:
            return f"--{_FLAGS.get(name, name).replace('_', '-')}"
        return f"`{name}`"

    def spell(self, **hint: Any) -> str:
        """Return settings as they stand in a sentence."""
        return (" " if self is Form.FLAGS else ", ").join(self._each(hint))

    def advice(self, hint: Hint) -> str:
        """Return the end of a message, ready to paste. TOML follows on lines of its own."""
        if self is Form.TOML and hint:
            return _BEFORE_TOML + "\n".join(self._each(hint))
        return f" Try: {self.spell(**hint)}" if hint else ""

    def _each(self, hint: Hint) -> Iterator[str]:
        """Yield each flag, line of TOML or keyword argument."""
        for name, value in hint.items():
            if self is Form.TOML:
                yield f"{name} = {_toml(value)}"
            elif self is Form.KEYWORDS:
                yield f"{name}={value if isinstance(value, bool) else _json(value)}"
            elif isinstance(value, bool):
                yield self.key(name if value else f"no_{name}")
            else:
                values = map("=".join, value.items()) if isinstance(value, dict) else value
                for each in [value] if isinstance(value, str | int) else values:
                    yield f"{self.key(name)} {shlex.quote(str(each))}"


def toml_advice_in(message: str) -> str:
    """Return the end of a message if that is advice as TOML, or else no text."""
    _, before, keys = message.rpartition(_BEFORE_TOML)
    return before and before + keys


def _json(value: object) -> str:
    """Return a value as JSON, which Python and TOML read too."""
    return json.dumps(value, ensure_ascii=False)


def _toml(value: object) -> str:
    """Return a value as TOML."""
    if not isinstance(value, dict):
        return _json(value)
    pairs = (
        f"{key if re.fullmatch('[A-Za-z_]+', key) else _json(key)} = {_json(each)}"
        for key, each in value.items()
    )
    return f"{{ {', '.join(pairs)} }}"
