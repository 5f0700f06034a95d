"""`columns`, `set`, verifier words, id prefixes and the scale of claims."""

import json

import pytest

from ledger_pipelines.errors import UsageError
from ledger_pipelines.ingest.check import scale
from ledger_pipelines.ingest.read.tally import Claims
from ledger_pipelines.ingest.rows import Refusal


def test_columns_dotted_paths_signals_and_constants(project):
    row = {
        "key": 7,
        "agent_id": "not this one",
        "meta": {"who": {"name": "a"}, "p": 0.8},
        "at.utc": "2026-03-01",
        "signals": {"logged": 0.1},
        "signals.flat": 0.2,
    }
    project.write("d.jsonl", [row, row | {"key": 8, "meta": {"who": {"name": "a"}, "p": "high"}}])
    columns = {"id": "KEY", "agent_id": "meta.who.name", "decided_at": "at.utc"}
    columns |= {"signals.p": "meta.p"}
    project.read("d.jsonl", columns=columns, set={"task_type": "o'brien", "claimed_confidence": 75})
    [(*fields, signals, extra)] = project.sql(
        "select id, agent_id, task_type, claimed_confidence, signals, extra from decisions"
    )
    assert fields == ["7", "a", "o'brien", 75]
    assert json.loads(signals) == {"logged": 0.1, "flat": 0.2, "p": 0.8}
    assert json.loads(extra) == {"agent_id": "not this one", "meta": row["meta"]}
    assert project.column("select reason from rejected") == [
        'signals.p is not a finite number: "high"'
    ]


def test_one_mapping_serves_both_kinds_of_file(project):
    project.write("d.csv", "ref,model,claimed_confidence,decided_at\n1,m,80,2026-03-01\n")
    project.write("o.csv", "about,ok,when\n1,yes,2026-03-02\n")
    columns = {
        "id": "ref",
        "agent_id": "model",
        "decision_id": "about",
        "correct": "ok",
        "resolved_at": "when",
    }
    report = project.read(
        "d.csv", "o.csv", columns=columns, set={"verifier": "human", "task_type": "t"}
    )
    assert [file.kind for file in report.files] == ["decisions", "outcomes"]
    assert project.sql("select id, decision_id, verifier from outcomes") == [(None, "1", "human")]
    assert project.verdicts() == [("m", 80, True)]


def test_a_verdict_set_for_a_list_of_errors_grades_only_those(project):
    project.write("d.csv", [project.decision(1), project.decision(2, claimed_confidence=90)])
    project.write("o.csv", "decision_id,resolved_at\n1,2026-03-02\n")
    project.read("d.csv", "o.csv", set={"correct": "false"})
    assert project.verdicts() == [("a", 80, False), ("a", 90, None)]


@pytest.mark.parametrize("field", ["correct", "task_type", "signals.x"])
def test_a_mistyped_column_is_refused(project, field):
    project.write("d.csv", [project.decision(1, passed=1)])
    [file] = project.read("d.csv", columns={field: "pased"}).files
    assert "`pased`" in file.refusal
    assert "Did you mean 'passed'?" in file.refusal


@pytest.mark.parametrize(
    ("columns", "advice"), [({"agentid": "x"}, "`agent_id`"), ({"llm": "agent_id"}, "agent_id=llm")]
)
def test_a_mapping_of_no_field_is_a_wrong_call(project, columns, advice):
    with pytest.raises(UsageError, match=advice):
        project.read("d.csv", columns=columns)


def test_outcome_fields(project):
    project.configure(ingest={"verifiers": {"LLM judge": "downstream", "qa": "monitor"}})
    words = [None, "Human", "llm judge", "QA", "oracle"]
    rows = [project.outcome(n, verifier=word) for n, word in enumerate(words)]
    rows += [project.outcome(5, "void"), *(project.outcome(6, value) for value in (4.0, 0.5, None))]
    project.write("o.jsonl", rows)
    project.read(outcomes="o.jsonl", verifiers={"qa": "human"}, id_prefix="eu-")
    assert project.sql("select decision_id, correct, void, verifier from outcomes order by 1") == [
        ("eu-0", True, False, "downstream"),
        ("eu-1", True, False, "human"),
        ("eu-2", True, False, "downstream"),
        ("eu-3", True, False, "human"),
        ("eu-5", None, True, "downstream"),
    ]
    unknown, four, half, blank = project.column("select reason from rejected order by line")
    assert "ingest.verifiers" in unknown
    assert "not a verdict" in four
    assert "not a verdict" in half
    assert blank == "correct is missing"


