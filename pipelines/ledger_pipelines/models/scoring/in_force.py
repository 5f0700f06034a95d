"""Finds the formula behind a group's newest claims, and what would ship if nothing were fitted."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from confidence_ledger.weighting import HISTORY, most_specific
from ledger_calibration.arrays.segments import Bools
from ledger_calibration.weights.signal_formula import infer_weights, reproduces, rounding_allowance
from ledger_pipelines.config import Config
from ledger_pipelines.models.scoring.formula import Formula
from ledger_pipelines.models.scoring.plans import Origin, Plan, ProfileReader, StoredRecord
from ledger_pipelines.models.scoring.samples import Sample

#: A formula is in force if it gives this share of this many newest claims, or all of the last few.
_NEWEST, _AGREEING, _LAST_FEW = 30, 0.8, 10
#: The window mixes formulas when the one in force misses more than this share of its claims.
_STRAYS = 0.02
#: A signal with less of the weight than this may be missing from replayed decisions.
_MINOR_WEIGHT = 0.05


def find_formulas(plan: Plan, sample: Sample, config: Config, profiles: ProfileReader) -> None:
    """Write into the plan the formula in force, and the one that ships unless a fit beats it."""
    stored, formulas = plan.stored, plan.formulas
    plan.fills_history = fills = _scorer_fills_history(sample, stored)
    formulas.retired = tuple(n for n in sample.retired_signals() if n != HISTORY or not fills)
    sample = sample.without(formulas.retired)
    if stored and stored.formula.learned and _learned_in_force(sample, stored):
        plan.origin = "profile"
        formulas.in_force = formulas.shipped = stored.formula
        plan.raw_unknown = _made_from_signals(sample, stored, config)
        _, plan.usable_since = sample.first_complete(stored.formula.learned.parts)
        return

    sample = sample.claimed
    formulas.unbounded = tuple(compress(sample.names, sample.outside.sum(axis=1)))
    sample = sample.without(formulas.unbounded)
    plan.signals, plan.may_lack = sample.names, sample.often_lacking(config.trust.min_outcomes)
    unreplayable = _last_scored_by_other_weights(plan, sample, profiles)
    configured = most_specific(config.scorer.scoped_weights, *plan.key)
    history_weight = config.scorer.history_weight
    if (found := _weights_in_force(sample, stored, configured, history_weight)) is None:
        plan.usable_since = None if unreplayable is None else unreplayable + 1
        return

    plan.origin, in_force, mixed = found
    plan.own_weights = _own_weights(plan, in_force, configured)
    shipped = Formula(plan.own_weights or configured, history_weight)
    if fills:
        in_force = in_force.filling(stored.history if stored else None)
        shipped = shipped.filling(plan.historical_accuracy)
    formulas.in_force, formulas.shipped = in_force, shipped
    formulas.mixed = mixed or unreplayable is not None
    # History that the scorer fills in is one of the group's signals while it counts, logged or not.
    plan.signals = in_force.inputs(sample).names
    plan.raw_unknown = _made_from_signals(sample, stored, config)
    shares = shipped.shares([name for name in plan.signals if name != HISTORY or not fills])
    _, plan.usable_since = sample.first_complete(n for n in shares if shares[n] >= _MINOR_WEIGHT)


def _weights_in_force(
    sample: Sample,
    stored: StoredRecord | None,
    configured: dict[str, float] | None,
    history_weight: float,
) -> tuple[Origin, Formula, bool] | None:
    """Return the first weights that give the newest claims: the profile's, the config's or a guess.

    They come with their origin, and with whether other claims of the window stray from them.
    """
    sample = sample.where(sample.has_signals)
    if not len(sample):
        return None
    allowance = rounding_allowance(sample.values, sample.claim)
    # Where a decision's signals agree, any weights give its claim.
    telling = np.fmax.reduce(sample.values) - np.fmin.reduce(sample.values) > allowance
    if telling.sum() < _LAST_FEW:
        telling[:] = True

    def candidates() -> Iterator[tuple[Origin, Formula, Bools]]:
        if stored is not None and stored.formula.learned is None:
            naming = sample.profile_version == stored.number
            judged = naming if naming.any() else telling
            yield "profile", stored.formula, judged
            if HISTORY not in sample.names:
                # A team's own logging may leave out the signal that the scorer filled in.
                yield "profile", stored.formula.filling(stored.history), judged
        if configured:
            yield "config", Formula(configured, history_weight), telling
        if sample.from_scorer[-1]:
            yield "default", Formula(None, history_weight), telling
        for weights in _guesses(sample, telling, allowance):
            yield "inferred", Formula(weights, history_weight), telling

    for origin, formula, judged in candidates():
        matched = reproduces(formula.scores(sample), sample.claim, allowance)
        if _gives_newest_claims(matched[judged]):
            return origin, formula, bool(1 - matched.mean() > _STRAYS)
    return None


def _learned_in_force(sample: Sample, stored: StoredRecord) -> bool:
    """Return whether the stored profile's learned score gives the newest claims."""
    naming = sample.profile_version == stored.number
    rows = sample.where(naming & sample.has_signals & ~np.isnan(sample.claim))
    if not len(rows):
        # Nothing says otherwise, and an agent that has no claims of its own must keep its score.
        return bool(np.isnan(sample.claim[-1]))
    allowance = rounding_allowance(rows.values, rows.claim)
    return _gives_newest_claims(reproduces(stored.formula.scores(rows), rows.claim, allowance))


