import json
import re

import msgspec
import pytest

from confidence_ledger import Scorer
from confidence_ledger.decoding import profile_version
from ledger_pipelines.config import Config
from ledger_pipelines.outputs import profile
from tests.conftest import MIDDLE_BAND, Ledger
from tests.models.policy.fleets import EXACT, Fleet, store


@pytest.fixture
def ledger():
    return Ledger(judges=EXACT)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    ledger = Ledger()
    restart = {"agent_id": "restarted", "date": "2026-03-15"}
    ledger.configure(judges=EXACT, baselines=[restart], groups=MIDDLE_BAND)

    def graded(agent, *bands, days_ago=3, **fields):
        for claim, n, right in bands:
            ledger.decide(claim, n, right=right, agent_id=agent, days_ago=days_ago, **fields)

    graded("lower", (95, 500, 495), (80, 1000, 970), (40, 500, 200))
    graded("raise", (99, 400, 396), (92, 600, 414))
    graded("nearly", (93, 800, 780), (91, 20, 14), (40, 800, 200))
    graded("absorbing", (95, 800, 700), (70, 200, 140))
    graded("marginal", (95, 2000, 1901))
    graded("unlucky", (80, 1, 0))
    graded("stop", (95, 300, 200))
    graded("thin", (95, 60, 60))
    graded("keep", (95, 400, 398), (70, 400, 340), (40, 400, 100))
    graded("restarted", (95, 500, 500), days_ago=30)
    graded("restarted", (95, 20, 20))
    ledger.decide(95, 12, agent_id="ungraded", days_ago=3, experience_id="lesson")
    ledger.decide(None, 3, agent_id="silent", days_ago=3, abstained=True)
    graded("unreviewed", (80, 400, 400))
    ledger.decide(99, 400, agent_id="unreviewed", days_ago=3)

    floors = {"floors": {"auto_approve": 0.8}}
    first = store(ledger)
    second = store(ledger, [{"agent_id": a} | floors for a in ("adopted", "rates", "lapsed")])
    graded("adopted", (80, 1000, 970), (40, 500, 100), profile_version=second)
    graded("lapsed", (80, 200, 191), profile_version=second)
    graded("closed", (95, 300, 298), profile_version=second)
    held = {"zone": "human_review", "review_probability": 1.0, "review_drawn": True}
    graded("rates", (80, 1000, 970), days_ago=20, profile_version=first, **held)
    approved = {"zone": "auto_approve", "review_probability": 0.01, "profile_version": second}
    graded("rates", (80, 20, 19), review_drawn=True, **approved)
    ledger.decide(80, 1980, agent_id="rates", days_ago=3, review_drawn=False, **approved)
    graded("flagged", (95, 300, 298))
    graded("flagged", (95, 100, 40), hold="forced", **held)
    return Fleet(ledger, tmp_path_factory.mktemp("fleet"))


def zone(fleet, agent, name="auto_approve"):
    (row,) = fleet.rows("zone_thresholds", agent, zone=name)
    return row


def advice(fleet, agent, subject="auto_approve"):
    (row,) = fleet.rows("recommendations", agent, subject=subject)
    return row


def test_a_review_zone_that_is_right_enough_lowers_the_floor(fleet):
    row = zone(fleet, "lower")
    assert (row["current_floor"], row["certified_floor"]) == (0.91, 0.8)
    assert (row["current_share"], row["automation_share"]) == (0.25, 0.75)
    assert advice(fleet, "lower")["reason"] == (
        "Lower the floor of auto_approve from 0.91 to 0.8. From 0.8 it takes 75% of the decisions "
        "and is wrong 2.3% of the time (1,500 graded), within the 5% tolerance. That saves about "
        "200 reviews a week and lets about 6 more errors through."
    )
    assert advice(fleet, "lower")["expected_gain"] == pytest.approx(1000 * (0.3 - 0.1))


def test_a_zone_that_is_wrong_too_often_raises_the_floor(fleet):
    assert zone(fleet, "raise")["certified_floor"] == 0.99
    found = advice(fleet, "raise")
    assert found["reason"].startswith(
        "Raise the floor of auto_approve from 0.91 to 0.99. From 0.91 it is wrong 19% of"
    )
    assert found["expected_gain"] == pytest.approx(186 * (1 - 0.1))


def test_a_hopeless_zone_is_closed_and_no_labels_are_asked_for(fleet):
    assert zone(fleet, "stop")["labels_needed"] is None
    assert advice(fleet, "stop")["reason"].startswith("Close auto_approve")
    assert fleet.rows("recommendations", "stop", subject="auto_approve floor") == []


