from datetime import timedelta

import numpy as np
import polars as pl
import pytest

AUTO = {"zone": "auto_approve", "review_probability": 0.1}


def auto_approved(ledger):
    """100 auto-approved; ten drawn for review, two of them wrong. Returns the undrawn."""
    ledger.decide(95, n=10, right=8, verifier="human", review_drawn=True, **AUTO)
    return ledger.decide(95, n=90, review_drawn=False, **AUTO)


def test_the_drawn_reviews_stand_for_the_zone(ledger):
    auto_approved(ledger)
    zone = ledger.row("zone_audit")
    assert (zone["accuracy"], zone["expected_errors"]) == pytest.approx((0.8, 20))
    assert (zone["known_errors"], zone["human_review_rate"]) == (2, 0.1)
    assert ledger.row("historical_accuracy")["thinly_graded"] is True


def test_strata_are_weighted_by_their_traffic(ledger):
    auto_approved(ledger)
    ledger.decide(40, n=50, right=20, verifier="human", zone="human_review")
    record = ledger.row("historical_accuracy")
    assert record["empirical_rate"] == pytest.approx(28 / 60)
    assert record["accuracy"] == pytest.approx(100 / 150)
    assert record["effective_count"] == pytest.approx(150**2 / (10 * 10**2 + 50))
    assert ledger.table("reliability_curves")["weight_sum"].to_list() == [50, 100]


def test_review_rates_within_one_zone_are_strata_too(ledger):
    ledger.decide(70, n=20, right=10, review_probability=1.0)
    ledger.decide(70, n=10, right=10, review_probability=0.125)
    ledger.decide(70, n=70, review_probability=0.125)
    assert ledger.row("calibration_buckets")["accuracy"] == pytest.approx(0.9)


def test_verifier_weights_act_within_a_stratum_only(ledger):
    ledger.decide(70, n=10, right=10, verifier="human")
    ledger.decide(70, n=10, right=0, verifier="downstream")
    ledger.decide(95, n=20, right=20, verifier="downstream")
    within = 1 / 1.7
    assert ledger.row("zone_audit", zone="log_and_proceed")["accuracy"] == pytest.approx(within)
    assert ledger.row("historical_accuracy")["accuracy"] == pytest.approx((within + 1) / 2)


def test_a_sampling_monitor_weighs_half_a_person(ledger):
    ledger.decide(70, n=10, right=0, verifier="human")
    ledger.decide(70, n=10, right=10, verifier="monitor")
    assert ledger.row("historical_accuracy")["accuracy"] == pytest.approx(5 / 15)


def test_a_monitor_that_reports_errors_gives_a_bound_and_no_sample(ledger):
    undrawn = auto_approved(ledger)
    ledger.grade(undrawn[:25], False, verifier="monitor")
    zone = ledger.row("zone_audit")
    assert zone["accuracy"] == pytest.approx(0.8)
    assert (zone["known_errors"], zone["expected_errors"]) == (27, 27)
    assert ledger.row("historical_accuracy")["errors_only_count"] == 25


@pytest.mark.parametrize(
    ("verdicts", "successes", "samples"), [(3, 1, False), (100, 19, False), (100, 20, True)]
)
@pytest.mark.slow
def test_a_monitor_samples_from_a_fifth_of_successes(ledger, verdicts, successes, samples):
    ledger.decide(80, n=verdicts, right=successes, verifier="monitor")
    record = ledger.row("historical_accuracy")
    assert record["graded_count"] == (verdicts if samples else 0)
    assert (record["reason"] is None) is samples


def test_the_config_says_who_reports_only_errors(ledger):
    ledger.configure(verifiers={"errors_only": ["downstream"]})
    ledger.decide(80, n=10, right=0, verifier="monitor")
    ledger.decide(80, n=30, right=30, verifier="downstream")
    record = ledger.row("historical_accuracy")
    assert (record["accuracy"], record["errors_only_count"]) == (0, 30)


def test_hand_picked_reviews_stay_out(ledger):
    undrawn = auto_approved(ledger)
    ledger.grade(undrawn[:10], False, verifier="human")
    record = ledger.row("historical_accuracy")
    assert (record["accuracy"], record["hand_picked_count"]) == (pytest.approx(0.8), 10)


