"""Piecewise-linear maps from raw score to probability: the form of every published calibrator."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ledger_calibration.arrays.segments import Bools, Floats, Ints, group_numbers, sum_groups


@dataclass(frozen=True)
class Knots:
    """One map per group: linear between its knots, and flat beyond the ends.

    Group g owns the knots `starts[g]:starts[g + 1]`, in rising order of x. A group with no knots
    has no map.
    """

    starts: Ints
    x: Floats
    y: Floats

    @classmethod
    def identity(cls, n_groups: int) -> "Knots":
        """Return, for each group, the map that changes nothing."""
        ends = np.tile([0.0, 1.0], n_groups)
        return cls(2 * np.arange(n_groups + 1), ends, ends)

    @cached_property
    def group(self) -> Ints:
        """Return the group of each knot."""
        return group_numbers(self.starts)

    @property
    def fitted(self) -> Bools:
        """Return which groups have a map."""
        return self.starts[1:] > self.starts[:-1]

    @property
    def monotone(self) -> Bools:
        """Return which groups' maps never fall."""
        falls = np.zeros(len(self.y))
        falls[1:] = (self.y[1:] < self.y[:-1]) & (self.group[1:] == self.group[:-1])
        return np.equal(sum_groups(falls, self.starts), 0)

    def __call__(self, group: Ints, score: Floats) -> Floats:
        """Return each score as its group's knots map it, or NaN for a group that has none."""
        if len(self.x) == 0:
            return np.full(len(score), np.nan)
        low = np.where(self.fitted, self.x.take(self.starts[:-1], mode="clip"), np.nan)
        high = self.x.take(self.starts[1:] - 1, mode="clip")
        # Laid two apart on one axis, all the maps are read by a single interpolation.
        position = np.clip(score, low[group], high[group])
        position += 2.0 * group
        mapped = np.interp(position, self.x + 2.0 * self.group, self.y)
        mapped[np.isnan(position)] = np.nan
        return mapped

    def select(self, keep: Bools) -> "Knots":
        """Return the same groups with only the marked knots."""
        kept = np.flatnonzero(keep)
        return Knots(np.searchsorted(kept, self.starts), self.x[kept], self.y[kept])

    def thinned(self, tolerance: float) -> "Knots":
        """Return the maps without the knots that the others predict (Douglas and Peucker, 1973).

        The map moves by at most `tolerance` at 0.5, and by less towards 0 and 1, where a small
        difference matters more.
        """
        keep = np.zeros(len(self.x), dtype=np.bool_)
        keep[self.starts[:-1][self.fitted]] = keep[self.starts[1:][self.fitted] - 1] = True
        allowed = 2 * tolerance * np.sqrt(self.y * (1 - self.y)) + 1e-9
        position = self.x + 2.0 * self.group
        undecided = np.arange(len(keep))
        while len(undecided):
            x, y = position[undecided], self.y[undecided]
            kept = np.flatnonzero(keep[undecided])
            excess = np.abs(np.interp(x, x[kept], y[kept]) - y) / allowed[undecided]
            excess[kept] = 0
            worst = np.repeat(np.maximum.reduceat(excess, kept), np.diff(kept, append=len(x)))
            splits = worst > 1
            keep[undecided[splits & (excess == worst)]] = True
            # Only the stretches that were split, with their far ends, need another look.
            splits[1:] |= splits[:-1].copy()
            undecided = undecided[splits]
        return self.select(keep)
