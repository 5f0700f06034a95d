"""What a reviewer is shown of each decision, and what is kept from them."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import polars as pl

from ledger_pipelines.config import Config
from ledger_pipelines.ingest.read.binding import plain_name
from ledger_pipelines.ingest.rows import SIGNAL_PREFIX
from ledger_pipelines.operations.review.ids import row_key
from ledger_pipelines.store import Lake
from ledger_pipelines.store.frames import look_up
from ledger_pipelines.store.ledger.extra import as_written, parse_extra
from ledger_pipelines.store.ledger.manifest import load_manifest
from ledger_pipelines.text import printable

ID, VERDICT, NOTES, KEY = "decision_id", "correct", "notes", "row_key"

_SHOWN = (
    *("agent_id", "task_type", "decided_at", "logged_id"),
    *("due_at", "evidence_sources", "experience_id"),
)
_CLAIM = (
    *("claimed_confidence", "calibrated_confidence", "signals", "zone"),
    *("review_probability", "review_drawn", "profile_version"),
)
_DECISIONS = f"""
select id, extra, {", ".join([*_SHOWN, *_CLAIM])}
from (select * replace (if(undated, null, decided_at) as decided_at) from decisions)
join wanted using (id)
order by place
"""
_TELLING_FIELDS = (*_CLAIM, "hold", "hold_reason", "trust_basis")
_VERDICT_FIELDS = ("correct", "verifier")
# Other logs' names for a claim or a verdict. A bare `score` is hidden, and a `credit_score` is not.
_CORRECT_NAME = re.compile("^(?:is|was)?(?:correct|incorrect|wrong)$")
_VERDICT_NAME = re.compile(
    "verdict|judge|grader|^review(?:er)?(?:note|comment)s?$|" + _CORRECT_NAME.pattern
)
_TELLING_NAME = re.compile(
    "confidence|calibrated|certainty|logprob|^(?:raw)?(?:score|conf|prob|probability|probs)$|"
    + _VERDICT_NAME.pattern
)
_NOTES_NAME = re.compile("(?:note|comment)s?")


_HEADING = ("agent_id", "task_type", "decided_at")
_ASKED = re.compile(
    "(?:user)?(?:question|prompt|input|query|request|message|instruction)s?(?:text)?"
)
_SAID = re.compile(
    "(?:agent|model|final)?(?:answer|output|response|reply|completion|prediction|decision)s?(?:text)?"
)
_LONGEST_DETAIL, _DEEPEST = 48, 6

#: Text, or named parts.
Content = str | list[tuple[str, "Content"]]


@dataclass(frozen=True)
class SheetText:
    header: list[str]
    rows: list[list[str]]
    #: The log's own columns, or parts of them, that were left out.
    hidden: list[str]


def make_table(lake: Lake, config: Config, ids: Sequence[str], show_claim: bool) -> SheetText:
    """Return the sheet of these decisions in their order, as text."""
    wanted = pl.DataFrame({"id": ids}, {"id": pl.String}).with_row_index("place")
    decisions = look_up(lake, _DECISIONS, wanted=wanted).to_dicts()
    extras = [parse_extra(row["extra"]) for row in decisions]
    hidden: set[str] = set()
    telling, pattern = _verdict_names(config, extras), _VERDICT_NAME
    if not show_claim:
        mapped = [log.scale_column for log in load_manifest(lake).logs]
        telling, pattern = telling | _claim_names(config, mapped, decisions, extras), _TELLING_NAME
    extras = [_without(extra, "", telling, pattern, hidden) for extra in extras]
    for extra in extras:
        if isinstance(extra.get("slices"), dict):
            for name, value in extra.pop("slices").items():
                # A slice that was mapped from a column is there already.
                if _text(extra.setdefault(name, value)) != _text(value):
                    extra[f"slices.{name}"] = value
    own = (*_SHOWN, *(_CLAIM if show_claim else ()))
    columns = [(name, [_text(row[name]) for row in decisions]) for name in own]
    columns += [
        (name, [_text(extra.get(name)) for extra in extras])
        for name in dict.fromkeys(name for extra in extras for name in extra)
    ]
    columns = [(name, cells) for name, cells in columns if any(cells)]
    rows = [
        [row["id"], "", "", *(cells[index] for _, cells in columns), row_key(row["id"])]
        for index, row in enumerate(decisions)
    ]
    names = _distinct(name for name, _ in columns)
    return SheetText([ID, VERDICT, NOTES, *names, KEY], rows, sorted(hidden))


def _verdict_names(config: Config, extras: Sequence[Mapping[str, Any]]) -> set[str]:
    """Return the plain names of the columns and paths that give a verdict away."""
    names = set(_VERDICT_FIELDS)
    for source in config.sources:
        names |= {
            column
            for field, column in source.columns.items()
            if field in (*_VERDICT_FIELDS, "notes")
        }
        names |= {source.predicts or "", (source.match or "").partition("=")[2]}
    filled = {path for extra in extras for path, value in _leaves(extra, "") if value is not None}
    paths = [list(map(plain_name, path.split("."))) for path in filled]
    # Notes that were logged beside `correct` are likely to explain it.
    if any(_CORRECT_NAME.search(key) for path in paths for key in path):
        names |= {
            ".".join(path[: depth + 1])
            for path in paths
            for depth, key in enumerate(path)
            if _NOTES_NAME.fullmatch(key)
        }
    return set(map(plain_name, names)) - {""}


def _claim_names(
    config: Config,
    mapped: Iterable[str],
    decisions: Sequence[Mapping[str, Any]],
    extras: Sequence[Mapping[str, Any]],
) -> set[str]:
    """Return the plain names of the columns and paths that give a claim away."""
    names = {*_TELLING_FIELDS, *mapped}
    for source in config.sources:
        names |= {
            column
            for field, column in source.columns.items()
            if field in _TELLING_FIELDS or field.startswith(SIGNAL_PREFIX)
        }
    names |= {name for row in decisions for name in json.loads(row["signals"] or "{}")}
    # A copy of the claim may have any name. But any flag or count may equal a claim of 0 or 1.
    copies: dict[str, list[bool]] = {}
    for row, extra in zip(decisions, extras, strict=True):
        claim = row["claimed_confidence"]
        for path, value in _leaves(extra, ""):
            if value not in (None, "") and claim not in (None, 0, 100):
                copies.setdefault(path, []).append(_is_claim(value, claim))
    names |= {path for path, equal in copies.items() if all(equal)}
    return set(map(plain_name, names)) - {""}


def _members(value: object) -> list[tuple[Any, Any]] | None:
    """Return the members of a JSON object or array with their keys, or None for another value."""
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list) else None


def _leaves(value: object, path: str) -> list[tuple[str, object]]:
    """Return each plain value inside some JSON, with its dotted path."""
    if (members := _members(value)) is None:
        return [(path, value)]
    return [leaf for key, member in members for leaf in _leaves(member, f"{path}.{key}")]


def _is_claim(value: object, claim: float) -> bool:
    """Say whether a value is the claim, on either scale."""
    try:
        number = float(str(value).rstrip("% ").replace(",", "."))
    except ValueError:
        return False
    return min(abs(number - claim), abs(100 * number - claim)) < 1e-6


def _without(
    value: Any, path: str, telling: set[str], pattern: re.Pattern[str], hidden: set[str]
) -> Any:
    """Return JSON without its telling members at any depth, and add their paths to `hidden`."""
    if (members := _members(value)) is None:
        return value
    kept = {}
    for key, member in members:
        place, name = f"{path}.{key}", plain_name(str(key))
        if plain_name(place) not in telling and not pattern.search(name):
            kept[key] = _without(member, place, telling, pattern, hidden)
        elif member is not None:
            hidden.add(place[1:])
    return kept if isinstance(value, dict) else list(kept.values())


def _text(value: object) -> str:
    """Return a value as a cell's text."""
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S} UTC"
    return "" if value is None or value == {} else as_written(value)


