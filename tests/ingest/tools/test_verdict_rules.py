from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger_pipelines.config.sources import VerdictRule
from ledger_pipelines.ingest.read.tools import langfuse, mlflow, otlp, phoenix
from ledger_pipelines.ingest.read.tools.records import Grade, Span, Unreadable, parse_time
from ledger_pipelines.ingest.read.tools.tracing import verdict
from ledger_pipelines.ingest.rows import Refusal

OWN_LABELS = {"correct": ["Good"], "wrong": ["poor"]}


def read(rule, value=None, label=None):
    return verdict(
        Grade("quality", "d", None, {}, value, label), msgspec.convert(rule, VerdictRule)
    )


@pytest.mark.parametrize(
    ("rule", "value", "label", "expected"),
    [
        ({"at_least": 4}, 4.0, None, True),
        ({"at_least": 4}, "3.9", "pass", False),
        ({"at_least": 4}, None, "pass", "pass"),
        ({"at_most": 0}, True, None, False),
        ({"at_most": 0}, 0, None, True),
        ({"at_least": 2, "at_most": 3}, 4, None, False),
        (OWN_LABELS, 0, " GOOD", True),
        (OWN_LABELS, 1, "poor", False),
        ({"correct": ["false"], "wrong": ["true"]}, True, None, False),
    ],
)
def test_rules(rule, value, label, expected):
    assert read(rule, value, label) == expected


@pytest.mark.parametrize(
    ("rule", "value", "label"),
    [(OWN_LABELS, None, "yes"), ({"at_most": 0}, None, "yes"), ({"at_least": 1}, "NaN", None)],
)
def test_what_a_rule_does_not_cover_is_no_verdict(rule, value, label):
    with pytest.raises(Unreadable, match="quality"):
        read(rule, value, label)


@pytest.mark.parametrize("value", [4.0, 0.5, 1, "0"])
def test_a_number_needs_a_rule(value):
    with pytest.raises(Refusal, match="quality"):
        read({}, value)


@pytest.mark.parametrize(
    "rule", [{"wrong": ["yes"]}, {"correct": ["a"], "wrong": ["A"]}, {"at_least": 2, "at_most": 1}]
)
def test_a_rule_that_contradicts_itself_is_a_config_error(rule):
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(rule, VerdictRule)


@pytest.mark.parametrize(
    "written",
    [
        "2026-03-20 12:00:00.598000",
        '"2026-03-20T12:00:00.598Z"',
        "2026-03-20T13:00:00.598+01:00",
        1774008000598,
        1774008000598000,
        "1774008000598000123",
    ],
)
def test_times(written):
    assert parse_time(written) == datetime(2026, 3, 20, 12, 0, 0, 598000, tzinfo=UTC)


KEYS = [
    *("id", "name", "trace", "trace_id", "span_id", "start_time", "timestamp", "updated_at"),
    *("data_type", "value", "info", "data", "spans", "assessments", "feedback", "attributes"),
    *("annotation_name", "resourceSpans", "scopeSpans", "intValue"),
]
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "{", "[1]", "²"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=8))
def test_any_record_gives_items_or_a_reason(record):
    span = {"attributes": [{"key": "k", "value": record}]}
    for parse, given_record in (
        (langfuse.parse, record),
        (phoenix.parse, record | {"span_id": "s"}),
        (mlflow.parse, {"info": record | {"trace_id": "t"}, "data": {"spans": [record]}}),
        (otlp.parse, record),
        (otlp.parse, {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}),
    ):
        try:
            assert all(isinstance(item, Span | Grade) for item in parse(given_record, None))
        except Unreadable as reason:
            assert str(reason)
