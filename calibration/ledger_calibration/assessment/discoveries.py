"""Tests across a whole fleet, where some groups will always look bad by chance."""

import numpy as np
from scipy.special import betainc

from ledger_calibration.arrays.segments import Bools, Floats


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
