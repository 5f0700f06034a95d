"""`waived_zone`: `waive_certification` keeps a zone open, and its verdicts speak against that."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from ledger_pipelines.models.alerts.alert import Alert, Severity
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.policy.rulings import TOO_MANY_ERRORS
from ledger_pipelines.text import apart, counted, floor_text

INPUTS = ("zone_thresholds",)

#: What would close a certified zone from one day to the next, and how grave each is.
_EVENTS: dict[str, tuple[Severity, str]] = {
    "recent_errors": ("critical", "Its latest verdicts are over the tolerance."),
    "rising_errors": ("critical", "Its errors are rising."),
    "reported_errors": ("critical", "The errors that were reported are over the tolerance."),
    "inflated_scores": ("critical", "Its scores have risen beyond what the verdicts cover."),
    "harder_work": ("warning", "Its work has become harder."),
    "reviews_stopped": ("warning", "Its reviews have stopped."),
}


def check(inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert for each zone that is open by the waiver alone, against the evidence."""
    if not inputs.config.scorer.waive_certification:
        return
    floors = {zone.name: zone.floor for zone in inputs.config.zones}
    # The scorer holds all the work of a group that has not earned trust, waiver or not.
    waived = inputs.frame("zone_thresholds").filter(
        pl.col("certified_floor").is_null(), trust_basis="EARNED"
    )
    for row in waived.iter_rows(named=True):
        floor = floors[row["zone"]]
        if found := list(_objections(row, floor)):
            yield Alert(
                kind="waived_zone",
                agent_id=row["agent_id"],
                task_type=row["task_type"],
                subject=row["zone"],
                severity=min(severity for severity, _ in found),
                first_raised_on=row["blocked_since"] or inputs.as_of,
                message=f"{row['zone']} is open from {floor_text(floor)} only because certification "
                f"is waived. {' '.join(text for _, text in found)} Remove `waive_certification` "
                "from [scorer], and the next run closes it.",
            )


def _objections(row: dict[str, Any], floor: float) -> Iterator[tuple[Severity, str]]:
    """Yield what speaks against opening a zone at its configured floor."""
    tolerated = f"{row['tolerance'] * 100:g}%"
    if row["current_floor"] == floor:
        of_all = row["tolerance_of"] == "all"
        wrong, at_least = (
            (row[name] or 0) * ((row["current_share"] or 0) if of_all else 1)
            for name in ("current_error_rate", "current_error_low")
        )
        if wrong > row["tolerance"]:
            yield (
                "critical" if at_least > row["tolerance"] else "warning",
                f"By {counted(row['current_graded_count'], 'verdict')}, it lets errors through in "
                f"{apart(wrong, row['tolerance'])[0]} of {'all' if of_all else 'its'} decisions, "
                f"where {tolerated} is tolerated.",
            )
    elif row["reason"] == TOO_MANY_ERRORS:
        # The profile in force has another floor, so the table has no figure for this one.
        yield "critical", f"At every floor it errs too often for its tolerance of {tolerated}."
    yield from (_EVENTS[block] for block in row["blocked_by"] if block in _EVENTS)
