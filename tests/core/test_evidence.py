import numpy as np
import pytest
from scipy.stats import t

from ledger_calibration.evidence import items
from ledger_calibration.evidence.coverage import stretches, unwatched_days
from ledger_calibration.evidence.reviewers import compare_reviewers
from ledger_calibration.evidence.tallies import FAILED, PASSED, UNJUDGED, estimate_error_rates


def estimate(*cells):
    """Each cell is (kind, decisions, labels, errors)."""
    rows = [
        (kind, size / labels if row < labels else 0, row < errors)
        for kind, size, labels, errors in cells
        for row in range(size)
    ]
    judged, weight, wrong = map(np.array, zip(*rows, strict=True))
    return estimate_error_rates(
        np.zeros(len(rows), int), judged, np.ones(len(rows)), weight * 1.0, wrong
    )


def test_without_a_judge_a_label_is_worth_one():
    found = estimate((UNJUDGED, 1000, 250, 20))
    assert (found.error_rate[0], found.size[0]) == pytest.approx((0.08, 250))


def test_a_checked_judge_gives_the_stratified_closed_form():
    found = estimate((PASSED, 4500, 450, 6), (FAILED, 500, 50, 45))
    share, n, q = np.array([0.9, 0.1]), np.array([450, 50]), np.array([7 / 452, 46 / 52])
    m = share @ q
    variance = (share**2 * q * (1 - q) / n).sum() + share @ (q - m) ** 2 / 5000
    assert found.error_rate[0] == pytest.approx(0.9 * 6 / 450 + 0.1 * 0.9)
    assert found.size[0] == pytest.approx(m * (1 - m) / variance)


def test_a_cell_that_nobody_checked_is_taken_on_the_judges_word_and_its_share_is_given():
    only_failures = estimate((PASSED, 950, 0, 0), (FAILED, 50, 50, 10))
    assert only_failures.error_rate[0] == pytest.approx(0.01)
    assert only_failures.unchecked_share[0] == pytest.approx(0.95)


def test_heavy_errors_are_worth_less_than_kish_says():
    weight, wrong = np.repeat([1.0, 20.0], [400, 10]), np.arange(410) >= 405
    found = estimate_error_rates(np.zeros(410, int), np.zeros(410, int), weight, weight, wrong)
    p = np.average(wrong, weights=weight)
    assert found.size[0] == pytest.approx(
        p * (1 - p) * 600**2 / (weight**2 * (wrong - p) ** 2).sum()
    )
    assert found.size[0] < 600**2 / (weight**2).sum()


@pytest.mark.parametrize("truth", [0.0, 0.1, 0.4])
def test_the_correlation_is_that_of_a_beta_binomial(truth):
    rng = np.random.default_rng(0)
    total = 1 / max(truth, 1e-6) - 1
    value = np.repeat(np.arange(3000), rng.integers(1, 12, 3000))
    wrong = rng.random(len(value)) < rng.beta(0.2 * total, 0.8 * total, 3000)[value]
    residual = wrong - wrong.mean()
    found = items.measure_clusters(
        value,
        np.zeros(3000, int),
        residual,
        np.array([len(value) * 1.0]),
        np.array([residual @ residual]),
    )
    assert found.correlation[0] == pytest.approx(truth, abs=0.025)
    assert items.look_like_items(found, np.array([False]), np.array([False]))[0] == (truth > 0)


def test_few_equal_items_cost_what_students_t_does():
    factor = items.few_items_factor(
        np.zeros(10, int), np.full(10, 15.0), np.zeros(1), np.array([0.3])
    )
    assert factor[0] == pytest.approx((t.ppf(0.975, 9) / 1.959964) ** 2 * 10 / 9)


def test_even_review_is_one_stretch_and_an_unreached_top_another():
    rng = np.random.default_rng(1)
    decisions = np.full((500, 20), 200.0)
    labels = rng.binomial(200, 0.1, (500, 20)) * 1.0
    assert (stretches(decisions, labels).max(axis=1) > 0).mean() < 0.05
    labels[:, 17:] = 0
    assert (stretches(decisions, labels)[:, 19] > 0).all()


@pytest.mark.parametrize(
    ("promise", "labels", "unwatched", "stopped"),
    [
        (20, [20] * 20 + [0] * 6, 6, 0),
        (20, [20] * 20 + [0] * 7, 7, 7),
        (20, [20] * 20 + [0] * 9 + [20], 9, 0),
        (20, [20, 20, 20, 20, 20, 0, 0] * 4, 8, 0),
        (1, [1] * 40 + [0] * 7, 0, 0),
        (1, [1] * 60 + [0] * 20 + [1], 20, 13),
    ],
    ids=["six days", "a week", "resumed", "weekends", "thin", "one stray label"],
)
def test_reviews_have_stopped_after_a_week_without(promise, labels, unwatched, stopped):
    days = len(labels)
    found = unwatched_days(
        np.array([0, days]), np.arange(days), np.full(days, promise * 1.0), np.array(labels) * 1.0
    )
    assert [marks.sum() for marks in found] == [unwatched, stopped]


@pytest.mark.parametrize(
    ("errors", "flagged"),
    [
        ([0, 0, 50, 48, 53], [0, 1]),
        ([0, 1, 0, 48, 53], [0, 1, 2]),
        ([15, 50, 50, 48, 53], [0]),
        ([200, 45, 50, 48, 53], []),
        ([200, 190, 50, 48, 53], []),
        ([0, 0, 0], []),
        ([0], []),
    ],
    ids=[
        "two careless",
        "most careless",
        "tired",
        "hard cases",
        "two with hard cases",
        "all pass",
        "alone",
    ],
)
def test_only_reviewers_who_find_too_few_errors_are_flagged(errors, flagged):
    same, ones = np.zeros(len(errors), int), np.ones(len(errors))
    found = compare_reviewers(np.arange(len(errors)), same, same, 500 * ones, errors * ones, ones)
    assert np.flatnonzero(found.flagged).tolist() == flagged
