"""The error rates and counts of errors that weighted verdicts show.

Where people check a judge, the judge's verdict sorts the decisions into three cells: unjudged,
passed and failed. The truth in each cell comes from the people alone, and the cells are joined
in their known proportions. That is prediction-powered inference in its stratified form (Fisch et
al., 2024). With no judge there is one cell, and it is the plain weighted estimate.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv

from ledger_calibration.arrays.segments import Bools, Floats, Ints, ratio, summable

UNJUDGED, PASSED, FAILED = range(3)
#: People oversample a judge's failures when they check them this many times as often as its passes.
_OVERSAMPLING = 1.5


@dataclass(frozen=True)
class Estimate:
    """An error rate, and the number of independent verdicts that would pin it down as well."""

    error_rate: Floats
    size: Floats
    #: The share of the decisions that lie in cells where no person graded any.
    unchecked_share: Floats
    #: The verdicts, unweighted.
    label_count: Floats


def estimate_error_rates(
    set_number: Ints,
    judged: Ints,
    stands_for: Floats,
    weight: Floats,
    wrong: Bools,
    repeats: Floats | float = 1.0,
    shared: Floats | float = 0.0,
) -> Estimate:
    """Return the error rate of each set of decisions. It is NaN where there is no verdict.

    Each array has an entry per decision, or per `repeats` decisions that are alike. `judged` is its
    cell, and `stands_for` the decisions that it stands for there. `weight` is the decisions that
    its verdict stands for, and 0 without one. `shared` is what it adds to the sum of squared
    weights by sharing an item. A cell that nobody graded is taken on the judge's word.
    """
    n_sets = int(set_number.max(initial=-1)) + 1
    cell = judged.astype(np.int64) * n_sets + set_number

    def by_cell(values: Floats | Bools | float) -> Floats:
        """Return each set's sums, with a first axis for the three cells."""
        each = np.broadcast_to(values * repeats, cell.shape)
        return np.bincount(cell, each, 3 * n_sets).astype(np.float64).reshape(3, n_sets)

    squares = summable(weight * weight)
    decisions, labels = by_cell(stands_for), by_cell(weight > 0)
    weights, errors = by_cell(weight), by_cell(weight * wrong)
    rate = np.clip(ratio(errors, weights, 0.0), 0, 1)
    size = effective_size(weights, errors, by_cell(squares), by_cell(squares * wrong))
    checked = np.where(weights > 0, np.maximum(decisions, 1e-9), 0.0)
    share = ratio(checked, checked.sum(axis=0), 0.0)
    error_rate = np.where(weights.any(axis=0), (share * rate).sum(axis=0), np.nan)

    all_decisions = decisions.sum(axis=0)
    unevenness = ratio(by_cell(summable(stands_for**2)).sum(axis=0), all_decisions**2, 0.0)
    with_judge = _size_with_judge(share, rate, size, ratio(labels, decisions, 0.0), unevenness)
    whole = np.where(weights[PASSED:].any(axis=0), with_judge, size[UNJUDGED])
    whole /= 1 + whole * ratio(by_cell(shared).sum(axis=0), weights.sum(axis=0) ** 2, 0.0)

    unchecked = decisions * (weights == 0)
    known = unchecked[PASSED:].sum(axis=0) + checked.sum(axis=0)
    error_rate = error_rate * ratio(checked.sum(axis=0), known, 1.0)
    return Estimate(
        error_rate=error_rate + ratio(unchecked[FAILED], known, 0.0),
        size=whole.round(9),
        unchecked_share=ratio(unchecked.sum(axis=0), all_decisions, 0.0),
        label_count=labels.sum(axis=0),
    )


def _size_with_judge(
    share: Floats, rate: Floats, size: Floats, check_rate: Floats, unevenness: Floats
) -> Floats:
    """Return what the people's verdicts are worth once the judge has sorted the decisions.

    With W the share of a cell, n its verdicts and q = (errors + 1) / (n + 2), the variance is
    Σ W² q(1 − q) / n + Σ W (q − m)² / N, where m = Σ W q. The size is m(1 − m) over that.
    `unevenness` is 1 / N, with N the effective number of decisions.
    """
    padded = (rate * size + 1) / (size + 2)
    # Where people mostly check failures, nearly all the variance is in a few missed errors, and
    # a sample that happens to have fewer seems the more certain. So their rate is raised.
    oversampled = check_rate[FAILED] > _OVERSAMPLING * check_rate[PASSED]
    missed = padded[PASSED]
    error = np.sqrt(missed * (1 - missed) / (size[PASSED] + 2))
    padded[PASSED] += oversampled * np.clip(0.5 - missed, 0, error)
    mean = (share * padded).sum(axis=0)
    variance = ratio(share**2 * padded * (1 - padded), size, 0.0).sum(axis=0)
    variance += (share * (padded - mean) ** 2).sum(axis=0) * unevenness
    return ratio(mean * (1 - mean), variance, 0.0)


def effective_size(weight: Floats, errors: Floats, weight_sq: Floats, errors_sq: Floats) -> Floats:
    """Return how many unweighted verdicts these weighted ones are worth.

    That is Kish's (Σw)² / Σw², or less where the errors are the verdicts that weigh most.

    >>> effective_size(*np.array([[10.0], [2], [10], [2]])).tolist()
    [10.0]
    """
    rate = ratio(errors, weight, 0.0)
    spread = errors_sq * (1 - rate) ** 2 + (weight_sq - errors_sq) * rate**2
    telling = (rate > 1e-12) & (rate < 1 - 1e-12)
    squares = np.maximum(weight_sq, ratio(spread * telling, rate * (1 - rate), 0.0))
    return ratio(weight**2, squares, 0.0).round(9)


def count_interval(errors: Floats, variance: Floats, step: Floats) -> tuple[Floats, Floats]:
    """Return the 95% interval of an estimated count, to which one more error would add `step`.

    It is the gamma interval of Fay and Feuer (1997), which holds for a weighted sum of rare
    events. With unit weights it is Poisson's exact one:

    >>> [end.round(2).tolist() for end in count_interval(*np.array([[0.0, 10], [0, 10], [1, 1]]))]
    [[0.0, 4.8], [3.69, 18.39]]
    """

    def quantile(mean: Floats, spread: Floats, level: float) -> Floats:
        scaled = gammaincinv(ratio(mean**2, spread), level) * ratio(spread, mean)
        return np.where((spread > 0) & (mean > 0), scaled, mean)

    return quantile(errors, variance, 0.025), quantile(errors + step, variance + step**2, 0.975)
