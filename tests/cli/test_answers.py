import json
import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

from confidence_ledger import Recorder, Scorer
from ledger_pipelines.cli import cli
from ledger_pipelines.models.accuracy.savings import fleet_savings
from ledger_pipelines.store.builds import all_builds, latest_build
from tests.conftest import LakeLedger

CONFIG = """
[scorer.weights]
x = 3
y = 1
[costs]
review = 2
missed_error = 10
[[groups]]
agent_id = "new"
formerly = ["a"]
review_rate = { auto_approve = 0.2 }
"""


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """A certified agent, decisions scored with its profile, and then a new name."""
    folder = tmp_path_factory.mktemp("answers")
    ledger = LakeLedger(folder, scorer={"weights": {"x": 3, "y": 1}})
    for days_ago in range(3, 13):
        signals = {"x": 0.96, "y": 0.92}
        ledger.decide(95, n=60, right=59, verifier="human", days_ago=days_ago, signals=signals)
    ledger.publish(ledger.DAY - timedelta(1))
    scorer = Scorer.load(ledger.lake.latest / "profile.json", draw=lambda: 0.5)
    with Recorder(folder / "logs") as log:
        score = scorer.score("a", "t", signals, at=ledger.at(0))
        log.decision(score, id="passed")
        log.decision(score.escalate("a large sum"), id="escalated")
        log.decision(scorer.score("a", "t", raw=0.7, at=ledger.at(0)), id="doubted")
        log.outcome("passed", True, "downstream", resolved_at=ledger.at(0, 13))
        for hour, (reviewer, right) in enumerate([("r1", False), ("r2", False), ("r3", True)], 14):
            log.outcome(
                "passed", right, "human", reviewer_id=reviewer, resolved_at=ledger.at(0, hour)
            )
        log.outcome("orphan", True, resolved_at=ledger.at(0))
    (folder / "logs/decisions/eval.csv").write_text(
        "id,agent_id,claimed_confidence,correct\nq1,b,80,1\nq1,c,70,0\nq2,b,60,0\nq3,b,lots,1\n"
    )
    (folder / "ledger.toml").write_text(CONFIG)
    logs = [f"--{kind}={folder}/logs/{kind}" for kind in ("decisions", "outcomes")]
    run = ["run", *logs, f"--as-of={ledger.DAY}", f"--config={folder}/ledger.toml"]
    result = CliRunner().invoke(cli, run, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return ledger


@pytest.fixture
def ask(story, command):
    def call(*arguments, lake=story.lake.root):
        """Returns the JSON, with the printed form under `text`."""
        text = command(*arguments, "--lake", lake).stdout
        return json.loads(command(*arguments, "--json", "--lake", lake).stdout) | {"text": text}

    return call


def test_savings_of_the_window_are_the_published_ones(story, ask):
    answer, published = ask("savings"), latest_build(story.lake).table("savings")
    assert answer["groups"] == published.drop("as_of").to_dicts()
    assert fleet_savings(published).items() <= answer.items()
    assert (answer["errors_caught"], answer["errors_reported"]) == (10, 1)
    assert "Errors caught: 10 in 600 reviews" in answer["text"]


def test_savings_of_chosen_days(story, ask, command):
    day = story.DAY - timedelta(5)
    assert ask("savings", "--from", day, "--to", day)["errors_caught"] == 1
    assert "no answered decision" in ask("savings", "--to", "2001-01-01")["text"]
    backwards = ("--from", story.DAY, "--to", day, "--lake", story.lake.root)
    assert "is after --to" in command("savings", *backwards, status=2).output


def test_a_decision_is_explained_on_what_was_known_then(ask):
    answer = ask("explain", "passed")
    assert [(row["name"], row["weight"], row["part"]) for row in answer["signals"]] == [
        ("x", 0.75, pytest.approx(0.72)),
        ("y", 0.25, pytest.approx(0.23)),
        ("historical_accuracy", 0, 0),
    ]
    assert (answer["zone"], answer["review_rate"]) == ("auto_approve", 0.1)
    assert (answer["agent_id"], answer["now_called"]["agent_id"]) == ("a", "new")
    evidence = answer["evidence"]
    assert (evidence["original"], evidence["as_of"]) == (True, "2026-03-30")
    [top] = [zone for zone in evidence["zones"] if zone["zone"] == "auto_approve"]
    assert top["certified_floor"] == answer["floor"] <= 0.95
    # Up to four errors are added to the ten, for the luck of the widest rung that passes.
    assert top["graded_count"] == 600 and 10 / 600 <= top["error_rate"] <= 14 / 600
    assert answer["unknowns"] == []
    assert "not drawn for review, at a chance of 10.0%" in answer["text"]


def test_the_verdict_that_stands_is_the_builds(story, ask):
    answer = ask("explain", "passed")
    built = latest_build(story.lake).table("verdicts").filter(decision_id="passed")
    assert (answer["verdict"], built["correct"].item()) == ("wrong", False)
    why = {row["reviewer_id"]: row["why"] for row in answer["verdicts"]}
    assert "majority" in why["r2"] and "outvoted" in why["r3"] and "outranks" in why[None]


def test_an_old_name_is_followed_to_its_record_and_its_own_review_rate(story, ask, command):
    lake = Path(shutil.copytree(story.lake.root, "lake", symlinks=True))
    with Recorder("later") as log:
        scorer = Scorer.load(lake / "latest/profile.json")
        log.decision(scorer.score("a", "t", {"x": 0.96, "y": 0.92}, at=story.at(0)), id="later")
    config = ("--config", story.folder / "ledger.toml", "--lake", lake)
    command("run", "--decisions", "later/decisions", "--as-of", story.DAY, *config)
    answer = ask("explain", "later", lake=lake)
    assert (answer["profile"]["graded_count"], answer["review_rate"]) == (600, 0.2)
    assert answer["evidence"]["graded_count"] == 600


def test_the_approval_behind_a_derived_profile_is_named(story, ask, command):
    lake = Path(shutil.copytree(story.lake.root, "lake", symlinks=True))
    config = ("--config", story.folder / "ledger.toml", "--lake", lake)
    first = ask("explain", "passed")
    assert first["approval"] is None
    command("profile", "approve", first["profile_version"], "--by", "operator", *config)
    with Recorder("later") as log:
        scorer = Scorer.load(lake / "approved/profile.json")
        log.decision(scorer.score("a", "t", {"x": 0.96, "y": 0.92}), id="later")
    command("run", "--decisions", "later/decisions", "--as-of", story.DAY + timedelta(1), *config)
    answer = ask("explain", "later", lake=lake)
    assert answer["profile_version"] != answer["approval"]["version"] == first["profile_version"]
    assert "operator approved" in answer["text"] and answer["evidence"]["original"]
    assert ask("explain", "passed", lake=lake)["approval"]["before_decision"] is False


def test_holds_are_explained(ask):
    assert "It was held (forced)" in ask("explain", "escalated")["text"]
    doubted = ask("explain", "doubted")
    assert doubted["hold"] == doubted["replayed"]["hold"] == "unfamiliar"
    assert doubted["replayed"]["reason"] in doubted["text"]


def test_figures_that_are_not_the_original_ones_say_so(story, ask, command):
    lake = Path(shutil.copytree(story.lake.root, "lake", symlinks=True))
    original = lake / "builds" / all_builds(story.lake)[0].path.name
    day = story.DAY - timedelta(1)
    config = story.folder / "ledger.toml"
    command("backfill", "--from", day, "--to", day, "--config", config, "--lake", lake)
    shutil.rmtree(original, ignore_errors=True)
    answer = ask("explain", "passed", lake=lake)
    assert (answer["evidence"]["original"], answer["evidence"]["graded_count"]) == (False, 600)
    assert "not the original figures" in answer["text"]

    shutil.rmtree(lake / "builds" / answer["evidence"]["build"])
    answer = ask("explain", "passed", lake=lake)
    assert answer["evidence"] is None and answer["floor"] is not None
    assert "no longer kept" in answer["text"]

    (lake / "profiles" / f"{answer['profile_version']}.json").unlink()
    assert "not in the lake's profiles folder" in ask("explain", "passed", lake=lake)["text"]


def test_graded_rows_are_found_by_their_logged_id(ask):
    single = ask("explain", "q2")
    assert (single["verdict"], single["profile"], single["floor"]) == ("wrong", None, None)
    assert "names no profile" in single["text"]
    matches = ask("explain", "q1")["matches"]
    assert [ask("explain", row["id"])["verdict"] for row in matches] == ["right", "wrong"]


def test_an_id_that_is_not_stored(story, ask, command):
    assert [row["line"] for row in ask("explain", "q3")["quarantined"]] == [5]
    for wanted, said in [
        ("pased", "Did you mean passed"),
        ("orphan", "An outcome in"),
        ("' or (é \\ 1=1", "No decision"),
        ("", "No decision"),
    ]:
        assert said in command("explain", wanted, "--lake", story.lake.root, status=2).output
