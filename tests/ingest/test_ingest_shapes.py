"""Keys apart, options, words and no confidence at all, and the hints that lead to them."""

import json
import shlex
import tomllib
from pathlib import Path

import duckdb
import polars as pl
import pytest
from click.testing import CliRunner

from confidence_ledger import Scorer
from ledger_pipelines import audit, connect
from ledger_pipelines.cli import cli, log_flags
from ledger_pipelines.config import Config, load_config
from ledger_pipelines.config.hints import Form
from ledger_pipelines.errors import UsageError
from ledger_pipelines.store import ledger

CASES = Path(__file__).parents[1] / "cases"
M = "--column agent_id=model --column claimed_confidence=confidence"
KEY = f"--answer-key {shlex.quote(str(CASES / 'key-apart/key.csv'))} --on question_id"
NAMED = {"set": {"agent_id": "a"}}
SURE = {"set": {"agent_id": "a", "claimed_confidence": "90%"}}


def read(project, path, flags):
    """Read a file with these flags of `check`."""
    given = cli.get_command(None, "check").make_context("check", [str(path), *shlex.split(flags)])
    return project.run(*log_flags.sources_of(given.params, Config()))


def score(project):
    verdicts = [verdict for *_, verdict in project.verdicts()]
    return verdicts.count(True), len(verdicts) - verdicts.count(None)


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("amounts.csv", f"{M} --match prediction=label", (9, 12)),
        ("absent-fields.csv", f"{M} --match prediction=label --blank-key none", (16, 20)),
        ("key-apart/answers.csv", f"{M} {KEY} --match answer=truth", (16, 20)),
        (
            "one-column-per-option.csv",
            "--set agent_id=a --choices 'p_*' --match answer=key",
            (9, 12),
        ),
        ("one-column-per-option.csv", "--set agent_id=a --choices 'p_*' --predicts key", (9, 12)),
        ("no-confidence-log", "--no-confidence", (3, 4)),
        # These are reached by following the hints.
        ("commas-in-prompts.csv", "", (9, 12)),
        ("objects-as-answers.json", "", (9, 12)),
        (
            "objects-as-answers.json",
            "--set agent_id=a --no-confidence --match prediction=ground_truth",
            (9, 12),
        ),
        ("verdict-in-an-object.json", "", (9, 12)),
        ("verdict-in-an-object.json", f"{M} --column correct=grading", (9, 12)),
        ("class-as-item.csv", "", (1447, 1500)),
        ("answer-and-key.csv", "", None),
        ("nested-list.json", "", (2, 3)),
        # Only the user can know these, so the hint ends in a placeholder.
        ("parsed-flag.csv", "", None),
        ("absent-fields.csv", "", None),
        ("amounts.csv", "", None),
        ("high-medium-low.csv", "", None),
        ("key-apart/answers.csv", "", None),
        ("one-column-per-option.csv", "", None),
        ("chance-of-class-one.csv", "", None),
    ],
)
def test_flags_and_hints_give_the_right_figure_or_ask(project, name, flags, expected):
    follow_hints(project, CASES / name, flags, expected)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("llm-stated/answers.csv.gz", (52_627, 72_185)), ("niamey/precip_Niamey_2016.csv", None)],
)
def test_hints_on_real_data_give_the_right_figure_or_ask(project, real_data, name, expected):
    follow_hints(project, real_data / name, "", expected)


def follow_hints(project, path, flags, expected):
    for _ in range(3):
        if not (refusal := read(project, path, flags).files[0].refusal):
            break
        hint = refusal.rpartition("Try: ")[2]
        if any(word.rpartition("=")[2].isupper() for word in shlex.split(hint)):
            assert expected is None, refusal
            return
        flags = f"{flags} {hint}".replace("--column correct=grading ", "")
    assert score(project) == expected


def test_a_hint_is_the_same_settings_in_each_form():
    hint = {"columns": {"signals.p": 'it\'s "p"'}, "key": ["a b"], "scale": 100, "exact": True}
    assert tomllib.loads(Form.TOML.advice(hint).partition("\n")[2]) == hint
    assert eval(f"dict({Form.KEYWORDS.spell(**hint)})") == hint
    assert shlex.split(Form.FLAGS.spell(**hint)) == [
        *("--column", 'signals.p=it\'s "p"', "--key", "a b", "--scale", "100", "--exact")
    ]


@pytest.mark.parametrize(
    ("answer", "key", "right"),
    [
        *(("12.50", "12.5", True), ("$1,525.00", "1525", True), ("12,5", "12.50", True)),
        *(("007", "7", False), ("100", "1", False), ("$5", "€5", False), ("1,2", "1,20", False)),
        *(("TRUE", "1", True), ("False", "no", True), ("t", "y", False), ("true", "0", False)),
        *(("-5", "5", False), ("", "x", False), ("None", "none", True), ("10.0", "10", True)),
    ],
)
def test_an_answer_equals_its_key_in_any_notation(project, answer, key, right):
    project.write("d.csv", [{"said": answer, "key": key}])
    project.read("d.csv", match="said=key", **SURE)
    assert score(project) == (right, 1)


