"""A lake that read its files under other mappings equals one that reads them under today's."""

import json

import pytest

from ledger_pipelines.store import ledger

MAPPINGS = [
    {"columns": {"agent_version": "model", "item_id": "doc", "slices.team": "team"}},
    {"columns": {"agent_id": "model", "claimed_confidence": "p"}},
    {"timezone": "Asia/Tokyo", "id_prefix": "eu-", "set": {"verifier": "human"}},
    {"wrong": ["yes"], "correct": ["no"]},
    {},
]


def rows_of(numbers, without=()):
    rows = [
        {"id": n, "agent_id": "a", "claimed_confidence": 60 + n, "correct": "yes" if n else "no"}
        | {"decided_at": f"2026-03-0{n + 1} 10:00", "reviewer_id": "r", "p": 90 - n}
        | {"model": f"m{n % 2}", "doc": n // 2, "team": "x"}
        for n in numbers
    ]
    return [{key: value for key, value in row.items() if key not in without} for row in rows]


def write(project, numbers, without):
    project.write("d.csv", rows_of(numbers, without))
    verdicts = [project.outcome(n, "yes", resolved_at="2026-03-20 10:00") for n in numbers]
    project.write("o.csv", [row | {"reviewer_id": "r"} for row in verdicts])


@pytest.mark.parametrize("without", [("correct",), (), ("id",), ("id", "decided_at")])
def test_each_new_mapping_applies_to_the_stored_rows(project, new_project, without):
    write(project, range(3), without)
    project.read("d.csv", "o.csv")
    for step, keys in enumerate(MAPPINGS):
        fresh = new_project(str(step))
        for each in (project, fresh):
            write(each, range(3 + step // 2), without)
            assert not any(file.refusal for file in each.read("d.csv", "o.csv", **keys).files)
        for table in ("decisions", "outcomes"):
            assert project.records(table) == fresh.records(table), keys
        counts = [
            [s.stored_count for s in ledger.snapshot(p.lake).sources] for p in (project, fresh)
        ]
        assert counts[0] == counts[1]
    assert ledger.verify(project.lake) == []


@pytest.mark.parametrize("without", [("correct",), (), ("id",)])
def test_rows_that_have_left_the_file_keep_their_mapping(project, without):
    for numbers in (range(3), range(2, 4)):
        write(project, numbers, without)
        project.read("d.csv", "o.csv")
    project.read("d.csv", "o.csv", columns={"agent_id": "model"}, set={"verifier": "human"})
    agents = project.column("select agent_id from decisions order by decided_at")
    assert agents == ["a", "a", "m0", "m1"]
    verifiers = "select verifier from outcomes where source_file = 'o.csv' order by decision_id"
    assert project.column(verifiers) == ["downstream", "downstream", "human", "human"]


def test_a_mapping_that_reads_no_row_changes_nothing_and_the_next_one_applies(project):
    project.write("d.csv", rows_of(range(3)))
    project.read("d.csv")
    assert project.read("d.csv", columns={"claimed_confidence": "team"}).files[0].refusal
    assert [claim for _, claim, _ in project.verdicts()] == [60, 61, 62]
    project.read("d.csv", columns={"claimed_confidence": "p"})
    assert [claim for _, claim, _ in project.verdicts()] == [88, 89, 90]


def test_a_file_read_as_decisions_and_then_as_outcomes_gives_both(project):
    project.write("f.csv", [project.decision(1) | project.outcome(1, ok=0, correct=None)])
    project.write("f.csv", (project.folder / "f.csv").read_text().replace("correct", "x"))
    project.read("f.csv")
    project.read(outcomes="f.csv", columns={"correct": "ok"})
    assert project.verdicts() == [("a", 80, False)]


def test_a_reviewer_id_makes_no_person_until_the_source_says_so(project):
    project.write("o.csv", [project.outcome(1, reviewer_id="gpt-judge")])
    [note] = project.read(outcomes="o.csv").notes
    assert "--set verifier=human" in note
    assert project.column("select verifier from outcomes") == ["downstream"]
    assert "--set" not in " ".join(project.read(outcomes="o.csv", set={"verifier": "human"}).notes)
    assert project.column("select verifier from outcomes") == ["human"]


def test_verdicts_that_an_earlier_release_took_for_peoples_are_read_again(project):
    project.write("o.csv", [project.outcome(1, reviewer_id="gpt-judge")])
    project.read(outcomes="o.csv", set={"verifier": "human"})
    path = project.lake.root / "ledger/manifest.json"
    manifest = json.loads(path.read_text())
    del manifest["logs"][0]["mapping"]
    path.write_text(json.dumps(manifest))
    project.read(outcomes="o.csv")
    assert project.column("select verifier from outcomes") == ["downstream"]


def test_an_overwritten_file_is_a_new_record_also_when_only_its_verdicts_differ(project):
    def night(*verdicts):
        rows = "".join(f"q{n},a,90,{right}\n" for n, right in enumerate(verdicts))
        project.write("e.csv", f"id,agent_id,claimed_confidence,correct\n{rows}")
        return "its own chance of a false certificate" in " ".join(project.read("e.csv").notes)

    assert [night(0, ""), night(0, 1, 0), night(1, 0, 1)] == [False, False, True]
    assert project.column("select correct from outcomes order by 1") == [False, True, True]
