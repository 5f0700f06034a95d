"""What every tool's export comes down to, spans and grades, and how its values are looked up."""

import math
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec

from ledger_pipelines.ingest.read.formats.json_text import parse_python_literal
from ledger_pipelines.ingest.rows import Row

Record = Mapping[str, Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_REPR = 100_000


class Span(NamedTuple):
    """A step of a trace. It is a decision if it carries a claim."""

    #: Where a whole trace is one decision, its spans share this.
    decision_id: str | None
    span_id: str | None
    name: str | None
    started_at: object
    #: What the source's `columns` are looked up in.
    record: Record
    #: Among spans with one decision id, the lowest that has a claim speaks for them.
    depth: int = 0
    #: A second name by which a grade may point at it.
    alias: str | None = None
    #: The agent, where the tool has a convention for it.
    agent_id: str | None = None
    #: What the agent is called, where `agent_id` may be made anew for each run.
    agent_name: str | None = None
    #: The decision id of the span that it is a step of.
    parent: str | None = None
    #: Further fields that the tool has a convention for. The source's own settings come first.
    defaults: Record | None = None


class Grade(NamedTuple):
    """A score, annotation, assessment or evaluation. It is a verdict if the config says so."""

    name: str | None
    #: The decision id or alias that it points at.
    target: str | None
    given_at: object
    record: Record
    #: A number, as such or as text, or a boolean.
    value: object = None
    label: str | None = None
    id: str | None = None
    by_person: bool = False
    reviewer_id: str | None = None
    notes: str | None = None
    #: The alias to use when `target` turns out to be a span that is no decision.
    fallback: str | None = None
    #: It errored, was overridden, or states an expectation.
    withdrawn: bool = False


#: A line's number, and what was read on it. A `Row` is a record that cannot be read.
Item = tuple[int, Span | Grade | Row]


class Unreadable(Exception):
    """A record is not of this tool's making. The message says what it lacks."""


def unpack(value: object) -> object:
    """Return the object or list that text holds as JSON or in pandas' way, or else the value."""
    if not isinstance(value, str) or not value.startswith(("{", "[")):
        return value
    try:
        return msgspec.json.decode(value)
    except (ValueError, RecursionError):
        parsed = parse_python_literal(value) if len(value) <= _LONGEST_REPR else None
    return value if parsed is None else parsed


def find(record: object, path: str) -> Any:
    """Return the value at a dotted path, or None if it is absent or blank. Keys may hold dots."""
    record = unpack(record)
    if not isinstance(record, Mapping):
        return None
    if path in record:
        value = record[path]
        return None if value == "" or (isinstance(value, float) and math.isnan(value)) else value
    dot = path.find(".")
    while dot >= 0:
        if (head := path[:dot]) in record:
            value = find(record[head], path[dot + 1 :])
            if value is not None:
                return value
        dot = path.find(".", dot + 1)
    return None


def text(record: object, *paths: str) -> str | None:
    """Return the value at the first of these paths that has one, as text."""
    for path in paths:
        if (value := find(record, path)) is not None:
            return str(value)
    return None


def paths_in(record: Record, depth: int = 3) -> Iterator[str]:
    """Yield the paths that have a value, to show a user who named a wrong one."""
    for key, value in record.items():
        inner = unpack(value)
        if isinstance(inner, Mapping) and depth > 1:
            yield from (f"{key}.{path}" for path in paths_in(inner, depth - 1))
        elif find(record, str(key)) is not None:
            yield str(key)


def parse_time(value: object) -> object:
    """Return a time, in UTC if it names no zone. What is no time is left for validation."""
    try:
        # Langfuse's CSV keeps the quote marks of a JSON date.
        written = value.strip('"') if isinstance(value, str) else value
        if isinstance(written, str):
            written = int(written) if written.isdigit() else datetime.fromisoformat(written)
        if isinstance(written, datetime):
            return written.replace(tzinfo=written.tzinfo or UTC)
        if isinstance(written, int | float) and written >= 1e11:
            # Milliseconds, microseconds or nanoseconds: their ranges do not meet in this era.
            nanoseconds = written * (10**6 if written < 1e14 else 10**3 if written < 1e17 else 1)
            return _EPOCH + timedelta(microseconds=nanoseconds // 1000)
    except (ValueError, OverflowError):
        pass
    return value


def nest_signals(cells: dict[str, object]) -> dict[str, object]:
    """Return the cells with those named `signals.NAME` gathered into the object `signals`."""
    single = [name for name in cells if name.startswith("signals.")]
    if single:
        logged = unpack(cells.get("signals"))
        named = {name.removeprefix("signals."): cells.pop(name) for name in single}
        cells["signals"] = {**logged, **named} if isinstance(logged, Mapping) else named
    return cells
