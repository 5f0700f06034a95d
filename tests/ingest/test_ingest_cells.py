"""Files as people really write them are read right, or refused with the flags to try."""

import json
import math
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest

from confidence_ledger import checks
from ledger_pipelines.errors import UsageError

CASES = Path(__file__).parents[1] / "cases"
HEADER = "agent_id,claimed_confidence,correct\n"
SPAM = {"columns": {"claimed_confidence": "p_spam"}, "set": {"agent_id": "a"}}


def graded(*verdicts):
    return HEADER + "".join(f"a,0.9,{verdict}\n" for verdict in verdicts)


def score(project):
    """Return how many decisions are right, wrong and pending."""
    verdicts = [verdict for *_, verdict in project.verdicts()]
    return tuple(map(verdicts.count, (True, False, None)))


@pytest.mark.parametrize(
    ("name", "keys", "expected"),
    [
        ("nested-list.json", {"records": "result.fields"}, (2, 1, 0)),
        ("keyed-by-id.json", {"records": "answers"}, (2, 1, 0)),
        ("answer-and-key.csv", {"match": "answer=key"}, (2, 1, 1)),
        ("chance-of-class-one.csv", {"predicts": "is_spam", **SPAM}, (18, 2, 0)),
        ("python-dict-cells.csv", {"columns": {"claimed_confidence": "guess.p"}}, (3, 1, 0)),
        ("a-hair-over-one.csv", {}, (5, 3, 0)),
        ("scanned-words.tsv", {}, (9, 3, 0)),
    ],
)
def test_cases_are_read_whole(project, name, keys, expected):
    assert project.counts(*project.read(CASES / name, **keys).files) == (sum(expected), 0, 0)
    assert score(project) == expected
    assert all(50 <= claim <= 100 for _, claim, _ in project.verdicts())


@pytest.mark.parametrize(
    ("name", "keys", "advice"),
    [
        ("nested-list.json", {}, "--records result.fields"),
        ("nested-list.json", {"records": "rows"}, "`rows`. Try: --records result.fields"),
        ("keyed-by-id.json", {}, "--records answers"),
        ("answer-and-key.csv", {}, "no verdicts"),
        ("answer-and-key.csv", {}, "--match ANSWER=KEY"),
        ("python-dict-cells.csv", {"columns": {"claimed_confidence": "guess.q"}}, "`guess.q`"),
        (
            "python-dict-cells.csv",
            {"columns": {"claimed_confidence": "guess.p", "task_type": "guess.kind"}},
            "`guess.kind`",
        ),
        ("windows-1251.jsonl", {}, "`encoding`"),
    ],
)
def test_cases_are_refused_with_what_to_try(project, name, keys, advice):
    assert advice in project.read(CASES / name, **keys).files[0].refusal


def test_a_verdict_word_that_keeps_coming_refuses_the_file(project):
    project.write("d.csv", graded(*["true"] * 8, "rejected", "Rejected", "annulled"))
    refusal = project.read("d.csv").files[0].refusal
    assert "'rejected'" in refusal and "'annulled'" in refusal
    assert refusal.endswith("Try: --correct WORD --wrong WORD")
    assert project.sql("from decisions") == []
    project.read("d.csv", wrong=["rejected"], void=["annulled"])
    assert score(project) == (8, 2, 1)


def test_a_word_may_come_once_in_each_file(project):
    for day in (1, 2):
        project.write(f"o/{day}.csv", [project.outcome(day), project.outcome(-day, "rejected")])
    assert all(file.refusal for file in project.read(outcomes="o").files)


def test_a_reversed_word_takes_away_the_usual_ones(project):
    project.write("d.csv", graded("yes", "no", "no"))
    assert "'no'" in project.read("d.csv", wrong=["yes"]).files[0].refusal
    project.read("d.csv", wrong=["yes"], correct=["no"])
    assert score(project) == (2, 1, 0)


@pytest.mark.parametrize("wrong", ["a,unsure,0\n" * 3, "a,0.9,0,too,many\n" * 10])
def test_errors_in_unreadable_rows_refuse_the_file(project, wrong):
    project.write("d.csv", graded(*[1] * 20) + wrong)
    assert "would mislead" in project.read("d.csv").files[0].refusal


def test_unreadable_rows_like_the_others_are_only_quarantined(project):
    project.write("d.csv", graded(*[1, 0] * 10) + "a,unsure,0\na,unsure,1\n" * 3)
    assert project.counts(*project.read("d.csv").files) == (20, 0, 6)


@pytest.mark.parametrize(
    "keys",
    [
        {"verdicts": {"correct": {"correct": ["C"], "wrong": ["I"]}}},
        {"correct": ["ok"], "wrong": ["OK"]},
        {"match": "answer"},
        {"match": "a=b", "predicts": "b"},
    ],
)
def test_keys_that_cannot_work_are_a_wrong_call(project, keys):
    with pytest.raises(UsageError):
        project.read("d.csv", **keys)


def test_match_makes_the_source_exact(project):
    from ledger_pipelines.store.ledger.manifest import load_manifest

    project.read(CASES / "answer-and-key.csv", match="answer=key")
    assert len(load_manifest(project.lake).exact_sources()) == 1


def test_predictions_in_percent_need_their_scale(project):
    project.write("d.csv", "agent_id,claimed_confidence,rain\na,1,0\na,30,1\na,80,1\n")
    assert "--scale" in project.read("d.csv", predicts="rain").files[0].refusal
    project.read("d.csv", predicts="rain", scale=100)
    assert project.verdicts() == [("a", 70, False), ("a", 80, True), ("a", 99, True)]


