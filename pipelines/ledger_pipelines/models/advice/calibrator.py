"""Whether the profile corrects a group's claims, and which labels the group still needs."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from confidence_ledger.profile import is_stale
from ledger_calibration.assessment.faults import MISCALIBRATED
from ledger_pipelines.models.advice.item import Advice
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.text import apart, counted, rate, rounded_up

INPUTS = ("calibration_summary", "historical_accuracy", "shipped_scoring", "draws")

Row = dict[str, Any]


def advise(inputs: Inputs) -> Iterator[Advice]:
    """Yield each group's advice on its calibrator, and on the labels that it still needs."""
    summary = inputs.frame("calibration_summary").select(
        *(*GROUP, "assessment", "unknown_share", "labels_to_decide", "uninformative"),
        *("weighted_confidence", "worst_bucket_claim"),
        window_count="graded_count",
    )
    record = inputs.frame("historical_accuracy").select(
        *(*GROUP, "labels_needed", "too_recent_count", "decision_count", "record_since"),
        *("last_graded_decision_at", "reason"),
    )
    shipped = inputs.frame("shipped_scoring").with_columns(new_score=pl.len().over(GROUP) > 1)
    groups = shipped.filter(score="shipped").join(summary, on=GROUP).join(record, on=GROUP)
    lifetime = inputs.config.trust.stale_after_days
    queued = set(inputs.frame("draws", *GROUP).rows())
    for row in groups.iter_rows(named=True):
        has_claims = row["weighted_confidence"] is not None or not row["window_count"]
        if has_claims and (advice := _calibrator(row, inputs)):
            yield advice
        collect = partial(
            Advice,
            agent_id=row["agent_id"],
            task_type=row["task_type"],
            kind="collect_labels",
            action="collect",
        )
        last = row["last_graded_decision_at"]
        undecided = row["method"] == "identity" and row["assessment"] == "undecided" and has_claims
        # The planner spends verdicts on the floor, so more of them would hardly test the claims.
        planned = (row["agent_id"], row["task_type"]) in queued or row["review_plan"]
        if row["labels_needed"] or (undecided and not planned):
            title, sentence, needed = _labels(row, inputs)
            yield collect(
                subject="calibration",
                current=counted(row["graded_count"], "label"),
                proposed=None if needed is None else counted(needed, "more label"),
                title=title,
                reason=f"{sentence}.",
                labels=None if title.startswith("Wait") else needed or 0,
            )
        if last and is_stale(last, lifetime, inputs.day.cutoff) and not row["labels_needed"]:
            yield collect(
                subject="stale record",
                impact=row["decision_count"],
                title="Log and grade new work",
                reason=f"Its newest graded decision is from {last.date()}. The profile sends all of its "
                f"work to review once that is {lifetime:g} days old.",
            )


def _calibrator(row: Row, inputs: Inputs) -> Advice | None:
    """Return what the profile does with the group's claims, unless it is too early to say."""
    corrects, in_force = row["method"] != "identity", row["calibrator_in_force"]
    if corrects:
        title = "Go on correcting its confidence" if in_force else "Correct its confidence"
        sentence = _correction(row, inputs)
    elif in_force:
        title, sentence = (
            "Stop correcting its confidence",
            "Its record no longer supports a correction",
        )
    elif row["labels_needed"] or (row["assessment"] == "undecided" and not row["uninformative"]):
        return None
    else:
        title, sentence = "Take its confidence as it is", _no_correction(row, inputs)
    if row["uninformative"]:
        sentence += ". Its confidence hardly tells right answers from wrong ones, so it needs better signals"
    changes = corrects != in_force or (corrects and row["new_score"])
    # What its neighbours gained says little of how much this group would.
    gain = row["holdout_gain"] if corrects and row["gain_scope"] == "group" else None
    return Advice(
        agent_id=row["agent_id"],
        task_type=row["task_type"],
        kind="calibrator",
        subject="calibrator",
        action="change" if changes else "keep",
        current="profile" if in_force else "identity",
        proposed=row["method"],
        expected_gain=gain,
        gain_unit=None if gain is None else "log loss per decision",
        impact=(gain or 0.0) * row["decision_count"] * changes,
        title=title,
        reason=f"{sentence}.",
    )


def _correction(row: Row, inputs: Inputs) -> str:
    """Return what the shipped calibrator makes of a claim that it moves."""
    if row["refitted"]:
        return "Its score is made from its signals, and then turned into its chance of being right"

    def corrected(claim: float) -> float:
        return float(np.interp(claim, row["knots_x"], row["knots_y"]))

    claims = [
        round(row[name], 2)
        for name in ("weighted_confidence", "worst_bucket_claim")
        if row[name] is not None
    ]
    usual = claims[0] if claims else 0.9
    if abs(corrected(usual) - usual) < inputs.config.calibration.negligible_gap:
        usual = max([*claims, 0.99], key=lambda claim: abs(corrected(claim) - claim))
    claim, chance = apart(usual, corrected(usual))
    since = f" since {row['record_since']}" if row["graded_count"] < row["window_count"] else ""
    return f"Going by its verdicts{since}, a claim of {claim} is reported as {chance}"


def _no_correction(row: Row, inputs: Inputs) -> str:
    """Return why the claims stand as they are."""
    if row["graded_count"] < row["window_count"]:
        return f"No correction has proved better on its verdicts since {row['record_since']}"
    if row["assessment"] in MISCALIBRATED:
        return "Its claims are off, but no correction proved better on its latest verdicts"
    if row["assessment"] == "undecided":
        return "No correction has proved better"
    graded = counted(row["window_count"], "graded decision")
    return f"Its claims hold to within {_tolerance(inputs)} on {graded}"


def _labels(row: Row, inputs: Inputs) -> tuple[str, str, int | None]:
    """Return the title, the reason and the number of the labels that would settle the question."""
    needed, least = row["labels_needed"], inputs.config.trust.min_outcomes
    if 0 < needed <= row["too_recent_count"]:
        recent = f"{row['too_recent_count']:,} are too recent to count yet"
        return (
            "Wait for its verdicts to settle",
            f"It needs {needed:,} more to earn trust, and {recent}",
            None,
        )
    if needed:
        state = row["reason"] or f"it has {least - needed:,} of the {least:,} that earn trust"
        return (
            f"Grade {needed:,} more of its decisions",
            f"The profile sends all of its work to review until then: {state}",
            needed,
        )
    if row["labels_to_decide"] is None:
        share = rate(row["unknown_share"] or 0)
        return (
            "Grade a sample of all its work",
            f"No verdict stands for {share} of its decisions",
            None,
        )
    needed = rounded_up(row["labels_to_decide"])
    return (
        "Grade more of its work, to test its claims",
        f"They are not yet shown to hold to within {_tolerance(inputs)}. That takes about "
        f"{counted(needed, 'more label')}, beside the {row['window_count']:,} so far",
        needed,
    )


def _tolerance(inputs: Inputs) -> str:
    """Return the gap that claims may have, such as "5 points"."""
    points = f"{100 * inputs.config.calibration.tolerance:g}"
    return f"{points} point{'' if points == '1' else 's'}"