def test_only_an_abstention_needs_no_claim(project):
    rows = [project.decision(n, claimed_confidence="NA", abstained=n, zone="NA") for n in (0, 1)]
    project.write("d.csv", rows)
    project.read("d.csv")
    assert project.sql(
        "select id, claimed_confidence, abstained, task_type, zone from decisions"
    ) == [("1", None, True, "default", None)]


def claims(*values):
    return Claims(sum(0 < v < 1 for v in values), sum(v > 1 for v in values), max(values))


@pytest.mark.parametrize(
    ("agents", "expected"),
    [
        ({"a": claims(0.2, 1)}, 1),
        ({"a": claims(1, 1, 0)}, 1),
        ({"a": claims(80), "b": claims(0, 1)}, 100),
        ({"a": claims(0, 0.5, 9.99, 80, 100)}, 100),
        ({"a": claims(*[0.9] * 100, 85)}, 1),
        ({"a": claims(0.9, 0.8, 85)}, None),
        ({"a": claims(*[0.9] * 30, *[90] * 70)}, None),
        ({"a": claims(*[1, 2, 3, 4, 5] * 5)}, None),
        ({"a": claims(*[6, 7, 8, 9, 10] * 5)}, None),
        ({"a": claims(*[7, 8, 9, 10, 11] * 5)}, 100),
    ],
)
def test_scale_inference(agents, expected):
    if expected:
        assert scale.infer(agents) == expected
    else:
        with pytest.raises(Refusal, match="ambiguous"):
            scale.infer(agents)


def test_two_scales_in_one_file_are_refused_by_agent(project):
    rows = [
        project.decision(1, agent_id="ones", claimed_confidence=0.8),
        project.decision(2, agent_id="hundreds"),
    ]
    project.write("d.csv", rows)
    report = project.read("d.csv")
    assert report.nothing_usable
    assert "0–1 for 'ones' and 0–100 for 'hundreds'" in report.files[0].refusal
    assert project.sql("from decisions") == []
    project.read("d.csv", scale=100)
    assert project.column("select claimed_confidence from decisions") == [80]


def test_the_scale_is_said_aloud_and_remembered(project):
    project.write("logs/1.csv", [project.decision(1)])
    [said] = project.read("logs").notes
    assert "inferred" in said
    assert "0–100" in said
    project.write("logs/2.csv", [project.decision(2, claimed_confidence=0.5)])
    report = project.read("logs")
    assert "as remembered" in report.notes[0]
    assert "line 2: claimed_confidence looks like a fraction" in report.files[1].refusal
    assert project.column("select claimed_confidence from decisions order by id") == [80]


def test_claims_beyond_the_scale_are_quarantined_and_marked_ones_keep_their_own(project):
    rows = [project.decision(n, claimed_confidence=0.29) for n in range(40)]
    rows += [project.decision(key, claimed_confidence=key) for key in (85, -0.1, "0.5%")]
    rows += [project.decision("marked", claimed_confidence=0.4, claimed_confidence_scale=100)]
    project.write("d.jsonl", rows)
    project.read("d.jsonl")
    assert project.column("select distinct claimed_confidence from decisions order by 1") == [
        0.4,
        0.5,
        29,
    ]
    assert project.column("select line from rejected") == [41, 42]


def test_files_that_each_show_their_scale_may_share_a_folder(project):
    project.write("logs/a.csv", [project.decision(n, claimed_confidence=0.8) for n in range(20)])
    project.write("logs/b.csv", [project.decision("b", agent_id="b")])
    project.read("logs")
    assert project.column("select distinct claimed_confidence from decisions") == [80]
