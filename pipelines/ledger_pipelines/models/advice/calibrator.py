"""Whether the profile corrects a group's claims, and which labels the group still needs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from confidence_ledger.profile import is_stale
from ledger_calibration.assessment.faults import MISCALIBRATED
from ledger_pipelines.models.finding import Advice
from ledger_pipelines.models.inputs import Inputs, Row
from ledger_pipelines.queries import stored_query
from ledger_pipelines.text import apart, counted, rate, rounded_up

INPUTS = ("calibration_summary", "historical_accuracy", "shipped_scoring", "draws")


def advise(inputs: Inputs) -> Iterator[Advice]:
    """Yield each group's advice on its calibrator, and on the labels that it still needs."""
    lifetime = inputs.config.trust.stale_after_days
    for row in inputs.query(stored_query("calibrator_facts")).to_dicts():
        if row["has_claims"] and (advice := _calibrator(row, inputs)):
            yield advice
        if row["labels_needed"] or row["claims_untested"]:
            yield _label_request(row, inputs)
        last = row["last_graded_decision_at"]
        if last and is_stale(last, lifetime, inputs.day.cutoff) and not row["labels_needed"]:
            detail = (
                f"Its newest graded decision is from {last.date()}. The profile sends all of its "
                f"work to review once that is {lifetime:g} days old."
            )
            advice = Advice(
                "collect_labels", row, "stale record", "collect", "Log and grade new work", detail
            )
            yield replace(advice, impact=row["decision_count"])


def _calibrator(row: Row, inputs: Inputs) -> Advice | None:
    """Return what the profile does with the group's claims, unless it is too early to say."""
    corrects, in_force = row["method"] != "identity", row["calibrator_in_force"]
    if corrects:
        title = "Go on correcting its confidence" if in_force else "Correct its confidence"
        sentence = _correction(row, inputs)
    elif in_force:
        title = "Stop correcting its confidence"
        sentence = "Its record no longer supports a correction"
    elif row["labels_needed"] or (row["assessment"] == "undecided" and not row["uninformative"]):
        return None
    else:
        title, sentence = "Take its confidence as it is", _no_correction(row, inputs)
    if row["uninformative"]:
        sentence += ". Its confidence hardly tells right answers from wrong ones, so it needs better signals"
    changes = corrects != in_force or (corrects and row["new_score"])
    # What its neighbours gained says little of how much this group would.
    gain = row["holdout_gain"] if corrects and row["gain_scope"] == "group" else None
    advice = Advice(
        "calibrator", row, "calibrator", "change" if changes else "keep", title, f"{sentence}."
    )
    return replace(
        advice,
        current="profile" if in_force else "identity",
        proposed=row["method"],
        expected_gain=gain,
        gain_unit=None if gain is None else "log loss per decision",
        impact=(gain or 0.0) * row["decision_count"] * changes,
        by_profile=True,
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


def _label_request(row: Row, inputs: Inputs) -> Advice:
    """Return the advice on the labels that would earn trust, or else test the claims."""
    needed, least, purpose = row["labels_needed"], inputs.config.trust.min_outcomes, None
    if 0 < needed <= (recent := row["too_recent_count"]):
        title = "Wait for its verdicts to settle"
        detail = (
            f"It needs {needed:,} more to earn trust, and {recent:,} are too recent to count yet."
        )
        needed = None
    elif needed:
        state = row["reason"] or f"it has {least - needed:,} of the {least:,} that earn trust"
        title = f"Grade {needed:,} more of its decisions"
        detail = f"The profile sends all of its work to review until then: {state}."
    elif row["labels_to_decide"] is None:
        title = "Grade a sample of all its work"
        detail = f"No verdict stands for {rate(row['unknown_share'] or 0)} of its decisions."
    else:
        needed = rounded_up(row["labels_to_decide"])
        title, purpose = "Grade more of its work", "to test its claims"
        detail = (
            f"They are not yet shown to hold to within {_tolerance(inputs)}. That takes about "
            f"{counted(needed, 'more label')}, beside the {row['window_count']:,} so far."
        )
    advice = Advice("collect_labels", row, "calibration", "collect", title, detail)
    return replace(
        advice,
        current=counted(row["graded_count"], "label"),
        proposed=counted(needed, "more label") if needed else None,
        labels=needed,
        purpose=purpose,
    )


def _tolerance(inputs: Inputs) -> str:
    """Return the gap that claims may have, such as "5 points"."""
    points = f"{100 * inputs.config.calibration.tolerance:g}"
    return f"{points} point{'' if points == '1' else 's'}"
