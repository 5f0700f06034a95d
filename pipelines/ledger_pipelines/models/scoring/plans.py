"""A group's plan: the formula in force, the one that ships, and what must be replayed for it."""

from typing import Literal

import msgspec
import polars as pl

from confidence_ledger.weighting import HISTORY
from ledger_calibration.weights.proposals import Trial
from ledger_pipelines.models.chunks import Key
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.scoring.current import Origin
from ledger_pipelines.models.scoring.formula import Formula

Finding = Literal["published", "kept", "too_few", "too_many_signals", "nothing_to_weigh", "learned"]


class WeightReview(msgspec.Struct, frozen=True):
    """What came of trying new weights."""

    finding: Finding
    graded_count: int
    labels_needed: int = 0
    trial: Trial | None = None
    #: The trial was of a fit to all the agent's tasks.
    shared: bool = False
    proposed: dict[str, float] | None = None
    #: The formula that ships, fitted again without each fold's labels.
    folds: tuple[Formula, ...] = ()


class SignalFinding(msgspec.Struct, frozen=True, array_like=True):
    """One signal's row of `signal_audit`."""

    signal: str
    coverage: float
    graded_count: int
    correct_count: int
    auroc: float | None
    gives_verdict_away: bool
    auroc_added: float | None = None
    p_value: float | None = None
    earns_keep: bool | None = None


class LearnedGain(msgspec.Struct, frozen=True):
    """How a newly learned score did on held-out labels, against the one that it replaces."""

    trial: Trial
    #: None where there was no score before.
    auroc_before: float | None
    auroc_after: float


class GroupPlan(msgspec.Struct, frozen=True, kw_only=True):
    #: The stored profile that the group's newest decision names.
    profile_version: str | None = None
    #: That profile has a calibrator for the group, other than identity.
    calibrates: bool = False
    #: The floor in force for each open zone.
    floors: dict[str, float]
    #: The historical accuracy that the profile carries.
    history: float | None = None
    #: The weights that the profile carries for this group alone.
    own_weights: dict[str, float] | None = None

    signals: tuple[str, ...] = ()
    retired: tuple[str, ...] = ()
    #: Signals that are not among those, as no weighted mean can take them.
    unbounded: tuple[str, ...] = ()
    #: The sets of signals that enough graded decisions lacked together.
    may_lack: tuple[tuple[str, ...], ...] = ()
    #: The scorer made the record's scores from signals, so it says nothing of a raw score.
    raw_unknown: bool = False
    origin: Origin | None = None
    current: dict[str, float] | None = None
    review: WeightReview | None = None
    findings: tuple[SignalFinding, ...] = ()
    #: Signals that give the verdict away, and that no new score may use.
    withheld: tuple[str, ...] = ()
    gain: LearnedGain | None = None
    #: Where no claims are made and no score is learned, the labels missing for a fit.
    labels_to_learn: int | None = None
    #: The values of each signal for which a learned score that ships is trusted.
    ranges: dict[str, tuple[float, float]] = {}
    #: None where scores can only be taken as logged.
    in_force: Formula | None = None
    shipped: Formula | None = None

    #: Some logged claims are not what the formula in force would give.
    mixed: bool = False
    #: Decisions before this cannot be replayed, in microseconds since the epoch.
    usable_since: int | None = None
    #: How many of its labels count as one, because they share items.
    dispersion: float = 1.0
    #: Review rates may have changed within the window.
    several_profiles: bool = False

    @property
    def known_signals(self) -> list[str]:
        """Return the signals that the scorer may be given without holding the decision."""
        if self.shipped is not None and self.shipped.learned is not None:
            logged = [each.signal for each in self.findings if each.graded_count]
            return [*(logged or self.shipped.learned.parts), HISTORY]
        weighted = self.shipped is not None and self.shipped.weights is not None
        return [*self.signals, *(self.unbounded if weighted else ())]

    @property
    def changes_formula(self) -> bool:
        """Return whether the formula that ships differs from the one in force."""
        return self.shipped != self.in_force

    @property
    def changes_scale(self) -> bool:
        """Return whether the formula changes by more than a new historical accuracy."""
        old, new = self.in_force, self.shipped
        if old is None or new is None:
            return self.changes_formula
        if old.learned != new.learned:
            return True
        return old.weights != new.weights or (old.history is None) != (new.history is None)

    @property
    def rescores_in_force(self) -> bool:
        """Return whether the formula in force may not give the claims as logged."""
        if (formula := self.in_force) is None:
            return False
        return self.mixed or formula.history is not None or formula.learned is not None

    @property
    def refits(self) -> bool:
        """Return whether the score that ships needs a calibrator other than in `calibrators`."""
        return self.changes_formula or self.rescores_in_force or self.usable_since is not None


def read_plans(inputs: Inputs) -> dict[Key, GroupPlan]:
    """Return every group's plan, in the order of the groups."""
    decode = msgspec.json.Decoder(GroupPlan).decode
    rows = inputs.frame("scoring_plans", *GROUP, "plan").iter_rows()
    return {(agent_id, task_type): decode(plan) for agent_id, task_type, plan in rows}


def plans_frame(plans: dict[Key, GroupPlan]) -> pl.DataFrame:
    """Return the plans as the rows of `scoring_plans`."""
    return pl.DataFrame(
        [(*key, msgspec.json.encode(plan).decode()) for key, plan in plans.items()],
        schema=dict.fromkeys([*GROUP, "plan"], pl.String),
        orient="row",
    )
