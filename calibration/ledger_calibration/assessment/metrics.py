"""Scores of how good the claims are. Each gives one value per group: NaN where it is undefined."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, ndtri, xlogy

from ledger_calibration.arrays.curves import CLIP, Curves
from ledger_calibration.arrays.segments import Floats, ratio, running_sums, sum_groups
from ledger_calibration.calibrators.isotonic import pool_violators


@dataclass(frozen=True)
class Decomposition:
    """The Brier score in three parts: `brier = mcb - dsc + unc`."""

    brier: Floats
    #: Miscalibration: what a perfect recalibration would remove.
    mcb: Floats
    #: Discrimination: what the recalibrated score gains over always claiming the base rate.
    dsc: Floats
    #: Uncertainty: the Brier score of always claiming the base rate.
    unc: Floats


def ece(buckets: Curves) -> Floats:
    """Return each group's expected calibration error, the mean |accuracy - claim| by bucket.

    >>> ece(Curves(np.array([0, 1]), *np.array([[0.9], [10], [10], [7], [10]]))).round(6).tolist()
    [0.2]
    """
    return np.minimum(buckets.mean(np.abs(buckets.correct - buckets.weight * buckets.score)), 1)


def ece_noise_floor(buckets: Curves) -> Floats:
    """Return the mean ECE that a perfectly calibrated agent would show with the same labels.

    A bucket's expected gap is de Moivre's mean absolute deviation of the binomial, which stays
    right in buckets of one or two labels, where the normal curve does not.
    """
    size = np.maximum(buckets.weight**2 / buckets.weight_sq, 1)
    claim = buckets.score
    above = np.floor(size * claim) + 1
    log_choose = gammaln(size + 1) - gammaln(above) - gammaln(np.maximum(size - above + 1, 1e-9))
    log_chance = xlogy(above, claim) + xlogy(np.maximum(size - above + 1, 1e-9), 1 - claim)
    return buckets.mean(buckets.weight * 2 * np.exp(log_choose + log_chance) / size)


def brier(curves: Curves) -> Floats:
    """Return each group's Brier score, the weighted mean of (claim - outcome)²."""
    return curves.mean(
        curves.correct + curves.score * (curves.weight * curves.score - 2 * curves.correct)
    )


def log_loss(curves: Curves) -> Floats:
    """Return each group's weighted mean of -ln(the clipped chance given to what happened)."""
    claim = np.clip(curves.score, CLIP, 1 - CLIP)
    wrong = curves.weight - curves.correct
    return -curves.mean(curves.correct * np.log(claim) + wrong * np.log(1 - claim))


def auroc(curves: Curves) -> Floats:
    """Return each group's chance that a right decision has a higher claim than a wrong one.

    This is the area under the ROC curve. Ties count half.
    """
    wrong = np.maximum(curves.weight - curves.correct, 0)
    outranked = running_sums(wrong, curves.starts) - wrong / 2
    pairs = curves.sum(curves.correct) * curves.sum(wrong)
    return np.clip(ratio(curves.sum(curves.correct * outranked), pairs), 0, 1)


def auroc_upper_bound(curves: Curves, area: Floats, level: float) -> Floats:
    """Return a one-sided upper bound on `area`, each group's AUROC. It is accurate near a half.

    It uses the Mann-Whitney variance with ties, so a constant score is bounded by 0.5 itself.
    """
    tied = ratio(curves.sum(curves.weight * curves.weight * curves.weight), curves.total_weight**3)
    rate = curves.mean(curves.correct)
    variance = ratio(np.maximum(1 - tied, 0) / 12, curves.effective_count * rate * (1 - rate))
    # On a few labels the area moves in coarse steps, which the normal curve knows nothing of.
    half_step = ratio(1 - tied, curves.effective_count**2 * rate * (1 - rate))
    bound: Floats = area + half_step - ndtri(level) * np.sqrt(variance)
    return bound


def decompose(curves: Curves) -> Decomposition:
    """Return each group's Brier score in three parts, by isotonic regression.

    This is the CORP decomposition of Dimitriadis, Gneiting and Jordan (2021).
    """
    curves = curves.graded()
    blocks = pool_violators(curves)
    spread_left = sum_groups(blocks.weight * blocks.rate * (1 - blocks.rate), blocks.starts)
    recalibrated = ratio(spread_left, curves.total_weight)
    rate = np.clip(curves.mean(curves.correct), 0, 1)
    unc = rate * (1 - rate)
    score = np.clip(brier(curves), 0, 1)
    return Decomposition(
        score, np.maximum(score - recalibrated, 0), np.maximum(unc - recalibrated, 0), unc
    )


@dataclass(frozen=True)
class Predictions:
    """A probability for each level of some curves, and what each group loses by them."""

    curves: Curves
    probability: Floats
    logit: Floats
    #: NaN for a group without labels or predictions.
    log_loss: Floats

    @classmethod
    def of(cls, curves: Curves, probability: Floats) -> "Predictions":
        """Return these probabilities, clipped as claims are, with each group's log loss."""
        probability = np.clip(probability, CLIP, 1 - CLIP)
        # In place, since fresh arrays of this size cost more than the arithmetic.
        log_doubt = 1 - probability
        np.log(log_doubt, out=log_doubt)
        logit = np.log(probability)
        logit -= log_doubt
        log_doubt *= curves.weight
        log_doubt += curves.correct * logit
        return cls(curves, probability, logit, -curves.mean(log_doubt))

    def gain_over(self, other: "Predictions") -> Floats:
        """Return each group's log loss saved per decision, or 0 where either side is unknown."""
        return np.nan_to_num(other.log_loss - self.log_loss)

    def lead_over(self, other: "Predictions") -> Floats:
        """Return each group's gain over `other`, in standard errors.

        The error is the one that holds when the truth lies midway and neither is better. The
        observed spread would be 0 for a few labels that happen to agree.
        """
        midway = (self.probability + other.probability) / 2
        variance = self.curves.weight_sq * midway * (1 - midway) * (self.logit - other.logit) ** 2
        error = ratio(np.sqrt(self.curves.sum(variance)), self.curves.total_weight)
        return ratio(self.gain_over(other), error, 0.0)
