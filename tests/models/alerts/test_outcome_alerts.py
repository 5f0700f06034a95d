"""Alerts that rest on outcomes: drift, miscalibration, zones, judges and deadlines."""

from datetime import timedelta

import pytest


def day(ledger, days_ago):
    return ledger.DAY - timedelta(days=days_ago)


def test_drift_says_what_changed_and_keeps_its_date(ledger, raised):
    for days_ago in range(49, -1, -1):
        ledger.decide(90, 20, right=18 if days_ago > 9 else 12, days_ago=days_ago)
    (alert,) = raised("errors")
    assert f"since about {day(ledger, 9)}: 80 of 200 outcomes were wrong (40%)" in alert.message
    # Each bad day adds 3.3 to the statistic, so the third opens the alert.
    assert alert.first_raised_on == day(ledger, 7)
    assert raised("errors", as_of=day(ledger, 8)) == []


def test_the_weekly_drop_alerts_only_when_asked(ledger, raised):
    ledger.decide(80, 10, right=7, days_ago=20)
    ledger.decide(80, 10, right=4, days_ago=2)
    ledger.decide(80, days_ago=0)
    ledger.decide(80, 10, right=7, days_ago=2, agent_id="level")
    ledger.decide(80, 10, right=7, days_ago=20, agent_id="level")
    for version, days_ago, correct in (("v1", 20, True), ("v2", 2, False)):
        ids = ledger.decide(80, 10, days_ago=days_ago, task_type="judged")
        ledger.grade(ids, correct, at=ledger.at(days_ago, 13), judge_version=version)
    assert raised("errors") == []

    ledger.configure(alerts={"weekly_drop": True})
    (alert,) = raised("errors")
    assert (alert.agent_id, alert.task_type, alert.subject) == ("a", "t", "weekly_drop")
    assert alert.first_raised_on == day(ledger, 2)
    assert "40% on 10 outcomes" in alert.message


def test_miscalibration_carries_its_count_and_the_day_it_showed(ledger, raised):
    for days_ago in range(12, 2, -1):
        ledger.decide(90, 10, right=7, days_ago=days_ago)
        ledger.decide(70, 10, right=7, days_ago=days_ago, agent_id="honest")
        ledger.decide(60, 4, right=4, days_ago=days_ago, agent_id="modest")
    ledger.decide(99, 10, right=0, agent_id="too-few")
    over, under = sorted(raised("calibration"), key=lambda alert: alert.agent_id)
    assert (over.agent_id, over.kind, over.severity) == ("a", "miscalibration", "critical")
    assert "on 100 graded decisions it claims 90% on average, and is right 70%" in over.message
    # Each day has two errors too many and a variance of 0.9, so z passes 3 on the third.
    assert over.first_raised_on == day(ledger, 10)
    assert (under.agent_id, under.severity) == ("modest", "warning")
    assert "on 40 graded decisions it claims 60%" in under.message
    # It takes eight days to have the thirty outcomes that an alert needs.
    assert under.first_raised_on == day(ledger, 5)


def test_miscalibration_is_only_a_warning_once_the_agent_loads_a_calibrator(ledger, raised):
    for days_ago in range(12, 2, -1):
        ledger.decide(90, 30, right=18, days_ago=days_ago)
    version = ledger.ship_profile(day(ledger, 1))
    ledger.decide(90, days_ago=0, profile_version=version)
    (alert,) = raised("calibration")
    assert alert.severity == "warning"
    assert "corrects those claims" in alert.message


def test_a_faint_run_of_bad_luck_does_not_date_a_later_fault(ledger, raised):
    for days_ago, right in ((30, 84), (20, 88), (10, 89), (5, 50)):
        ledger.decide(90, 100, right=right, days_ago=days_ago)
    assert raised("calibration")[0].first_raised_on == day(ledger, 5)


@pytest.mark.slow
def test_a_borderline_finding_is_dropped_among_many_groups(ledger, raised):
    ledger.decide(80, 200, right=142, zone="human_review")
    ledger.decide(95, 200, right=182, agent_id="b", zone="auto_approve")
    alone = {(alert.kind, alert.agent_id) for alert in raised("calibration") + raised("zones")}
    assert alone >= {("miscalibration", "a"), ("zone_error_rate", "b")}

    for number in range(40):
        ledger.decide(97.5, 40, right=39, agent_id=f"fine-{number}", zone="auto_approve")
    assert raised("calibration") + raised("zones") == []


def test_a_zone_alerts_when_its_excess_is_shown_and_it_was_applied(ledger, raised):
    ledger.decide(95, 100, right=80, zone="auto_approve")
    ledger.decide(95, 100, right=80, agent_id="derived")
    ledger.decide(95, 100, right=93, agent_id="unproven", zone="auto_approve")
    ledger.decide(50, 100, right=20, agent_id="reviewed", zone="human_review")
    (alert,) = raised("zones")
    assert (alert.agent_id, alert.subject) == ("a", "auto_approve")
    assert alert.first_raised_on == day(ledger, 10)
    assert "wrong 20% of the time, where 5% is tolerated" in alert.message


