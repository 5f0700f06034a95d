"""Sums over a set of decisions, and the error rate that they show.

Where people check a judge, the judge's verdict sorts the decisions into three cells: unjudged,
passed and failed. The truth in each cell comes from the people alone, and the cells are joined
in their known proportions. That is prediction-powered inference in its stratified form (Fisch et
al., 2024). With no judge there is one cell, and it is the plain weighted estimate.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ledger_calibration.arrays.segments import Bools, Floats, Ints, ratio, summable

UNJUDGED, PASSED, FAILED = range(3)
_BY_CELL = ("decisions", "count", "weight", "errors", "weight_sq", "errors_sq")
_OVERALL = ("decisions_sq", "shared")
#: People oversample a judge's failures when they check them this many times as often as its passes.
_OVERSAMPLING = 1.5


@dataclass(frozen=True)
class Evidence:
    """What each decision adds to a tally."""

    #: Its cell.
    judged: NDArray[Any]
    #: The decisions that it stands for in that cell; 0 while it is too young to count.
    stands_for: Floats
    #: The decisions that its verdict stands for; 0 without one.
    weight: Floats
    wrong: Bools
    #: What it adds to the sum of squared weights by sharing an item with others.
    shared: Floats | None = None
    #: How many decisions are just like it.
    repeats: Floats | None = None


@dataclass(frozen=True)
class Estimate:
    """An error rate, and the number of independent verdicts that would pin it down as well."""

    error_rate: Floats
    size: Floats
    #: The share of the decisions that lie in cells where no person graded any.
    unchecked_share: Floats


@dataclass(frozen=True)
class Tally:
    """Sums that add up when sets of decisions are joined. The first axis says which sum."""

    sums: Floats

    @classmethod
    def of(cls, index: Ints, size: int, evidence: Evidence) -> "Tally":
        """Return a tally for each of `size` sets, given the set that each decision is in."""

        def total(slot: Ints, values: Floats | None, slots: int, rows: Ints | slice) -> Floats:
            if evidence.repeats is not None:
                values = evidence.repeats[rows] * (1.0 if values is None else values)
            return np.bincount(slot, values, slots).astype(np.float64, copy=False)

        every, cell = slice(None), evidence.judged.astype(np.int64) * size + index
        labels = np.flatnonzero(evidence.weight)
        slot = evidence.wrong.take(labels) * (3 * size) + cell.take(labels)
        weight = evidence.weight.take(labels)
        count, weights, squares = (
            total(slot, values, 6 * size, labels).reshape(2, 3, size)
            for values in (None, weight, summable(weight * weight))
        )
        overall = (evidence.stands_for**2, evidence.shared)
        parts = [
            total(cell, evidence.stands_for, 3 * size, every).reshape(3, size),
            *(count.sum(axis=0), weights.sum(axis=0), weights[1], squares.sum(axis=0), squares[1]),
            *(
                np.zeros(size) if each is None else total(index, each, size, every)
                for each in overall
            ),
        ]
        return cls(np.vstack(parts))

    def by_cell(self, name: str) -> Floats:
        """Return one sum, with a first axis for the three cells."""
        first = 3 * _BY_CELL.index(name)
        return self.sums[first : first + 3]

    def __getitem__(self, name: str) -> Floats:
        """Return one sum over all cells."""
        overall = name in _OVERALL
        found: Floats = (
            self.sums[_OVERALL.index(name) - len(_OVERALL)]
            if overall
            else self.by_cell(name).sum(0)
        )
        return found

    def estimate(self) -> Estimate:
        """Return the error rate of each set. It is NaN where there is no verdict.

        A cell that nobody graded is taken on the judge's word.

        With W the share of a cell, n its verdicts and q = (errors + 1) / (n + 2), the variance is
        Σ W² q(1 − q) / n + Σ W (q − m)² / N, where m = Σ W q. The size is m(1 − m) over that.
        """
        weight, decisions = self.by_cell("weight"), self.by_cell("decisions")
        rate = np.clip(ratio(self.by_cell("errors"), weight, 0.0), 0, 1)
        size = effective_size(weight, *map(self.by_cell, ("errors", "weight_sq", "errors_sq")))
        checked = np.where(weight > 0, np.maximum(decisions, 1e-9), 0.0)
        share = ratio(checked, checked.sum(axis=0), 0.0)
        error_rate = np.where(self["weight"] > 0, (share * rate).sum(axis=0), np.nan)
        whole = size[UNJUDGED]
        if weight[PASSED:].any():
            corrected = self._size_with_judge(share, rate, size)
            whole = np.where(weight[PASSED:].any(axis=0), corrected, whole)
        whole = whole / (1 + whole * ratio(self["shared"], self["weight"] ** 2, 0.0))

        unchecked = decisions * (weight == 0)
        judged = unchecked[PASSED:].sum(axis=0) + checked.sum(axis=0)
        kept = ratio(checked.sum(axis=0), judged, 1.0)
        error_rate = error_rate * kept + ratio(unchecked[FAILED], judged, 0.0)
        return Estimate(error_rate, whole.round(9), ratio(unchecked.sum(0), self["decisions"], 0.0))

    def _size_with_judge(self, share: Floats, rate: Floats, size: Floats) -> Floats:
        """Return what the people's verdicts are worth once the judge has sorted the decisions."""
        padded = (rate * size + 1) / (size + 2)
        checked = ratio(self.by_cell("count"), self.by_cell("decisions"), 0.0)
        # Where people mostly check failures, nearly all the variance is in a few missed errors, and
        # a sample that happens to have fewer seems the more certain. So their rate is raised.
        uneven = checked[FAILED] > _OVERSAMPLING * checked[PASSED]
        missed = padded[PASSED]
        error = np.sqrt(missed * (1 - missed) / (size[PASSED] + 2))
        padded[PASSED] += uneven * np.clip(0.5 - missed, 0, error)
        mean = (share * padded).sum(axis=0)
        variance = ratio(share**2 * padded * (1 - padded), size, 0.0).sum(axis=0)
        between = (share * (padded - mean) ** 2).sum(axis=0)
        variance += between * ratio(self["decisions_sq"], self["decisions"] ** 2, 0.0)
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
