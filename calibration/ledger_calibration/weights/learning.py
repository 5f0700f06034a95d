"""Learns a score from signals on any scale, and keeps it only if it wins on held-out labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from ledger_calibration.arrays.segments import Floats
from ledger_calibration.weights.proposals import Labelled, Trial, WeightPolicy
from ledger_calibration.weights.screening import Logistic, aurocs, effective_weights
from ledger_calibration.weights.signal_maps import TERMS, Basis, Part, PartSum

#: Each of these parts of the labels is scored by a fit to the others.
LEARNING_FOLDS = 5
#: The level at which signals must add to the score in use before anything is fitted. The stricter
#: one is for a change that happens unasked, and so is tried night after night.
LEVEL, STRICT_LEVEL = 0.02, 0.0005
#: A new kind of score must save at least this share of the log loss.
_LEAST_GAIN = 0.002
#: It must also add this much to the AUROC, or it gains nothing that a calibrator would not.
_BETTER_RANKING = 0.002


@dataclass(frozen=True)
class Learning:
    """A score that won, with its fits without each fold."""

    score: PartSum
    folds: tuple[PartSum, ...]
    trial: Trial
    #: The AUROC of the baseline, if there is one, and of this score, on labels new to them.
    auroc_before: float | None
    auroc_after: float


def learn(
    names: Sequence[str], labels: Labelled, blind_baseline: Floats, policy: WeightPolicy
) -> Learning | None:
    """Return a learned score if it beats the baseline on labels that it was not fitted on.

    `blind_baseline` is the baseline from fits that did not see each verdict, where it was fitted.
    """
    correct, weight = labels.correct, effective_weights(labels.weight, labels.dispersion)
    others = [labels.fold != fold for fold in range(LEARNING_FOLDS)]
    if any(len(np.unique(correct[rows])) < 2 for rows in others):
        return None
    basis = Basis.of(labels.values)
    terms = basis.terms(labels.values)
    both = Logistic.fit(np.vstack([terms, _link_terms(labels.baseline)]), correct, weight)
    if both.p_value(slice(len(terms))) > (STRICT_LEVEL if labels.automatic else LEVEL):
        return None

    folds = tuple(
        _fit(names, basis, terms[:, rows], correct[rows], weight[rows]) for rows in others
    )
    blind = np.choose(labels.fold, [each.scores(names, labels.values) for each in folds])
    # The baseline gets the best calibration, so that only a better ranking can beat it.
    link = _link_terms(blind_baseline)
    linked = Logistic.fit(link, correct, weight)
    losses = np.logaddexp(0, (1 - 2 * correct) * np.array([linked.log_odds, logit(blind)]))
    # Fitted on these very labels, that calibration gains half a nat for each free term by chance.
    losses[0] += (len(link) + 1 - np.trace(linked.covariance[:-1, :-1])) / 2 / weight.sum()
    latest = slice(min(round(len(correct) * (1 - policy.holdout_share)), len(correct) - 1), None)
    trial = Trial.of(weight, losses[0], losses[1], labels.dispersion)
    if (
        trial.gain <= max(policy.min_gain, _LEAST_GAIN) * trial.current_log_loss
        or (labels.automatic and trial.z <= policy.min_z)
        # What only used to be true is no gain.
        or Trial.of(weight[latest], losses[0, latest], losses[1, latest], labels.dispersion).z
        < -policy.min_z
    ):
        return None
    before, after = aurocs(np.array([link[0], blind]), correct, weight).tolist()
    unscored = np.isnan(labels.baseline)
    if not unscored.any() and after <= before + _BETTER_RANKING:
        return None
    score = _fit(names, basis, terms, correct, weight)
    return Learning(score, folds, trial, None if unscored.all() else before, after)


def _link_terms(baseline: Floats) -> Floats:
    """Return terms that can calibrate a score, scaled up so that the ridge leaves them free."""
    score = np.nan_to_num(baseline, nan=0.5)
    shapes = np.array([score, logit(score.clip(1e-9, 1 - 1e-9)), np.isnan(baseline)])
    shapes -= shapes.mean(axis=1, keepdims=True)
    terms: Floats = 3 * shapes / np.maximum(shapes.std(axis=1, keepdims=True), 1e-9)
    return terms


def _fit(
    names: Sequence[str], basis: Basis, terms: Floats, correct: Floats, weight: Floats
) -> PartSum:
    """Return the ridge logistic model of these labels, with each signal's part made monotone."""
    # Importing scikit-learn takes longer than a small audit, and most nights need no fit.
    from sklearn.isotonic import isotonic_regression
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(solver="newton-cholesky").fit(terms.T, correct, weight)
    parts = {}
    for signal, (name, own) in enumerate(zip(names, model.coef_.reshape(-1, TERMS), strict=True)):
        knots, free, mass = basis.curve(signal, own)
        ways = (
            isotonic_regression(free, sample_weight=mass, increasing=up) for up in (True, False)
        )
        _, nearest = min((mass @ (way - free) ** 2, way.round(6).tolist()) for way in ways)
        parts[name] = Part(tuple(knots.tolist()), tuple(nearest), round(float(own[2]), 6))
    return PartSum(round(float(model.intercept_[0]), 6), parts)
