from dataclasses import replace

import numpy as np
import pytest
from ledger_calibration.floors.bands import Bands
from ledger_calibration.floors.certificates import (
    ZoneQuestion,
    binomial_p_value,
    certify,
    error_bounds,
)
from ledger_pipelines.models.policy.gate import floor_policy
from scipy.stats import binom, binomtest
from sklearn.isotonic import IsotonicRegression

from confidence_ledger.zones import level
from ledger_calibration.calibrators.familiarity import earned_ranges
from ledger_calibration.evidence.tallies import Evidence
from ledger_calibration.weights.replay import (
    across_review_rates,
    cross_fitted,
    score_levels,
    without_noise,
)
from ledger_pipelines.config import Config

POLICY = floor_policy(Config())


def levels(*rows):
    """Each row is (score, decisions, labels, errors), and optionally each label's weight."""
    return np.array([(*row, 1)[:5] for row in sorted(rows)], dtype=float).T


def banded(levels, *cuts):
    """Each level becomes three kinds of decision: wrong, right and ungraded."""
    score, decisions, count, errors, weight = levels
    sizes = np.rint([errors, count - errors, np.maximum(decisions - count, 1e-9)]).astype(int)
    kind, level = np.divmod(np.repeat(np.arange(sizes.size), sizes.ravel()), len(score))
    traffic = (decisions / sizes.sum(axis=0))[level]
    evidence = Evidence(0 * kind, traffic, weight[level] * (kind < 2), kind == 0)
    return Bands.of(np.array([0, len(score)]), score, level, traffic, evidence, np.array([cuts]))


def certificate(
    levels,
    tolerance=0.05,
    in_force=np.nan,
    certified=False,
    policy=POLICY,
    nightly=False,
    edges=(),
    **zone,
):
    question = ZoneQuestion(
        tolerance=np.array([tolerance]),
        in_force=np.array([in_force]),
        certified_before=np.array([certified]),
        one_look=np.array([not (nightly or certified)]),
        **{"ceiling": np.array([2.0]), "lowest": 0.3, "top_zone": True, "of_all": False} | zone,
    )
    return certify(banded(levels, 0.3, in_force, *edges), question, policy)


def test_p_values_and_bounds_are_the_exact_binomial_ones():
    errors, size = np.array([0.0, 3, 40, 200]), np.array([100.0, 250, 1000, 200])
    assert binomial_p_value(errors, size, 0.05) == pytest.approx(binom.cdf(errors, size, 0.05))
    low, high = error_bounds(errors / size, size, 0.05)
    for index in range(4):
        exact = binomtest(int(errors[index]), int(size[index])).proportion_ci(0.9)
        assert (low[index], high[index]) == pytest.approx(tuple(exact), abs=1e-9)


def test_an_observed_rate_within_the_tolerance_is_not_enough():
    found = certificate(levels((0.9, 500, 500, 20)))
    assert np.isnan(found.floor[0])
    needed = 500 + int(found.labels_needed[0])
    assert binom.cdf(0.04 * needed, needed, 0.05) < 0.06
    assert binom.cdf(0.04 * 0.85 * needed, int(0.85 * needed), 0.05) > 0.05
    assert certificate(levels((0.9, needed, needed, 0.04 * needed))).floor[0] == 0.9


def test_no_number_of_labels_certifies_a_bad_zone():
    assert np.isnan(certificate(levels((0.9, 500, 500, 50))).labels_needed[0])


def test_a_floor_needs_a_hundred_effective_labels():
    assert certificate(levels((0.9, 99, 99, 0))).labels_needed[0] == 1
    assert certificate(levels((0.9, 100, 100, 0))).floor[0] == 0.9
    uneven = levels((0.9, 100, 100, 0), (0.95, 2000, 20, 0, 100))
    assert np.isnan(certificate(uneven).floor[0])


