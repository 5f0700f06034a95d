"""Finds what tonight's evidence says of the scores that an approved formula makes."""

from typing import Any

from confidence_ledger.holds import SLIGHT_WEIGHT
from confidence_ledger.weighting import HISTORY

Document = dict[str, Any]

#: Scores are rounded to this step, so a moved floor could otherwise miss the score that it sat on.
ROUNDING = 1e-6


def for_given_scores(record: Document) -> Document:
    """Return the record as it applies to a score that the caller gives."""
    return record | {"blocked_by": {}} | record["as_logged"] if record.get("as_logged") else record


def formula_of(record: Document) -> object:
    """Return all that defines a record's score, but for the value of its historical accuracy."""
    if record.get("scored_from") == "raw" or record.get("learned"):
        return record.get("learned")
    weights = _shares(record)
    share = record["history_weight"] if weights is None else weights.get(HISTORY)
    filled = bool(share) and record[HISTORY] is not None
    return weights, filled, (filled or bool(record.get("own_history"))) and share


def on_scale_of(approved: Document, tonight: Document) -> Document | None:
    """Return tonight's record for the approved formula, or None if it has no evidence on that."""
    if formula_of(tonight) != formula_of(approved):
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


def _shares(record: Document) -> dict[str, float] | None:
    """Return a formula's weights as shares of their sum, or None for the default."""
    weights = record["weights"] or {}
    total = sum(weights.values())
    return {name: round(weight / total, 12) for name, weight in weights.items() if weight} or None


def _shifts(approved: Document, tonight: Document) -> list[float]:
    """Return how far tonight's historical accuracy lifts a score: usually, and at the extreme."""
    before, after = approved[HISTORY], tonight[HISTORY]
    if None in (before, after) or tonight.get("scored_from") == "raw" or tonight.get("learned"):
        return []
    shares = [tonight["history_weight"]]
    if weights := _shares(tonight):
        if not (history := weights.pop(HISTORY, 0.0)):
            return []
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
