"""Is 80 really 80? Tests of claims against outcomes, per bucket and per group."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainc

from ledger_calibration.curves import CLIP
from ledger_calibration.segments import Bools, Floats


def assess_buckets(
    effective_count: ArrayLike,
    accuracy: ArrayLike,
    mean_claim: ArrayLike,
    buckets_tested: ArrayLike,
    *,
    level: float,
    tolerance: float,
    negligible_gap: float,
) -> NDArray[np.str_]:
    """Judge each bucket by an exact binomial test of its accuracy against its mean claim.

    `level` is how often a perfect group may be flagged at all. Half of it belongs to the group's
    cumulative test, and its `buckets_tested` buckets share the rest. A gap shown to be under
    `negligible_gap` is not flagged. An unflagged bucket is `calibrated` once its gap is shown to
    be under `tolerance`, and `undecided` until then.

    >>> assess_buckets([400, 400, 10], [0.7, 0.85, 0.7], [0.85] * 3, [3] * 3,
    ...                level=0.05, tolerance=0.05, negligible_gap=0.02).tolist()
    ['overconfident', 'calibrated', 'undecided']
    """
    count, rate, claim, tested = (
        np.asarray(values, dtype=np.float64)
        for values in (effective_count, accuracy, mean_claim, buckets_tested)
    )
    known = (count > 0) & np.isfinite(rate) & np.isfinite(claim)
    flagged = _binomial_p_value(count, rate, claim) * np.maximum(tested, 1) < level / 2
    flagged &= ~_shown_within(negligible_gap, count, rate, claim, level)
    return np.select(
        [
            ~known,
            flagged & (rate < claim),
            flagged,
            _shown_within(tolerance, count, rate, claim, level),
        ],
        ["undecided", "overconfident", "underconfident", "calibrated"],
        "undecided",
    )


def _at_least(count: Floats, rate: Floats, truth: Floats) -> Floats:
    """The chance of this rate or a higher one. The beta form allows fractional Kish counts."""
    right = count * np.clip(rate, 0, 1)
    tail = betainc(np.maximum(right, 1e-300), count - right + 1, np.clip(truth, 0, 1))
    return np.where(right > 0, tail, 1.0)


def _binomial_p_value(count: Floats, rate: Floats, claim: Floats) -> Floats:
    claim = np.clip(claim, CLIP, 1 - CLIP)
    high = rate > claim
    tail = _at_least(
        count, np.where(high, rate, 1 - rate), np.where(high, claim, 1 - claim)
    )
    return np.minimum(2 * tail, 1.0)


def _shown_within(
    gap: float, count: Floats, rate: Floats, claim: Floats, level: float
) -> Bools:
    """Two one-sided tests: the truth is neither `gap` under the claim nor `gap` over it."""
    not_under = (claim <= gap) | (_at_least(count, rate, claim - gap) < level)
    not_over = (1 - claim <= gap) | (
        _at_least(count, 1 - rate, 1 - claim - gap) < level
    )
    return not_under & not_over