def test_a_failure_loses_the_level_and_a_later_start_brings_more():
    rows = [(0.99, 200, 200, 9), (0.95, 300, 300, 0), (0.9, 500, 500, 24)]
    assert 0.05 / 3 < binom.cdf(33, 1000, 0.05) * 3 < 0.05
    assert certificate(levels(*rows)).floor[0] == 0.9
    one_start = replace(POLICY, start_shares=(0.1,))
    assert np.isnan(certificate(levels(*rows), policy=one_start).floor[0])


def test_scores_that_nobody_reviews_are_not_vouched_for():
    found = certificate(levels((0.8, 2000, 2000, 10), (0.95, 1000, 0, 0)))
    assert np.isnan(found.floor[0])
    assert found.unreviewed[0]


def test_no_floor_goes_into_the_rejected_scores():
    assert certificate(levels((0.1, 500, 500, 0), (0.5, 500, 500, 0))).share[0] == 0.5


def test_a_middle_zone_is_judged_on_its_own_decisions():
    bands = levels((0.7, 400, 400, 130), (0.95, 4000, 4000, 40))
    alone = certificate(bands, 0.25, top_zone=False, ceiling=np.array([0.95]))
    assert np.isnan(alone.floor[0])
    assert certificate(bands, 0.25, top_zone=False).floor[0] == 0.7


@pytest.mark.parametrize("seed", range(5))
def test_a_middle_floor_stops_where_isotonic_accuracy_halves(seed):
    rng = np.random.default_rng(seed)
    score = np.arange(31, 100) / 100
    count = np.where(score > 0.8, 2000, 100)
    errors = rng.binomial(count, np.where(score > 0.8, 0.02, 1 - score))
    fit = IsotonicRegression().fit(score, 1 - errors / count, count)
    bands = levels(*zip(score, count, count, errors, strict=True))
    found = certificate(bands, 0.25, top_zone=False, edges=score)
    assert found.floor[0] == score[fit.predict(score) >= 0.5 - 1e-9].min()


def test_a_floor_that_still_passes_moves_only_for_a_clear_gain():
    top = (0.95, 2000, 2000, 20)
    assert certificate(levels(top, (0.9, 40, 40, 0)), in_force=0.93).floor[0] == 0.93
    assert certificate(levels(top, (0.9, 200, 200, 0)), in_force=0.93).floor[0] == 0.9


def test_a_certified_floor_is_not_withdrawn_by_bad_luck_above_it():
    rows = [(0.99, 300, 300, 14), (0.97, 400, 400, 18), (0.95, 600, 600, 26), (0.9, 700, 700, 16)]
    assert np.isnan(certificate(levels(*rows), in_force=0.9).floor[0])
    assert certificate(levels(*rows), in_force=0.9, certified=True).floor[0] == 0.9


def test_floors_are_short_and_keep_the_level_below_out():
    merged = levels((2 / 3, 50, 50, 0), (0.99991, 50, 50, 0), (0.99997, 50, 50, 0))
    assert banded(merged).floor.tolist() == [0.666, 0.999, 0.99997]


def test_changing_review_rates_no_longer_collapse_the_effective_size():
    rng = np.random.default_rng(0)
    score, period = rng.random(6000), np.arange(6000) // 3000
    weight = np.where(period == 0, 1.0, 10.0 * (rng.random(6000) < 0.1))
    evened = across_review_rates(score, weight, np.ones(6000), period)
    assert weight.sum() ** 2 / (weight**2).sum() < 1200
    assert evened.sum() ** 2 / (evened**2).sum() > 0.98 * (weight > 0).sum()
    assert evened.sum() == pytest.approx(6000)


