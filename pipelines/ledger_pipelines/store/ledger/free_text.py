"""How an erasure finds a text however it is escaped, and what it leaves of `extra` and a line."""

import html
import json
import re
import secrets
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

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

#: What may stand before and after a whole cell of a line, a quotation or a page's element.
CELL = (r"""(?:^|(?<=["'`,;|\t\[=>])|(?<=":)|(?<=": )|(?<=, ))""", r"""(?=$|["'`,;|\t\]}<])""")
# The same for a word. An escape such as `\n` ends in a letter, but is no part of the next word.
_WORD = (r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\\u[0-9a-f]{4}))", r"(?![A-Za-z0-9])")
_COMMONPLACE = re.compile(r".{,3}|[\d.,%-]{,5}", re.DOTALL)


def edges_of(text: str) -> tuple[str, str]:
    """Return what must surround a text. One such as `17` or `th` counts only as a whole cell."""
    return CELL if _COMMONPLACE.fullmatch(text) else _WORD


def spellings(text: str) -> set[str]:
    """Return the text as it is, and as JSON, CSV and HTML write it."""
    forms = {text, *(unicodedata.normalize(form, text) for form in ("NFC", "NFD"))}
    escaped = {json.dumps(f, ensure_ascii=plain)[1:-1] for f in forms for plain in (True, False)}
    slashed = {form.replace("/", "\\/") for form in escaped}
    return forms | escaped | slashed | {text.replace('"', '""'), html.escape(text)}


class Replacements:
    """Some texts, each with what is to stand in its place."""

    def __init__(self, stand_ins: Mapping[str, str], spared: Collection[str] = ()) -> None:
        """Take the texts. A cell that equals one of `spared` is somebody else's, and stays."""
        self._stand_ins = {form: new for old, new in stand_ins.items() for form in spellings(old)}
        self._spared = spared
        self.spellings = sorted(filter(None, self._stand_ins), key=len, reverse=True)
        by_edges: dict[tuple[str, str], list[str]] = {}
        for form in self.spellings:
            by_edges.setdefault(edges_of(form), []).append(re.escape(form))
        choices = (f"{start}(?:{'|'.join(forms)}){end}" for (start, end), forms in by_edges.items())
        self._pattern = re.compile("|".join(choices) or "(?!)")

    def are_in(self, text: str) -> bool:
        """Say whether a text holds any of them."""
        return any(form in text for form in self._stand_ins) and bool(self._pattern.search(text))

    def made_in(self, text: str) -> str:
        """Return a text with each of them replaced."""
        if text in self._spared:
            return text
        return self._pattern.sub(lambda found: self._stand_ins[found[0]], text)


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
