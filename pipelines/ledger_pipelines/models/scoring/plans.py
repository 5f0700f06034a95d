"""What the steps of `scoring_plans` find out about one group, and hand on to each other."""

from dataclasses import dataclass, field
from typing import Literal

import msgspec
import numpy as np

from confidence_ledger.weighting import HISTORY
from ledger_calibration.arrays.segments import Floats
from ledger_calibration.weights.learning import Learning
from ledger_calibration.weights.proposals import FOLDS, Trial
from ledger_calibration.weights.replay import cross_fitted, without_noise
from ledger_pipelines.models.scoring.formula import Formula
from ledger_pipelines.models.scoring.samples import Key, SignalRows
from ledger_pipelines.models.scoring.stored_profiles import StoredRecord

Origin = Literal["profile", "config", "default", "inferred"]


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


@dataclass
class WeightReview:
    """What came of trying new weights."""

    finding: Literal[
        "published", "kept", "too_few", "too_many_signals", "nothing_to_weigh", "learned"
    ]
    graded_count: int
    labels_needed: int
    trial: Trial | None = None
    #: The trial was of a fit to all the agent's tasks.
    agent_fit: bool = False
    #: The weights that won it, if any.
    fitted: dict[str, float] = field(default_factory=dict)


@dataclass
class SignalFinding:
    """One signal's row of `signal_audit`, which describes the fields."""

    signal: str
    coverage: float
    graded_count: int
    correct_count: int
    auroc: float | None
    gives_verdict_away: bool
    auroc_added: float | None = None
    p_value: float | None = None
    earns_keep: bool | None = None


@dataclass
class Plan:
    """One group's plan. The table `scoring_plans` describes the fields that are its columns."""

    key: Key
    #: Its part of the stored profile that its newest decision names.
    stored: StoredRecord | None
    historical_accuracy: float | None
    label_count: int
    #: How many of its labels count as one, because they share items.
    dispersion: float
    own_weights: dict[str, float] | None

    formulas: Formulas = field(default_factory=Formulas)
    origin: Origin | None = None
    #: The signals that a weighted mean can take.
    signals: tuple[str, ...] = ()
    #: The scorer, and not its caller, gives the historical accuracy.
    fills_history: bool = True
    may_lack: tuple[tuple[str, ...], ...] = ()
    raw_unknown: bool = False
    usable_since: int | None = None

    review: WeightReview | None = None
    findings: list[SignalFinding] = field(default_factory=list)
    withheld: tuple[str, ...] = ()
    #: The learned score that won tonight, if any.
    learning: Learning | None = None
    labels_to_learn: int | None = None
    signal_ranges: dict[str, list[float]] = field(default_factory=dict)

    @property
    def refitted(self) -> bool:
        """Return whether the score that ships needs a calibrator other than in `calibrators`."""
        return self.formulas.replays or self.usable_since is not None

    @property
    def current_weights(self) -> dict[str, float]:
        """Return each signal's share of the weight now. It is empty if no weights give the claims."""
        in_force = self.formulas.in_force
        return in_force.shares(self.signals) if in_force else {}

    @property
    def known_signals(self) -> list[str]:
        """Return the signals that the scorer may be given without holding the decision."""
        shipped = self.formulas.shipped
        if shipped is not None and shipped.learned is not None:
            graded = [each.signal for each in self.findings if each.graded_count]
            return [*(graded or shipped.learned.parts), HISTORY]
        weighted = shipped is not None and shipped.weights is not None
        return [*self.signals, *(self.formulas.unbounded if weighted else ())]
