"""Whether approving tonight's profile would spare any review."""

from math import inf

from confidence_ledger.profile import EARNED
from confidence_ledger.weighting import HISTORY
from ledger_pipelines.outputs.approved.formulas import (
    ROUNDING,
    Document,
    for_given_scores,
    formula_of,
    on_scale_of,
)
from ledger_pipelines.outputs.approved.rule import Group, Side


def gains(approved: Document, tonight: Document) -> list[Group]:
    """Return the groups that would need less review if tonight's profile were approved."""
    old, new = Side(approved), Side(tonight)
    return [
        group
        for group, records in new.records.items()
        if not new.settings(group)["retired"]
        and any(_gains(old.spelled(group, each), new.spelled(group, each)) for each in records)
    ]


def _gains(approved: Document, tonight: Document) -> bool:
    """Return whether tonight's record spares reviews that the approved one asks for."""
    if tonight.get("review_plan") and not approved.get("review_plan"):
        return True
    if approved.get("unapproved"):
        return any(map(_lowest_scores, (tonight, for_given_scores(tonight))))
    if formula_of(approved) != formula_of(tonight) or not _lowest_scores(tonight):
        return bool(_lowest_scores(tonight))
    ours, theirs = map(_lowest_scores, (approved, on_scale_of(approved, tonight) or tonight))
    filled = set() if tonight.get("own_history") else {HISTORY}
    known = {*(approved.get("signals") or ()), *filled}
    may_lack = [{*names, *filled} for names in ((), *approved.get("may_lack", ()))]
    return (
        any(score < ours.get(zone, inf) - 3 * ROUNDING for zone, score in theirs.items())
        or any(s not in tonight.get("held_slices", ()) for s in approved.get("held_slices", ()))
        or not known.issuperset(tonight.get("signals") or ())
        or not all(any(s.issuperset(n) for s in may_lack) for n in tonight.get("may_lack", ()))
    )


def _lowest_scores(record: Document) -> dict[str, float]:
    """Return the lowest score that goes ahead in each zone that any score reaches."""
    ranges = record["earned_ranges"] if record["trust_basis"] == EARNED else []
    reached = {
        zone: [max(floor, low) for low, high in ranges if high >= floor]
        for zone, floor in record["floors"].items()
        if floor is not None
    }
    return {zone: min(scores) for zone, scores in reached.items() if scores}
