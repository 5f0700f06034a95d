"""How a decision's score was made, and what its profile did with that score."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from math import isclose

from confidence_ledger.decoding import decode_profile
from confidence_ledger.profile import Profile, ProfileError
from confidence_ledger.score import Score
from confidence_ledger.scorer import scorer_of
from confidence_ledger.weighting import (
    HISTORY,
    LearnedScore,
    default_weights,
    most_specific,
    weighted_mean,
)
from confidence_ledger.zones import level
from ledger_pipelines.config import Config
from ledger_pipelines.outputs.findings import Row
from ledger_pipelines.store.ledger.extra import logged_slices

#: A log may round its claims to whole points.
_ROUNDING = 0.005 + 1e-9


def named_profile(
    decision: Row, profiles: Mapping[str, bytes], unknowns: list[str]
) -> Profile | None:
    """Return the profile that scored a decision, or add to `unknowns` why it cannot be had."""
    version = decision["profile_version"]
    if version is None:
        cause = "It names no profile"
    elif version not in profiles:
        cause = f"It names the profile {version}, which is not in the lake's profiles folder"
    else:
        try:
            return decode_profile(profiles[version], f"profiles/{version}.json")
        except ProfileError as error:
            cause = f"{error} It cannot be read"
    if not decision["abstained"]:
        unknowns.append(f"{cause}, so the weights, floors and evidence of the time are unknown.")
    return None


def routing(decision: Row, profile: Profile | None, config: Config, unknowns: list[str]) -> Row:
    """Return the signals with their parts in the score, the profile, and the floors in force."""
    claim, signals = decision["claimed_confidence"], decision["signals"]
    score = None if claim is None or decision["abstained"] else level(claim / 100)
    found: Row = {"score": score, "signals": _parts(signals, {}), "profile": None, "zones": []}
    found |= dict.fromkeys(["floor", "review_rate", "zone_by_config", "replayed", "intercept"])
    if score is None:
        return found
    if decision["review_drawn"] is None:
        unknowns.append("The log does not say whether it was drawn for review.")
    if decision["zone"] is None:
        unknowns.append("The log does not say which zone was applied.")
        found["zone_by_config"] = [zone.name for zone in config.zones if score >= zone.floor][-1]
    if profile is None:
        return found

    names = profile.former_names.group(decision["agent_id"], decision["task_type"])
    group = profile.group(*names, decision["agent_version"], decision["decided_at"])
    weights = group.weights or most_specific(profile.weights, *names) or {}
    if not any(map(weights.get, signals)):
        weights = default_weights(signals, profile.policy.history_weight)
    learned = group.learned if signals else None
    mean = learned.score(signals) if learned else weighted_mean(signals, weights)
    from_signals = mean is not None and isclose(mean, score, abs_tol=_ROUNDING)
    if signals and not from_signals:
        unknowns.append(
            f"The profile's {'learned score makes' if learned else 'weights make'} {mean:.3f} of "
            "these signals, so the score was made in another way, "
            "and their parts in it are unknown."
        )
    record = group.weighted if from_signals else group.as_logged
    floors = {zone.name: zone.floor for zone in record.ladder}
    zones = {
        zone.name: zone._asdict()
        | {"floor": floors.get(zone.name), "blocked_by": list(record.blocked_by.get(zone.name, ()))}
        for zone in reversed(profile.zones_of(*names))
    }
    applied = zones.get(decision["zone"], {})
    # The scorer logs the history that it filled in, which the caller did not give.
    given = dict(each for each in signals.items() if each != (HISTORY, group.historical_accuracy))
    replayed = _replayed(decision, profile, given if from_signals and given else None, score)
    if replayed and decision["zone"] not in (None, replayed.zone) and not decision["hold"]:
        unknowns.append(
            f"The profile would have sent it to {replayed.zone}. The log does not say why it went "
            f"to {decision['zone']}."
        )
    if decision["hold"] not in (None, replayed and replayed.hold) and not decision["hold_reason"]:
        unknowns.append("The log gives no reason for the hold.")
    assert profile.day_end
    return found | {
        "signals": _learned_parts(signals, learned)
        if learned and from_signals
        else _parts(signals, weights if from_signals else {}),
        "intercept": learned.intercept if learned and from_signals else None,
        "profile": {
            "version": profile.version,
            "as_of": (profile.day_end - timedelta(days=1)).date(),
            "has_record": names in profile.groups and not group.new_version,
            "trust_basis": "EARNED" if group.earned else "UNEARNED",
            "graded_count": group.graded_count,
        },
        "floor": applied.get("floor"),
        "review_rate": applied.get("review_rate"),
        "zones": list(zones.values()),
        "replayed": replayed
        and {"zone": replayed.zone, "hold": replayed.hold, "reason": replayed.reason},
    }


def _parts(signals: Mapping[str, float], weights: Mapping[str, float]) -> list[Row]:
    """Return each signal's value, its share of the weight, and the product of the two."""
    total, parts = sum(weights.get(name, 0.0) for name in signals), []
    for name in {**signals, **weights}:
        value = signals.get(name)
        share = weights.get(name, 0.0) / total if total and value is not None else None
        part = None if share is None else share * signals[name]
        parts.append({"name": name, "value": value, "weight": share, "part": part})
    return parts


def _learned_parts(signals: Mapping[str, float], learned: LearnedScore) -> list[Row]:
    """Return each signal's value, and what it adds to a learned score's log-odds."""
    parts = learned.parts(signals)
    return [
        {"name": name, "value": signals.get(name), "weight": None, "part": parts.get(name)}
        for name in {**signals, **parts}
    ]


def _replayed(
    decision: Row, profile: Profile, signals: Mapping[str, float] | None, score: float
) -> Score | None:
    """Return what the scorer makes of the decision under its profile, at the time that it has."""
    # The ledger takes signals and names that the scorer would refuse.
    with suppress(ValueError):
        return scorer_of(profile).score(
            decision["agent_id"],
            decision["task_type"],
            signals,
            raw=None if signals else score,
            slices=logged_slices(decision["slices"]),
            agent_version=decision["agent_version"],
            at=decision["decided_at"] or profile.day_end,
        )
    return None
