"""What the steps of `scoring_plans` find out about one group, and hand on to each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Literal

import msgspec
import numpy as np
import polars as pl

from confidence_ledger.decoding import decode_profile
from confidence_ledger.profile import Profile, ProfileError, Weights
from confidence_ledger.scopes import Scope
from confidence_ledger.weighting import HISTORY, most_specific
from ledger_calibration.arrays.segments import Floats
from ledger_calibration.weights.learning import Learning
from ledger_calibration.weights.proposals import FOLDS, Trial
from ledger_calibration.weights.replay import cross_fitted, without_noise
from ledger_pipelines.models.scoring.formula import Formula, Learned
from ledger_pipelines.models.scoring.samples import Key, SignalRows

Origin = Literal["profile", "config", "default", "inferred"]


@dataclass(frozen=True)
class StoredRecord:
    """A group's part of one stored profile."""

    version: str
    #: The number by which a `Sample` names that version; -1 if none of the sample does.
    number: int
    formula: Formula
    history: float | None
    own_weights: dict[str, float] | None
    config_weights: dict[str, float] | None
    #: The floor of each zone that is open to the group.
    floors: dict[str, float]
    #: Its calibrator is other than identity.
    calibrates: bool


class ProfileReader:
    """Reads stored profiles. They are large, so only the last one that was read is kept whole."""

    def __init__(self, stored: Mapping[str, bytes], sampled: pl.Series) -> None:
        """Take the profiles' JSON by version, and the version that each sampled decision names."""
        distinct = sampled.drop_nulls().unique().sort()
        self._stored, self._sampled = stored, [None, *distinct]
        #: A number for each of those versions, which is 0 for none.
        self.numbers = (sampled.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64) + 1).fill_null(
            0
        )
        self._profile = lru_cache(maxsize=1)(self._read)
        self._weights = cache(self._read_weights)

    def record(self, version: str | None, key: Key, agent: str | None) -> StoredRecord | None:
        """Return what a profile says of this version of a group's `agent`, if it is stored."""
        if version is None or (profile := self._profile(version)) is None:
            return None
        group = profile.group(*key, agent)
        own, config = (
            dict(weights) if weights else None
            for weights in (group.weights, most_specific(profile.weights, *key))
        )
        learned = msgspec.convert(group.learned.entry, Learned) if group.learned else None
        weights = None if learned else own or config
        return StoredRecord(
            version=version,
            number=self._sampled.index(version) if version in self._sampled else -1,
            formula=Formula(weights, profile.policy.history_weight, learned=learned),
            history=group.historical_accuracy if group.earned else None,
            own_weights=own,
            config_weights=config,
            floors={zone.name: zone.floor for zone in group.weighted.ladder},
            calibrates=group.weighted.knots_x != group.weighted.knots_y,
        )

    def weights_differ(self, number: int, key: Key, weights: Weights) -> bool:
        """Return whether the version with this number is stored, and gave the group other weights."""
        scoped = self._weights(self._sampled[number])
        return scoped is not None and most_specific(scoped, *key) != weights

    def _read(self, version: str | None) -> Profile | None:
        """Return the stored profile of this version, or None if it is missing or unreadable."""
        if version is None or version not in self._stored:
            return None
        try:
            return decode_profile(self._stored[version], version)
        except (ProfileError, OSError):
            # `verify` reports the damage. The weights can still be inferred from the log.
            return None

    def _read_weights(self, version: str | None) -> dict[Scope, Weights] | None:
        """Return every set of weights in a stored profile, by its agent and task."""
        if (profile := self._profile(version)) is None:
            return None
        own = ((key, group.weights) for key, group in profile.groups.items() if group.weights)
        return dict([*profile.weights.items(), *own])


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
