"""What the record of nearby claims gives: the history blend, and the scores that it vouches for."""

import numpy as np

from ledger_calibration.arrays.curves import Curves
from ledger_calibration.arrays.knots import Knots
from ledger_calibration.arrays.segments import (
    Floats,
    Ints,
    group_numbers,
    ratio,
    run_starts,
    starts_of,
)

_POINTS = 100
#: Cell 2k holds the claims of exactly k points, and cell 2k + 1 those between k and k + 1.
_CELLS = 2 * _POINTS + 1


def fit_history_blend(
    curves: Curves, *, history_share: float, radius: float, min_nearby: int
) -> Knots:
    """Return maps that mix each claim with the accuracy of the claims within `radius` of it.

    The map is claim + history_share · (that accuracy − claim), and both ends of the radius count.

    A claim with fewer than `min_nearby` of them stays as it is. There is a knot at every whole
    point, and `radius` is rounded to whole points. The map need not be monotone.

    >>> curves = Curves(np.array([0, 1]), *np.array([[0.9], [10], [10], [5], [10]]))
    >>> knots = fit_history_blend(curves, history_share=0.7, radius=0.1, min_nearby=10)
    >>> knots(np.array([0, 0]), np.array([0.9, 0.5])).round(6).tolist()
    [0.62, 0.5]
    """
    points = curves.score * _POINTS
    cell = np.floor(points + 5e-7) + np.ceil(points - 5e-7)
    first = run_starts(cell, curves.starts)
    place = (
        np.searchsorted(curves.starts, first, side="right") - 1,
        cell[first].astype(np.int64) + 1,
    )
    centre, reach = np.arange(0, _CELLS, 2), 2 * round(radius * _POINTS)
    fitted = curves.total_weight > 0

    def nearby(per_level: Floats) -> Floats:
        """Return, for each group and whole point, the sum over the levels within the radius."""
        cells = np.zeros((curves.n_groups, _CELLS + 1))
        cells[place] = np.add.reduceat(per_level, first)
        below = np.cumsum(cells[fitted], axis=1)
        return (
            below[:, np.minimum(centre + reach + 1, _CELLS)]
            - below[:, np.maximum(centre - reach, 0)]
        )

    claim = np.arange(_POINTS + 1) / _POINTS
    accuracy = np.clip(ratio(nearby(curves.correct), nearby(curves.weight), 0.0), 0, 1)
    blended = claim + history_share * (accuracy - claim) * (nearby(curves.count) >= min_nearby)
    starts = np.append(0, np.cumsum(fitted)) * len(claim)
    return Knots(starts, np.tile(claim, len(blended)), blended.ravel())


def earned_ranges(
    starts: Ints, score: Floats, settled: Floats, radius: float, least: int
) -> list[list[list[float]]]:
    """Return each group's closed ranges of scores with `least` settled claims within `radius`.

    >>> earned_ranges(np.array([0, 2]), np.array([0.5, 0.95]), np.array([3.0, 10.0]), 0.1, 10)
    [[[0.85, 1.0]]]
    """
    n_groups = len(starts) - 1
    if least == 0:
        return [[[0.0, 1.0]] for _ in range(n_groups)]
    kept = settled > 0
    group, score, settled = group_numbers(starts)[kept], score[kept], settled[kept]
    # The shortest run of levels from each one that holds enough claims vouches for every score
    # within reach of both its ends.
    running = np.cumsum(settled)
    last = running.searchsorted(running - settled + least - 1e-6)
    first = np.flatnonzero(last < len(score))
    last = last[first]
    low, high = score[last] - radius, score[first] + radius
    vouches = (group[last] == group[first]) & (low <= high + 1e-9)
    group, low, high = group[first][vouches], low[vouches], high[vouches]

    apart = np.ones(len(group) + 1, dtype=np.bool_)
    apart[1:-1] = (group[1:] != group[:-1]) | (low[1:] > high[:-1] + 1e-9)
    ends = np.clip([low[apart[:-1]], high[apart[1:]]], 0, 1).round(6)
    ranges = ends.T.tolist()
    bounds = starts_of(group[apart[:-1]], n_groups)
    return [ranges[bounds[number] : bounds[number + 1]] for number in range(n_groups)]
