"""Reliability curves: weighted counts per group and score level, which every fit reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from ledger_calibration.arrays.segments import (
    Bools,
    Floats,
    Ints,
    group_numbers,
    ratio,
    run_starts,
    spread,
    sum_groups,
)

#: Scores that agree to a millionth of a point are one level.
_STEPS = 10**8
#: Log loss and temperature keep scores this far from 0 and 1.
CLIP = 0.001
#: Token probabilities carry information well past CLIP, so coarse curves keep them apart to here.
FINE_CLIP = 1e-6
#: A group with more levels than this is coarsened, into cells this wide on the logit.
_EXACT_LEVELS = 128
_CELL = 0.125


def clipped_logit(score: Floats, clip: float = CLIP) -> Floats:
    """Return the log odds of each score, after keeping it `clip` away from 0 and 1."""
    score = np.clip(score, clip, 1 - clip)
    return np.log(score / (1 - score))


@dataclass(frozen=True)
class Curves:
    """The curves of all groups, end to end, each in rising order of score.

    Group g owns the levels `starts[g]:starts[g + 1]`. A group may have no levels, and a level may
    have no weight. This group has ten verdicts on a claim of 0.9, of which seven are right:

    >>> curves = Curves(np.array([0, 1]), *np.array([[0.9], [10], [10], [7], [10]]))
    >>> curves.mean(curves.correct).tolist()
    [0.7]
    """

    starts: Ints
    score: Floats
    #: Graded decisions, unweighted.
    count: Floats
    #: Σw
    weight: Floats
    #: Σwy
    correct: Floats
    #: Σw²
    weight_sq: Floats

    @property
    def n_groups(self) -> int:
        """Return how many groups there are, empty ones included."""
        return len(self.starts) - 1

    @cached_property
    def group(self) -> Ints:
        """Return the group of each level."""
        return group_numbers(self.starts)

    @property
    def bucket(self) -> Ints:
        """Return the ten-point bucket of each level, from 0 to 9."""
        return np.minimum((self.score * 10 + 5 / _STEPS).astype(np.int64), 9)

    @cached_property
    def total_weight(self) -> Floats:
        """Return each group's Σw."""
        return self.sum(self.weight)

    @cached_property
    def effective_count(self) -> Floats:
        """Return each group's Kish size, (Σw)² / Σw², which is its worth in unweighted labels."""
        return ratio(self.total_weight**2, self.sum(self.weight_sq), 0.0)

    def sum(self, per_level: Floats) -> Floats:
        """Return each group's sum of a quantity over its levels."""
        return sum_groups(per_level, self.starts)

    def mean(self, per_level: Floats) -> Floats:
        """Return each group's sum of an already weighted quantity, divided by its Σw."""
        return ratio(self.sum(per_level), self.total_weight)

    def spread(self, per_group: Floats) -> Floats:
        """Return each group's value once for each of its levels."""
        return spread(per_group, self.starts)

    def select(self, keep: Bools) -> "Curves":
        """Return the same groups with only the marked levels."""
        if keep.all():
            return self
        kept = np.flatnonzero(keep)
        columns = (column.take(kept) for column in (self.score, *self._sums))
        return Curves(np.searchsorted(kept, self.starts), *columns)

    def graded(self) -> "Curves":
        """Return the same groups without the levels that have no weight."""
        return self.select(self.weight > 0)

    def pool(self, first: Ints, score: Floats) -> "Curves":
        """Return the curves with runs of levels merged. Each begins at `first` and gets `score`."""
        sums = (np.add.reduceat(column, first) for column in self._sums)
        return Curves(np.searchsorted(first, self.starts), score, *sums)

    def by_bucket(self) -> "Curves":
        """Return one level for each ten-point bucket with labels, at the bucket's mean claim."""
        first = run_starts(self.bucket, self.starts)
        claimed = np.add.reduceat(self.weight * self.score, first)
        return self.pool(first, ratio(claimed, np.add.reduceat(self.weight, first))).graded()

    @property
    def coarse(self) -> "Curves":
        """Return graded curves with few levels, on which a smooth fit is as good and far quicker.

        Groups with few levels keep them. In the others, neighbours merge at their mean logit.
        """
        return self._coarsened or self

    @cached_property
    def _coarsened(self) -> "Curves | None":
        """Return the coarse curves, or None if these curves are coarse already."""
        # None stands for these curves themselves: a cycle would keep large arrays alive.
        curves = self.graded()
        few = np.diff(curves.starts) <= _EXACT_LEVELS
        if few.all():
            return None if curves is self else curves
        logit = clipped_logit(curves.score, FINE_CLIP)
        cell = np.floor(logit / _CELL)
        np.copyto(cell, curves.score, where=np.repeat(few, np.diff(curves.starts)))
        first = run_starts(cell, curves.starts)
        mean = np.add.reduceat(curves.weight * logit, first) / np.add.reduceat(curves.weight, first)
        alone = np.diff(first, append=len(cell)) == 1
        return curves.pool(first, np.where(alone, curves.score[first], expit(mean)))

    def __add__(self, other: "Curves") -> "Curves":
        """Return the curves that count the decisions of both, which must have the same levels."""
        assert np.array_equal(self.starts, other.starts) and np.array_equal(self.score, other.score)
        pairs = zip(self._sums, other._sums, strict=True)
        return Curves(self.starts, self.score, *(ours + theirs for ours, theirs in pairs))

    @property
    def _sums(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the columns that add up when levels merge."""
        return self.count, self.weight, self.correct, self.weight_sq
