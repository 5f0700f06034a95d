"""Makes the core's curves from single graded decisions, which a build counts in SQL."""

import numpy as np

from ledger_calibration.arrays.curves import Curves
from ledger_calibration.arrays.segments import starts_of

_STEPS = 10**8


def curves_of_rows(group, score, correct, weight=None, *, n_groups=None, among=True):
    """Return the curves on the levels of all these decisions, counting only those `among`."""
    group, counted = np.asarray(group, dtype=np.int64), np.ones(len(group)) * among
    weight = counted if weight is None else counted * np.asarray(weight)
    if n_groups is None:
        n_groups = int(group.max(initial=-1)) + 1
    key = group * (_STEPS + 1) + np.rint(np.asarray(score) * _STEPS).astype(np.int64)
    levels, level = np.unique(key, return_inverse=True)
    owner, steps = np.divmod(levels, _STEPS + 1)
    sums = counted, weight, weight * np.asarray(correct, dtype=np.float64), weight**2
    totals = (np.bincount(level, column, len(levels)).astype(np.float64) for column in sums)
    return Curves(starts_of(owner, n_groups), steps / _STEPS, *totals)
