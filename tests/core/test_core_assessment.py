import numpy as np
import pytest
from scipy import stats

from ledger_calibration.arrays.curves import Curves
from ledger_calibration.assessment.claims import assess_buckets, assess_groups, walk
from tests.core.graded_rows import curves_of_rows

POLICY = {"level": 0.05, "tolerance": 0.05, "negligible_gap": 0.02}


def counted(*levels):
    """One group, from (claim, labels, right) for each level."""
    score, count, right = np.array(levels, dtype=float).T
    return Curves(np.array([0, len(levels)]), score, count, count, right, count)


@pytest.mark.parametrize(
    ("levels", "finding"),
    [
        ([(0.89, 100, 89)], "undecided"),
        ([(0.89, 1000, 890)], "calibrated"),
        ([(0.89, 100, 78)], "overconfident"),
        ([(0.7, 200, 170)], "underconfident"),
        ([(0.6, 300, 240), (0.9, 300, 210)], "mixed"),
        # Wrong both ways, but one way holds nearly all of the error.
        ([(0.0, 10, 5), (0.9, 200, 50)], "overconfident"),
        ([(0.3, 200, 180), (1.0, 10, 5)], "underconfident"),
        # Lucky labels prove nothing, and one miss disproves little.
        ([(1.0, 20, 20)], "undecided"),
        ([(1.0, 50, 49)], "undecided"),
        ([(1.0, 100, 100)], "calibrated"),
        ([(1.0, 10, 7)], "overconfident"),
        # Real, but too small to matter.
        ([(0.8, 100_000, 79_000)], "calibrated"),
        ([(0.8, 100_000, 77_000)], "overconfident"),
        # A small bucket far off, which the average hides.
        ([(0.3, 200, 10), (0.9, 100_000, 90_000)], "overconfident"),
    ],
)
def test_verdicts(levels, finding):
    assert assess_groups(counted(*levels), **POLICY).finding.tolist() == [finding]


def test_unsampled_traffic_forbids_calibrated():
    found = assess_groups(counted((0.7, 5000, 3500)), unknown_share=0.4, **POLICY)
    assert found.finding.tolist() == ["undecided"]
    assert np.isnan(found.labels_to_decide[0])


def test_the_worst_bucket_is_the_best_proven_not_the_widest_gap():
    curves = counted((0.1, 1, 1), (0.7, 100, 70), (0.9, 500, 380))
    assert assess_groups(curves, **POLICY).worst_bucket.score == pytest.approx([0.9])


def test_bucket_flags_match_scipy_binomial_tails():
    right = np.arange(61)
    found = assess_buckets([60] * 61, right / 60, [0.7] * 61, [4] * 61, **POLICY)
    one_side = 0.05 * 0.3 / 4 / 2
    assert np.array_equal(found == "overconfident", stats.binom.cdf(right, 60, 0.7) < one_side)
    assert np.array_equal(found == "underconfident", stats.binom.sf(right - 1, 60, 0.7) < one_side)


def test_buckets_without_labels_are_undecided():
    found = assess_buckets([0, np.nan], [np.nan] * 2, [0.8, np.nan], [0, 0], **POLICY)
    assert found.tolist() == ["undecided"] * 2


def test_the_walk_matches_a_direct_search():
    rng = np.random.default_rng(3)
    group, score = rng.choice([0, 2], 200), rng.uniform(0.01, 0.99, 200).round(6)
    correct, weight = rng.random(200) < 0.5, rng.uniform(1, 9, 200)
    found = walk(curves_of_rows(group, score, correct, weight))
    for g in (0, 2):
        rows = np.flatnonzero(group == g)[np.argsort(score[group == g])]
        path = np.cumsum([0, *(weight * (correct - score))[rows]]) / weight[rows].sum()
        moves = np.triu(path[None, :] - path[:, None])
        assert (found.rise[g], found.fall[g]) == pytest.approx((moves.max(), -moves.min()))


def simulate(rng, groups, labels, draw):
    group = np.repeat(np.arange(groups), labels)
    score = draw(len(group))
    return group, score, rng.random(len(group)) < score


def test_the_walk_p_value_is_near_uniform_for_long_walks():
    rng = np.random.default_rng(4)
    found = walk(curves_of_rows(*simulate(rng, 1500, 600, lambda n: rng.uniform(0.3, 0.7, n))))
    p_value = np.minimum(found.fall_p_value, found.rise_p_value)
    for level in (0.05, 0.2, 0.5):
        assert 0.7 * level < (p_value < level).mean() < 1.1 * level


@pytest.mark.parametrize("labels", [20, 150])
def test_p_values_hold_in_the_tail_for_claims_near_one(labels):
    rng = np.random.default_rng(5)
    curves = curves_of_rows(*simulate(rng, 4000, labels, lambda n: 1 - rng.beta(0.3, 40, n)))
    p_value = assess_groups(curves, **POLICY).p_value
    for level in (0.05, 0.005):
        assert (p_value < level).mean() <= level


def test_the_labels_asked_for_usually_decide():
    rng = np.random.default_rng(6)

    def assess(labels):
        rows = simulate(rng, 300, labels, lambda n: rng.beta(6, 1.5, n))
        return assess_groups(curves_of_rows(*rows), **POLICY)

    more = int(np.nanmedian(assess(100).labels_to_decide))
    assert (assess(100 + more).finding == "calibrated").mean() > 0.75
    assert (assess(100 + more // 2).finding == "calibrated").mean() < 0.75
