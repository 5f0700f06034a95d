"""What a group would ship if no new weights were proposed."""

from itertools import compress

import numpy as np
from msgspec.structs import replace

from confidence_ledger.weighting import HISTORY
from ledger_pipelines.config import Config
from ledger_pipelines.models.chunks import Key
from ledger_pipelines.models.scoring.current import (
    Current,
    find_current,
    first_complete,
    learned_in_force,
    retired_signals,
    scorer_fills_history,
)
from ledger_pipelines.models.scoring.formula import Formula
from ledger_pipelines.models.scoring.plans import GroupPlan
from ledger_pipelines.models.scoring.samples import Sample
from ledger_pipelines.models.scoring.stored import Named, NamedProfiles

#: A signal with less of the weight than this may be missing from replayed decisions.
_MINOR_WEIGHT = 0.05


def blank_plan(config: Config, named: Named | None, history: float | None) -> GroupPlan:
    """Return the plan of a group of which nothing is known but the profile that it names."""
    if named is None:
        return GroupPlan(floors={zone.name: zone.floor for zone in config.zones}, history=history)
    return GroupPlan(
        profile_version=named.version,
        calibrates=named.calibrates,
        floors=named.floors,
        history=history,
        own_weights=named.own_weights,
    )


def standing_plan(
    key: Key,
    plan: GroupPlan,
    sample: Sample,
    named: Named | None,
    configured: dict[str, float] | None,
    config: Config,
    profiles: NamedProfiles,
) -> GroupPlan:
    """Return a blank plan filled in from the sample. `configured` are the config's weights."""
    settings = config.scorer
    fills = scorer_fills_history(sample, named)
    retired = tuple(name for name in retired_signals(sample) if name != HISTORY or not fills)
    sample = sample.without(retired)
    plan = replace(plan, retired=retired)
    if named is not None and learned_in_force(sample, named):
        return _following_learned(plan, sample, named, config)
    plan, sample = replace(plan, unbounded=sample.unbounded), sample.weighable
    plan = replace(plan, may_lack=lacking(sample, config.trust.min_outcomes))
    unreplayable = _last_of_other_weights(key, sample, named, profiles)
    current = find_current(sample, named, configured, settings.history_weight)
    if current.formula is None:
        since = None if unreplayable is None else int(sample.decided_at[unreplayable]) + 1
        return replace(plan, signals=sample.names, usable_since=since)

    own = _own_weights(current, sample, named, configured)
    in_force, shipped = current.formula, Formula(own or configured, settings.history_weight)
    if fills:
        in_force = in_force.filling(named.history if named else None)
        shipped = shipped.filling(plan.history)
    # History that the scorer fills in is one of the group's signals while it counts, logged or not.
    names = in_force.inputs(sample).names
    plan = replace(
        plan,
        own_weights=own,
        signals=names,
        origin=current.origin,
        raw_unknown=_made_from_signals(sample, named, config.trust.min_outcomes),
        current=in_force.shares(names),
        in_force=in_force,
        shipped=shipped,
        mixed=current.mixed or unreplayable is not None,
    )
    return _with_usable_start(plan, sample)


def _following_learned(plan: GroupPlan, sample: Sample, named: Named, config: Config) -> GroupPlan:
    """Return the plan of a group that has adopted a learned score, and ships it unchanged."""
    assert named.formula.learned is not None
    first = first_complete(sample, list(named.formula.learned.parts))
    return replace(
        plan,
        origin="profile",
        raw_unknown=_made_from_signals(sample, named, config.trust.min_outcomes),
        in_force=named.formula,
        shipped=named.formula,
        usable_since=int(sample.decided_at[first]) if first else None,
    )


def lacking(sample: Sample, enough: int) -> tuple[tuple[str, ...], ...]:
    """Return the sets of signals that `enough` of the graded decisions lacked together."""
    if sample.complete:
        return ()
    graded = sample.usable
    lacked, which = np.unique(~sample.present[:, graded], axis=1, return_inverse=True)
    counts = np.bincount(which.ravel(), sample.stands_for[graded], lacked.shape[1])
    sets = (tuple(compress(sample.names, column)) for column in lacked.T[counts >= enough])
    return tuple(filter(None, sets))


def _made_from_signals(sample: Sample, named: Named | None, enough: int) -> bool:
    """Return whether the scorer made the record from signals, with too few scores given raw."""
    given_raw = (sample.weight > 0) & ~sample.has_signals
    by_scorer = named is not None or bool(sample.from_scorer.any())
    return by_scorer and bool(sample.stands_for[given_raw].sum() < enough)


def _with_usable_start(plan: GroupPlan, sample: Sample) -> GroupPlan:
    """Return the plan, with its record cut to where the shipped signals were all logged."""
    if plan.shipped is None:
        return plan
    given = [name for name in plan.signals if name != HISTORY or not plan.shipped.fills_history]
    major = [name for name, share in plan.shipped.shares(given).items() if share >= _MINOR_WEIGHT]
    first = first_complete(sample, major)
    return replace(plan, usable_since=int(sample.decided_at[first]) if first else None)


def _own_weights(
    current: Current, sample: Sample, named: Named | None, configured: dict[str, float] | None
) -> dict[str, float] | None:
    """Return the weights that the profile must carry for the scorer to go on as intended."""
    assert current.formula is not None
    if current.origin == "inferred":
        return current.formula.weights
    if configured and not any(configured.get(name) for name in sample.names if name != HISTORY):
        # The config's weights are for other groups' signals.
        return current.formula.weights or current.formula.shares(sample.names)
    if current.origin == "profile" and named is not None:
        edited = configured is not None and configured != named.config_weights
        return None if edited else named.own_weights
    return None


def _last_of_other_weights(
    key: Key, sample: Sample, named: Named | None, profiles: NamedProfiles
) -> int | None:
    """Return the place of the last decision with no signals whose profile has other weights."""
    if named is None or named.formula.weights is None:
        return None
    bare = ~sample.has_signals & ~sample.naming(named.version)
    others = [
        code
        for code in np.unique(sample.version[bare])
        if profiles.weights_differ(sample.versions[code], key, named.formula.weights)
    ]
    return int(np.flatnonzero(bare & np.isin(sample.version, others))[-1]) if others else None
