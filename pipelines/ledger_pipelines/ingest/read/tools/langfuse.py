"""Langfuse's scheduled exports (snake_case) and what its UI and API give (camelCase)."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from functools import lru_cache

from ledger_pipelines.ingest.read.tools.records import (
    Grade,
    Record,
    Span,
    Unreadable,
    find,
    parse_time,
    text,
)

_TRACE, _ROOT, _CHILD = range(3)
_LISTS = ("data", "observations", "scores")


def parse(record: Record, span_name: str | None) -> Iterator[Span | Grade]:
    """Yield a record's score, observation or trace.

    A decision is a trace, or an observation of `span_name`.
    """
    record = {**record, **{_snake_case(key): value for key, value in record.items()}}
    if "id" not in record and any(isinstance(record.get(k), list) for k in _LISTS):
        yield from _nested(record, ("trace", *_LISTS), span_name)
        return
    own_id, trace_id, name = (text(record, key) for key in ("id", "trace_id", "name"))
    if "data_type" in record or {"source", "value"} <= record.keys():
        yield _score(record, bool(span_name))
    elif "start_time" in record and "trace_id" in record:
        is_root = str(record.get("is_root_observation")).lower() in ("true", "1")
        yield Span(
            decision_id=own_id if span_name else trace_id,
            span_id=own_id,
            name=name,
            started_at=parse_time(record["start_time"]),
            record=record,
            depth=_CHILD if text(record, "parent_observation_id") and not is_root else _ROOT,
            alias=trace_id if span_name else None,
        )
    elif "timestamp" in record and "id" in record:
        # Its root observation has the same name, and would be a second decision.
        name = None if span_name else name
        yield Span(own_id, None, name, parse_time(record["timestamp"]), record, _TRACE)
        yield from _nested(record, ("observations", "scores"), span_name)
    elif not {"version", "files"} <= record.keys():  # a run's manifest, which holds no rows
        raise Unreadable(
            "a Langfuse row has `data_type` (a score), `start_time` and `trace_id` (an "
            "observation), or `id` and `timestamp` (a trace)"
        )


def _nested(record: Record, keys: tuple[str, ...], span_name: str | None) -> Iterator[Span | Grade]:
    """Yield what a page of the API or a single trace holds. Lists of bare ids are passed over."""
    for key in keys:
        held = record.get(key)
        for inner in held if isinstance(held, list) else [held]:
            if isinstance(inner, Mapping):
                yield from parse(inner, span_name)


def _score(record: Record, by_observation: bool) -> Grade:
    """Return a score's record as a grade."""
    kind, value, label = text(record, "data_type"), find(record, "value"), None
    if kind == "BOOLEAN":
        value = {"1": True, "1.0": True, "0": False, "0.0": False}.get(str(value), value)
    elif kind != "NUMERIC" and (text(record, "string_value") or kind in ("CATEGORICAL", "TEXT")):
        # Beside `string_value`, a category's value is its index, or 0 where it has none.
        is_label = isinstance(value, str) and "string_value" not in record
        label, value = text(record, "value" if is_label else "string_value"), None
    if kind := text(record, "subject.kind"):
        record = {**record, f"{kind}_id": text(record, "subject.id")}
    targets = ("trace_id", "subject.traceId", "subject.trace_id", "session_id", "dataset_run_id")
    if "project_id" in record and not record.keys() & {"subject", *targets}:
        raise Unreadable("a score must say what it grades; ask the API for `fields=subject`")
    return Grade(
        name=text(record, "name"),
        target=text(record, *["observation_id"] * by_observation, *targets, "subject.id"),
        given_at=_given_at(record),
        record=record,
        value=value,
        label=label,
        id=text(record, "id"),
        by_person=text(record, "source") == "ANNOTATION",
        reviewer_id=text(record, "author_user_id", "author_user_name"),
        notes=text(record, "comment"),
    )


def _given_at(record: Record) -> object:
    """Return when a score was given or last edited. An edit keeps the score's `timestamp`."""
    given, created, updated = (
        parse_time(find(record, key)) for key in ("timestamp", "created_at", "updated_at")
    )
    written = created or given
    if isinstance(updated, datetime) and isinstance(written, datetime):
        return updated if updated - written > timedelta(seconds=1) else given
    return given


@lru_cache(maxsize=1024)
def _snake_case(key: str) -> str:
    """Return a camelCase key in snake_case."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()
