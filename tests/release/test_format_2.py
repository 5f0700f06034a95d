"""A lake and a profile in format 2, from simulated logs. Never regenerate them.

The lake was made from `logs/` in a folder called /srv/audits, with the clock at 15 March 2026:

1. `run`, and again once the claims in `eval.csv` had been changed from 70 to 80.
2. `run` on five more decisions, and `withdraw` of their batch.
3. `review export` of 120 of the router's decisions, and `review import` of simulated verdicts.
4. `run`, `profile approve`, `profile pause candidate` and `erase --where customer=forget-me`.
5. To save space, `staging/`, `state/` and all builds and history but the last were deleted.

`fleet-profile.json` comes from one `run` on 9,000 recorded and graded decisions of four agents.
`sliced` is bad at Thai, `versioned` has a good v1 and a bad v2, `learner` logs signals and no
claim, and `judged` is graded only by a judge that nobody checks.

The values below were written down when the files were made.
"""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

from confidence_ledger import Scorer
from ledger_pipelines import connect
from ledger_pipelines.config.load import REMOVED_KEYS
from ledger_pipelines.outputs.answer import fleet_answer
from ledger_pipelines.outputs.findings import read_table
from ledger_pipelines.store import Lake
from ledger_pipelines.store.builds import recorded_config, require_latest

STORED = Path(__file__).with_name("format_2")
DAY = "2026-03-15"
NOON = datetime(2026, 3, 15, 12, tzinfo=UTC)


def rows(query):
    return connect("lake").sql(query).fetchall()


def counts():
    return [rows(f"select count(*) from {t}")[0][0] for t in ("decisions", "outcomes", "rejected")]


def assert_the_choices_of_people_stand(approved=("reader", "router")):
    scorer = Scorer.load("lake/approved/profile.json")
    # The router's floor rests on the review sheet and its draw alone.
    for agent in approved:
        assert scorer.score(agent, "totals", raw=0.9, at=NOON).zone == "log_and_proceed"
    assert scorer.score("candidate", "default", raw=0.8, at=NOON).hold == "paused"
    assert rows("select id from decisions where extra like '%(erased)%' order by id") == [
        ("d1",),
        ("d3",),
        ("d5",),
    ]
    for table in ("decisions", "rejected"):
        assert "forget-me" not in str(rows(f"from {table}"))


def test_the_lake_opens_whole(command):
    assert command("verify")["ok"]
    assert counts() == [420, 340, 1]
    assert command("profile", "list")["approval"] == "770f24737f774fc7"
    assert_the_choices_of_people_stand()
    withdrawn = pl.read_parquet("lake/withdrawn/*/decisions-*.parquet")
    assert sorted(withdrawn.group_by("agent_id", "claimed_confidence").len().rows()) == [
        ("candidate", 70, 20),
        ("stray", 90, 5),
    ]


def test_its_build_has_an_answer_with_its_own_tolerance_and_no_price(command):
    build = require_latest(Lake(Path("lake")))
    headline = fleet_answer(lambda name: read_table(build, name)).headline
    assert headline.endswith("of the work can go unreviewed at a tolerance of 25% wrong.")
    assert command("audit", "reader")["groups"][0]["errors_per_1000"] is None


def test_its_build_is_read_although_it_records_keys_that_are_gone(command):
    manifest = require_latest(Lake(Path("lake"))).manifest()
    assert {f"floors.{key}" for key in manifest.config["floors"]} >= REMOVED_KEYS.keys()
    assert recorded_config(manifest).floors.lapse_days == manifest.config["floors"]["lapse_days"]
    # With no config file, these commands take their settings from the manifest.
    Path("ledger.toml").unlink()
    assert command("audit", "reader")["groups"][0]["agent_id"] == "reader"
    assert command("compare", "reader", "router")


def test_the_lake_knows_its_records_and_takes_more(command):
    # The changelog's step for keeping the middle band open.
    with Path("ledger.toml").open("a") as config:
        config.write("\n[[groups]]\ntolerance = { log_and_proceed = 0.25 }\n")
    # Copies are read afresh: their rows must be known as stored, and their erased text kept out.
    for kind in ("decisions", "outcomes"):
        shutil.copy(f"logs/{kind}.csv", f"logs/{kind}-again.csv")
    Path("logs/decisions-new.csv").write_text(
        f"id,agent_id,task_type,claimed_confidence,decided_at\nnew,reader,totals,90,{DAY}\n"
    )
    run = command("run", "--as-of", DAY)
    assert sum(file["stored"] for file in run["files"]) == 1
    assert counts() == [421, 340, 2]
    assert_the_choices_of_people_stand(approved=["router"])
    # The reader's 200 verdicts now prove the top zone, which nobody has approved.
    latest, approved = (
        Scorer.load(f"lake/{folder}/profile.json").score("reader", "totals", raw=0.9, at=NOON)
        for folder in ("latest", "approved")
    )
    assert (latest.zone, approved.zone) == ("auto_approve", "human_review")
    assert "profile approve" in approved.reason
    assert command("verify")["ok"]


@pytest.mark.parametrize(
    ("agent", "given", "confidence", "zone", "hold"),
    [
        ("sliced", {"raw": 0.97, "slices": {"language": "th"}}, 0.939, "human_review", "slice"),
        ("sliced", {"raw": 0.8, "slices": {"language": "en"}}, 0.8774, "auto_approve", None),
        # A call that does not give its slice had floors of its own, and is now held.
        ("sliced", {"raw": 0.8}, 0.8774, "human_review", "slice"),
        ("versioned", {"raw": 0.97, "agent_version": "v1"}, 0.9969, "auto_approve", None),
        ("versioned", {"raw": 0.97, "agent_version": "v2"}, 0.5748, "human_review", "uncertified"),
        ("versioned", {"raw": 0.97, "agent_version": "v3"}, 0.97, "human_review", "new_version"),
        ("learner", {"signals": {"logprob": -0.1, "length": 100}}, 0.9931, "auto_approve", None),
        ("learner", {"signals": {"logprob": -3, "length": 100}}, 0.4732, "human_review", None),
        ("judged", {"raw": 0.97}, 0.9891, "human_review", "uncertified"),
    ],
)
def test_the_profile_scores_as_it_did(agent, given, confidence, zone, hold):
    score = Scorer.load(STORED / "fleet-profile.json").score(agent, "totals", at=NOON, **given)
    assert (round(score.confidence, 4), score.zone, score.hold) == (confidence, zone, hold)


def test_the_profile_names_its_block_and_lapses():
    scorer = Scorer.load(STORED / "fleet-profile.json")
    assert "unchecked_judge" in scorer.score("judged", "totals", raw=0.97, at=NOON).reason
    late = scorer.score(
        "versioned", "totals", raw=0.97, agent_version="v1", at=NOON + timedelta(14)
    )
    assert (late.zone, late.hold) == ("human_review", "lapsed")