def test_a_zone_that_would_inherit_bad_decisions_is_closed_too(fleet):
    found = advice(fleet, "stop", "log_and_proceed")
    assert (zone(fleet, "stop", "log_and_proceed")["certified_floor"], found["action"]) == (
        None,
        "keep",
    )
    # Its 100 errors are all in the zone above, and are counted once, there.
    assert advice(fleet, "stop")["expected_gain"] == pytest.approx(100 * (1 - 0.1))


def test_one_wrong_answer_rules_nothing_out(fleet):
    assert {row["reason"] for row in fleet.rows("zone_thresholds", "unlucky")} == {"too few labels"}


def test_a_thin_zone_asks_for_labels(fleet):
    assert advice(fleet, "thin", "auto_approve floor")["reason"].count("at least 100 labels")


def test_floors_that_hold_are_kept(fleet):
    for name, floor in (("auto_approve", 0.95), ("log_and_proceed", 0.7)):
        assert zone(fleet, "keep", name)["certified_floor"] == floor
        assert advice(fleet, "keep", name)["action"] == "keep"


def test_a_slight_move_is_no_change(fleet):
    found = advice(fleet, "nearly")
    assert (found["action"], found["proposed"]) == ("keep", "0.93")


def test_a_middle_zone_is_judged_on_what_the_move_above_leaves_it(fleet):
    reason = advice(fleet, "absorbing", "log_and_proceed")["reason"]
    assert "takes 100% of the decisions and is wrong 16% of the time (1,000 graded)" in reason


def test_labels_out_of_reach_are_not_asked_for(fleet):
    assert (
        "labels are unlikely to show it within the 5% tolerance"
        in advice(fleet, "marginal")["reason"]
    )
    assert fleet.rows("recommendations", "marginal", subject="auto_approve floor") == []


def test_an_adopted_floor_is_not_advised_again(fleet):
    row = zone(fleet, "adopted")
    assert row["current_floor"] == row["certified_floor"] == 0.8
    assert advice(fleet, "adopted")["action"] == "keep"


def test_a_profiles_zone_opens_and_closes_with_its_certificate(fleet):
    assert zone(fleet, "closed")["current_floor"] is None
    assert advice(fleet, "closed")["reason"].startswith("Open auto_approve. From 0.95")
    assert advice(fleet, "lapsed")["reason"].startswith("Close auto_approve")


def test_reviewing_less_after_adoption_does_not_withdraw_the_floor(fleet):
    assert zone(fleet, "rates")["certified_floor"] == 0.8


def test_forced_reviews_neither_count_against_a_floor_nor_as_automated(fleet):
    row = zone(fleet, "flagged")
    assert (row["graded_count"], row["automation_share"]) == (300, pytest.approx(0.75))


def test_only_the_current_record_certifies(fleet):
    assert zone(fleet, "restarted")["reason"] == "too few labels"
    assert fleet.entry("restarted")["historical_accuracy"] is None


@pytest.mark.parametrize("agent", ["ungraded", "silent"])
def test_nothing_measured_is_null(fleet, agent):
    unknown = "certified_floor", "automation_share", "error_rate", "current_error_rate"
    assert [zone(fleet, agent)[name] for name in (*unknown, "review_change")] == [None] * 5
    assert fleet.entry(agent)["earned_ranges"] == []


def test_unreviewed_scores_ask_for_a_sample(fleet):
    assert zone(fleet, "unreviewed")["certified_floor"] is None
    assert "review export" in advice(fleet, "unreviewed", "auto_approve floor")["reason"]


def test_the_curve_runs_from_the_top_score_down(fleet):
    curve = fleet.rows("automation_curves", "lower")
    assert [(row["floor"], row["automation_share"]) for row in curve] == [
        (0.4, 1.0),
        (0.8, 0.75),
        (0.95, 0.25),
    ]
    assert [row["error_rate"] for row in curve] == pytest.approx([335 / 2000, 35 / 1500, 0.01])


def test_the_scorer_routes_as_the_tables_say(fleet):
    scorer, now = Scorer.load(fleet.path), fleet.ledger.at(0)
    assert scorer.score("lower", "t", raw=0.8, at=now).zone == "auto_approve"
    assert scorer.score("raise", "t", raw=0.92, at=now).zone != "auto_approve"
    assert scorer.score("stop", "t", raw=0.95, at=now).zone == "human_review"
    assert fleet.entry("lower")["earned_ranges"] == [[0.3, 0.5], [0.7, 1.0]]
    assert scorer.score("lower", "t", raw=0.6, at=now).trust_basis == "UNEARNED"
    assert scorer.lesson("lesson").status == "untested"


