import itertools
import re

import numpy as np
import pytest

from ledger_pipelines.models.advice import calibrator


def advice(ledger):
    """By agent and kind."""
    found = list(calibrator.advise(ledger.build(ledger.DAY, *calibrator.INPUTS)))
    assert all(item.detail.endswith(".") and "log loss" not in item.detail for item in found)
    return {(item.agent_id, item.kind): item for item in found}


def test_a_change_says_which_way_claims_err_and_what_it_gained(ledger):
    for agent, low, high in (("over", 200, 400), ("under", 400, 490), ("mixed", 375, 375)):
        ledger.decide(60, 500, right=low, agent_id=agent)
        ledger.decide(90, 500, right=high, agent_id=agent)
    found = advice(ledger)
    assert set(found) == {(agent, "calibrator") for agent in ("over", "under", "mixed")}

    over = found["over", "calibrator"]
    raw, fitted = (
        ledger.row("calibrators", agent_id="over", method=method)["holdout_log_loss"]
        for method in ("identity", "pooled")
    )
    shipped = ledger.row("shipped_scoring", agent_id="over")
    reported = np.interp(0.75, shipped["knots_x"], shipped["knots_y"])
    assert 0.4 < reported < 0.7 and f"a claim of 75% is reported as {reported:.0%}." in over.detail
    assert (over.action, over.current, over.proposed) == ("change", "identity", "pooled")
    assert over.expected_gain == pytest.approx(raw - fitted)
    assert re.search(r"75% is reported as [89]\d%", found["under", "calibrator"].detail)
    assert "needs better signals" in found["mixed", "calibrator"].detail


def test_keeping_is_a_result(ledger):
    ledger.decide(60, 1000, right=600, agent_id="good")
    ledger.decide(90, 1000, right=900, agent_id="good")
    ledger.decide(80, 2000, right=1600, agent_id="flat")
    ledger.decide(90, 700, right=400, days_ago=11, agent_id="mended")
    ledger.decide(90, 300, right=270, agent_id="mended")
    found = advice(ledger)
    assert {(item.action, item.expected_gain) for item in found.values()} == {("keep", None)}
    assert "hold to within 5 points on 2,000 graded" in found["good", "calibrator"].detail
    assert "needs better signals" in found["flat", "calibrator"].detail
    assert "claims are off, but no correction proved better" in found["mended", "calibrator"].detail


def test_collecting_says_how_many_or_where(ledger):
    ledger.decide(80, 12, agent_id="ungraded")
    ledger.decide(80, 49, right=39, agent_id="new")
    for agent in ("open", "blind"):
        ledger.decide(40, 100, right=40, agent_id=agent)
        ledger.decide(80, 100, right=80, agent_id=agent)
    ledger.decide(95, 200, agent_id="blind")
    found = advice(ledger)
    assert {kind for _, kind in found} == {"collect_labels"}
    reasons = {agent: item.detail for (agent, _), item in found.items()}
    assert reasons["ungraded"].endswith("no decision has a verdict.")
    assert found["new", "collect_labels"].title == "Grade 1 more of its decisions"
    # (2 + 1.645)² × the mean of 0.45 × 0.55 and 0.75 × 0.25, over 0.05², less the 200 it has.
    assert "about 960 more labels" in reasons["open"]
    assert "No verdict stands for 50% of its decisions" in reasons["blind"]


def test_a_gain_shown_only_by_neighbours_is_not_claimed_for_the_group(ledger):
    ledger.decide(90, 500, right=250, agent_id="neighbour")
    ledger.decide(90, 21, right=11, days_ago=11)
    ledger.decide(90, 9, right=8)
    found = advice(ledger)["a", "calibrator"]
    assert (found.action, found.expected_gain, found.impact) == ("change", None, 0)


def test_adopted_advice_is_not_given_again(ledger):
    ledger.decide(90, 300, right=180, agent_id="adopts")
    ledger.decide(90, 300, right=180, agent_id="ignores")
    ledger.decide(90, 300, right=180, agent_id="renewed")
    for good, coin in itertools.product((0.1, 0.9), repeat=2):
        reweighed = {"agent_id": "reweighed", "signals": {"good": good, "coin": coin}}
        ledger.decide(50 * (good + coin), 150, right=round(150 * good), **reweighed)
    version = ledger.ship_profile()
    for fields in ({"agent_id": "adopts"}, {"agent_id": "renewed"}, reweighed):
        ledger.decide(90, days_ago=1, profile_version=version, **fields)
    ledger.configure(baselines=[{"agent_id": "renewed", "date": "2026-03-25"}])

    found = {agent: item for (agent, kind), item in advice(ledger).items() if kind == "calibrator"}
    assert found["ignores"].action == "change"
    assert (found["adopts"].action, found["adopts"].impact) == ("keep", 0)
    assert found["adopts"].title == "Go on correcting its confidence"
    assert "no longer supports" in found["renewed"].detail
    # Its logged scores mix two formulas, so no figure is drawn from them.
    assert "a claim of" not in found["reweighed"].detail


def test_advice_claims_only_what_the_current_record_shows(ledger):
    ledger.configure(
        baselines=[{"agent_id": agent, "date": "2026-03-15"} for agent in ("renewed", "worse")]
    )
    ledger.decide(90, 600, right=540, days_ago=30, agent_id="worse")
    ledger.decide(90, 300, right=150, agent_id="worse")
    ledger.decide(90, 600, right=300, days_ago=30, agent_id="renewed")
    ledger.decide(90, 300, right=270, agent_id="renewed")
    ledger.decide(80, 100, right=80, days_ago=0, agent_id="fresh")
    ledger.decide(89, 100, right=89, agent_id="flat")
    ledger.decide(50, 100, right=50, agent_id="blind")
    ledger.decide(95, 300, agent_id="blind")
    ledger.decide(80, 2000, right=1600, days_ago=30, agent_id="stale")
    ledger.decide(80, 2000, right=1600, days_ago=29, agent_id="not yet stale")
    found = {key: item.detail for key, item in advice(ledger).items()}
    assert found["renewed", "calibrator"].startswith(
        "No correction has proved better on its verdicts since 2026-03-15."
    )
    assert found["fresh", "collect_labels"].startswith(
        "It needs 50 more to earn trust, and 100 are"
    )
    assert "needs better signals" in found["flat", "calibrator"]
    assert ("blind", "calibrator") not in found
    assert "newest graded decision is from 2026-03-01" in found["stale", "collect_labels"]
    assert ("not yet stale", "collect_labels") not in found
    assert "since 2026-03-15, a claim of 90% is reported as 5" in found["worse", "calibrator"]


def test_a_large_request_with_nothing_left_to_grade_has_a_whole_title(ledger):
    ledger.configure(trust={"min_outcomes": 1300})
    ledger.decide(80, 100, right=80, verifier="human")
    request = ledger.row("recommendations", subject="calibration")
    assert (request["title"], request["command"]) == ("Log and grade more decisions", None)
    assert request["proposed"] == "1,200 more labels"
