"""What an erasure leaves of a decision's `extra` and of a quarantined line."""

import json
import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from ledger_pipelines.engine import literal
from ledger_pipelines.schema import ERASED, ERASED_TOKEN
from ledger_pipelines.store.ledger.extra import QUOTED, as_written, parse_extra

#: The keys that lead to a value within `extra`, and that value as text.
Cell = tuple[tuple[str, ...], str]

# The scorer's own words, which figures depend on and which say nothing of a person.
_KEPT = ("hold", "agent_version", "trust_basis")
_TOKEN = re.compile(ERASED_TOKEN)

#: SQL for `extra` in a comparison of rows. Tokens are random, so erased rows all look alike.
COMPARABLE_EXTRA = f"""if(prefix(extra, '{{"{ERASED}":'), '', extra)"""


def new_token() -> str:
    """Return a random stand-in for a value."""
    return f"erased-{secrets.token_hex(6)}"


def select_field(field: str) -> str:
    """Return SQL for the list of a row's values of `field`, as a column, a path or a slice.

    The empty field stands for the whole of `extra`.
    """
    if not field:
        return "[extra]"
    name = field.removeprefix("slices.")
    paths = dict.fromkeys([(field,), (name,), ("slices", name), tuple(field.split("."))])
    pointers = (
        literal("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path))
        for path in paths
    )
    return f"json_extract_string(extra, [{', '.join(pointers)}])"


def cells_of(extra: str | None) -> Iterator[Cell]:
    """Yield each value in `extra`, however deep it is nested."""

    def walk(path: tuple[str, ...], value: object) -> Iterator[Cell]:
        if isinstance(value, dict):
            for key, member in value.items():
                yield from walk((*path, key), member)
        elif value is not None and path != (ERASED,):
            yield path, as_written(value)

    return walk((), parse_extra(extra))


def strip(
    rows: Sequence[tuple[str, str | None]],
    stand_ins: dict[Cell, str],
    is_secret: Callable[[str], object],
) -> list[str]:
    """Return what is left of each decision's `extra`.

    A value that several of them share may be their item or slice, so a token keeps them together.

    Args:
        rows: Each decision's id and `extra`.
        stand_ins: What takes the place of some values already. New tokens are added to it.
        is_secret: Says whether a key is itself text that must go.
    """
    parsed = [list(cells_of(extra)) for _, extra in rows]
    holders: defaultdict[Cell, set[str]] = defaultdict(set)
    for (name, _), cells in zip(rows, parsed, strict=True):
        for cell in cells:
            holders[cell].add(name)
    for (path, text), names in holders.items():
        if (len(path) == 1 and path[0] in _KEPT) or _TOKEN.fullmatch(text):
            stand_ins[path, text] = text
        elif len(names) > 1 and not any(map(is_secret, path)):
            stand_ins.setdefault((path, text), new_token())
    return [_as_json({c[0]: stand_ins[c] for c in cells if c in stand_ins}) for cells in parsed]


def _as_json(values: Mapping[tuple[str, ...], str]) -> str:
    """Return the `extra` that has these values, and is marked as erased."""
    extra: dict[str, object] = {ERASED: True}
    for path, text in values.items():
        inner = extra
        for key in path[:-1]:
            inner = inner.setdefault(key, {})  # type: ignore[assignment]
        inner[path[-1]] = text
    return json.dumps(extra, ensure_ascii=False, separators=(",", ":"))


def blank_line(reason: str, raw: str, group_names: Iterable[str]) -> tuple[str, str]:
    """Return a quarantined line's reason and text without its cells.

    The names of agents and tasks stay, since they say whose verdict may have been lost.
    """
    fault, colon, _ = QUOTED.sub(ERASED, reason).partition(": ")
    named = sorted(name for name in group_names if name in raw.removeprefix(ERASED))
    return fault + (f": {ERASED}" if colon else ""), " ".join([ERASED, *named])
