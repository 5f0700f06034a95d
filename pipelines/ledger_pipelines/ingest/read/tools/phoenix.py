"""Arize Phoenix's frames of spans and of span annotations, as pandas saves them."""

from collections.abc import Iterator

from ledger_pipelines.ingest.read.tools.records import (
    Grade,
    Record,
    Span,
    Unreadable,
    find,
    parse_time,
    text,
)


def parse(record: Record, span_name: str | None) -> Iterator[Span | Grade]:
    """Yield a row's span, its annotation, or both."""
    if not record.keys() & {"span_id", "context.span_id", "context"}:
        raise Unreadable(
            "a Phoenix row has `span_id` or `context.span_id`. That is the frame's index, so "
            "save the frame with its index, or call `reset_index()` first"
        )
    span_id = text(record, "context.span_id", "span_id")
    if "annotation_name" in record or "annotator_kind" in record:
        yield Grade(
            name=text(record, "annotation_name", "name"),
            target=span_id,
            given_at=parse_time(find(record, "updated_at") or find(record, "created_at")),
            record=record,
            value=find(record, "result.score"),
            label=text(record, "result.label"),
            id=text(record, "id"),
            by_person=text(record, "annotator_kind") == "HUMAN",
            reviewer_id=text(record, "user_id"),
            notes=text(record, "result.explanation"),
        )
    # A frame that joins annotations to their spans holds both on one row.
    if "start_time" in record or not record.keys() & {"annotation_name", "annotator_kind"}:
        yield Span(
            decision_id=span_id,
            span_id=span_id,
            name=text(record, "name"),
            started_at=parse_time(find(record, "start_time")),
            record=record,
            agent_id=text(record, "attributes.agent.name"),
        )
