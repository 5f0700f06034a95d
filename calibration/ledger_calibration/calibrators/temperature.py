"""Temperature scaling (Guo et al., 2017): p = sigmoid(logit(score) / T), for all groups at once."""

import numpy as np
from scipy.special import expit

from ledger_calibration.arrays.curves import CLIP, Curves, clipped_logit
from ledger_calibration.arrays.knots import Knots
from ledger_calibration.arrays.segments import Floats, ratio

LOWEST_TEMPERATURE = 0.05
HIGHEST_TEMPERATURE = 100.0
_MAX_STEPS = 100


def fit_temperature(curves: Curves) -> Floats:
    """Return each group's temperature of least log loss within the bounds, or NaN if unlabelled.

    >>> curves = Curves(np.array([0, 1]), *np.array([[0.9], [10], [10], [7], [10]]))
    >>> fit_temperature(curves).round(4).tolist()
    [2.5932]
    """
    coarse = curves.coarse
    logit = clipped_logit(coarse.score)
    # Where the loss still falls at the bound, Newton's method would only crawl there.
    at_bound = coarse.weight * expit(logit / LOWEST_TEMPERATURE) - coarse.correct
    inverse = 1 / np.where(
        coarse.sum(at_bound * logit) <= 0, LOWEST_TEMPERATURE, HIGHEST_TEMPERATURE
    )
    # The gradient is concave in 1/T, so steps from below never overshoot. From T = 1 they do.
    for _ in range(_MAX_STEPS):
        previous, inverse = inverse, _newton_step(coarse, logit, inverse)
        if np.all(inverse - previous < 1e-7):
            break
    if coarse is not curves:
        inverse = _newton_step(curves, clipped_logit(curves.score), inverse)
    # No temperature moves a claim of exactly a half.
    inverse[coarse.sum(np.abs(logit)) == 0] = 1
    return np.where(coarse.total_weight > 0, 1 / inverse, np.nan)


def _newton_step(curves: Curves, logit: Floats, inverse: Floats) -> Floats:
    """Return each group's 1 / T after one Newton step on its log loss, kept within the bounds."""
    # Several times quicker than expit, and the bounds keep the exponent finite.
    predicted = 1 / (1 + np.exp(curves.spread(-inverse) * logit))
    expected = curves.weight * predicted
    gradient = curves.sum((expected - curves.correct) * logit)
    curvature = curves.sum(expected * (1 - predicted) * logit * logit)
    stepped = inverse - ratio(gradient, curvature, 0.0)
    return np.clip(stepped, 1 / HIGHEST_TEMPERATURE, 1 / LOWEST_TEMPERATURE)


def temperature_knots(temperature: Floats, tolerance: float = 0.001) -> Knots:
    """Return few knots that follow each temperature's curve to within about `tolerance`."""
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
