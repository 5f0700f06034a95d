"""From the night to the agents: dry runs, approvals and pauses."""

import json
import random
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest

from confidence_ledger import Recorder, Scorer
from confidence_ledger.decoding import parse_profile
from confidence_ledger.scorer import scorer_of
from ledger_pipelines.config import Config
from ledger_pipelines.outputs import profile
from ledger_pipelines.outputs.approved import limited
from ledger_pipelines.store import Lake
from ledger_pipelines.store.verify import verify
from tests.cli.test_the_live_profile import CONFIG, DAY, RELEASED, built, log  # noqa: F401

AT = datetime(2026, 3, 22, tzinfo=UTC)
OPEN, PAUSED = ("auto_approve", None), ("human_review", "paused")
UNAPPROVED = ("human_review", "unapproved")


@pytest.fixture
def project(built, command, tmp_path):  # noqa: F811
    shutil.copytree(built, tmp_path, symlinks=True, dirs_exist_ok=True)
    return command


def routed(folder, agent="reader", lake="lake"):
    scorer = Scorer.load(f"{lake}/{folder}/profile.json")
    assert Path(lake, "profiles", f"{scorer.profile_version}.json").exists()
    score = scorer.score(agent, "pay", raw=0.95, at=AT)
    return score.zone, score.hold


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path("lake").rglob("*")}


def test_the_command_that_approves_names_the_lake_of_the_run(project):
    shutil.copytree("lake", "other", symlinks=True)
    project("profile", "approve", "--lake", "other")
    log(Path("logs/second.csv"), "writer", 600)
    printed = " ".join(project("run", *DAY, "--lake", "other").output.split())
    assert "wait for approval: confidence-ledger profile approve --lake other" in printed


def test_less_review_waits_and_more_does_not(project):
    assert (routed("latest"), routed("approved")) == (OPEN, UNAPPROVED)
    assert (
        "auto_approve opened for reader / pay"
        in project("profile", "approve", "--by", "ops").output
    )
    before = files()
    first = json.loads(project("profile", "approve", "--json").output)["approval"]
    assert routed("approved") == OPEN and files() == before
    assert Scorer.load("lake/approved/profile.json").profile_version == first

    log(Path("logs/second.csv"), "writer", 600)
    assert "Changes to writer / pay wait for approval" in project("run", *DAY).output
    assert (routed("latest", "writer"), routed("approved", "writer")) == (OPEN, UNAPPROVED)
    project("profile", "approve", "--by", "risk")
    assert routed("approved", "writer") == OPEN
    project("profile", "rollback", "--by", "risk")
    assert (routed("approved"), routed("approved", "writer")) == (OPEN, UNAPPROVED)

    batch = json.loads(Path("lake/latest/manifest.json").read_text())["batches"][0]
    project("withdraw", batch)
    assert routed("approved")[0] == "human_review"
    project("profile", "approve", first, "--by", "ops")
    assert routed("approved")[0] == "human_review"
    actions = json.loads(project("profile", "list", "--json").output)["actions"]
    assert [(each["action"], each["by"]) for each in actions[:3]] == [
        *(("approve", "ops"), ("approve", "risk"), ("rollback", "risk"))
    ]
    assert verify(Lake("lake")) == []


def test_a_pause_outlasts_nights_and_approvals_and_keeps_the_record(project):
    first = json.loads(project("profile", "approve", "--json").output)["approval"]
    project("profile", "pause", "reader")
    assert routed("latest") == routed("approved") == PAUSED
    assert "already" in project("profile", "pause", "reader").output
    assert verify(Lake("lake")) == []

    scorer = Scorer.load("lake/approved/profile.json")
    with Recorder("during") as recorder:
        for minute in range(200):
            at = AT - timedelta(minutes=300 - minute)
            decision = recorder.decision(scorer.score("reader", "pay", raw=0.95, at=at))
            recorder.outcome(decision, True, "human", resolved_at=at + timedelta(minutes=1))
    logs = ["--decisions", "during/decisions", "--outcomes", "during/outcomes"]
    project("backfill", "--from", "2026-03-20", "--to", "2026-03-21", *logs)
    project("profile", "approve", first)
    assert routed("latest") == routed("approved") == PAUSED
    assert (
        "All of 'reader'"
        in project("profile", "resume", "reader", "--task", "pay", status=2).output
    )
    project("profile", "resume")
    assert routed("latest") == routed("approved") == OPEN
    assert verify(Lake("lake")) == []


def test_a_killed_pause_is_in_both_profiles_or_in_neither(project, crashes):
    project("profile", "approve")
    with crashes(Path("lake").absolute(), lambda name: "history" not in name) as copies:
        project("profile", "pause", "reader", "--task", "pay")
    seen = set()
    for _, copy in copies:
        assert verify(Lake(copy)) == []
        seen.add((routed("latest", lake=copy), routed("approved", lake=copy)))
    assert seen == {(OPEN, OPEN), (PAUSED, PAUSED)}


def test_mistakes_change_nothing(project):
    before, version = files(), Scorer.load("lake/latest/profile.json").profile_version
    for arguments, words in [
        (["pause", "raeder"], "Did you mean 'reader'?"),
        (["pause", "reader", "--task", "pays"], "Did you mean 'pay'?"),
        (["resume", "raeder"], "Did you mean 'reader'?"),
        (["approve", version[:6]], f"Did you mean '{version}'?"),
        (["approve", "../lake"], "no profile version"),
        (["approve", "--by", " "], "--by NAME"),
        (["rollback"], "none to roll back"),
    ]:
        assert words in project("profile", *arguments, status=2).output
    assert files() == before
    project("profile", "approve")
    project("profile", "rollback")
    assert routed("approved") == UNAPPROVED