def _gives_newest_claims(matched: Bools) -> bool:
    """Return whether a formula that gives these of the claims, oldest first, is the one in use."""
    newest = matched[-_NEWEST:]
    return bool(newest[-_LAST_FEW:].all() or (newest.mean() >= _AGREEING and newest[-3:].any()))


def _guesses(sample: Sample, telling: Bools, allowance: float) -> Iterator[dict[str, float]]:
    """Yield weights inferred from ever fewer new claims, as the formula may have changed."""
    rows = np.flatnonzero(telling)
    sizes = {min(size, len(rows)) for size in (400, 60, max(_LAST_FEW, 3 * len(sample.names)))}
    for size in sorted(sizes, reverse=True):
        values, claim = sample.values.take(rows[-size:], axis=1), sample.claim[rows[-size:]]
        yield dict(zip(sample.names, infer_weights(values, claim, allowance).tolist(), strict=True))


def _scorer_fills_history(sample: Sample, stored: StoredRecord | None) -> bool:
    """Return whether the scorer, and not its caller, gives the historical accuracy."""
    if HISTORY not in sample.names:
        return True
    logged = sample.values[sample.names.index(HISTORY)]
    if stored is None:
        return bool(np.isnan(logged[-_NEWEST:]).all())
    logged = logged[(sample.profile_version == stored.number) & ~np.isnan(logged)]
    filled = np.nan if stored.history is None else stored.history
    return bool(np.all(np.abs(logged - filled) < 0.01))


def _made_from_signals(sample: Sample, stored: StoredRecord | None, config: Config) -> bool:
    """Return whether the scorer made the record from signals, with too few scores given raw."""
    given_raw = (sample.weight > 0) & ~sample.has_signals
    by_scorer = stored is not None or bool(sample.from_scorer.any())
    return by_scorer and bool(sample.stands_for[given_raw].sum() < config.trust.min_outcomes)


def _own_weights(
    plan: Plan, in_force: Formula, configured: dict[str, float] | None
) -> dict[str, float] | None:
    """Return the weights that the profile must carry for the scorer to go on as intended."""
    if plan.origin == "inferred":
        return in_force.weights
    if configured and not any(configured.get(name) for name in plan.signals if name != HISTORY):
        # The config's weights are for other groups' signals.
        return in_force.weights or in_force.shares(plan.signals)
    if plan.origin == "profile" and plan.stored is not None:
        edited = configured is not None and configured != plan.stored.config_weights
        return None if edited else plan.stored.own_weights
    return None


def _last_scored_by_other_weights(
    plan: Plan, sample: Sample, profiles: ProfileReader
) -> int | None:
    """Return the time of the last decision with no signals whose profile has other weights."""
    if plan.stored is None or (weights := plan.stored.formula.weights) is None:
        return None
    bare = sample.where(~sample.has_signals & (sample.profile_version != plan.stored.number))
    others = [
        number
        for number in np.unique(bare.profile_version)
        if profiles.weights_differ(number, plan.key, weights)
    ]
    return int(bare.decided_at[np.isin(bare.profile_version, others)][-1]) if others else None
