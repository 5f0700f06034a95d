"""OpenTelemetry's OTLP/JSON: spans, and evaluation results as span events or log records."""

import base64
from collections.abc import Iterator
from typing import Any

import msgspec

from ledger_pipelines.ingest.read.tools.records import (
    Grade,
    Record,
    Span,
    Unreadable,
    find,
    parse_time,
    text,
)

_EVALUATION = "gen_ai.evaluation.result"


class _Message(msgspec.Struct, rename="camel"):
    """Unknown fields are ignored, as the protocol asks."""


class _Attribute(_Message):
    key: str = ""
    value: Any = None


class _Attributed(_Message):
    attributes: list[_Attribute] = msgspec.field(default_factory=list)

    def values(self) -> dict[str, object]:
        """Return the attributes by name."""
        return {attribute.key: _value(attribute.value) for attribute in self.attributes}


class _Event(_Attributed):
    name: str = ""
    time_unix_nano: int | str = 0


class _Entry(_Event):
    """A span or a log record."""

    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str = ""
    start_time_unix_nano: int | str = 0
    observed_time_unix_nano: int | str = 0
    event_name: str = ""
    events: list[_Event] = msgspec.field(default_factory=list)


class _Scope(_Message):
    spans: list[_Entry] = msgspec.field(default_factory=list)
    log_records: list[_Entry] = msgspec.field(default_factory=list)


class _Resource(_Message):
    resource: _Attributed | None = None
    scope_spans: list[_Scope] = msgspec.field(default_factory=list)
    scope_logs: list[_Scope] = msgspec.field(default_factory=list)


class _Export(_Message):
    resource_spans: list[_Resource] = msgspec.field(default_factory=list)
    resource_logs: list[_Resource] = msgspec.field(default_factory=list)


def parse(record: Record, span_name: str | None) -> Iterator[Span | Grade]:
    """Yield the spans and grades of one exported message."""
    if record and not record.keys() & {"resourceSpans", "resourceLogs", "resourceMetrics"}:
        raise Unreadable("an OTLP/JSON batch has `resourceSpans` or `resourceLogs`")
    try:
        export = msgspec.convert(record, _Export)
    except msgspec.ValidationError as error:
        raise Unreadable(f"the batch is not valid OTLP/JSON: {error}") from None
    for resource in (*export.resource_spans, *export.resource_logs):
        shared = resource.resource.values() if resource.resource else {}
        for scope in (*resource.scope_spans, *resource.scope_logs):
            for span in scope.spans:
                yield from _span_and_events(span, shared)
            for log in scope.log_records:
                values = shared | log.values()
                # Before log records had a field for it, the name was an attribute.
                if _EVALUATION in (log.event_name, values.get("event.name")):
                    at = _time(log.time_unix_nano) or _time(log.observed_time_unix_nano)
                    yield _grade(values, _span_key(log.trace_id, log.span_id), at)


def _span_and_events(span: _Entry, shared: Record) -> Iterator[Span | Grade]:
    """Yield a span, and then a grade for each of its evaluation events."""
    key = _span_key(span.trace_id, span.span_id)
    values = {"name": span.name, **shared, **span.values()}
    yield Span(
        decision_id=key,
        span_id=key,
        name=span.name,
        started_at=_time(span.start_time_unix_nano),
        record=values,
        alias=text(values, "gen_ai.response.id"),
        agent_id=_agent(values, "gen_ai.agent.id", "gen_ai.agent.name"),
        agent_name=_agent(values, "gen_ai.agent.name"),
        parent=_span_key(span.trace_id, span.parent_span_id),
    )
    for event in span.events:
        if event.name == _EVALUATION:
            yield _grade({**shared, **event.values()}, key, _time(event.time_unix_nano))


def _agent(values: Record, *paths: str) -> str | None:
    """Return the agent at the first of these paths that has one, with its version."""
    agent, version = text(values, *paths), text(values, "gen_ai.agent.version")
    return f"{agent}@{version}" if agent and version else agent


def _grade(values: Record, span_key: str | None, given_at: object) -> Grade:
    """Return an evaluation's attributes as a grade."""
    response_id = text(values, "gen_ai.response.id")
    return Grade(
        name=text(values, "gen_ai.evaluation.name"),
        target=span_key or response_id,
        fallback=response_id,
        given_at=given_at,
        record=values,
        value=find(values, "gen_ai.evaluation.score.value"),
        label=text(values, "gen_ai.evaluation.score.label"),
        notes=text(values, "gen_ai.evaluation.explanation"),
        withdrawn=find(values, "error.type") is not None,
    )


def _span_key(trace_id: str, span_id: str) -> str | None:
    """Return a span's decision id, or None if its id is not set."""
    span_id = _hex(span_id)
    return f"{_hex(trace_id)}-{span_id}" if span_id.strip("0") else None


def _hex(written: str) -> str:
    """Return an id in hex, as the protocol asks. Protobuf's own JSON printer writes base64."""
    try:
        return base64.b64decode(written).hex() if written.endswith("=") else written.lower()
    except ValueError:
        return written


def _time(nanoseconds: int | str) -> object:
    """Return a time, or None for the zero that means it is not set."""
    return None if nanoseconds in (0, "0", "") else parse_time(nanoseconds)


def _value(tagged: object) -> object:
    """Return the content of an AnyValue."""
    match tagged:
        case {"intValue": str(digits)} if (
            len(digits) <= 20 and digits.removeprefix("-").isdecimal()
        ):
            return int(digits)
        case {"arrayValue": {"values": list(items)}}:
            return [_value(item) for item in items]
        case {"arrayValue": _}:
            return []
        case {"kvlistValue": {"values": list(pairs)}}:
            return {str(find(pair, "key")): _value(find(pair, "value")) for pair in pairs}
        case dict():
            tags = ("stringValue", "doubleValue", "intValue", "boolValue")
            return next((tagged[tag] for tag in tags if tag in tagged), None)
    return None
