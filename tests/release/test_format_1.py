"""A lake and profile as the first release stored them, from simulated logs. Never regenerate it."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

from confidence_ledger import Scorer
from ledger_pipelines import connect

STORED = Path(__file__).with_name("format_1")


def counts():
    tables = ("decisions", "outcomes", "rejected", "history.calibration_summary")
    return [connect("lake").sql(f"from {table}").count("*").fetchall()[0][0] for table in tables]


def test_it_opens_whole_and_takes_more(command):
    assert command("verify")["ok"]
    assert counts() == [612, 600, 1, 2]
    assert command("audit", "reader")["groups"][0]["assessment"] == "underconfident"

    # A copy of every log is read afresh, so stored records must be known as duplicates.
    for kind in ("decisions", "outcomes"):
        shutil.copy(f"logs/{kind}/first.csv", f"logs/{kind}/again.csv")
    Path("logs/decisions/new.csv").write_text(
        "id,agent_id,task_type,claimed_confidence,decided_at\nnew,reader,totals,90,2026-02-01\n"
    )
    Path("logs/outcomes/new.csv").write_text("decision_id,correct,resolved_at\nnew,1,2026-02-01\n")
    run = command("run", "--as-of", "2026-02-01")
    assert sum(file["stored"] for file in run["files"]) == 2
    assert counts() == [613, 601, 2, 4]
    assert command("verify")["ok"]


def test_only_a_change_shuts_out_the_release_that_made_it(command):
    marker = Path("lake/lake.json")
    command("verify")
    command("audit", "reader")
    command("run", "--dry-run", "--as-of", "2026-02-01")
    assert json.loads(marker.read_text()) == {"format": 1}

    # That release knows no pauses, so its next run would lift this one.
    command("profile", "pause", "reader", "--by", "desk-1")
    assert json.loads(marker.read_text()) == {"format": 3}


def test_its_profile_scores():
    scorer = Scorer.load(STORED / "lake/latest/profile.json")
    at = datetime(2026, 2, 1, tzinfo=UTC)
    score = scorer.score("reader", "totals", raw=0.8, at=at)
    assert (str(score), score.zone) == ("99% (EARNED, 600 graded)", "auto_approve")
    assert scorer.score("newcomer", "totals", raw=0.8, at=at).zone == "human_review"