def test_decisions_with_no_zone_neither_silence_a_zones_alert_nor_raise_it(ledger, raised):
    ledger.decide(95, 100, right=80, zone="auto_approve")
    ledger.decide(95, 1, right=1)
    ledger.decide(95, 30, right=28, agent_id="mended", zone="auto_approve")
    ledger.decide(95, 200, right=120, agent_id="mended", days_ago=20)
    (alert,) = raised("zones")
    assert alert.agent_id == "a" and "About 20 of its 100 decisions" in alert.message


def test_a_monitors_errors_raise_no_zone_alert(ledger, raised):
    zone = {"zone": "auto_approve", "review_probability": 0.1}
    ledger.decide(96, 100, right=96, verifier="human", review_drawn=True, **zone)
    ledger.decide(96, 30, right=0, verifier="monitor", review_drawn=False, **zone)
    ledger.decide(96, 870, review_drawn=False, **zone)
    assert raised("calibration") + raised("zones") == []


def test_errors_already_found_can_prove_a_zone_wrong_without_a_sample(ledger, raised):
    for agent, reported in (("unsampled", 60), ("lucky-sample", 60), ("few-reports", 13)):
        zone = {"zone": "auto_approve", "agent_id": agent}
        ledger.decide(95, reported, right=0, verifier="monitor", **zone)
        ledger.decide(95, 260 - reported, **zone)
    ledger.decide(95, 10, right=10, zone="auto_approve", agent_id="lucky-sample")
    lucky, unsampled = sorted(raised("zones"), key=lambda alert: alert.agent_id)
    assert (lucky.agent_id, unsampled.agent_id) == ("lucky-sample", "unsampled")
    assert "wrong at least 23% of the time" in unsampled.message
    assert "60 of its 260 decisions" in unsampled.message
    assert unsampled.first_raised_on == day(ledger, 10)


def test_after_a_baseline_date_only_the_new_record_is_judged(ledger, raised):
    for agent, right in (("mended", 96), ("still-bad", 80)):
        ledger.decide(96, 200, right=120, days_ago=30, zone="auto_approve", agent_id=agent)
        ledger.decide(96, 100, right=right, days_ago=10, zone="auto_approve", agent_id=agent)
    ledger.decide(96, 100, right=60, days_ago=30, agent_id="unchanged")
    since = day(ledger, 20)
    ledger.configure(baselines=[{"agent_id": a, "date": since} for a in ("mended", "still-bad")])
    still_bad, unchanged = sorted(raised("calibration"), key=lambda alert: alert.agent_id)
    assert (
        "100 graded decisions of its new record it claims 96% on average, and is right 80%"
        in still_bad.message
    )
    assert (still_bad.first_raised_on, unchanged.agent_id) == (day(ledger, 10), "unchanged")
    (zone,) = raised("zones")
    assert (zone.agent_id, zone.first_raised_on) == ("still-bad", day(ledger, 10))
    assert "About 20 of its 100 decisions" in zone.message


def test_a_judge_change_is_raised_until_it_is_acknowledged_or_out_of_the_window(ledger, raised):
    for version, days_ago in (("v1", 30), ("v2", 10)):
        ids = ledger.decide(80, 60, days_ago=days_ago)
        ledger.grade(ids, True, at=ledger.at(days_ago, 13), judge_version=version)
    assert raised("verdicts", as_of=day(ledger, 11)) == []
    (alert,) = raised("verdicts")
    assert (alert.task_type, alert.subject) == ("t", "downstream v2")
    assert alert.first_raised_on == day(ledger, 10)
    assert "use v2 and leave out 60 outcomes from v1" in alert.message

    ledger.configure(judges=[{"current": "v1"}])
    assert "use v1 and leave out 60 outcomes from v2" in raised("verdicts")[0].message
    for config in (
        {"judges": [{"current": "v2"}]},
        {"judges": [{"equivalent": ["v1", "v2"]}]},
        {"window_days": 15},
    ):
        ledger.configure(**config)
        assert raised("verdicts") == []


def test_overdue_dates_from_the_start_of_the_backlog(ledger, raised):
    for due, graded in ((20, 18), (9, 4), (6, None), (5, None), (-1, None)):
        ids = ledger.decide(80, days_ago=25, due_at=ledger.at(due))
        if graded:
            ledger.grade(ids, True, at=ledger.at(graded))
    ledger.decide(80, right=1, due_at=ledger.at(5), agent_id="punctual")
    (alert,) = raised("verdicts")
    assert alert.message.startswith(
        f"2 decisions passed the due date with no verdict, the oldest on {day(ledger, 6)}"
    )
    assert alert.first_raised_on == day(ledger, 9)
    assert raised("verdicts", as_of=day(ledger, 7))[0].first_raised_on == day(ledger, 9)
    assert raised("verdicts", as_of=day(ledger, 12)) == []

    ledger.configure(alerts={"min_overdue": 3})
    assert raised("verdicts") == []


@pytest.mark.slow
def test_a_zones_alert_stays_until_its_errors_are_within_the_tolerance(ledger):
    wrong_of_100 = [45, 28, *[23] * 7, 0, 0]
    for days_ago, wrong in zip(range(11, 0, -1), wrong_of_100, strict=True):
        ledger.decide(70, 100, right=100 - wrong, days_ago=days_ago, zone="log_and_proceed")
    shown = [
        bool(ledger.rows("alerts", day(ledger, ago), kind="zone_error_rate")) for ago in (11, 3, 2)
    ]
    # On the second of these days 26% are wrong, which alone would show nothing.
    assert shown == [True, True, False]
