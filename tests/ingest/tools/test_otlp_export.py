import base64
import json
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import set_span_in_context

EVALUATION = "gen_ai.evaluation.result"
START = int(datetime(2026, 3, 20, tzinfo=UTC).timestamp()) * 10**9
LATER = START + 5 * 10**9


def result(name="correctness", **values):
    names = {"value": "gen_ai.evaluation.score.value", "label": "gen_ai.evaluation.score.label"}
    return {"gen_ai.evaluation.name": name} | {names.get(k, k): v for k, v in values.items()}


def as_json(message, spell=str.lower):
    """Protobuf's JSON, with the protocol's departure from it: ids in hex. None leaves base64."""

    def with_hex_ids(fields):
        ids = fields.keys() & {"traceId", "spanId", "parentSpanId"} if spell else ()
        return fields | {key: spell(base64.b64decode(fields[key]).hex()) for key in ids}

    printed = json.dumps(MessageToDict(message, use_integers_for_enums=True))
    return json.loads(printed, object_hook=with_hex_ids)


@pytest.fixture(scope="module")
def telemetry():
    """The real SDK's spans and log records, kept in memory."""
    resource = Resource({"gen_ai.agent.name": "reader", "gen_ai.agent.version": "2"})
    spans, logs = InMemorySpanExporter(), InMemoryLogRecordExporter()
    tracing, logging = TracerProvider(resource=resource), LoggerProvider(resource=resource)
    tracing.add_span_processor(SimpleSpanProcessor(spans))
    logging.add_log_record_processor(SimpleLogRecordProcessor(logs))
    tracer, logger = tracing.get_tracer("test"), logging.get_logger("test")

    def span(claim, event=None, **attributes):
        attributes |= {"app.task": "totals", "app.tags": ["ocr"]}
        attributes |= {} if claim is None else {"app.confidence": claim}
        made = tracer.start_span("extract", start_time=START, attributes=attributes)
        if event:
            made.add_event(EVALUATION, event, LATER)
        made.end(LATER)
        return set_span_in_context(made)

    def log(context, attributes):
        logger.emit(event_name=EVALUATION, timestamp=LATER, context=context, attributes=attributes)

    span(0, result(value=0))
    log(span(0.5, result(value=0.9)), result("review", label="fail"))
    span(0.6, **{"gen_ai.response.id": "r1"})
    log(None, result(value=1, **{"gen_ai.response.id": "r1"}))
    span(0.7, **{"gen_ai.response.id": "r2"})
    log(span(None), result(value=0.2, **{"gen_ai.response.id": "r2"}))  # in the judge's own span
    span(0.8, result(value=0.0, **{"error.type": "timeout"}))
    span(0.9, result("fluency", value=4.0))
    logger.emit(body="an ordinary line")
    return encode_spans(spans.get_finished_spans()), encode_logs(logs.get_finished_logs())


EXPECTED = [
    (0, False, "downstream"),
    (50, False, "human"),
    (60, True, "downstream"),
    (70, False, "downstream"),
    (80, None, None),
    (90, None, None),
]


@pytest.mark.parametrize("spell", [str.upper, None])
def test_what_the_sdk_produces(exports, telemetry, spell):
    exports.write("otel/traces.json", as_json(telemetry[0]))
    exports.write("otel/logs.json", as_json(telemetry[1], spell))
    columns = exports.source("otlp").columns | {"evidence_sources": "app.tags"}
    report = exports.read("otlp", columns=columns)
    assert exports.verdicts() == EXPECTED
    stored = exports.stored("decisions", "distinct agent_id, task_type, evidence_sources")
    assert stored == [("reader@2", "totals", '["ocr"]')]
    lags = exports.table("verdicts", date(2026, 3, 31))["resolution_lag_sec"]
    assert set(lags.drop_nulls()) == {5}
    assert any("no decisions: 1; other scores ('fluency'): 1" in note for note in report.notes)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_verdict_finds_a_span_whose_file_is_gone_or_yet_to_come(exports, telemetry, order):
    for index in order:
        exports.write("otel/data.json", as_json(telemetry[index]))
        exports.read("otlp")
    assert exports.verdicts()[:3] == EXPECTED[:3]


def test_rotation_and_a_half_written_line(exports, telemetry):
    path = exports.write("otel/data.json", *map(as_json, telemetry))
    whole = path.read_text()
    path.write_text(whole[:-50])
    exports.read("otlp")
    path.write_text(whole)
    path.rename(path.with_name("data-2026-03-21T00-00-00.000.json"))
    exports.write("otel/data.json", as_json(telemetry[0]))
    exports.read("otlp")
    assert exports.verdicts() == EXPECTED
    assert exports.stored("outcomes", "count(*)") == [(5,)]
    assert exports.stored("rejected", "reason") == []