def test_a_log_with_no_confidence_says_how_to_go_on(project):
    refusal = read(project, CASES / "no-confidence-log", "").files[0].refusal
    assert "no confidence was logged" in refusal and "--no-confidence" in refusal


def test_blank_keys_are_named_and_a_word_for_blank_must_be_explained(project):
    notes = read(project, CASES / "absent-fields.csv", f"{M} --match prediction=label").notes
    assert any("4 answers with a blank key" in note and "--blank-key" in note for note in notes)
    project.write("r.csv", "said,key\nx,x\nx,NA\nNA,NA\n")
    assert "--blank-key" in project.read("r.csv", match="said=key", **SURE).files[0].refusal


def test_words_are_listed_and_then_stand_for_their_claims(project):
    path = CASES / "high-medium-low.csv"
    assert "--level high=CLAIM --level low=CLAIM" in read(project, path, M).files[0].refusal
    levels = f"{M} --level HIGH=0.9 --level medium=70%"
    assert "are words: low." in read(project, path, levels).files[0].refusal
    read(project, path, f"{levels} --level low=.4")
    rows = project.verdicts()
    assert [rows.count(("triage", claim, True)) for claim in (90, 70, 40)] == [9, 7, 4]


@pytest.mark.parametrize(
    ("options", "said", "truth"),
    [
        ({"x": 0.25, "y": 0.75}, "x", "Y"),
        ("{'x': 0.25, 'y': 0.75}", "x", "y"),
        ([0.25, 0.75], 0, 1),
    ],
)
def test_the_claim_is_that_of_the_answer_or_of_the_likeliest_option(project, options, said, truth):
    project.write("d.jsonl", [{"p": options, "said": said, "truth": truth}])
    project.read("d.jsonl", choices="p", predicts="truth", **NAMED)
    assert project.verdicts() == [("a", 75, True)]
    project.read("d.jsonl", choices="p", match="said=truth", **NAMED)
    assert project.verdicts() == [("a", 25, False)]


@pytest.mark.parametrize("dated", [{}, {"decided_at": "2026-03-01T10:00:00Z"}])
def test_the_ledger_follows_a_key_that_changes(project, dated):
    project.write("logs/d.csv", [{"q": n, "answer": "x", **dated} for n in range(3)])
    keys = {"answer_key": str(project.folder / "logs/key.csv"), "on": "q", **SURE}
    for key, blank, expected in [
        ("Key of March\n\nQ;answer\n0.0;X\n1.0;y\n1.0;y\n", None, (1, 2)),
        ("q,answer\n0,x\n1,x\n2,x\n", None, (3, 3)),
        ("q,answer\n0,x\n1,\n", "none", (1, 2)),
    ]:
        project.write("logs/key.csv", key)
        [file] = project.read("logs", match="answer=answer", blank_key=blank, **keys).files
        assert (file.refusal, score(project)) == (None, expected)


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("q,k\n1,x\n1,y\n", "different keys"),
        ("q,k\n01,x\n", "no q of its rows"),
        ("id,k\n1,x\n", "`q`"),
        ("q,k\n1,x,y\n", "line 2"),
        ("", "cannot be used"),
        (None, "No such file"),
    ],
)
def test_a_key_that_does_not_fit_is_refused(project, key, cause):
    project.write("d.csv", "q,said\n1,x\n")
    if key is not None:
        project.write("k.csv", key)
    keys = {"answer_key": str(project.folder / "k.csv"), "on": "q", "match": "said=k"}
    assert cause in project.read("d.csv", **keys, **SURE).files[0].refusal


def test_a_key_is_found_beside_the_config_or_given_as_a_frame(project):
    entry = 'kind = "decisions"\npath = "d.csv"\nanswer_key = "k.csv"\n'
    [source] = load_config(project.write("ledger.toml", f"[[sources]]\n{entry}")).sources
    assert Path(source.answer_key) == project.folder / "k.csv"
    answers, key = (pl.read_csv(CASES / f"key-apart/{name}.csv") for name in ("answers", "key"))
    keys = {"on": "question_id", "match": "answer=truth", "no_confidence": True, **NAMED}
    found = audit(answers, answer_key=key, **keys).table("historical_accuracy")
    assert found.select("correct_count", "attempts").row(0) == (16, 20)


