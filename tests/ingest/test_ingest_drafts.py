"""Large logs are written once, as drafts. That must store what writing them anew would."""

import pytest

from ledger_pipelines.ingest import load, writing
from ledger_pipelines.store import ledger

ROWS = 60
LAST_ROWS = {
    "clean": {},
    "repeat": {"id": "0", "zone": "z0", "claimed_confidence": 0.5},
    "conflict": {"id": "0"},
    "invalid": {"claimed_confidence": "high"},
    "overshoot": {"claimed_confidence": 85},
    "abstention": {"claimed_confidence": None, "abstained": True},
    "own scale": {"claimed_confidence": "85%"},
}


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(writing, "_ROW_GROUP", 8)
    monkeypatch.setattr(writing, "_PIECE_BYTES", 1500)


def read_logs(project, last):
    rows = [
        project.decision(n, zone=f"z{-n % 3}", claimed_confidence=0.5 + n / 200)
        for n in range(ROWS)
    ]
    project.write("d/a.jsonl", rows[:25])
    project.write("d/b.jsonl", [*rows[25:-1], rows[-1] | last])
    project.write("o.csv", [project.outcome(n, n % 2 == 0) for n in range(ROWS)])
    return [project.counts(file) for file in project.read("d", "o.csv").files]


@pytest.mark.parametrize("case", LAST_ROWS)
def test_drafts_store_what_writing_anew_stores(new_project, small_pieces, monkeypatch, case):
    anew, drafted = new_project("anew"), new_project("drafted")
    expected = read_logs(anew, LAST_ROWS[case])
    monkeypatch.setattr(writing, "_SMALLEST_DRAFT", 1)
    if case in ("clean", "abstention", "own scale"):
        monkeypatch.delattr(load, "_write_anew")
    assert read_logs(drafted, LAST_ROWS[case]) == expected
    for table in ("decisions", "outcomes"):
        query = f"select * replace (left(batch, 6) as batch) from {table} order by all"
        assert drafted.sql(query) == anew.sql(query)
    assert drafted.sql("from rejected") == anew.sql("from rejected")
    assert drafted.column("select claimed_confidence from decisions where id = '2'") == [51]
    assert len(ledger.snapshot(drafted.lake).decisions) > 1
    assert ledger.verify(drafted.lake) == []


def test_a_remembered_scale_outranks_a_drafts(project, monkeypatch):
    monkeypatch.setattr(writing, "_SMALLEST_DRAFT", 1)
    project.write("d/a.jsonl", [project.decision(1)])
    project.read("d")
    project.write("d/b.jsonl", [project.decision(2, claimed_confidence=1)])
    project.read("d")
    assert project.column("select claimed_confidence from decisions order by id") == [80, 1]


def test_a_draft_names_its_batch_when_an_earlier_source_stores_nothing(project, monkeypatch):
    monkeypatch.setattr(writing, "_SMALLEST_DRAFT", 1)
    project.write("d.jsonl", [project.decision(1, claimed_confidence="high")])
    project.write("o.jsonl", [project.outcome(1)])
    batch = project.read("d.jsonl", "o.jsonl").files[1].batch
    assert batch.startswith("000001-")
    assert project.column("select batch from outcomes") == [batch]


@pytest.mark.parametrize("odd", ["x,a,80,2026-03-01,one,too many", "x,a,80,2026-03-01,caf\udce9"])
def test_a_failure_after_the_first_drafts_loses_and_repeats_nothing(project, monkeypatch, odd):
    monkeypatch.setattr(writing, "_PIECE_BYTES", 2**20)
    rows = "".join(f"{n},a,80,2026-03-01,\n" for n in range(60_000))
    text = f"id,agent_id,claimed_confidence,decided_at,remark\n{rows}{odd}\n"
    project.write("d.csv", text.encode("utf-8", "surrogateescape"))
    stored, duplicates, quarantined = project.counts(*project.read("d.csv").files)
    assert (stored + quarantined, duplicates) == (60_001, 0)
    assert project.sql("select count(*) from decisions where id != 'x'") == [(60_000,)]
