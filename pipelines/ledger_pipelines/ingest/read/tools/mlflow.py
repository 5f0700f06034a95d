"""MLflow's traces, as `Trace.to_json` writes them. Each trace is at most one decision."""

from collections.abc import Iterator, Mapping

import msgspec

from ledger_pipelines.ingest.read.tools.records import (
    Grade,
    Record,
    Span,
    Unreadable,
    find,
    parse_time,
    text,
    unpack,
)


def parse(record: Record, span_name: str | None) -> Iterator[Span | Grade]:
    """Yield a trace's spans and assessments. A row of `search_traces` holds it as `trace`."""
    trace = unpack(record.get("trace", record))
    info, trace_id = find(trace, "info"), text(trace, "info.trace_id")
    if not isinstance(info, Mapping) or trace_id is None:
        raise Unreadable("an MLflow trace has `info.trace_id`; write it with `Trace.to_json()`")
    started_at = parse_time(find(info, "request_time"))
    # Traces can be exported without their spans.
    for span in _objects(find(trace, "data.spans")) or [{}]:
        attributes = span.get("attributes")
        decoded = attributes.items() if isinstance(attributes, Mapping) else ()
        name = text(span, "name") or text(info, "tags.mlflow.traceName")
        yield Span(
            decision_id=trace_id,
            span_id=text(span, "span_id"),
            name=name,
            started_at=started_at,
            record={**info, "name": name, "attributes": {k: _scalar(v) for k, v in decoded}},
            depth=1 if span.get("parent_span_id") else 0,
        )
    assessments = _objects(info.get("assessments"))
    overridden = {text(assessment, "overrides") for assessment in assessments} - {None}
    for assessment in assessments:
        own_id, value = text(assessment, "assessment_id"), find(assessment, "feedback.value")
        by_person = text(assessment, "source.source_type") == "HUMAN"
        yield Grade(
            name=text(assessment, "assessment_name"),
            target=trace_id,
            given_at=parse_time(
                find(assessment, "last_update_time") or find(assessment, "create_time")
            ),
            record=assessment,
            value=value,
            label=value if isinstance(value, str) else None,
            id=own_id,
            by_person=by_person,
            reviewer_id=text(assessment, "source.source_id") if by_person else None,
            notes=text(assessment, "rationale"),
            withdrawn=assessment.get("valid") is False
            or own_id in overridden
            or find(assessment, "feedback") is None
            or find(assessment, "feedback.error") is not None,
        )


def _objects(listed: object) -> list[Record]:
    """Return the objects in a list, or none if it is not a list."""
    return (
        [item for item in listed if isinstance(item, Mapping)] if isinstance(listed, list) else []
    )


def _scalar(value: object) -> object:
    """Return an attribute's JSON text decoded. Objects stay text until a path leads into them."""
    if not isinstance(value, str) or value.startswith(("{", "[")):
        return value
    try:
        return msgspec.json.decode(value)
    except ValueError:
        return value
