"""A group's way of making raw scores from signals, and whether two of them share a scale."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from confidence_ledger.weighting import HISTORY, default_weights
from ledger_calibration.arrays.segments import Floats, Ints
from ledger_calibration.weights.learning import LEARNING_FOLDS
from ledger_calibration.weights.signal_formula import weighted_scores
from ledger_calibration.weights.signal_maps import PartSum
from ledger_pipelines.models.scoring.samples import Rows, SignalRows


@dataclass(frozen=True)
class Learned(PartSum):
    """A learned score, as the profile has it.

    It carries its fits without each fold. They rank the decisions that it was fitted on for as
    long as those are in the record, so that no later night certifies on the fit's optimism.
    """

    #: The newest decision that it was fitted on, in microseconds since the epoch.
    fitted_through: int = 0
    folds: tuple[PartSum, ...] = ()

    def blind_scores(self, sample: SignalRows) -> Floats:
        """Return each decision's score by a fit that never saw its verdict."""
        fits = [each.scores(sample.names, sample.values) for each in (*self.folds, self)]
        return np.choose(self.fold_of(sample), fits)

    def fold_of(self, sample: SignalRows) -> Ints:
        """Return each decision's fold. Those made since the fit are in a last one of their own."""
        seen = sample.decided_at <= self.fitted_through
        return np.where(seen, sample.shuffle % LEARNING_FOLDS, len(self.folds))


class Formula(msgspec.Struct, frozen=True):
    """All that makes a raw score from signals: a weighted mean, or a learned score."""

    #: None for the scorer's default, in which history takes `history_weight`.
    weights: dict[str, float] | None
    history_weight: float
    #: Whether the scorer fills in the historical accuracy. If so `history` is its value, or None
    #: while unearned. If not, the signal is the caller's, and stands as logged.
    fills_history: bool = False
    history: float | None = None
    #: Where there is one, it takes the place of the weights.
    learned: Learned | None = None

    def filling(self, history: float | None) -> "Formula":
        """Return the same weights, in a scorer that has this historical accuracy."""
        filled = history if self.history_share else None
        return Formula(self.weights, self.history_weight, True, filled)

    @property
    def proportions(self) -> dict[str, float]:
        """Return the weights above 0 as shares of their sum. The default formula has none."""
        weights = self.weights or {}
        total = sum(weights.values())
        return {name: round(weight / total, 12) for name, weight in weights.items() if weight}

    @property
    def history_share(self) -> float:
        """Return the share of the weight that the historical accuracy has where it is given."""
        return self.proportions.get(HISTORY, 0.0) if self.weights else self.history_weight

    def shares(self, names: Collection[str]) -> dict[str, float]:
        """Return the weights of these signals, which sum to 1 unless none has any."""
        if self.weights is None:
            return default_weights(names, self.history_weight)
        total = sum(self.weights.get(name, 0.0) for name in names) or 1.0
        return {name: self.weights.get(name, 0.0) / total for name in names}

    def inputs(self, sample: Rows) -> Rows:
        """Return the sample with the signals that the formula would be given."""
        if not self.fills_history:
            return sample
        given = sample.without((HISTORY,))
        if self.history is None:
            return given
        filled = np.where(given.has_signals, self.history, np.nan)
        return replace(
            given, names=(*given.names, HISTORY), values=np.vstack([given.values, filled])
        )

    def scores(self, sample: SignalRows) -> Floats:
        """Return each decision's raw score, or NaN where the formula can make none."""
        if self.learned is not None:
            scores = self.learned.scores(sample.names, sample.values)
            return np.where(sample.without((HISTORY,)).has_signals, scores, np.nan)
        scores = self._means(self.inputs(sample))
        if sample.outside.any():
            # The scorer makes no mean of a weighted signal that lies outside 0 to 1.
            counts = [self.weights is None or bool(self.weights.get(n)) for n in sample.names]
            return np.where(sample.outside[counts].any(axis=0), np.nan, scores)
        return scores

    def _means(self, sample: SignalRows) -> Floats:
        """Return the weighted mean of each decision's signals."""
        if self.weights is not None or HISTORY not in sample.names:
            return weighted_scores(sample.values, np.array([*self.shares(sample.names).values()]))
        # History keeps its share however many of the other signals are missing.
        others = weighted_scores(
            sample.values, np.array([n != HISTORY for n in sample.names]) * 1.0
        )
        both = np.array([others, sample.values[sample.names.index(HISTORY)]])
        return weighted_scores(both, np.array([*self.shares(["others", HISTORY]).values()]))


def same_scale(one: Formula | None, other: Formula | None) -> bool:
    """Return whether two formulas differ at most in the value of the historical accuracy.

    That value moves every night, and only shifts the scores. Any other difference makes a new kind
    of score, to which no floor or calibrator of the old one applies. None is a score given raw.
    """
    return scale_of(one) == scale_of(other)


def scale_of(formula: Formula | None) -> object:
    """Return all of a formula that `same_scale` compares."""
    if formula is None or formula.learned is not None:
        return formula and formula.learned
    share = formula.history_share
    filled = formula.history is not None and share > 0
    return formula.proportions, filled, share * (filled or not formula.fills_history)
