"""Scores logged decisions again, by the formula in force and by the one that ships."""

import msgspec
import numpy as np

from ledger_calibration.arrays.segments import Floats
from ledger_calibration.weights.proposals import FOLDS
from ledger_calibration.weights.replay import cross_fitted, without_noise
from ledger_pipelines.models.scoring.formula import Formula
from ledger_pipelines.models.scoring.samples import SignalRows


class Formulas(msgspec.Struct):
    """A group's formula in force and the one that ships. Either is None for scores given raw."""

    in_force: Formula | None = None
    shipped: Formula | None = None
    #: New weights that ship, fitted again without each fold's labels.
    folds: tuple[Formula, ...] = ()
    #: Signals that are no longer logged.
    retired: tuple[str, ...] = ()
    #: Signals that lay outside 0 to 1 beside a claim, and so had no weight in it.
    unbounded: tuple[str, ...] = ()
    #: Some logged claims are not what the formula in force would give.
    mixed: bool = False

    @property
    def rescores_in_force(self) -> bool:
        """Return whether the formula in force may not give the claims as logged."""
        if (formula := self.in_force) is None:
            return False
        return self.mixed or formula.history is not None or formula.learned is not None

    @property
    def replays(self) -> bool:
        """Return whether either formula's scores may differ from the claims as logged."""
        return self.rescores_in_force or self.shipped != self.in_force

    def scores_in_force(self, rows: SignalRows) -> Floats:
        """Return each decision's score by the formula in force, or NaN where it makes none."""
        if self.in_force is None or not self.rescores_in_force:
            return rows.claim
        return self._replayed(rows, self.in_force, ())

    def shipped_scores(self, rows: SignalRows) -> Floats:
        """Return each decision's score by the formula that ships, or NaN where it makes none."""
        if self.shipped is None or self.shipped == self.in_force:
            return self.scores_in_force(rows)
        return self._replayed(rows, self.shipped, self.folds)

    def _replayed(self, rows: SignalRows, formula: Formula, folds: tuple[Formula, ...]) -> Floats:
        """Return rounded scores, which a fitted formula ranks as if it had not seen the verdicts."""
        learned = formula.learned
        rows = rows.without(self.retired if learned else self.retired + self.unbounded)
        scores = without_noise(formula.scores(rows))
        scored = ~np.isnan(scores)
        rows = rows.where(scored)
        if learned is not None:
            fold, blind = learned.fold_of(rows), learned.blind_scores(rows)
        elif folds:
            fold = rows.shuffle % FOLDS
            blind = np.choose(fold, [each.scores(rows) for each in folds])
        else:
            return scores
        scores[scored] = cross_fitted(scores[scored], fold, blind)
        return scores
