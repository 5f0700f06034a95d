"""How many errors lie among decisions that nobody graded, given a sample of their like."""

import numpy as np
from scipy.special import gammaincinv

from ledger_calibration.arrays.segments import Floats, ratio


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
