"""Makes the core's curves from single graded decisions, which a build counts in SQL."""

import numpy as np

from ledger_calibration.arrays.curves import _gather


def curves_of_rows(group, score, correct, weight=None, *, n_groups=None):
    """Return the curves that count these graded decisions, which may come in any order."""
    group, ones = np.asarray(group, dtype=np.int64), np.ones(len(group))
    weight = ones if weight is None else np.asarray(weight, dtype=np.float64)
    sums = ones, weight, weight * np.asarray(correct, dtype=np.float64), weight**2
    if n_groups is None:
        n_groups = int(group.max(initial=-1)) + 1
    return _gather(group, np.asarray(score, dtype=np.float64), sums, n_groups)