def test_selective_review_within_a_period_stays_corrected():
    rng = np.random.default_rng(1)
    score, doubted = rng.random(40_000), rng.random(40_000) < 0.2
    wrong = rng.random(40_000) < np.where(doubted, 0.4, 0.05)
    weight = np.where(doubted, 1.0, 10.0 * (rng.random(40_000) < 0.1))
    evened = across_review_rates(score, weight, np.ones(40_000), np.arange(40_000) // 20_000)
    assert np.average(wrong, weights=evened) == pytest.approx(0.12, abs=0.01)


def test_cross_fitting_keeps_the_scores_and_takes_the_blind_order():
    rng = np.random.default_rng(2)
    score, fold, blind = rng.random(50), np.arange(50) % 2, rng.random(50)
    dealt = cross_fitted(score, fold, blind)
    for rows in (fold == 0, fold == 1):
        assert dealt[rows][np.argsort(blind[rows])].tolist() == sorted(score[rows])


def test_a_common_score_stays_a_level_of_its_own():
    score = np.r_[np.random.default_rng(3).random(5000), np.full(1000, 0.5)]
    rank, number = score_levels(score, 50)
    assert number.max() < 52
    assert set(score[number == number[-1]]) == {0.5}
    assert np.all(np.diff(number[np.argsort(score)]) >= 0)
    assert np.array_equal(np.unique(score)[rank], score)


@pytest.mark.parametrize("seed", range(5))
def test_earned_ranges_match_counting_the_neighbours(seed):
    rng = np.random.default_rng(seed)
    groups = [np.sort(rng.beta(0.5, 0.5, size)) for size in (0, 9, 25, 60)]
    counts = [rng.integers(0, 4, len(group)) * 1.0 for group in groups]
    starts = np.cumsum([0, *map(len, groups)])
    found = earned_ranges(starts, np.concatenate(groups), np.concatenate(counts), 0.1, 10)
    for score, count, ranges in zip(groups, counts, found, strict=True):
        for asked in np.linspace(0, 1, 101):
            earned = count[np.abs(score - asked) <= 0.1].sum() >= 10
            assert any(low <= asked <= high for low, high in ranges) == earned


def test_band_edges_fall_on_round_scores():
    score = np.sort(np.random.default_rng(4).uniform(0.3, 1, 2000).round(6))
    floors = banded(levels(*((each, 1, 1, 0) for each in score))).floor
    assert len(floors) > 80
    assert np.mean(floors == floors.round(3)) > 0.95


def test_a_nightly_look_opens_no_floor_that_only_just_passes():
    rows = [(0.95, 1000, 1000, 28), (0.9, 1000, 1000, 54)]
    assert binom.cdf(28, 1000, 0.05) < 0.001 < 0.003 < binom.cdf(82, 2000, 0.05) < 0.05
    assert certificate(levels(*rows)).floor[0] == 0.9
    assert certificate(levels(*rows), nightly=True).floor[0] == 0.95
    assert certificate(levels(*rows), in_force=0.95, certified=True).floor[0] == 0.95
    assert certificate(levels(*rows), in_force=0.9, certified=True).floor[0] == 0.9


def test_a_floor_that_fails_falls_back_to_a_higher_one():
    rows = [(0.95, 1700, 1700, 58), (0.9, 300, 300, 46)]
    assert certificate(levels(*rows), in_force=0.9, certified=True).floor[0] == 0.95


@pytest.mark.parametrize("seed", range(10))
def test_token_probabilities_a_hair_from_one_get_the_share_that_is_promised(seed):
    rng = np.random.default_rng(seed)
    raw = 1 - 10 ** rng.uniform(-14, -1, 1500)
    assert without_noise(raw).tolist() == [level(each) for each in raw]
    score, count = np.unique(without_noise(raw), return_counts=True)
    errors = rng.binomial(count, np.where(score > 1 - 10.0 ** -(seed + 1), 0.005, 0.5))
    bands = levels(*zip(score, count * 2, count, errors, strict=True))
    assert np.all(np.diff(banded(bands, 0.91).floor) > 0)
    found = certificate(bands)
    assert 0 <= np.nan_to_num(found.share[0]) <= 1
    assert np.nan_to_num(found.share[0]) == pytest.approx(count[score >= found.floor].sum() / 1500)