def test_a_bad_batch_costs_only_itself(exports, telemetry):
    path = exports.write("otel/data.json", {"resourceSpans": [{"scopeSpans": 3}]}, {"name": "x"})
    path.write_text(path.read_text() + json.dumps(as_json(telemetry[0]) | {"later": 1}) + "\n")
    exports.read("otlp")
    assert exports.stored("rejected", "line") == [(1,), (2,)]
    assert exports.stored("decisions", "count(*)") == [(6,)]


def test_one_indented_batch(exports, telemetry):
    exports.write("otel/data.json").write_text(json.dumps(as_json(telemetry[0]), indent=2))
    assert exports.read("otlp").files[0].stored == 8


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"verdicts": {"fluency": {}}}, 'the score "fluency" holds numbers such as 4'),
        ({"verdicts": {}}, "it has 'correctness', 'fluency'"),
        ({"columns": {"claimed_confidence": "app.confidense"}}, "nearest are app.confidence"),
        ({"columns": {}}, "the source maps no claimed_confidence"),
        ({"columns": {"claimed_confidence": "app.confidence", "task_type": "task"}}, "app.task"),
        ({"columns": {"correct": "x"}}, "`verdicts` names the scores"),
        ({"span_name": "answer"}, "none of its 7 spans is named 'answer'"),
    ],
)
def test_a_wrong_recipe_is_refused_and_stores_nothing(exports, telemetry, changes, message):
    exports.write("otel/data.json", as_json(telemetry[0]))
    assert message in exports.refusal("otlp", **changes)
    assert exports.stored("decisions", "id") == []


@pytest.mark.parametrize("framed", [True, False])
def test_zstd_as_the_collector_writes_it(exports, telemetry, framed):
    messages = [json.dumps(as_json(message)).encode() for message in telemetry]
    if framed:
        packed = [pa.compress(message, "zstd", asbytes=True) for message in messages]
        content = b"".join(len(one).to_bytes(4, "big") + one for one in packed)
        content += content[:20]  # The next message is half written.
    else:
        content = pa.compress(b"\n".join(messages), "zstd", asbytes=True)
    exports.write("otel/data.json.zst").write_bytes(content)
    exports.read("otlp")
    assert exports.stored("decisions", "count(*)") == [(6,)]
    assert exports.stored("outcomes", "count(*)") == [(5,)]


def batch(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def plain_span(trace, own, values, parent="", second=0, event=None):
    def attributes(values):
        return [{"key": key, "value": {"stringValue": str(v)}} for key, v in values.items()]

    ids = {"traceId": f"{trace:032x}", "spanId": own, "parentSpanId": parent}
    events = [{"name": EVALUATION, "timeUnixNano": LATER, "attributes": attributes(event or {})}]
    started = {"startTimeUnixNano": START + second * 10**9}
    return ids | started | {"attributes": attributes(values), "events": events if event else []}


CLAIM = {"app.confidence": 0.9, "app.task": "totals", "gen_ai.agent.name": "reader"}


@pytest.mark.parametrize("response", [{}, {"gen_ai.response.id": "r"}])
def test_a_verdict_on_a_step_grades_the_nearest_claim_above_it(exports, response):
    spans = [plain_span(1, "a1", CLAIM), plain_span(1, "a2", CLAIM, "a1")]
    spans.append(plain_span(1, "a3", {}, "a2"))
    spans.append(plain_span(1, "a4", response, "a3", event=result(value=0, **response)))
    exports.write("otel/data.json", batch(*spans))
    exports.read("otlp")
    assert exports.stored("outcomes", "decision_id[-2:], correct") == [("a2", False)]


@pytest.mark.parametrize(
    ("agent_of", "agents"), [(lambda n: n, 1), (lambda n: n // 3, 1), (lambda n: n % 6, 6)]
)
def test_ids_made_for_each_run_are_one_agent(exports, agent_of, agents):
    values = [CLAIM | {"gen_ai.agent.id": f"id-{agent_of(n)}"} for n in range(18)]
    spans = [plain_span(n + 1, "a1", one, second=n) for n, one in enumerate(values)]
    exports.write("otel/data.json", batch(*spans))
    exports.read("otlp")
    assert len(exports.stored("decisions", "distinct agent_id")) == agents


@pytest.mark.parametrize("order", ["span verdict", "verdict span", "both"])
def test_the_response_id_decides_when_the_evaluators_span_is_absent(exports, order):
    response = {"gen_ai.response.id": "r"}
    [event] = plain_span(2, "b2", {}, event=result(value=1, **response))["events"]
    record = event | {"eventName": EVALUATION, "traceId": f"{2:032x}", "spanId": "b2"}
    files = {
        "span": batch(plain_span(1, "a1", CLAIM | response)),
        "verdict": {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]},
    }
    for night in order.split():
        for name in files.keys() & {night} or files:
            exports.write(f"otel/{name}.json", files[name])
        exports.read("otlp")
    assert exports.verdicts() == [(90, True, "downstream")]
