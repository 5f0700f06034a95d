"""One record of the approved profile: what both the approval and tonight's evidence allow."""

from confidence_ledger.weighting import HISTORY
from ledger_pipelines.outputs.approved.formulas import Document as Document
from ledger_pipelines.outputs.approved.formulas import for_given_scores, on_scale_of

#: These are the formula, or move by themselves. Any other field that changes holds the record.
_MAY_DIFFER = {
    *("weights", "learned", "scored_from", "history_weight", "own_history", HISTORY),
    *("graded_count", "labels_needed", "floor_labels_needed", "last_outcome_at", "drift_open"),
    *("calibrator", "review_plan", "floors", "blocked_by", "earned_ranges", "as_logged"),
    *("signals", "may_lack", "signal_ranges", "raw_unknown", "held_slices"),
}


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
