"""One record of the approved profile, from the record that was allowed and tonight's."""

from collections.abc import Iterator
from datetime import date

from confidence_ledger.holds import SLIGHT_WEIGHT
from confidence_ledger.profile import EARNED, UNEARNED, Profile
from confidence_ledger.weighting import HISTORY, most_specific
from ledger_pipelines.outputs.approved.ladders import (
    NO_SHIFT,
    Rates,
    Shift,
    Sides,
    ladder_of,
    limited_scores,
    raise_rates,
    rates_of,
)
from ledger_pipelines.outputs.approved.ladders import Document as Document

#: Any field that is not listed counts as part of the formula: if it changes, the record is held.
_KNOWN = {
    # These are evidence, and are taken from tonight.
    *("agent_id", "task_type", "agent_version", "graded_count", "labels_needed"),
    *("last_outcome_at", "drift_open", "calibrator", "floor_labels_needed", "own_history"),
    "review_plan",
    # Of these the stricter is taken.
    *("trust_basis", "new_record_from", "floors", "blocked_by", "earned_ranges", "signals"),
    *("may_lack", "raw_unknown", "unapproved", "as_logged", "other_versions", "signal_ranges"),
    # These are the formula, as far as it is understood here.
    *("weights", "learned", "historical_accuracy", "history_weight", "scored_from"),
}


def records_of(entry: Document) -> list[Document]:
    """Return the record of each version in a group's entry."""
    return [entry, *(entry.get("other_versions") or ())]


def held(record: Document) -> Document:
    """Return the record with all of its work sent to review."""
    closed = {"floors": dict.fromkeys(record["floors"]), "as_logged": None}
    return (
        {name: record[name] for name in record if name != "sliced"} | closed | {"unapproved": True}
    )


def without_evidence(record: Document, labels_needed: int) -> Document:
    """Return what stays of a record that tonight's profile lacks: its name and its formula."""
    kept = {
        name: record.get(name)
        for name in ("agent_id", "task_type", "agent_version", "weights", "learned")
    }
    return held(
        kept
        | dict.fromkeys(["last_outcome_at", "historical_accuracy", "calibrator"])
        | {"trust_basis": UNEARNED, "graded_count": 0, "labels_needed": labels_needed}
        | {"floors": {}, "earned_ranges": []}
    )


def limited_record(
    sides: Sides, allowed: Document, tonight: Document, rates: Rates, as_of: date
) -> Document:
    """Return tonight's record within what was allowed, and raise the group's `rates` as needed."""
    old = _spelled_out(sides.allowed, allowed)
    new = next((s for s in _scores(sides.tonight, tonight) if _formula(s) == _formula(old)), None)
    if new is None:
        same_weights = _shares(_spelled_out(sides.tonight, tonight)) == _shares(old)
        same = same_weights and tonight.get("learned") == old.get("learned")
        formula = {
            name: allowed.get(name)
            for name in ("weights", "learned", "signal_ranges")
            if name in allowed | tonight
        }
        return held(tonight | formula | {"calibrator": tonight["calibrator"] if same else None})
    record = {name: new[name] for name in new if name != "history_weight"}
    record["weights"] = allowed["weights"]
    if old.get("signal_ranges") or new.get("signal_ranges"):
        record["signal_ranges"] = _common_ranges(old, new) if old.get("learned") else None
    baselines = [day for side in (old, new) if (day := side.get("new_record_from"))]
    signals = _common_signals(old, new)
    if (
        allowed.get("unapproved")
        or old["trust_basis"] != new["trust_basis"]
        or signals is None
        or (old.get("new_record_from") or "9") <= as_of.isoformat()
    ):
        return held(record)

    shift = _shift(old, new)
    record |= signals | limited_scores(sides, old, new, shift, rates)
    record["new_record_from"] = min(baselines, default=None)
    record["raw_unknown"] = bool(old.get("raw_unknown") or new.get("raw_unknown"))
    # A score that the caller gives is the same under any formula, so it does not shift.
    old_given, new_given = _given(allowed), _given(tonight)
    given = limited_scores(sides, old_given, new_given, NO_SHIFT, rates)
    if _unknown(old_given) != _unknown(new_given):
        given["earned_ranges"] = []
    if record.get("as_logged"):
        record["as_logged"] = record["as_logged"] | given
    elif not record["raw_unknown"] and any(given[name] != record[name] for name in given):
        record["as_logged"] = given | {"calibrator": new_given["calibrator"]}

    group, unearned = (record["agent_id"], record["task_type"]), record["trust_basis"] != EARNED
    for profile, ours, theirs, moved, always_held in (
        (sides.allowed, record, old, shift, unearned),
        (sides.tonight, record, new, NO_SHIFT, unearned),
        (sides.allowed, _given(record), old_given, NO_SHIFT, unearned or record["raw_unknown"]),
        (sides.tonight, _given(record), new_given, NO_SHIFT, unearned or record["raw_unknown"]),
    ):
        result = sides.result, ladder_of(sides.result, ours)
        other = profile, ladder_of(profile, theirs), rates_of(profile, *group)
        raise_rates(rates, result, other, moved, always_held=always_held)
    return record