def _distinct(names: Iterable[str]) -> list[str]:
    """Return the names, with `log_` before any that could be taken for an earlier column."""
    taken = set(map(plain_name, (ID, VERDICT, NOTES, KEY)))
    distinct = []
    for name in names:
        # The header is one line, which is how a reader finds it.
        name = " ".join(name.split())
        while (plain_name(name) or name) in taken:
            name = f"log_{name}"
        taken.add(plain_name(name) or name)
        distinct.append(name)
    return distinct


@dataclass(frozen=True)
class Card:
    id: str
    heading: list[str]
    #: What was asked and other long text, what the agent said, and the short columns.
    context: list[tuple[str, Content]]
    said: list[tuple[str, Content]]
    details: list[tuple[str, Content]]


def make_cards(lake: Lake, config: Config, ids: Sequence[str]) -> list[Card]:
    """Return a card for each decision, with just what a sheet would show of it."""
    if not ids:
        return []
    table, cards = make_table(lake, config, ids, show_claim=False), []
    for row in table.rows:
        cells = {
            name: cell for name, cell in zip(table.header[3:-1], row[3:-1], strict=True) if cell
        }
        card = Card(
            row[0], [_shown(cells.pop(name)) for name in _HEADING if name in cells], [], [], []
        )
        for name in sorted(cells, key=lambda name: not _ASKED.fullmatch(plain_name(name))):
            cell, plain = cells[name], plain_name(name)
            is_read = _ASKED.fullmatch(plain) or len(cell) > _LONGEST_DETAIL or "\n" in cell
            part = (
                card.said if _SAID.fullmatch(plain) else card.context if is_read else card.details
            )
            part.append((_shown(name), _content(cell)))
        cards.append(card)
    return cards


def _shown(text: str) -> str:
    """Return text with the characters spelled out that would hide or reorder it."""
    text = printable(text.replace("\r\n", "\n").expandtabs(4), keep_lines=True)
    return text.encode("utf-8", "backslashreplace").decode()


def _content(cell: str) -> Content:
    """Return a cell's text, or its parts if it holds a JSON object or array."""
    try:
        if cell[0] in "[{":
            # Numbers stay as they were written.
            return _parts(json.loads(cell, parse_int=str, parse_float=str), _DEEPEST)
    except (ValueError, RecursionError):
        pass
    return _shown(cell)


def _parts(value: Any, depth: int) -> Content:
    """Return JSON as named parts. The turns of a conversation are named by who speaks."""
    if not value or not depth or not isinstance(value, dict | list):
        return _shown(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    if isinstance(value, dict):
        members = list(value.items())
    elif all(isinstance(turn, dict) and turn.keys() == {"role", "content"} for turn in value):
        members = [(turn["role"], turn["content"]) for turn in value]
    else:
        members = list(enumerate(value, 1))
    return [(_shown(str(name)), _parts(member, depth - 1)) for name, member in members]
