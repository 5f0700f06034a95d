"""One record of the approved profile: what both the approval and tonight's evidence allow."""

from typing import Any

import msgspec

from confidence_ledger.holds import SLIGHT_WEIGHT
from confidence_ledger.weighting import HISTORY
from ledger_pipelines.models.scoring.formula import Formula, Learned, same_scale

Document = dict[str, Any]

#: Scores are rounded to this step, so a moved floor could otherwise miss the score that it sat on.
ROUNDING = 1e-6
#: These are the formula, or move by themselves. Any other field that changes holds the record.
_MAY_DIFFER = {
    *("weights", "learned", "scored_from", "history_weight", "own_history", HISTORY),
    *("graded_count", "labels_needed", "floor_labels_needed", "last_outcome_at", "drift_open"),
    *("calibrator", "review_plan", "floors", "blocked_by", "earned_ranges", "as_logged"),
    *("signals", "may_lack", "signal_ranges", "raw_unknown", "held_slices"),
}


def for_given_scores(record: Document) -> Document:
    """Return the record as it applies to a score that the caller gives."""
    return record | {"blocked_by": {}} | record["as_logged"] if record.get("as_logged") else record


def formula_of(record: Document) -> Formula | None:
    """Return what makes a record's score, or None if it is given raw."""
    learned = msgspec.convert(record.get("learned"), Learned | None)
    if learned is None and record.get("scored_from") == "raw":
        return None
    fills = not record.get("own_history")
    return Formula(record["weights"], record["history_weight"], fills, record[HISTORY], learned)


def on_scale_of(approved: Document, tonight: Document) -> Document | None:
    """Return tonight's record for the approved formula, or None if it has no evidence on that."""
    if not same_scale(formula_of(tonight), formula_of(approved)):
        if "scored_from" not in (tonight.get("as_logged") or ()):
            return None
        return on_scale_of(approved, for_given_scores(tonight) | {"as_logged": None})
    shifts = _shifts(approved, tonight)
    if not any(shifts):
        return tonight
    up, down = -min(shifts) - ROUNDING, -max(shifts) + ROUNDING
    calibrator, plan = tonight["calibrator"], tonight.get("review_plan")
    return tonight | {
        "floors": {
            zone: None if floor is None else max(round(floor + up, 6), 0.0)
            for zone, floor in tonight["floors"].items()
        },
        "earned_ranges": [
            [round(low + up, 6), round(high + down, 6)] for low, high in tonight["earned_ranges"]
        ],
        "calibrator": calibrator
        and calibrator | {"knots_x": [x - shifts[0] for x in calibrator["knots_x"]]},
        "review_plan": plan and [min(max(round(plan[0] + up, 6), 0.0), 1.0), *plan[1:]],
    }


def _shifts(approved: Document, tonight: Document) -> list[float]:
    """Return how far tonight's historical accuracy lifts a score: usually, and at the extreme."""
    before, after = approved[HISTORY], tonight[HISTORY]
    formula = formula_of(tonight)
    if None in (before, after) or not formula or formula.learned or not formula.history_share:
        return []
    shares = [formula.history_share]
    if weights := formula.proportions:
        history = weights.pop(HISTORY)
        # History's share grows with each signal that a score may lack without being held.
        known = {name: weights.get(name, 0.0) for name in tonight.get("signals") or weights}
        total = sum(known.values())
        slight = sum(weight for weight in known.values() if weight < SLIGHT_WEIGHT * total)
        lacking = (sum(known.get(name, 0.0) for name in s) for s in tonight.get("may_lack") or ())
        least = max(total - max(lacking, default=0.0) - min(slight, SLIGHT_WEIGHT * total), 0.0)
        shares = [history / (history + total), history / (history + least)]
    if approved.get("own_history") or tonight.get("own_history"):
        shares.insert(0, 0.0)  # The scorer leaves a caller's own history alone.
    return [share * (after - before) for share in shares]


def held(record: Document) -> Document:
    """Return the record with all of its work sent to review."""
    closed: Document = {"floors": {}, "as_logged": None, "unapproved": True}
    return {name: record[name] for name in record if name != "sliced"} | closed


def stricter(approved: Document, tonight: Document) -> Document | None:
    """Return the record that passes only what both do, or None if they cannot be compared."""
    new = on_scale_of(approved, tonight)
    if new is None or _fixed(approved) != _fixed(new):
        return None
    if (signals := _common_signals(approved, new)) is None:
        return None
    record = new | signals | _higher_floors(approved, new) | {HISTORY: approved[HISTORY]}
    record["raw_unknown"] = bool(approved.get("raw_unknown") or new.get("raw_unknown"))
    slices = new.get("held_slices") or []
    record["held_slices"] = slices + [s for s in approved.get("held_slices", ()) if s not in slices]
    ranges = dict(approved.get("signal_ranges") or {})
    for name, ends in ((approved.get("learned") and new.get("signal_ranges")) or {}).items():
        ranges[name] = _overlap(ends, ranges.get(name, ends))
    record["signal_ranges"] = ranges or None
    # A score that the caller gives is the same under any formula, so its floors are not moved.
    given = for_given_scores(tonight)
    own = {name: given.get(name) for name in ("calibrator", "review_plan")}
    own |= _higher_floors(for_given_scores(approved), given)
    if record.get("as_logged") or any(own[name] != record.get(name) for name in own):
        record["as_logged"] = (record.get("as_logged") or {}) | own
    return record


def _fixed(record: Document) -> Document:
    """Return the fields that must not change."""
    return {name: value for name, value in record.items() if value and name not in _MAY_DIFFER}


def _overlap(first: list[float], second: list[float]) -> list[float]:
    """Return the ends of the range that lies within both. It is empty if they are out of order."""
    return [max(first[0], second[0]), min(first[1], second[1])]


def _higher_floors(approved: Document, tonight: Document) -> Document:
    """Return the higher floor of each zone, and the ranges of scores that both records trust."""
    floors, blocks = dict(tonight["floors"]), dict(tonight.get("blocked_by") or {})
    for zone, floor in floors.items():
        if floor is not None:
            was = approved["floors"].get(zone)
            if was is None or floor > 1:
                floors[zone], blocks[zone] = None, ["unapproved"]
            else:
                floors[zone] = max(floor, was)
    both = (_overlap(a, b) for a in tonight["earned_ranges"] for b in approved["earned_ranges"])
    ranges = [[low, high] for low, high in both if low <= high]
    return {"floors": floors, "blocked_by": blocks, "earned_ranges": ranges}


def _common_signals(approved: Document, tonight: Document) -> Document | None:
    """Return the signals that both records know and let a score lack, or None if no score fits."""
    old, new = ((side.get("signals"), side.get("may_lack")) for side in (approved, tonight))
    if old == new or tonight.get("scored_from") == "raw":
        return {}
    common = {*(old[0] or ())} & {*(new[0] or ())}

    def may_lack(side: Document) -> list[set[str]]:
        needed = {name for name in side.get("signals") or () if name in (side["weights"] or [name])}
        needed -= common | ({HISTORY} if side[HISTORY] is not None else set())
        return [s & common for s in map(set, [(), *side.get("may_lack", ())]) if needed <= s]

    both = {tuple(sorted(a & b)) for a in may_lack(approved) for b in may_lack(tonight)}
    if not both or not common:
        return None
    return {"signals": sorted(common), "may_lack": [list(s) for s in sorted(both) if s]}
