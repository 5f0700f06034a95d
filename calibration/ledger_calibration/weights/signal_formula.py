"""The scorer's formula on arrays, and recovering its weights from what was logged.

`values` has a row per signal and a column per decision, with NaN where a signal was missing.
"""

import numpy as np

from ledger_calibration.arrays.segments import Bools, Floats, ratio


def weighted_scores(values: Floats, weights: Floats) -> Floats:
    """Return Σ w·x / Σ w over each decision's signals, or NaN if none of them has any weight.

    >>> weighted_scores(np.array([[1.0, np.nan], [0.5, 0.5]]), np.array([0.5, 0.5])).tolist()
    [0.75, 0.5]
    """
    missing = np.isnan(values)
    if not missing.any() and (total := weights.sum()) > 0:
        scores: Floats = weights @ values / total
        return scores
    return ratio(weights @ np.where(missing, 0.0, values), weights @ ~missing)


def rounding_allowance(values: Floats, claim: Floats) -> float:
    """Return how far a claim may lie from its replay only because the log now rounds them."""
    # A claim may have been cut off rather than rounded, which costs a whole step.
    return _step(claim[-200:]) + _step(values[:, -200:]) / 2 + 1e-4


def _step(logged: Floats) -> float:
    """Return the step to which all these values were rounded: 0.01, 0.001, or else 0."""
    for step in (0.01, 0.001):
        steps = logged / step
        if not (np.abs(steps - np.rint(steps)) > 1e-3).any():
            return step
    return 0.0


def reproduces(replayed: Floats, claim: Floats, allowance: float) -> Bools:
    """Return which claims equal their replayed score, but for rounding."""
    return np.abs(replayed - claim) <= allowance


def infer_weights(values: Floats, claim: Floats, allowance: float) -> Floats:
    """Return the weights, summing to 1, that come nearest to giving these claims.

    A few claims that follow no weights are passed over. Whole percentages are preferred where
    they do as well, and signals that the claims cannot tell apart share their weight equally.

    >>> values = np.array([[1.0, 0.0, 0.5], [0.0, 1.0, np.nan]])
    >>> infer_weights(values, np.array([0.7, 0.3, 0.5]), 0.001).tolist()
    [0.7, 0.3]
    """

    def misses(weights: Floats) -> Floats:
        """Return how far each claim is from its score under these weights, up to 1."""
        return np.fmin(np.abs(weighted_scores(values, weights) - claim), 1.0)

    weights = _least_squares(values, claim)
    if misses(coarse := in_steps(weights, 100)).max() <= allowance:
        return coarse
    for _ in range(2):
        if (missed := misses(weights)).max() <= allowance:
            break
        near = missed <= np.sort(missed)[len(missed) * 3 // 4]
        weights = _least_squares(values[:, near], claim[near])
    coarse, fine = in_steps(weights, 100), in_steps(weights, 1_000_000)
    return (
        coarse if (misses(coarse) > allowance).sum() <= (misses(fine) > allowance).sum() else fine
    )


def _least_squares(values: Floats, claim: Floats) -> Floats:
    """Return the weights, summing to 1, that minimise Σ (Σ w·(x − claim))², cut off at 0."""
    # A claim is its signals' weighted mean when Σ w·(x − claim) = 0, which is linear in w.
    present = ~np.isnan(values)
    gap = np.where(present, values - claim, 0.0)
    gram = gap @ gap.T
    gram[np.diag_indices_from(gram)] += 1e-9 * (1 + np.trace(gram))
    # A signal that is always alone equals its claim under any weight. Solving for it too would
    # give it all the weight, and leave nothing to tell the others apart.
    shared = present[:, present.sum(axis=0) > 1].any(axis=1)
    weights = np.where(present.any(axis=1), 1.0, 0.0)
    if shared.any():
        solved = np.linalg.solve(gram[shared][:, shared], np.ones(shared.sum()))
        weights[shared] = np.maximum(solved / solved.sum(), 0) * shared.sum()
    weights /= weights.sum()
    return weights


def in_steps(weights: Floats, steps: int) -> Floats:
    """Return the weights as multiples of 1/steps that still sum to 1, by largest remainder."""
    scaled = weights * steps
    whole = np.floor(scaled + 1e-6)
    short = round(steps - whole.sum())
    whole[np.argsort(whole - scaled, kind="stable")[:short]] += 1
    return whole / steps
