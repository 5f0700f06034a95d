"""`floor_closed` and `waived_zone`: a zone has lost its certificate, or is open without one."""

from collections.abc import Iterator

import polars as pl

from ledger_pipelines.models.finding import Alert
from ledger_pipelines.models.inputs import Inputs, Row
from ledger_pipelines.models.policy.remedies import CHANGES
from ledger_pipelines.models.policy.rulings import BLOCKED, TOO_MANY_ERRORS
from ledger_pipelines.text import apart, counted, exact_rate, floor_text

INPUTS = ("zone_thresholds",)

#: The blocks that close a zone from one day to the next, and whether each is critical in a waived one.
_EVENTS = {
    "recent_errors": (True, "Its latest verdicts are over the tolerance."),
    "rising_errors": (True, "Its errors are rising."),
    "reported_errors": (True, "The errors that were reported are over the tolerance."),
    "inflated_scores": (True, "Its scores have risen beyond what the verdicts cover."),
    "harder_work": (False, "Its work has become harder."),
    "reviews_stopped": (False, "Its reviews have stopped."),
}
#: A zone with one of these blocks may never have been open.
_STANDING = {"unchecked_judge", "sample_unknown"}


def check(inputs: Inputs) -> Iterator[Alert]:
    """Yield the alerts on zones with no certified floor, which close unless that is waived."""
    zones = inputs.frame("zone_thresholds").filter(pl.col("certified_floor").is_null())
    rule = _waived if inputs.config.scorer.waive_certification else _closed
    for row in zones.to_dicts():
        yield from rule(row, inputs)


def _closed(row: Row, inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert if decisions show that the zone was open, or an event closed it."""
    blocks, loaded = set(row["blocked_by"]), row["profile_version"] is not None
    by_event = row["reason"] == BLOCKED and blocks & _EVENTS.keys() and not blocks & _STANDING
    if not (by_event or (loaded and row["current_floor"] is not None)):
        return
    why = f"No floor is still shown to keep its tolerance: {row['reason']}."
    state = "has no certificate, but the agent loads no profile that would close it"
    if loaded:
        state = "is closed, and its work goes to review"
    message = f"{row['zone']} {state}. {row['remedy'] or why}"
    since, critical = row["blocked_since"] or inputs.as_of, not blocks.isdisjoint(CHANGES)
    yield Alert("floor_closed", row, since, message, row["zone"], critical)


def _waived(row: Row, inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert if the zone is open by the waiver alone, against the evidence."""
    floor = next(zone.floor for zone in inputs.config.zones if zone.name == row["zone"])
    # The scorer holds all the work of a group that has not earned trust, waiver or not.
    if row["trust_basis"] == "EARNED" and (found := list(_objections(row, floor))):
        critical, sentences = zip(*found, strict=True)
        message = (
            f"{row['zone']} is open from {floor_text(floor)} only because certification is waived. "
            f"{' '.join(sentences)} Remove `waive_certification` from [scorer], and the next run closes it."
        )
        since = row["blocked_since"] or inputs.as_of
        yield Alert("waived_zone", row, since, message, row["zone"], any(critical))


def _objections(row: Row, floor: float) -> Iterator[tuple[bool, str]]:
    """Yield what speaks against opening a zone at its configured floor, and whether it is critical."""
    tolerance, of_all = row["tolerance"], row["tolerance_of"] == "all"
    share = (row["current_share"] or 0) if of_all else 1
    wrong, at_least = ((row[f"current_error_{end}"] or 0) * share for end in ("rate", "low"))
    if row["current_floor"] == floor and wrong > tolerance:
        yield (
            at_least > tolerance,
            f"By {counted(row['current_graded_count'], 'verdict')}, it lets errors through in "
            f"{apart(wrong, tolerance)[0]} of {'all' if of_all else 'its'} decisions, "
            f"where {exact_rate(tolerance)} is tolerated.",
        )
    elif row["current_floor"] != floor and row["reason"] == TOO_MANY_ERRORS:
        # The profile in force has another floor, so the table has no figure for this one.
        yield (
            True,
            f"At every floor it errs too often for its tolerance of {exact_rate(tolerance)}.",
        )
    yield from (_EVENTS[block] for block in row["blocked_by"] if block in _EVENTS)
