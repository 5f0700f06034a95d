"""A lake and its profiles in format 3, from simulated logs. Never regenerate them.

The lake was made from `logs/` in a folder called /srv/audits, on 30 December 2026:

1. `run`, and twice `review export` for the router and `review import` of simulated verdicts.
2. `run` and `profile approve`.
3. `review serve`, which was killed after three simulated answers.
4. To save space, `staging/` and all builds but the last were deleted.

`sliced` is bad at Thai, and `router` has a daily budget. The values below were written down when
the files were made.
"""

from datetime import UTC, datetime
from pathlib import Path

from confidence_ledger import Scorer
from ledger_pipelines import connect

STORED = Path(__file__).with_name("format_3")
DAY = "2026-12-30"
NOON = datetime(2026, 12, 30, 12, tzinfo=UTC)


def outcomes():
    return connect("lake").sql("select count(*) from outcomes").fetchall()[0][0]


def assert_the_approved_profile_stands():
    scorer = Scorer.load("lake/approved/profile.json")
    # The router's floor rests on its review queue alone.
    routed = scorer.score("router", "totals", raw=0.99, agent_version="v1", at=NOON)
    assert routed.zone == "auto_approve"
    english, thai = (
        scorer.score("sliced", "totals", raw=0.99, slices={"language": each}, at=NOON)
        for each in ("en", "th")
    )
    assert (english.zone, thai.zone, thai.hold) == ("auto_approve", "human_review", "slice")


def test_the_lake_opens_whole(command):
    assert command("verify")["ok"]
    assert outcomes() == 801
    assert command("profile", "list")["approval"] == "efb2236253ce26a3"
    assert_the_approved_profile_stands()


def test_a_run_takes_in_the_answers_that_waited_and_keeps_the_floors(command):
    assert sum(file["stored"] for file in command("run", "--as-of", DAY)["files"]) == 0
    assert outcomes() == 804
    assert_the_approved_profile_stands()
    assert command("verify")["ok"]
