"""Prepares replayed scores for a refit of the calibrator and floors."""

import numpy as np

from ledger_calibration.arrays.segments import Bools, Floats, Ints, ratio, summable
from ledger_calibration.evidence.items import pair_weights

_LABELS_PER_BAND, _MOST_BANDS = 50, 20
#: Scores are merged into levels of about ten decisions, within these bounds.
_FEWEST_LEVELS, _MOST_LEVELS = 64, 250
#: The columns of `reliability_curves` that a calibrator is fitted on.
CURVE_COLUMNS = ["score", "settled_count"] + [
    f"{side}_{name}"
    for side in ("train", "holdout")
    for name in ("count", "weight_sum", "weighted_correct", "weight_sq_sum")
]


def without_noise(score: Floats) -> Floats:
    """Return scores as the scorer rounds them to compare with floors, more finely at the ends."""
    steps = np.where((score >= 0.001) & (score <= 0.999), 1e6, 1e12)
    rounded: Floats = np.floor(score * steps + 0.5) / steps
    return rounded


def cross_fitted(score: Floats, fold: Ints, fold_score: Floats) -> Floats:
    """Return the same scores, dealt out within each fold in the order of `fold_score`.

    `fold_score` comes from weights that never saw the decision's outcome, so the order is free of
    the fit's optimism. The values stay those of the weights that ship, which floors apply to.

    >>> cross_fitted(np.array([0.2, 0.5, 0.9]), np.zeros(3, int), np.array([0.6, 0.4, 0.8]))
    array([0.5, 0.2, 0.9])
    """
    dealt = np.empty_like(score)
    for number in range(int(fold.max(initial=0)) + 1):
        rows = np.flatnonzero(fold == number)
        # Ties go to the shipped score, never to an order that could know the outcome.
        order = np.argsort(fold_score[rows] + 1e-9 * score[rows])
        dealt[rows[order]] = np.sort(score[rows])
    return dealt


def across_review_rates(score: Floats, weight: Floats, traffic: Floats, period: Ints) -> Floats:
    """Return sampling weights without the spread that changes of review rate over time add.

    Once a floor is adopted, the same scores are reviewed a tenth as often. Their few new labels
    would then outweigh the many old ones, the Kish size would collapse, and the floor would be
    withdrawn. So within a band of scores each period counts for its own Kish size, and the band
    as a whole for its `traffic`. Labels keep their relative weights within a band and period.
    `weight` is 0 for a decision with no label.
    """
    labelled = weight > 0
    ordered = np.sort(score[labelled])
    bands = min(max(len(ordered) // _LABELS_PER_BAND, 1), _MOST_BANDS)
    if len(ordered) == 0:
        return weight
    edges = np.unique(ordered[len(ordered) * np.arange(1, bands) // bands])
    band = edges[edges > ordered[0]].searchsorted(score, side="right")
    cell = period * bands + band
    evened: Floats = weight * _ratio_within(cell, weight, weight**2)
    evened *= _ratio_within(band, traffic, evened)
    return evened


def _ratio_within(cell: Ints, above: Floats, below: Floats) -> Floats:
    """Return, for each element, the ratio of two sums over its cell."""
    top, bottom = (np.bincount(cell, column).astype(np.float64) for column in (above, below))
    return ratio(top, bottom, 0.0)[cell]


def _score_levels(score: Floats) -> Ints:
    """Return each score's level, from 0 for the lowest. Past so many, neighbouring scores merge."""
    most = min(max(len(score) // 10, _FEWEST_LEVELS), _MOST_LEVELS)
    distinct, level, sizes = np.unique(score, return_inverse=True, return_counts=True)
    if len(distinct) <= most:
        return level
    reached = np.cumsum(sizes) * most // len(score)
    # A score that many decisions share stays a level of its own.
    begins = np.diff((np.cumsum(sizes) - sizes) * most // len(score), prepend=-1) > 0
    begins |= np.diff(reached, prepend=0) > 1
    return (np.cumsum(begins) - 1).take(level)


def replayed_curve(
    score: Floats,
    weight: Floats,
    correct: Floats,
    settled: Bools,
    item: Ints,
    *,
    holdout_share: float,
    item_correlation: float,
    few_items_factor: float,
) -> Floats:
    """Return a row for each level of score, with the `CURVE_COLUMNS` of a reliability curve.

    `weight` is 0 for a decision with no label. `item` rises with time, and the latest are held out.
    """
    weight, level = summable(weight), _score_levels(score)
    items = np.append(-1, np.sort(item[weight > 0]))
    holdout = item > items[round((len(items) - 1) * (1 - holdout_share))]
    # Each pair of verdicts on one item is charged to the lower score, as in `reliability_curves`.
    shared = (few_items_factor - 1) * weight * weight
    if item_correlation:
        order = np.lexsort((-score, item))
        pairs = pair_weights(np.diff(item[order], prepend=-1) != 0, weight[order])
        shared[order] += item_correlation * few_items_factor * pairs
    summed = weight > 0, weight, weight * correct, summable(weight * weight) + summable(shared)
    sides = [np.bincount(level, each * side) for side in (~holdout, holdout) for each in summed]
    # Taken from the lowest score, the mean of equal scores is exactly that score.
    lowest = np.ones(level.max(initial=-1) + 1)
    np.minimum.at(lowest, level, score)
    mean = np.minimum(lowest + np.bincount(level, score - lowest[level]) / np.bincount(level), 1)
    return np.column_stack([mean, np.bincount(level, (weight > 0) & settled), *sides])