def test_damage_is_reported_and_lifts_no_pause(project):
    project("profile", "pause", "reader", "--by", "ops")
    Path("lake/approved/profile.json").write_text("{")
    assert "approved/profile.json" in project("verify", status=1).output
    path = Path("lake/approved/log.json")
    path.write_text(path.read_text().replace("ops", "else"))
    assert "log.json" in project("verify", status=1).output
    shutil.rmtree("lake/approved")
    assert "log.json" in project("run", *DAY, status=1).output
    assert routed("latest") == PAUSED


def test_a_released_lake_can_be_paused_and_approved(command):
    shutil.copytree(RELEASED / "lake", "lake", symlinks=True)
    agent = json.loads(next(Path("lake/profiles").iterdir()).read_text())["groups"][0]["agent_id"]
    command("profile", "approve")
    command("profile", "pause", agent)
    assert routed("latest", agent) == routed("approved", agent) == PAUSED
    assert verify(Lake("lake")) == []


def test_a_dry_run_reads_new_logs_and_keeps_nothing(project):
    log(Path("logs/second.csv"), "writer", 600)
    before = files()
    dry = json.loads(project("run", *DAY, "--dry-run", "--json").output)
    assert [group["agent_id"] for group in dry["production"]["groups"]] == ["writer"]
    Path("strict.toml").write_text(CONFIG.replace("0.04", "0.0001"))
    said = project("run", *DAY, "--dry-run", "--config", "strict.toml", "--window-days", 1).output
    assert "auto_approve closed for reader / pay" in said and "would replace" in said
    assert files() == before
    real = json.loads(project("run", *DAY, "--json").output)
    assert real["production"] == dry["production"]
    assert [file["stored"] for file in real["files"]] == [file["stored"] for file in dry["files"]]


def test_a_dry_run_makes_no_lake_and_calls_no_webhook(command, monkeypatch):
    monkeypatch.setattr("ledger_pipelines.outputs.notify.deliver_alerts", pytest.fail)
    log(Path("first.csv"), "reader", 60)
    assert "the first" in command("run", *DAY, "--dry-run", "--decisions", "first.csv").output
    assert not Path("lake").exists()


def test_weights_and_floors_outlast_a_pause_and_a_wait_for_new_weights(ledger):
    rng = random.Random(1)

    def work(document, days_ago, count):
        scorer = Scorer() if document is None else scorer_for(document)
        for _ in range(count):
            signals = {"x": rng.choice([0.5, 1.0]), "y": rng.choice([0.5, 1.0])}
            score = scorer.score("a", "t", signals, at=ledger.at(days_ago))
            right = rng.random() < (0.998 if signals["x"] == 1 else 0.5)
            fields = {name: getattr(score, name) for name in ("zone", "hold", "profile_version")}
            ledger.decide(
                *(100 * score.raw, 1),
                **{"right": int(right), "days_ago": days_ago, "verifier": "human", **fields},
                signals=score.signals,
                calibrated_confidence=score.confidence,
            )

    def scorer_for(document):
        ledger.store_profile(document)
        return scorer_of(parse_profile(document))

    def night():
        return profile.compose(ledger.build(ledger.DAY, *profile.INPUTS))

    def best(document):
        score = scorer_for(profile.sealed(document, ())).score(
            "a", "t", {"x": 1.0, "y": 1.0}, at=ledger.at(0)
        )
        return score.zone, document["groups"][0]["weights"]

    work(None, 6, 1500)
    approval = night()
    zone, weights = best(approval)
    assert zone == "auto_approve" and weights["x"] > weights["y"]

    work(profile.sealed(approval, [("a", None)]), 4, 600)
    tonight = night()
    approved = limited(approval, tonight)
    assert best(tonight) == best(approved) == (zone, weights)

    work(profile.sealed(approved, ()), 2, 300)
    scorer = {"weights": {"x": 1, "y": 1}}
    ledger.config = msgspec.convert({"scorer": scorer}, Config)
    tonight = night()
    assert tonight["groups"][0]["as_logged"]["weights"] == weights
    assert best(limited(approved, tonight)) == (zone, weights)


def test_the_approved_tolerance_rules_until_another_is_approved(command):
    def night(tolerance, day):
        Path("ledger.toml").write_text(f"tolerance = {tolerance}\n")
        logs = ["--decisions", "work/decisions", "--outcomes", "work/outcomes"]
        return command("run", "--as-of", f"2026-03-{day}", *logs).output

    def work(day, wrong_in_100):
        with Recorder("work") as recorder:
            for number in range(1000):
                at = datetime(2026, 3, day, tzinfo=UTC) + timedelta(seconds=number)
                decision = recorder.decision(Scorer().score("reader", "pay", raw=0.95, at=at))
                right = number * 37 % 100 >= wrong_in_100
                recorder.outcome(decision, right, "human", resolved_at=at)

    work(14, 1)
    night(0.05, 15)
    command("profile", "approve")
    work(16, 1)
    assert "wait for approval" not in night(0.05, 17)
    assert routed("approved") == OPEN
    work(18, 12)
    assert "reader / pay wait for approval" in night(0.2, 19)
    assert (routed("latest"), routed("approved")) == (OPEN, UNAPPROVED)
    command("profile", "approve")
    assert routed("approved") == OPEN
    command("profile", "rollback")
    assert routed("approved") == UNAPPROVED