@pytest.mark.parametrize(
    "keys",
    [
        {"on": "q"},
        {"answer_key": "k.csv", "on": "q"},
        {"blank_key": "none"},
        {"choices": "p_*", "no_confidence": True},
        {"levels": {"high": "CLAIM"}},
        {"levels": {"high": 90, "low": 0.5}},
    ],
)
def test_keys_that_cannot_work_are_a_wrong_call(project, keys):
    with pytest.raises(UsageError):
        project.read("d.csv", **keys)


def test_with_no_confidence_all_work_is_certified_or_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (f"good,{n % 100 > 0}\npoor,{n % 10 > 0}\n" for n in range(1500))
    Path("d.csv").write_text("agent_id,correct\n" + "".join(rows))
    command = ["run", "--decisions", "d.csv", "--no-confidence", "--exact"]
    assert CliRunner().invoke(cli, command).exit_code == 0
    scorer = Scorer.load("lake/latest/profile.json")
    scores = [scorer.score(agent, raw=1.0) for agent in ("good", "poor")]
    assert [each.zone for each in scores] == ["auto_approve", "human_review"]
    assert [each.confidence for each in scores] == pytest.approx([0.99, 0.9])
    sql = connect("lake").sql
    assert sql("from calibration_buckets").fetchall() == sql("from alerts").fetchall() == []
    assert sql("from recommendations where kind = 'calibrator'").fetchall() == []


@pytest.mark.parametrize(
    ("names", "item"),
    [({}, {}), ({"label": "desk"}, {}), ({"label": "copy"}, {"item_id": "ticket"})],
)
def test_a_class_is_not_taken_for_the_item(names, item):
    rows = pl.read_csv(CASES / "class-as-item.csv")
    key = "label" if item else names.get("label", "label")
    rows = rows.with_columns(pl.col(old).alias(new) for old, new in names.items())
    columns = {"agent_id": "model", "claimed_confidence": "confidence", **item}
    found = audit(rows, columns=columns, match=f"prediction={key}", tolerance=0.06)
    assert "taken as the item" not in repr(found)
    assert found.table("automation")["safe_share"].item() == pytest.approx(0.9)


def test_fractions_among_declared_percentages_are_set_aside(project):
    claims = [80, 90, 95, 0.75, 0.8] * 4
    project.write(
        "d.csv", [project.decision(n, claimed_confidence=c) for n, c in enumerate(claims)]
    )
    report = project.read("d.csv", scale=100)
    assert project.counts(*report.files) == (12, 0, 8)
    assert "looks like a fraction" in report.notes[0]


def test_an_odd_file_among_good_logs_needs_a_source_of_its_own(project):
    project.write("logs/good.jsonl", [project.decision(1)])
    project.write(
        "logs/odd.csv", project.as_csv([project.decision(2)]).replace("agent_id", "model")
    )
    assert "a source of its own" in project.read("logs").files[1].refusal
    good, _ = project.read("logs", columns={"agent_id": "model"}).files
    assert "the mapping is the cause" in good.refusal


def test_check_points_out_names_that_are_spelled_alike():
    rows = pl.DataFrame({"task_type": ["totals", "TOTALS"], "correct": True})
    assert "spelled in several ways" in repr(audit(rows, **SURE))


@pytest.mark.parametrize(("decided", "named"), [("{}", "{}.0"), ("{}.0", "{}")])
def test_a_query_joins_ids_as_the_build_does(project, decided, named):
    project.write("d.csv", [project.decision(decided.format(n)) for n in range(5)])
    project.write("o.csv", [project.outcome(named.format(n)) for n in range(5)])
    project.read("d.csv", "o.csv")
    assert score(project) == (5, 5)


@pytest.mark.parametrize(
    ("cells", "keys"),
    [
        ({"q": 7, "said": "x"}, {"columns": {"input_id": "q", "answer": "said"}}),
        ({"input_id": 7, "said": "x", "answer": "the key"}, {"match": "said=answer"}),
    ],
)
def test_the_answer_that_shares_a_verdict_is_the_agents(project, cells, keys):
    project.write("d.csv", [project.decision(1, **cells)])
    project.read("d.csv", **keys)
    seen = ledger.relations(project.lake, ledger.snapshot(project.lake))["decisions"]
    assert duckdb.sql(f"select input_id, answer from ({seen})").fetchall() == [("7", "x")]


def test_other_spellings_of_answer_add_nothing_to_a_row(project):
    cells = {"Answer": "x", "Input ID": "7"}
    project.write("d.csv", [project.decision(1, **cells)])
    project.read("d.csv")
    assert [*map(json.loads, project.column("select extra from decisions"))] == [cells]


def test_an_object_as_the_answer_stays_an_object(project):
    answer = {"topic": "x", "confidence": 0.8}
    project.write("d.jsonl", [project.decision(1, answer=answer), project.decision(2, answer=4)])
    project.read("d.jsonl")
    stored = project.column("select extra from decisions order by id")
    assert [json.loads(extra)["answer"] for extra in stored] == [answer, "4"]