def _given(record: Document) -> Document:
    """Return the record as it applies to a score that the caller gives."""
    return record | {"blocked_by": {}} | record["as_logged"] if record.get("as_logged") else record


def _spelled_out(profile: Profile, record: Document) -> Document:
    """Return the record with the parts of its formula that the rest of the profile holds."""
    configured = most_specific(profile.weights, record["agent_id"], record["task_type"])
    weights = None if record.get("learned") else record["weights"] or configured
    return record | {"weights": weights, "history_weight": profile.policy.history_weight}


def _scores(profile: Profile, record: Document) -> Iterator[Document]:
    """Yield the record for each formula on which it has evidence: the new, and that in force."""
    yield (shipped := _spelled_out(profile, record))
    if "scored_from" in (record.get("as_logged") or ()):
        yield _given(shipped) | {"as_logged": None}


def _formula(score: Document) -> tuple[object, ...]:
    """Return all that defines a score, but for the value of its history, which moves nightly."""
    if score.get("scored_from") == "raw":
        return ("raw", _unknown(score))
    if score.get("learned"):
        return ("learned", score["learned"], _unknown(score))
    weights = _shares(score)
    history = score["history_weight"] if weights is None else weights.get(HISTORY)
    filled = bool(history) and score["historical_accuracy"] is not None
    return weights, filled, (filled or bool(score.get("own_history"))) and history, _unknown(score)


def _shares(score: Document) -> dict[str, float] | None:
    """Return a formula's weights as shares of their sum, or None for the default."""
    if not (weights := score["weights"]):
        return None
    total = sum(weights.values())
    return {name: round(weight / total, 12) for name, weight in weights.items() if weight}


def _unknown(record: Document) -> Document:
    """Return the fields that have a value, and of which this rule knows nothing."""
    return {k: v for k, v in record.items() if k not in _KNOWN and v not in (None, [], {})}


def _shift(old: Document, new: Document) -> Shift:
    """Return how far the change in the historical accuracy moves a score of the same signals."""
    before, after = old["historical_accuracy"], new["historical_accuracy"]
    if before is None or after is None or new.get("scored_from") == "raw" or new.get("learned"):
        return NO_SHIFT
    if (weights := _shares(new)) is None:
        shares = [new["history_weight"]]
    elif not (history := weights.pop(HISTORY, 0.0)):
        return NO_SHIFT
    else:
        # History's share grows with each signal that a score may lack without being held.
        known = {name: weights.get(name, 0.0) for name in new.get("signals") or weights}
        total = sum(known.values())
        slight = sum(weight for weight in known.values() if weight < SLIGHT_WEIGHT * total)
        lacking = (sum(known.get(name, 0.0) for name in s) for s in new.get("may_lack") or ())
        least = total - max(lacking, default=0.0) - min(slight, SLIGHT_WEIGHT * total)
        shares = [history / (history + total), history / (history + max(least, 0.0))]
    # A caller's own history is left alone.
    shares += [0.0] if old.get("own_history") or new.get("own_history") else []
    moves = [share * (after - before) for share in shares]
    return min(moves), max(moves)


def _common_ranges(old: Document, new: Document) -> dict[str, list[float]]:
    """Return the values of each signal for which both records trust their learned score."""
    ranges = dict(old.get("signal_ranges") or {})
    for name, (low, high) in (new.get("signal_ranges") or {}).items():
        was_low, was_high = ranges.get(name, (low, high))
        ranges[name] = [max(low, was_low), min(high, was_high)]
    return ranges


def _common_signals(old: Document, new: Document) -> Document | None:
    """Return the signals that both records know and let a score lack, or None if no score fits."""
    if not old.get("signals") or not new.get("signals"):
        unlisted = new.get("scored_from") == "raw" or old.get("signals") == new.get("signals")
        return {} if unlisted else None
    filled = {HISTORY} if new["historical_accuracy"] is not None else set()
    common, weights = {*old["signals"]} & {*new["signals"]} | filled, _shares(new)

    def may_lack(side: Document) -> list[set[str]]:
        others = {name for name in side["signals"] if weights is None or name in weights} - common
        return [s & common for s in map(set, [(), *side["may_lack"]]) if others <= s]

    both = [ours & theirs for ours in may_lack(new) for theirs in may_lack(old)]
    if not both:
        return None
    widest = {tuple(sorted(s)) for s in both if s and not any(s < other for other in both)}
    unchanged = all(common.intersection(names) in both for names in new["may_lack"])
    return {
        "signals": [name for name in new["signals"] if name in common],
        "may_lack": new["may_lack"] if unchanged else [list(names) for names in sorted(widest)],
    }
