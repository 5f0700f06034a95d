"""Reads the formulas of the profiles that decisions name, and tells which score alike."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date

import msgspec
import polars as pl

from confidence_ledger.profile import EARNED, is_stale
from confidence_ledger.weighting import most_specific
from ledger_pipelines.models import catalog
from ledger_pipelines.models.inputs import GROUP, Inputs, midnight
from ledger_pipelines.models.scoring.formula import Formula, Learned, scale_of

SPEC = """
description = "One row per group and stored profile that it names, unless the profile is damaged."
inputs = ["profile_uses", "profiles"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
profile_version = ["text", "The profile."]
definition = ["text", "The profile's `Formula` for the group while the record is fresh, as JSON."]
last_outcome_on = ["date", "The day from which the group's record goes stale."]
stale_after_days = ["number", "The days after which the record is stale."]
"""


# The historical accuracy changes nightly. It makes a new formula once it has moved scores this far.
_SCORE_SHIFT = 0.01
# The scorer's default, with no history, also stands for a profile that is not stored.
_DEFAULT = Formula(None, 0.0, fills_history=True)
_USES = """
select group_key, day, profile_version, definition, last_outcome_on, stale_after_days
from (
    select distinct group_key, day, profile_version
    from sampled_verdicts
    semi join (from profile_formulas join group_names using (agent_id, task_type)) using (group_key)
)
join group_names using (group_key)
left join profile_formulas using (agent_id, task_type, profile_version)
order by day, profile_version
"""


class _Scope(msgspec.Struct):
    agent_id: str | None
    task_type: str | None
    weights: dict[str, float] | None


class _Group(_Scope):
    trust_basis: str
    historical_accuracy: float | None
    last_outcome_at: str | None
    scored_from: str = "signals"
    own_history: bool = False
    learned: Learned | None = None


class _Policy(msgspec.Struct):
    history_weight: float
    stale_after_days: float


class _Profile(msgspec.Struct):
    """Only what makes a raw score: history names a profile a night, and whole ones read slowly."""

    as_of: str
    policy: _Policy
    weights: list[_Scope]
    groups: list[_Group]


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the formulas. This is done for the whole fleet, so that no profile is read twice."""
    schema = catalog.tables()["profile_formulas"].schema
    parts = [schema.to_frame()]
    for (version,), users in inputs.frame("profile_uses").group_by("profile_version"):
        if version not in inputs.profiles:
            continue
        try:
            profile = msgspec.json.decode(inputs.profiles[version], type=_Profile)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError):
            continue  # `verify` reports the damage.
        parts.append(pl.DataFrame(list(_rows(profile, users)), schema, orient="row"))
    return pl.concat(parts, rechunk=True)


def _rows(profile: _Profile, users: pl.DataFrame) -> Iterator[tuple[object, ...]]:
    """Yield the row of each group that names a profile."""
    configured = {(s.agent_id, s.task_type): s.weights for s in profile.weights if s.weights}
    groups = {(group.agent_id, group.task_type): group for group in profile.groups}
    for agent_id, task_type, version in users.select(*GROUP, "profile_version").iter_rows():
        group = groups.get((agent_id, task_type))
        weights = (group and group.weights) or most_specific(configured, agent_id, task_type)
        definition = msgspec.json.encode(_formula(group, weights, profile.policy)).decode()
        last = date.fromisoformat(((group and group.last_outcome_at) or profile.as_of)[:10])
        yield agent_id, task_type, version, definition, last, profile.policy.stale_after_days


def _formula(group: _Group | None, weights: dict[str, float] | None, policy: _Policy) -> Formula:
    """Return the formula, with the historical accuracy if the scorer adds it to the signals."""
    if group and group.learned:
        return Formula(None, policy.history_weight, learned=group.learned)
    history = None
    if group and group.trust_basis == EARNED and group.scored_from != "raw":
        history = None if group.own_history else group.historical_accuracy
    return Formula(weights, policy.history_weight).filling(history)


def numbered_formulas(inputs: Inputs) -> pl.DataFrame:
    """Return the `formula` that scored each group's decisions on each day, under each profile.

    A group's formulas are numbered from 0 in order of first use. One that names no stored profile
    has no rows.
    """
    uses, met = inputs.query(_USES), defaultdict[int, list[tuple[object, float]]](list)
    decode, numbers = msgspec.json.Decoder(Formula).decode, []
    for group, day, _, definition, last, stale_after in uses.iter_rows():
        formula, known = decode(definition) if definition else _DEFAULT, met[group]
        # A stale record adds no history to the score.
        if formula.history is not None and is_stale(midnight(last), stale_after, midnight(day)):
            formula = formula.filling(None)
        scale, shift = scale_of(formula), formula.history_share * (formula.history or 0)
        alike = [own == scale and abs(shift - by) <= _SCORE_SHIFT for own, by in known]
        numbers.append([*alike, True].index(True))
        if not any(alike):
            known.append((scale, shift))
    return uses.with_columns(formula=pl.Series(numbers, dtype=pl.Int16))