def test_log_probabilities_under_an_indexed_path(project):
    rows = [project.decision(p, guesses=[{"lp": math.log(p)}]) for p in (0.2, 0.5, 0.9, 1)]
    project.write("d.jsonl", rows)
    columns = {"claimed_confidence": "guesses[0].lp"}
    assert "--scale log" in project.read("d.jsonl", columns=columns).files[0].refusal
    project.read("d.jsonl", columns=columns, scale="log")
    assert [claim for _, claim, _ in project.verdicts()] == pytest.approx([20, 50, 90, 100])


def test_fractions_among_percentages_are_named(project):
    project.read(CASES / "some-claims-as-fractions.csv")
    assert project.column("select line from rejected") == [7, 19]
    assert project.column("select min(claimed_confidence) from decisions") == [80]


def test_a_growing_file_that_turns_to_fractions(project):
    rows = [
        project.decision(n, claimed_confidence=c)
        for n, c in enumerate((80, 0, 90, 0.9, 0.8, 0.7, 1))
    ]
    for count in (3, 7):
        project.write("d.csv", rows[:count])
        project.read("d.csv")
    assert [claim for _, claim, _ in project.verdicts()] == [0, 80, 90]
    assert project.column("select line from rejected") == [5, 6, 7, 8]


def test_a_sqlite_ledger_that_turns_to_fractions(project):
    with closing(sqlite3.connect(project.write("l.db", b""))) as database, database:
        database.execute("create table decisions (id, agent_id, claimed_confidence, decided_at)")
        database.execute("create table outcomes (decision_id, correct, resolved_at)")
        rows = enumerate((80, 1, 90, 0.9))
        database.executemany("insert into decisions values (?, 'a', ?, '2026-03-01')", rows)
    project.run(project.source("sqlite", "l.db"))
    assert [claim for _, claim, _ in project.verdicts()] == [1, 80, 90]


def test_zeros_and_ones_teach_no_scale(project):
    for name, claim in (("1", 1), ("2", 80)):
        project.write(f"d/{name}.csv", [project.decision(name, claimed_confidence=claim)])
        assert project.counts(project.read("d").files[-1]) == (1, 0, 0)


def test_the_scorer_clips_the_same_hair():
    assert [checks.claim(raw, "raw") for raw in (1.00001, -0.00001, 0.5)] == [1, 0, 0.5]
    with pytest.raises(ValueError, match="from 0 to 1"):
        checks.claim(1.001, "raw")


def test_a_quoted_cell_of_a_tsv_may_have_line_breaks(project):
    project.write("d.tsv", 'agent_id\tword\tclaimed_confidence\tcorrect\na\t"x\ny"\t80\t1\n')
    project.read("d.tsv")
    assert project.column("select extra ->> 'word' from decisions") == ["x\ny"]


def test_day_numbers_signals_and_a_declared_encoding(project):
    project.run(
        project.source("decisions", CASES / "serial-dates.csv"),
        project.source("decisions", CASES / "log-probabilities.csv"),
        project.source("decisions", CASES / "windows-1251.jsonl", encoding="windows-1251"),
    )
    times = project.column("select decided_at::varchar from decisions where not undated order by 1")
    assert times == ["2026-03-01 12:00:00+00", "2026-03-02 00:00:00+00"]
    [signals] = project.column("select signals from decisions where claimed_confidence = 50")
    assert json.loads(signals) == {"logprob": -0.69, "tokens": 180}
    name = json.loads((CASES / "windows-1251.jsonl").read_text("cp1251").splitlines()[0])
    assert name["agent_id"] in project.column("select agent_id from decisions")


@pytest.mark.parametrize(("stored", "claim"), [("", None), ("0", None), ("0.9", 90)])
def test_formulas_need_a_calculated_value(project, stored, claim):
    book, plain = openpyxl.Workbook(), project.write("plain.xlsx", b"")
    book.active.append(["agent_id", "claimed_confidence", "correct"])
    book.active.append(["a", "=9/10", 1])
    book.save(plain)
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(project.folder / "d.xlsx", "w") as new:
        for name in old.namelist():
            xml = old.read(name).decode().replace("<v></v>", "<v/>").replace("<v />", "<v/>")
            new.writestr(name, xml.replace("<v/>", f"<v>{stored}</v>"))
    [file] = project.read("d.xlsx").files
    assert project.verdicts() == [("a", claim, True)] if claim else "B2" in file.refusal


def test_slices_are_joined_and_kept_in_extra(project):
    project.write("d.csv", [project.decision(1, slices={"tier": 2}, **{"slices.language": "de"})])
    project.read("d.csv", set={"slices.region": "eu"})
    [slices] = project.column("select extra ->> 'slices' from decisions")
    assert json.loads(slices) == {"tier": "2", "language": "de", "region": "eu"}


def test_names_are_short_and_printable(project):
    cells = [
        fields
        for name in ("é" * 200, "x" * 201, "a\x1b[2Jb")
        for fields in (
            {"agent_id": name},
            {"zone": name},
            {"signals": {name: 1}},
            {"evidence_sources": [name]},
            {"slices": {"s": name}},
        )
    ]
    project.write("d.jsonl", [project.decision(n, **fields) for n, fields in enumerate(cells)])
    assert project.counts(*project.read("d.jsonl").files) == (5, 0, 10)
    assert all("200 characters: " in r for r in project.column("select reason from rejected"))
