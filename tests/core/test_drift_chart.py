"""The drift chart on counts alone."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom, false_discovery_control

from ledger_calibration.assessment.claims import binomial_tail, discoveries
from ledger_calibration.drift.chart import DriftPolicy
from ledger_calibration.drift.cusum import chart_drift
from ledger_calibration.drift.outcomes import Outcomes

POLICY = DriftPolicy(2.0, 7.0, 14, 53, 50, 500, 0.15)
BAND_SCORES = np.array([0.5, 0.7, 0.9, 0.99])
LOW, MIDDLE, HIGH, TOP = range(4)


def cells(days, count, errors, band=HIGH, lag=0, stream=0):
    return [(stream, day, lag, band, count, errors) for day in days]


def chart(*parts, policy=POLICY, until=10**6):
    rows = np.array(sorted(row for part in parts for row in part if row[1] + row[2] <= until))
    keys, counts = rows[:, :4].astype(np.int64).T, rows[:, 4:].astype(float).T
    return chart_drift(
        Outcomes(np.zeros(keys[0].max() + 1, int), BAND_SCORES, *keys, *counts),
        policy,
        None,
    )


def test_a_step_follows_the_formula():
    # So large a reference leaves its rate of 0.1 all but exact.
    series = chart(cells(range(14), 10**7, 10**6), cells([14], 100, 25))
    step = (25 * np.log(2) - 100 * np.log(1.1)) / (1 + 0.15**2 * 100 * 0.1 * 0.9)
    assert series.statistic[-1] == pytest.approx(step, rel=1e-3)
    assert series.expected_errors[-1] == pytest.approx(10, rel=1e-3)
    assert series.tested_count.tolist() == [0] * 14 + [100]


def test_a_small_reference_gets_a_margin_for_luck():
    series = chart(cells(range(15), 50, 5))
    standard_error = 1 / np.sqrt(700 * 0.1 * 0.9)
    odds = np.exp(0.7 * standard_error) / 9
    assert series.expected_errors[-1] == pytest.approx(50 * odds / (1 + odds), rel=0.01)


def test_it_opens_above_the_threshold_stops_at_twice_it_and_closes_at_zero():
    series = chart(
        cells(range(60), 50, 5), cells(range(60, 70), 50, 12), cells(range(70, 99), 50, 5)
    )
    first, *_, last = np.flatnonzero(series.is_open)
    assert series.statistic[first - 1] <= 7 < series.statistic[first]
    assert series.statistic.max() == 14
    assert 0 < series.statistic[last] < 7
    assert series.statistic[last + 1] == 0
    assert (series.began_on[last], series.opened_on[last]) == (60, first)


def test_the_reference_is_the_first_half_up_to_its_limit():
    series = chart(cells(range(200), 50, 5))
    assert series.reference_count[[20, 59, 199]].tolist() == [14 * 50, 30 * 50, 53 * 50]


def test_a_thin_reference_grows_past_its_last_day():
    assert chart(cells(range(300), 5, 1)).reference_count[-1] == 500


def test_an_early_drop_is_never_absorbed():
    series = chart(cells(range(20), 50, 5), cells(range(20, 200), 50, 10))
    assert series.is_open[-1]
    assert series.reference_count[-1] == 20 * 50


def test_a_slow_slide_is_found():
    slide = [cells([day], 100, 10 + max(day - 60, 0) // 10) for day in range(160)]
    assert chart(*slide).is_open[-1]


@pytest.mark.parametrize("before", [cells(range(60), 2, 1, LOW), []], ids=["known", "new"])
def test_a_shift_to_honest_low_scores_is_not_drift(before):
    series = chart(cells(range(60), 50, 5), before, cells(range(60, 120), 50, 25, LOW))
    assert not series.is_open.any()


def test_a_drop_that_comes_with_new_high_scores_is_drift():
    assert chart(cells(range(60), 50, 5), cells(range(60, 70), 50, 13, TOP)).is_open[-1]


def test_lowering_the_scores_does_not_close_an_alert():
    before = cells(range(60), 50, 5) + cells(range(60, 70), 50, 15)
    assert chart(before, cells(range(70, 120), 50, 15, MIDDLE)).is_open[-1]
    assert not chart(before, cells(range(70, 120), 50, 5, MIDDLE)).is_open[-1]


def test_a_surge_in_traffic_is_not_drift_although_its_errors_come_first():
    def traffic(days, scale):
        return cells(days, 20 * scale, 8 * scale) + cells(days, 80 * scale, 2 * scale, lag=9)

    assert not chart(traffic(range(60), 1), traffic(range(60, 90), 10), until=89).is_open.any()


def test_drift_shows_where_success_is_a_time_out():
    def traffic(days, errors):
        return cells(days, errors, errors, lag=1) + cells(days, 50 - errors, 0, lag=7)

    series = chart(traffic(range(60), 5), traffic(range(60, 80), 13), until=79)
    assert series.is_open[-1]
    assert series.began_on[-1] == 60
    # The last week's errors wait for its successes.
    assert not chart(traffic(range(80), 5), until=79).statistic.any()


def test_a_new_stream_has_its_own_reference():
    assert not chart(
        cells(range(120), 20, 2), cells(range(60, 120), 50, 20, stream=1)
    ).is_open.any()


def test_days_that_always_varied_are_allowed_to():
    def uneven(days):
        return [cells([day], 1000, 220 if day % 4 == 0 else 60) for day in days]

    assert not chart(*uneven(range(120))).is_open.any()
    assert chart(cells(range(110), 1000, 100), *uneven(range(110, 120))).is_open.any()


def test_too_few_outcomes_are_never_tested():
    sparse = cells(range(20), 1, 0) + cells(range(20, 45), 1, 1)
    assert not chart(sparse).tested_count.any()
    assert chart(sparse, policy=replace(POLICY, min_reference_outcomes=10)).is_open[-1]


def test_discoveries_agree_with_scipy():
    random = np.random.default_rng(0)
    for size in (1, 5, 200):
        p_values = random.random(size) ** 4
        assert (discoveries(p_values, 0.05) == (false_discovery_control(p_values) <= 0.05)).all()
    assert discoveries(np.zeros(0), 0.05).tolist() == []


def test_excess_errors_agree_with_the_binomial_tail():
    errors = np.arange(41)
    ours = binomial_tail(np.full(41, 40.0), errors / 40, np.full(41, 0.05))
    assert ours == pytest.approx(binom.sf(errors - 1, 40, 0.05))
