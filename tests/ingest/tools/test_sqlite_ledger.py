import sqlite3
from contextlib import closing
from datetime import date

import pytest

from ledger_pipelines.ingest import ingest
from ledger_pipelines.ingest.read import tools

SCHEMA = """
create table decisions (
    id integer primary key, agent_id text, task_type text, claimed_confidence real,
    evidence_sources text, zone text, decided_at text, resolution_lag_sec integer);
create table outcomes (
    id integer primary key, decision_id integer, correct integer, verifier text,
    resolved_at text, notes text);
"""


def create(path, agent="reader", claim=80, journal="wal"):
    database = sqlite3.connect(path, isolation_level=None, timeout=0)
    database.executescript(f"pragma journal_mode = {journal}; {SCHEMA}")
    decide(database, agent, claim)
    return closing(database)


def decide(database, agent="reader", claim=80):
    database.execute(
        "insert into decisions values (null, ?, 'totals', ?, '[\"ocr\"]', 'human_review',"
        " '2026-03-20T10:00:00', null)",
        (agent, claim),
    )


def grade(database, decision_id, correct):
    database.execute(
        "insert into outcomes values (null, ?, ?, 'human', '2026-03-20T10:00:05', null)",
        (decision_id, correct),
    )


def test_a_live_ledger_is_read_as_it_grows(exports):
    with create(exports.folder / "agents.db", claim=0.5) as database:
        exports.read("sqlite", id_prefix="eu-")
        grade(database, 1, 0)
        database.execute("update decisions set resolution_lag_sec = 4")
        [report] = exports.read("sqlite", id_prefix="eu-").files
    assert (report.stored, report.quarantined) == (1, 0)
    assert exports.stored("decisions", "id, evidence_sources, extra") == [("eu-1", '["ocr"]', None)]
    verdicts = exports.table("verdicts", date(2026, 3, 31))
    assert verdicts["claimed_confidence", "correct", "resolution_lag_sec"].rows() == [
        (0.5, False, 5)
    ]


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_both_tables_are_of_one_moment_and_writers_do_not_wait(exports, journal):
    path = exports.folder / "what? #1%20.db"
    with create(path, journal=journal) as database:
        rows = iter(tools.read(exports.source("sqlite"), [path]))
        first = next(rows)
        decide(database)
        grade(database, 2, 1)
        assert [row.kind for row in (first, *rows)] == ["decisions"]


def test_the_database_is_left_as_it_was(exports):
    path = exports.folder / "agents.db"
    with create(path):
        pass
    before = path.read_bytes()
    assert exports.read("sqlite").files[0].stored == 1
    assert path.read_bytes() == before
    assert list(exports.folder.glob("agents.db*")) == [path]


def test_rows_left_in_a_journal_are_read_without_making_its_index(exports):
    with create(exports.folder / "live.db"):
        for ending in ("", "-wal"):
            content = (exports.folder / f"live.db{ending}").read_bytes()
            (exports.folder / f"agents.db{ending}").write_bytes(content)
    assert exports.read("sqlite").files[0].stored == 1
    assert not (exports.folder / "agents.db-shm").exists()


def test_bad_rows_cost_only_themselves(exports):
    with create(exports.folder / "agents.db") as database:
        decide(database, claim=120)
        decide(database)
        decide(database, claim=70)
        database.execute("update decisions set agent_id = cast(x'ff' as text) where id = 3")
        database.execute("alter table decisions add embedding blob default x'fffe'")
        grade(database, 1, 0.5)
    [report] = exports.read("sqlite").files
    assert (report.rows, report.stored, report.quarantined) == (5, 2, 3)
    assert exports.stored("rejected", "line") == [(1,), (2,), (3,)]


def test_other_column_names_and_another_scale(exports):
    with create(exports.folder / "agents.db", claim=0.8) as database:
        database.execute("alter table decisions rename agent_id to Deployment")
        database.execute("alter table decisions add overlap real default 0.25")
    assert "no column 'kind'" in exports.refusal("sqlite", columns={"task_type": "kind"})
    exports.read("sqlite", scale=1, columns={"agent_id": "deployment", "signals.fit": "overlap"})
    stored = exports.stored("decisions", "agent_id, claimed_confidence, signals, extra")
    assert stored == [("reader", 80, '{"fit":0.25}', None)]


@pytest.fixture
def two_ledgers(exports):
    for name, claim, correct in (("a", 60, 1), ("b", 90, 0)):
        with create(exports.folder / f"{name}.db", name, claim) as database:
            grade(database, 1, correct)


def test_two_ledgers_are_kept_apart_by_their_prefixes(exports, two_ledgers):
    for name in "ab":
        exports.read("sqlite", path=f"{name}.db", id_prefix=name)
    assert exports.verdicts() == [(60, True, "human"), (90, False, "human")]


@pytest.mark.parametrize("paths", [["*.db"], ["a.db", "b.db"]])
def test_one_ledgers_outcomes_never_grade_anothers_decisions(exports, two_ledgers, paths):
    sources = [exports.source("sqlite", path=path, id_prefix="") for path in paths]
    report = ingest(exports.lake, exports.config, sources, date(2026, 3, 31))
    assert "id_prefix" in report.files[1].refusal
    assert exports.verdicts() == [(60, True, "human")]


def test_what_is_no_ledger_is_refused(exports):
    with closing(sqlite3.connect(exports.folder / "agents.db")) as database:
        database.execute("create table runs (id)")
    assert "this file has runs" in exports.refusal("sqlite")
    exports.write("agents.db", {"id": "x" * 200})
    assert "cannot be read as a SQLite database" in exports.refusal("sqlite")
