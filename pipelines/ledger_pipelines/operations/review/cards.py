"""Lays out a decision's columns for reading on the grading page."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ledger_pipelines.config import Config
from ledger_pipelines.ingest.read.binding import plain_name
from ledger_pipelines.operations.review.columns import make_table
from ledger_pipelines.store import Lake
from ledger_pipelines.text import printable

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
