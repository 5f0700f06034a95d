"""Reads from each named profile what made the raw scores of the groups that name it."""

from collections.abc import Iterator
from datetime import date

import msgspec
import polars as pl

from confidence_ledger.profile import EARNED
from confidence_ledger.weighting import most_specific
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.scoring.formula import Formula, Learned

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

_SCHEMA = pl.Schema(
    {
        **dict.fromkeys((*GROUP, "profile_version", "definition"), pl.String()),
        "last_outcome_on": pl.Date(),
        "stale_after_days": pl.Float64(),
    }
)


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
    parts = [_SCHEMA.to_frame()]
    for (version,), users in inputs.frame("profile_uses").group_by("profile_version"):
        if version not in inputs.profiles:
            continue
        try:
            profile = msgspec.json.decode(inputs.profiles[version], type=_Profile)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError):
            continue  # `verify` reports the damage.
        parts.append(pl.DataFrame(list(_rows(profile, users)), _SCHEMA, orient="row"))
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
