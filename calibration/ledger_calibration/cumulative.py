"""The cumulative test of calibration (Kuiper's, as in Arrieta-Ibarra et al., 2022).

Walk through a group's decisions in order of score, adding up outcome minus claim. For a calibrated
agent the walk is noise; a long fall is a stretch of overconfidence, and a long rise the opposite.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, xlog1py

from ledger_calibration.curves import CLIP, Curves
from ledger_calibration.segments import Floats, ratio, reduce_groups, running_sums


@dataclass(frozen=True)
class Walk:
    #: The longest fall and the longest rise, over Σw.
    fall: Floats
    rise: Floats
    #: The chance that a calibrated agent's walk has a range that long.
    fall_p_value: Floats
    rise_p_value: Floats


def walk(curves: Curves) -> Walk:
    """Measure each group's walk. NaN without labels."""
    claim = np.clip(curves.score, CLIP, 1 - CLIP)
    total = curves.total_weight
    steps = (curves.correct - curves.weight * claim) * curves.spread(ratio(np.ones(1), total, 0.0))
    path = running_sums(steps, curves.starts)
    # A path stays within ±1, so lifting each group by 4 lets one running maximum serve them all.
    lift = curves.spread(4 * np.arange(curves.n_groups, dtype=np.float64))
    fall, rise = (_longest_fall(curves, sign * path, lift) * total for sign in (1, -1))

    spread_sq = curves.weight_sq * claim * (1 - claim)
    variance = curves.sum(spread_sq)
    weight = ratio(curves.weight_sq, curves.weight, 0.0)
    jump = ratio(curves.sum(spread_sq * weight * (2 * claim - 1)), variance, 0.0)
    return Walk(
        ratio(fall, total),
        ratio(rise, total),
        _range_tail(_deviations(fall, variance, jump)),
        _range_tail(_deviations(rise, variance, -jump)),
    )


def _longest_fall(curves: Curves, path: Floats, lift: Floats) -> Floats:
    peak = np.maximum.accumulate(np.maximum(path, 0) + lift) - lift
    return np.maximum(reduce_groups(np.maximum, peak - path, curves.starts, 0.0), 0)


def _deviations(length: Floats, variance: Floats, jump: Floats) -> Floats:
    """A length in standard deviations, allowing for skew.

    One miss at a claim of 0.999 is many normal deviations, yet no rarity. So the walk is taken as
    Poisson, with the `jump` that gives it its third moment, and the root deviance is returned.
    """
    excess = np.maximum(ratio(jump * length, variance, 0.0), 1e-4)
    shrink = 2 * (xlog1py(1 + excess, excess) - excess) / excess**2
    return ratio(length * np.sqrt(shrink), np.sqrt(variance))


def _range_tail(length: Floats) -> Floats:
    """The chance that Brownian motion on [0, 1] has a longer range (Feller, 1951)."""
    k = np.arange(1, 21)[:, None]
    # The series converges slowly under 0.4, where the chance is 1 to nine places.
    terms = (-1.0) ** (k - 1) * k * ndtr(-k * np.maximum(length, 0.4))
    tail: Floats = 8 * terms.sum(axis=0)
    return np.clip(tail, 0, 1)
