"""Tolerances, review rates, costs and retirement for one task or one agent."""

from datetime import timedelta

import msgspec
import pytest

from ledger_pipelines.config import Config

ONE_ZONE = [{"name": "human_review", "floor": 0}, {"name": "auto", "floor": 0.8, "tolerance": 0.02}]


def floors(ledger, zone="auto_approve"):
    return {r["task_type"]: r["certified_floor"] for r in ledger.rows("zone_thresholds", zone=zone)}


@pytest.mark.slow
def test_a_task_is_held_to_its_own_tolerance(ledger):
    ledger.configure(groups=[{"task_type": "refunds", "tolerance": {"auto_approve": 0.005}}])
    for task in ("refunds", "tagging"):
        ledger.decide(95, n=2000, right=1960, verifier="human", task_type=task, zone="auto_approve")
    assert floors(ledger)["refunds"] is None and floors(ledger)["tagging"] is not None
    assert [r["task_type"] for r in ledger.rows("alerts", kind="zone_error_rate")] == ["refunds"]
    assert [r["tolerance"] for r in ledger.rows("zone_audit")] == [0.005, 0.05]


def test_the_most_specific_entry_wins_and_of_two_equal_ones_the_safer():
    def entry(tolerance, rate, **scope):
        return {
            "tolerance": {"auto_approve": tolerance},
            "review_rate": {"auto_approve": rate},
        } | scope

    entries = [entry(0.1, 0.5, agent_id="a"), entry(0.01, 0.2, task_type="t"), entry(0.2, 0.01)]
    entries += [entry(0.03, 0.3, agent_id="b", task_type="t") | {"costs": {"missed_error": 400}}]
    config = msgspec.convert({"groups": entries, "costs": {"review": 2}}, Config)
    tops = [config.zones_of(*group)[-1] for group in ("at", "bt", "cu")]
    assert [(z.tolerance, z.review_rate) for z in tops] == [(0.01, 0.5), (0.03, 0.3), (0.2, 0.01)]
    assert msgspec.structs.astuple(config.costs_of("b", "t")) == (2, 400, "")


@pytest.mark.parametrize("zone", ["auto", "human_review"])
def test_a_tolerance_for_a_zone_that_has_none_is_refused(zone):
    with pytest.raises(msgspec.ValidationError, match="log_and_proceed, auto_approve"):
        msgspec.convert({"groups": [{"tolerance": {zone: 0.1}}]}, Config)


@pytest.mark.parametrize(("errors", "opens"), [(40, True), (90, False)])
@pytest.mark.slow
def test_a_tolerance_of_all_counts_the_zones_errors_against_every_decision(ledger, errors, opens):
    ledger.decide(95, n=1000, right=1000 - errors, verifier="human", zone="auto")
    ledger.decide(50, n=3000, right=1500, verifier="human", zone="human_review")
    ledger.configure(zones=ONE_ZONE)
    assert floors(ledger, "auto") == {"t": None}
    ledger.configure(zones=[ONE_ZONE[0], ONE_ZONE[1] | {"tolerance_of": "all"}])
    assert (floors(ledger, "auto")["t"] is not None) == opens
    assert ledger.row("zone_audit", zone="auto")["tolerance"] == 0.08
    assert not ledger.rows("alerts", kind="zone_error_rate")


@pytest.mark.slow
def test_an_agent_that_stops_is_missed_unless_it_is_retired(ledger):
    for ago in range(40):
        day = ledger.DAY - timedelta(days=ago)
        ledger.decide(80, n=5, right=4, days_ago=ago, agent_id="daily")
        for agent, logs in (
            ("weekdays", day.weekday() < 5),
            ("weekly", ago % 7 == 6),
            ("gone", ago > 9),
        ):
            ledger.decide(80, n=9 * logs, right=0, days_ago=ago, agent_id=agent)
    alert = ledger.row("alerts", kind="agent_silent")
    assert (alert["agent_id"], alert["first_raised_on"]) == ("gone", ledger.DAY - timedelta(days=6))
    assert ledger.rows("recommendations", agent_id="gone")
    ledger.configure(groups=[{"agent_id": "gone", "retired": True}])
    assert not ledger.rows("alerts", agent_id="gone")
    assert not ledger.rows("recommendations", agent_id="gone")