def test_the_version_follows_the_content(fleet):
    again = profile.compose(fleet.tables)
    assert again == json.loads(fleet.path.read_text())
    again["groups"][0]["floors"]["auto_approve"] = 0.5
    assert profile_version(again) != fleet.document["version"]


def test_a_good_top_zone_does_not_carry_a_bad_one_below_it(ledger):
    ledger.configure(judges=EXACT, groups=MIDDLE_BAND)
    ledger.decide(95, 1000, right=995)
    ledger.decide(70, 200, right=130)
    floors = dict(ledger.table("zone_thresholds").select("zone", "certified_floor").rows())
    assert floors == {"auto_approve": 0.95, "log_and_proceed": None}


def test_the_profile_carries_the_configs_policy(ledger):
    trust = {"min_outcomes": 7, "min_nearby": 3, "stale_after_days": 5}
    scorer = {"waive_certification": True, "history_weight": 0.4}
    ledger.configure(trust=trust, scorer=scorer)
    ledger.decide(80)
    tables = ledger.build(ledger.DAY, *profile.INPUTS)
    assert profile.compose(tables)["policy"] == trust | scorer | {"lapse_days": 14}


def test_costs_turn_a_move_into_money(ledger):
    ledger.configure(
        judges=EXACT, groups=MIDDLE_BAND, costs={"review": 2, "missed_error": 50, "currency": "EUR"}
    )
    ledger.decide(80, 1000, right=970, days_ago=3)
    found = ledger.row("recommendations", subject="auto_approve")
    assert found["reason"].endswith("a net saving of 100 EUR.")
    assert found["expected_gain"] == pytest.approx(200 * 2 - 6 * 50)


def test_an_empty_window_still_gives_a_profile(ledger, tmp_path):
    ledger.decide(80, days_ago=-5)
    assert Fleet(ledger, tmp_path).document["groups"] == []


def test_zones_without_a_tolerance_need_no_floors(ledger, tmp_path):
    ledger.configure(zones=[{"name": "review", "floor": 0}])
    ledger.decide(80, 10, right=9)
    assert Fleet(ledger, tmp_path).entry("a")["floors"] == {}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"scorer": {"weights": {"a": 0}}}, "not all 0"),
        ({"scorer": {"overrides": [{"weights": {"a": 1}}]}}, "name an agent_id"),
        ({"scorer": {"overrides": [{"agent_id": "x", "weights": {"a": 1}}] * 2}}, "one .*entry"),
        ({"zones": [{"name": "all", "floor": 0, "tolerance": 0.1}]}, "cannot promise"),
    ],
)
def test_settings_that_cannot_work_are_refused(config, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        msgspec.convert(config, Config)


def test_rounding_never_makes_a_record_perfect(ledger, tmp_path):
    ledger.decide(95, 5000, right=4999, agent_id="nearly", days_ago=3)
    ledger.decide(95, 5000, right=5000, agent_id="always", days_ago=3)
    fleet = Fleet(ledger, tmp_path)
    assert "wrong <0.1% of the time (5,000 graded)" in advice(fleet, "nearly")["reason"]
    assert "wrong 0% of the time (5,000 graded)" in advice(fleet, "always")["reason"]


@pytest.mark.slow
def test_the_first_certificate_is_measured_against_reviewing_everything(ledger):
    ledger.decide(95, 1000, right=990, days_ago=3, verifier="human", zone="human_review")
    found = ledger.row("recommendations", subject="auto_approve")
    assert (found["title"], found["expected_gain"]) == ("Open auto_approve", pytest.approx(900))
    shares = ledger.row("automation")
    assert (shares["current_share"], shares["safe_share"]) == (0, pytest.approx(0.9))


@pytest.mark.slow
def test_labels_are_asked_for_as_a_range(ledger):
    ledger.decide(95, 600, right=578, verifier="human")
    row = ledger.row("zone_thresholds", zone="auto_approve")
    assert row["labels_needed_low"] < row["labels_needed"] < row["labels_needed_high"]
    proposed = ledger.row("recommendations", subject="auto_approve floor")["proposed"]
    _, low, high = (int(each.replace(",", "")) for each in re.findall(r"[\d,]+", proposed))
    assert low < row["labels_needed"] < high


def test_a_stray_date_before_1970_leaves_the_floor_as_it_is(ledger):
    ledger.decide(95, n=400, right=400, verifier="human")
    ledger.decide(95, days_ago=21_000)
    assert ledger.row("zone_thresholds", zone="auto_approve")["certified_floor"] == 0.95