def test_hand_picked_reviews_count_when_nearly_everything_is_graded(ledger):
    undrawn = auto_approved(ledger)
    ledger.grade(undrawn[:88], True, verifier="human")
    assert ledger.row("historical_accuracy")["accuracy"] == pytest.approx(96 / 98)


def test_a_person_who_rechecks_a_sampled_decision_corrects_it(ledger):
    ids = ledger.decide(95, n=20, right=16, review_drawn=False, **AUTO)
    ledger.decide(95, n=20, review_drawn=False, **AUTO)
    ledger.grade(ids[16:19], False, verifier="human")
    ledger.grade(ids[19:], True, verifier="human")
    assert ledger.row("historical_accuracy")["accuracy"] == pytest.approx(17 / 20)


def test_rechecks_of_a_downstream_checks_failures_weigh_no_more(ledger):
    ledger.grade(ledger.decide(80, n=50, right=40)[40:], False, verifier="human")
    assert ledger.row("historical_accuracy")["accuracy"] == pytest.approx(0.8)


def test_complaints_take_no_error_out_of_the_peoples_sample(ledger):
    reviewed = ledger.decide(80, n=200, right=160, verifier="human", lag_hours=5)
    complaints = reviewed[160:] + ledger.decide(80, n=20)[:4]
    ledger.grade(complaints, False, at=ledger.at(10, hour=13))
    assert ledger.row("historical_accuracy")["accuracy"] == pytest.approx(0.8)


@pytest.mark.slow
def test_claims_that_are_never_reviewed_keep_a_group_from_being_calibrated(ledger):
    ledger.decide(70, n=2000, right=1400)
    ledger.decide(85, n=2000)
    summary = ledger.row("calibration_summary")
    assert (summary["unknown_share"], summary["assessment"]) == (0.5, "undecided")


def test_a_list_of_complaints_is_no_sample_whoever_keeps_it(ledger):
    ledger.decide(80, n=60, right=1, agent_id="complaints")
    ledger.decide(80, n=60, right=0, agent_id="noted by people", verifier="human")
    ledger.decide(80, n=60, right=0, agent_id="drawn", review_drawn=True)
    for agent in ("complaints", "noted by people", "drawn"):
        ledger.decide(80, n=200, agent_id=agent)
    ledger.decide(80, n=60, right=0, agent_id="always wrong")
    assert dict(ledger.table("historical_accuracy").select("agent_id", "accuracy").rows()) == {
        "complaints": None,
        "noted by people": None,
        "drawn": 0,
        "always wrong": 0,
    }


@pytest.mark.slow
def test_undated_rows_from_before_a_baseline_leave_the_record(lake_ledger):
    lake_ledger.configure(
        baselines=[{"agent_id": "a", "date": lake_ledger.DAY - timedelta(days=10)}]
    )
    old = {"agent_id": "a", "task_type": "t", "claimed_confidence": 80, "correct": [True] * 60}
    lake_ledger.add(pl.DataFrame(old), day=lake_ledger.DAY - timedelta(days=11))
    lake_ledger.decide(80, n=15, right=15)
    assert lake_ledger.row("historical_accuracy")["graded_count"] == 15


@pytest.mark.slow
def test_a_zone_with_no_sample_is_unknown_and_widens_the_group(ledger):
    ledger.decide(40, n=400, right=200)
    ledger.decide(95, n=600)
    zone = ledger.row("zone_audit", zone="auto_approve")
    assert (zone["accuracy"], zone["accuracy_low"], zone["expected_errors"]) == (None,) * 3
    record = ledger.row("historical_accuracy")
    assert record["unknown_share"] == 0.6
    assert 0.17 < record["accuracy_low"] < 0.2 and 0.8 < record["accuracy_high"] < 0.83


def test_errors_that_surface_first_do_not_bias_the_rate(ledger):
    for days_ago in range(20):
        ledger.decide(80, n=2, right=0, days_ago=days_ago, lag_hours=2)
        ledger.decide(80, n=8, right=8, days_ago=days_ago, lag_hours=120)
    bucket = ledger.row("calibration_buckets")
    assert bucket["empirical_rate"] == 0.75
    assert (bucket["accuracy"], bucket["graded_count"]) == (pytest.approx(0.8), 150)


