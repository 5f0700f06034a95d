"""Temperature scaling (Guo et al., 2017): p = sigmoid(logit(score) / T), for all groups at once."""

import numpy as np
from scipy.special import expit

from ledger_calibration.curves import CLIP, Curves, clipped_logit
from ledger_calibration.knots import Knots
from ledger_calibration.segments import Floats, ratio

LOWEST_TEMPERATURE = 0.05
HIGHEST_TEMPERATURE = 100.0
_MAX_STEPS = 100


def fit_temperature(curves: Curves) -> Floats:
    """Each group's temperature with the least log loss, within the bounds. NaN without labels.

    >>> curves = Curves.from_rows([0] * 10, [0.9] * 10, [1] * 7 + [0] * 3)
    >>> fit_temperature(curves).round(4).tolist()
    [2.5932]
    """
    logit = clipped_logit(curves.score)
    pull, observed = curves.weight * logit, curves.correct * logit
    low, high = 1 / HIGHEST_TEMPERATURE, 1 / LOWEST_TEMPERATURE
    # Where the loss still falls at the bound, Newton's method would only crawl there.
    separable = curves.sum(pull * expit(high * logit) - observed) <= 0
    inverse = np.where(separable, high, low)
    # The gradient is concave in 1/T, so steps from below never overshoot. From T = 1 they do.
    for _ in range(_MAX_STEPS):
        predicted = expit(curves.spread(inverse) * logit)
        gradient = curves.sum(pull * predicted - observed)
        curvature = curves.sum(pull * logit * predicted * (1 - predicted))
        previous, inverse = (
            inverse,
            np.clip(inverse - ratio(gradient, curvature, 0.0), inverse, high),
        )
        if np.all(inverse - previous < 1e-7):
            break
    # No temperature moves a claim of exactly a half.
    inverse[curves.sum(pull * logit) == 0] = 1
    return np.where(curves.total_weight > 0, 1 / inverse, np.nan)


def temperature_knots(temperature: Floats, tolerance: float = 0.001) -> Knots:
    """Few knots that follow each temperature's curve to within about `tolerance`."""
    fitted = np.isfinite(temperature)
    known = temperature[fitted, None]
    edge = np.log((1 - CLIP) / CLIP)
    # Even steps on the logit of the score, or of the result where that is the steeper one.
    logit = np.linspace(-edge, edge, 97) * np.minimum(known * 1.5, 1)
    logit[:, 0], logit[:, -1] = -edge, edge
    score = expit(logit).round(8)
    knots = Knots(
        np.append(0, np.cumsum(fitted)) * logit.shape[1],
        score.ravel(),
        expit(clipped_logit(score) / known).ravel(),
    )
    return knots.thinned(tolerance)
