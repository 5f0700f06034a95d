"""Is 80 really 80? Tests of claims against outcomes: per bucket, per group and across a fleet."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainc, ndtr, ndtri, xlog1py

from ledger_calibration.arrays.curves import CLIP, Curves
from ledger_calibration.arrays.segments import Bools, Floats, ratio, reduce_groups, running_sums
from ledger_calibration.assessment.faults import MISCALIBRATED
from ledger_calibration.assessment.metrics import ece, ece_noise_floor

#: The cumulative test finds most real faults, so it gets most of the level. Buckets get the rest.
_WALK_SHARE = 0.7
_BUCKET_SHARE = 1 - _WALK_SHARE
#: A group that errs both ways is named for the larger error once that is this many times the other.
_DOMINANCE = 4


@dataclass(frozen=True)
class Assessment:
    """One entry per group."""

    #: `calibrated`, `undecided`, `overconfident`, `underconfident` or `mixed`.
    finding: NDArray[np.str_]
    #: The same, but `calibrated` where the fault is within the tolerance and no bucket shows it.
    #: A calibrator can still mend such a fault, but a reader could not see it.
    visible_finding: NDArray[np.str_]
    #: Of both tests together. NaN without labels.
    p_value: Floats
    #: About how many more labels would decide an undecided group. NaN for the others, and where
    #: no number would.
    labels_to_decide: Floats
    #: The bucket with the strongest evidence against its claims, as the group's only level.
    worst_bucket: Curves

    @property
    def flagged(self) -> Bools:
        """Return which groups are shown to be miscalibrated."""
        return np.isin(self.finding, MISCALIBRATED)


def assess_groups(
    curves: Curves,
    *,
    level: float,
    tolerance: float,
    negligible_gap: float,
    unknown_share: Floats | float = 0.0,
) -> Assessment:
    """Return whether each group's claims hold, by its cumulative and bucket tests at `level`.

    An unflagged group is `calibrated` once its error is shown to be within `tolerance`, and
    `undecided` until then. `unknown_share` is the share of its decisions that no label stands
    for, whose error could be anything. A gap shown to be under `negligible_gap` is not flagged.

    >>> curves = Curves(np.array([0, 1]), *np.array([[0.9], [100], [100], [70], [100]]))
    >>> assess_groups(curves, level=0.05, tolerance=0.05, negligible_gap=0.02).finding.tolist()
    ['overconfident']
    """
    path, buckets = walk(curves), curves.by_bucket()
    count, rate = buckets.weight**2 / buckets.weight_sq, buckets.correct / buckets.weight
    tested = buckets.spread(np.diff(buckets.starts).astype(np.float64))
    bucket_p = _binomial_p_value(count, rate, buckets.score) * tested / _BUCKET_SHARE
    fall_p, rise_p = path.fall_p_value / _WALK_SHARE, path.rise_p_value / _WALK_SHARE
    matters = ~_shown_within(negligible_gap, count, rate, buckets.score, level)

    def least(among: Bools | bool) -> Floats:
        """Return each group's smallest adjusted p-value among the marked buckets."""
        return reduce_groups(np.minimum, np.where(among, bucket_p, 1.0), buckets.starts, 1.0)

    def bound(gap: float) -> Floats:
        """Return an upper bound on each group's longest fall or rise, with its error at `gap`."""
        margin: Floats = -ndtri(level) * _standard_error(buckets, gap)
        return np.maximum(path.fall, path.rise) + margin

    # A small average is negligible only if no bucket hides a gap that is not.
    walk_matters = (bound(negligible_gap) >= negligible_gap) | (least(matters) < level)

    def shown(walk_p: Floats, side: Bools) -> Bools:
        """Return which groups err on this side, by their walk or by a bucket that matters."""
        return (walk_matters & (walk_p < level)) | (least(matters & side) < level)

    over = shown(fall_p, rate < buckets.score)
    under = shown(rise_p, rate > buckets.score)
    both = over & under
    over &= ~(both & (path.rise > _DOMINANCE * path.fall))
    under &= ~(both & (path.fall > _DOMINANCE * path.rise))
    # The size of error that the labels rule out: no stretch of scores adds up to more.
    error_bound = np.minimum(bound(tolerance) * (1 - unknown_share) + unknown_share, 1)
    finding = np.select(
        [over & under, over, under, error_bound <= tolerance],
        ["mixed", "overconfident", "underconfident", "calibrated"],
        "undecided",
    )
    hidden = (least(matters) >= level) & (ece(buckets) <= ece_noise_floor(buckets))
    visible = np.where(hidden & (error_bound <= tolerance), "calibrated", finding)
    p_value = np.minimum.reduce([fall_p, rise_p, least(True)]).clip(0, 1)
    # Room is needed for the margin and for the walk, which is 2 errors long or less 4 times in 5.
    room = np.where(finding == "undecided", tolerance - unknown_share, 0.0)
    growth = ratio((2 - ndtri(level)) * _standard_error(buckets, tolerance), room) ** 2
    more = np.ceil(buckets.sum(buckets.count) * np.maximum(growth - 1, 0.25))
    # Tiny p-values all round to 0, and then the most misplaced weight decides.
    misplaced = np.abs(buckets.correct - buckets.weight * buckets.score)
    order = np.lexsort((-misplaced, bucket_p, ~matters, buckets.group))
    worst = np.zeros(len(order), dtype=np.bool_)
    worst[order[buckets.starts[:-1][np.diff(buckets.starts) > 0]]] = True
    return Assessment(finding, visible, p_value, more, buckets.select(worst))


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
    """Return whether each bucket's claims hold, by an exact binomial test of its accuracy.

    `level` is how often a perfect group may be flagged at all. Most of it belongs to the group's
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
    flagged = _binomial_p_value(count, rate, claim) * np.maximum(tested, 1) < level * _BUCKET_SHARE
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


def _standard_error(buckets: Curves, gap: float) -> Floats:
    """Return the standard error of each group's accuracy, were the truth `gap` nearer a half.

    At the claims themselves it would vanish near 0 and 1, and three lucky labels would prove them.
    """
    truth = 0.5 + np.maximum(np.abs(buckets.score - 0.5) - gap, 0)
    variance = buckets.sum(buckets.weight_sq * truth * (1 - truth))
    return ratio(np.sqrt(variance), buckets.total_weight)


def _binomial_p_value(count: Floats, rate: Floats, claim: Floats) -> Floats:
    """Return the two-sided p-value of each accuracy against its claim, as twice its tail."""
    claim = np.clip(claim, CLIP, 1 - CLIP)
    high = rate > claim
    tail = binomial_tail(count, np.where(high, rate, 1 - rate), np.where(high, claim, 1 - claim))
    return np.minimum(2 * tail, 1.0)


def _shown_within(gap: float, count: Floats, rate: Floats, claim: Floats, level: float) -> Bools:
    """Return where the truth is shown to lie within `gap` of the claim, by two one-sided tests."""
    not_under = (claim <= gap) | (binomial_tail(count, rate, claim - gap) < level)
    not_over = (1 - claim <= gap) | (binomial_tail(count, 1 - rate, 1 - claim - gap) < level)
    return not_under & not_over


@dataclass(frozen=True)
class Walk:
    """How far each group's running sum of outcome minus claim falls and rises.

    This is the cumulative test of calibration (Kuiper's, as in Arrieta-Ibarra et al., 2022). It
    walks through a group's decisions in order of score. For a calibrated agent the walk is noise;
    a long fall is a stretch of overconfidence, and a long rise the opposite.
    """

    #: The longest fall and the longest rise, over Σw.
    fall: Floats
    rise: Floats
    #: The chance that a calibrated agent's walk has a range that long.
    fall_p_value: Floats
    rise_p_value: Floats


def walk(curves: Curves) -> Walk:
    """Return each group's longest fall and rise with their p-values, or NaN without labels."""
    claim = np.clip(curves.score, CLIP, 1 - CLIP)
    path = running_sums(curves.correct - curves.weight * claim, curves.starts)
    fall = _longest_fall(curves, path)
    rise = _longest_fall(curves, np.negative(path, out=path))

    spread_sq = curves.weight_sq * claim * (1 - claim)
    variance = curves.sum(spread_sq)
    # One level's labels are taken to weigh the same, which is enough for a third moment.
    spread_sq *= ratio(curves.weight_sq, curves.weight, 0.0)
    jump = ratio(2 * curves.sum(spread_sq * claim) - curves.sum(spread_sq), variance, 0.0)
    return Walk(
        ratio(fall, curves.total_weight),
        ratio(rise, curves.total_weight),
        _range_tail(_deviations(fall, variance, jump)),
        _range_tail(_deviations(rise, variance, -jump)),
    )


def _longest_fall(curves: Curves, path: Floats) -> Floats:
    """Return the furthest that each group's path falls from an earlier point or from 0."""
    # A path stays within ±Σw. With each group lifted clear of the last, one running maximum
    # serves them all.
    lifted = curves.spread(2 * np.cumsum(curves.total_weight) - curves.total_weight)
    lifted += path
    below_peak = np.maximum.accumulate(lifted)
    below_peak -= lifted
    from_start = -reduce_groups(np.minimum, path, curves.starts, 0.0)
    return np.maximum(reduce_groups(np.maximum, below_peak, curves.starts, 0.0), from_start)


def _deviations(length: Floats, variance: Floats, jump: Floats) -> Floats:
    """Return each length in standard deviations, allowing for skew.

    One miss at a claim of 0.999 is many normal deviations, yet no rarity. So the walk is taken as
    Poisson, with the `jump` that gives it its third moment, and the root deviance is returned.
    """
    excess = np.maximum(ratio(jump * length, variance, 0.0), 1e-4)
    shrink = 2 * (xlog1py(1 + excess, excess) - excess) / excess**2
    return ratio(length * np.sqrt(shrink), np.sqrt(variance))


def _range_tail(length: Floats) -> Floats:
    """Return the chance that Brownian motion on [0, 1] has a longer range (Feller, 1951).

    For a length x, that is 8 Σ (−1)^(k−1) k Φ(−kx) over k from 1.
    """
    k = np.arange(1, 21)[:, None]
    # The series converges slowly under 0.4, where the chance is 1 to nine places.
    terms = (-1.0) ** (k - 1) * k * ndtr(-k * np.maximum(length, 0.4))
    tail: Floats = 8 * terms.sum(axis=0)
    return np.clip(tail, 0, 1)


def discoveries(p_values: Floats, false_discovery_rate: float) -> Bools:
    """Return which hypotheses to reject (Benjamini and Hochberg, 1995).

    With m p-values in rising order, the first k are rejected, for the largest k whose p-value is
    at most k / m times the rate.

    >>> discoveries(np.array([0.04, 0.001, 0.8]), 0.05).tolist()
    [False, True, False]
    """
    ordered = np.sort(p_values)
    passes = ordered * len(ordered) <= false_discovery_rate * np.arange(1, len(ordered) + 1)
    return p_values <= float(ordered[passes].max(initial=-1.0))


def binomial_tail(count: Floats, rate: Floats, truth: Floats) -> Floats:
    """Return the chance of at least this rate in `count` trials, if `truth` is the true rate.

    `count` may be an effective size, and so need not be whole.
    """
    hits = count * np.clip(rate, 0, 1)
    tail = betainc(np.maximum(hits, 1e-300), count - hits + 1, np.clip(truth, 0, 1))
    return np.where(hits > 0, tail, 1.0)