@pytest.mark.slow
def test_a_fully_resolved_day_is_mature_at_once(ledger):
    ledger.decide(80, n=10, right=10, days_ago=20, lag_hours=240)
    ledger.decide(80, n=10, right=0, days_ago=2)
    assert ledger.row("calibration_buckets")["accuracy"] == 0.5


@pytest.mark.slow
def test_trust_takes_fifty_settled_outcomes_of_its_own(ledger):
    ledger.decide(80, n=50, right=40, agent_id="earned")
    ledger.decide(80, n=49, right=40, agent_id="short")
    ledger.decide(80, n=20, right=20, agent_id="short", days_ago=0)
    ledger.decide(80, n=60, right=0, agent_id="errors only", verifier="monitor")
    ledger.decide(80, n=60, agent_id="no outcomes")
    ledger.decide(80, n=60, right=60, agent_id="no outcomes", days_ago=100)
    ledger.decide(80, agent_id="earned", task_type="u")
    records = ledger.table("historical_accuracy")
    assert records.select("agent_id", "trust_basis", "labels_needed").rows() == [
        ("earned", "EARNED", 0),
        ("earned", "UNEARNED", 50),
        ("errors only", "UNEARNED", 50),
        ("no outcomes", "UNEARNED", 50),
        ("short", "UNEARNED", 1),
    ]
    assert records["accuracy"][-1] == pytest.approx(40 / 49)


def test_an_outcome_settles_after_exactly_a_day(ledger):
    a_day_old = ledger.at(0, hour=0)
    ledger.decide(80, n=3, right=3, decided_at=a_day_old, lag_hours=0)
    ledger.decide(80, n=5, right=5, decided_at=a_day_old, lag_hours=1 / 3600)
    record = ledger.row("historical_accuracy")
    assert (record["graded_count"], record["too_recent_count"]) == (3, 5)


def test_settled_verdicts_stand_for_the_unsettled_of_their_stratum(ledger):
    ledger.decide(70, n=40, right=20)
    ledger.decide(95, n=10, right=10)
    ledger.decide(95, n=30, right=30, days_ago=0)
    record = ledger.row("historical_accuracy")
    assert (record["graded_count"], record["accuracy"]) == (50, pytest.approx(0.75))


@pytest.mark.slow
def test_a_baseline_date_starts_a_new_record(ledger):
    since = ledger.DAY - timedelta(days=10)
    ledger.configure(baselines=[{"agent_id": "a", "date": since}])
    ledger.decide(80, n=100, right=100, days_ago=11)
    ledger.decide(80, n=20, right=10, days_ago=10)
    record = ledger.row("historical_accuracy")
    assert (record["accuracy"], record["trust_basis"]) == (0.5, "UNEARNED")
    assert (record["record_since"], record["earlier_count"]) == (since, 100)
    level = ledger.row("reliability_curves")
    assert (level["graded_count"], level["train_count"] + level["holdout_count"]) == (120, 20)
    assert ledger.row("historical_accuracy", since - timedelta(days=1))["record_since"] is None


def test_lag_quantiles_undo_the_truncation(ledger):
    random = np.random.default_rng(0)
    for age, lag in zip(random.uniform(0, 14, 4000), random.gamma(4, 1, 4000), strict=True):
        ledger.decide(80, right=1, decided_at=ledger.at(age, hour=24), lag_hours=24 * lag)
    lags = ledger.row("resolution_lag")
    # Gamma(4) has median 3.67 and 95th percentile 7.75.
    assert lags["median_lag_hours"] / 24 == pytest.approx(3.67, rel=0.04)
    assert lags["p95_lag_hours"] / 24 == pytest.approx(7.75, rel=0.06)
    assert lags["avg_lag_hours"] / 24 < 3.75
    assert lags["lag_outgrows_window"] is True


def test_one_old_straggler_does_not_set_the_lag(ledger):
    ledger.decide(80, right=1, days_ago=80, lag_hours=24 * 75)
    ledger.decide(80, n=200, right=200, days_ago=5, lag_hours=2)
    lags = ledger.row("resolution_lag")
    assert (lags["p95_lag_hours"], lags["max_lag_hours"]) == (2, 1800)
    assert lags["avg_lag_hours"] == pytest.approx((1800 + 400) / 201)
    assert lags["lag_outgrows_window"] is False
