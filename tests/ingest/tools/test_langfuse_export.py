import csv
import gzip
import json
import re
from datetime import date

import polars as pl
import pytest

MONDAY, TUESDAY = "2026-03-23 10:00:00.000000", "2026-03-24 10:00:00.000000"


def observation(own_id, trace="t1", claim="0.8", parent="", name="totals"):
    return {
        "id": own_id,
        "trace_id": trace,
        "parent_observation_id": parent,
        "start_time": "2026-03-23 09:00:00.963000",
        "name": name,
        "metadata": {"agent": "reader"} | ({"confidence": claim} if claim else {}),
    }


def score(own_id="s1", value=1, **changes):
    return {
        "id": own_id,
        "timestamp": MONDAY,
        "created_at": MONDAY,
        "updated_at": MONDAY,
        "trace_id": "t1",
        "observation_id": None,
        "name": "correctness",
        "value": value,
        "string_value": None,
        "source": "EVAL",
        "data_type": "BOOLEAN",
    } | changes


def save(path, records):
    """As the scheduled export does; `.ui` stands for a CSV from the UI."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pl.DataFrame(records).write_parquet(path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(records))
    elif path.suffix == ".gz":
        path.write_bytes(gzip.compress("".join(json.dumps(r) + "\n" for r in records).encode()))
    else:
        ui = path.suffix == ".ui"
        with path.with_suffix(".csv").open("w", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_ALL)
            writer.writerow(
                re.sub("_(.)", lambda m: m[1].upper(), k) if ui else k for k in records[0]
            )
            writer.writerows([cell(value, ui) for value in r.values()] for r in records)


def cell(value, ui):
    if ui and str(value).startswith("2026"):
        return json.dumps(value[:23].replace(" ", "T") + "Z")
    return json.dumps(value) if isinstance(value, dict) else value


@pytest.mark.parametrize("suffix", ["jsonl.gz", "json", "csv", "parquet", "ui"])
def test_every_format_and_a_trace_counts_once(exports, suffix):
    root = exports.folder / "langfuse"
    inheriting = [observation(f"c{number}", parent="o1", name="step") for number in range(3)]
    observations = [*inheriting, observation("o1"), observation("o2", "t2", "0.6")]
    # A category with no config has the value 0, whatever its label.
    categorical = score("s2", 0, trace_id="t2", data_type="CATEGORICAL", string_value="correct")
    scores = [score(), score("s3", 0, source="ANNOTATION"), categorical]
    save(root / f"observations_v2/10.{suffix}", observations)
    save(root / f"observations_v2/11.{suffix}", observations[-1:])  # on the window's edge
    save(root / f"scores/10.{suffix}", scores)
    exports.write("langfuse/manifests/10.json", {"version": 1, "files": []})
    report = exports.read("langfuse", verdicts={"correctness": {"at_least": 0.5}})
    assert [file.refusal for file in report.files if file.refusal or file.quarantined] == []
    assert exports.stored("decisions", "id, task_type, epoch_ms(decided_at) % 86400000") == [
        ("t1", "totals", 32_400_963),
        ("t2", "totals", 32_400_963),
    ]
    assert exports.verdicts() == [(60, True, "downstream"), (80, False, "human")]


def test_an_edit_counts_from_when_it_was_made(exports):
    exports.write("langfuse/observations_v2/1.jsonl", observation("o1"))
    exports.write("langfuse/scores/1.jsonl", score())
    exports.read("langfuse")
    exports.write("langfuse/scores/2.jsonl", score(value=0, updated_at=TUESDAY))
    exports.read("langfuse")
    assert exports.verdicts(date(2026, 3, 23)) == [(80, True, "downstream")]
    assert exports.verdicts(date(2026, 3, 24)) == [(80, False, "downstream")]


@pytest.mark.parametrize("last", [True, False])
def test_an_edit_with_no_time_of_its_own_follows_the_order_of_the_files(exports, last):
    exports.write("langfuse/0.jsonl", observation("o1"), score(value=int(not last)))
    exports.write("langfuse/1.jsonl", score(value=int(last)))
    exports.read("langfuse")
    assert exports.verdicts() == [(80, last, "downstream")]


def test_the_older_trace_rows_beside_observations_add_no_decision(exports):
    metadata = {"agent": "reader", "confidence": "0.8"}
    trace = {"id": "t1", "timestamp": MONDAY, "name": "whole", "metadata": metadata}
    exports.write("langfuse/all.jsonl", observation("o1"), trace, score())
    exports.read("langfuse")
    assert exports.stored("decisions", "id, task_type") == [("t1", "whole")]


def test_several_claims_in_a_trace_need_a_span_name(exports):
    steps = [observation(f"o{n}", claim=f"0.{n}", parent="root") for n in (6, 7)]
    alone = observation("o8", "t2", parent="root")
    scores = [score(), score("s2", 0, observation_id="o7"), score("s3", trace_id="t2")]
    exports.write("langfuse/all.jsonl", *steps, alone, *scores)
    exports.read("langfuse", id_prefix="whole-")
    assert "span_name" in exports.stored("rejected", "reason")[0][0]
    assert exports.stored("decisions", "id") == [("whole-t2",)]
    exports.read("langfuse", span_name="totals", id_prefix="step-")
    table = exports.table("verdicts", date(2026, 3, 31)).sort("decision_id")
    assert table["decision_id", "correct"].rows()[:3] == [
        ("step-o6", None),
        ("step-o7", False),
        ("step-o8", True),
    ]


def test_a_score_may_hold_the_claim_and_the_earliest_stands(exports):
    claim = score("c", 0.7, name="confidence", data_type="NUMERIC")
    edited = claim | {"value": 1, "updated_at": TUESDAY}
    exports.write("langfuse/all.jsonl", edited, claim, observation("o1", claim=None), score())
    columns = {"claimed_confidence": "scores.confidence", "signals.own": "scores.confidence"}
    exports.read("langfuse", columns=columns, set={"agent_id": "fixed"})
    stored = exports.stored("decisions", "agent_id, claimed_confidence, signals")
    assert stored == [("fixed", 70, '{"own":0.7}')]


@pytest.mark.parametrize("shape", ["download", "api_trace", "api_pages"])
def test_one_trace_and_pages_of_the_api(exports, shape):
    trace = {"id": "t1", "timestamp": MONDAY, "name": "whole"}
    steps, scores = [observation("o1")], [score(source="ANNOTATION", authorUserName="r1")]
    documents = {
        "download": [{"trace": trace | {"scores": scores}, "observations": steps}],
        "api_trace": [trace | {"scores": scores, "observations": steps}],
        "api_pages": [
            {"data": data, "meta": {"page": 1}}
            for data in ([trace | {"scores": ["s1"]}], steps, scores, [])
        ],
    }
    for number, document in enumerate(documents[shape]):
        exports.write(f"langfuse/{number}.json").write_text(json.dumps(document, indent=2))
    assert not any(file.refusal for file in exports.read("langfuse").files)
    assert exports.stored("decisions", "id") == [("t1",)]
    assert exports.stored("outcomes", "decision_id, correct, reviewer_id") == [("t1", True, "r1")]


def test_an_author_makes_no_person_until_the_source_says_so(exports):
    exports.write("langfuse/0.jsonl", observation("o1"), score(source="API", authorUserName="bot"))
    for keys, verifier in (
        ({}, "downstream"),
        ({"verifier": "human"}, "human"),
        ({}, "downstream"),
    ):
        exports.read("langfuse", set=keys)
        assert exports.stored("outcomes", "verifier, reviewer_id") == [(verifier, "bot")]


@pytest.mark.parametrize("moved_away", [True, False])
def test_an_edit_with_no_time_of_its_own_follows_the_order_of_the_nights(exports, moved_away):
    # The names run backwards, so the order of the files cannot be what decides.
    for night, (value, versions) in enumerate([(0, 1), (1, 2), (1, 2), (0, 3)]):
        path = exports.write(f"langfuse/{9 - night}.jsonl", observation("o1"), score(value=value))
        path.write_text(path.read_text() + "\n" * night)
        exports.read("langfuse")
        stored = exports.stored("outcomes", "epoch_us(known_at), correct")
        assert (len({time for time, _ in stored}), stored[-1][1]) == (versions, bool(value))
        assert len(stored) == versions
        if moved_away:
            path.unlink()


def current_score(own_id, data_type, value, **subject):
    """As `/api/public/v3/scores` gives it."""
    fixed = {"projectId": "p", "name": "correctness", "source": "ANNOTATION", "timestamp": MONDAY}
    return (
        fixed
        | {"id": own_id, "dataType": data_type, "value": value}
        | ({"subject": subject} if subject else {})
    )


@pytest.mark.parametrize(("keys", "ids"), [({}, "t1 t2"), ({"span_name": "totals"}, "o1 o2")])
def test_the_current_scores_api(exports, keys, ids):
    scores = [
        current_score("s1", "CATEGORICAL", "correct", kind="trace", id="t1"),
        current_score("s2", "BOOLEAN", False, kind="observation", id="o2", traceId="t2"),
    ]
    exports.write("langfuse/spans.jsonl", observation("o1"), observation("o2", "t2", "0.6"))
    exports.write("langfuse/scores.json", {"data": scores, "meta": {}})
    exports.read("langfuse", **keys)
    assert exports.stored("outcomes", "id, decision_id") == list(
        zip(["s1", "s2"], ids.split(), strict=True)
    )
    assert exports.verdicts() == [(60, False, "human"), (80, True, "human")]


def test_scores_without_their_subject_are_refused_with_the_request(exports):
    exports.write("langfuse/scores.json", {"data": [current_score("s", "BOOLEAN", True)]})
    assert "fields=subject" in exports.refusal("langfuse")


def test_an_application_root_speaks_for_its_trace(exports):
    root = observation("o1", parent="outside") | {"isRootObservation": True}
    exports.write("langfuse/all.jsonl", observation("o2", claim="0.6", parent="o1"), root)
    exports.read("langfuse")
    assert exports.stored("decisions", "id, claimed_confidence") == [("t1", 80)]
