"""`miscalibration`: tested, with false discoveries held across the fleet."""

from collections.abc import Iterator

import polars as pl

from ledger_calibration.arrays.segments import ratio
from ledger_calibration.assessment.claims import assess_groups, discoveries
from ledger_pipelines.models.alerts.zones import showing_since, trailing_sample
from ledger_pipelines.models.calibration.calibrators import read_curves
from ledger_pipelines.models.finding import Alert
from ledger_pipelines.models.inputs import GROUP, Inputs, Row
from ledger_pipelines.text import apart, counted

INPUTS = ("calibration_summary", "groups", "reliability_curves", "shipped_scoring", "daily_zones")

_FINDINGS = {
    "overconfident": "Overconfident",
    "underconfident": "Underconfident",
    "mixed": "Miscalibrated both ways",
}


def check(inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert for each group whose miscalibration stands out among all those tested."""
    config = inputs.config
    tested = _assessments(inputs).filter(
        pl.col("p_value").is_not_null(), pl.col("graded_count") >= config.audit.min_graded
    )
    found = discoveries(tested["p_value"].to_numpy(), config.alerts.false_discovery_rate)
    groups = tested.filter(found).filter(pl.col("assessment").is_in(list(_FINDINGS)))
    if groups.is_empty():
        return
    gap = (pl.col("sampled_errors") - pl.col("claimed_errors")).abs()
    z = gap / pl.col("claimed_variance").sqrt()
    days = trailing_sample(inputs, groups.select(GROUP)).with_columns(z=z)
    onsets = showing_since(days.filter(pl.col("sampled_count") >= config.audit.min_graded), GROUP)
    shipped = inputs.frame("shipped_scoring").filter(score="shipped")
    groups = (
        groups.join(shipped.select(*GROUP, "calibrator_in_force"), on=GROUP)
        .join(inputs.frame("groups", *GROUP, "first_day", "renewed"), on=GROUP)
        .join(onsets, on=GROUP, how="left")
        # Where the plain replay does not show what the corrected test does, nothing earlier is known.
        .with_columns(pl.col("since").fill_null(inputs.day.window_end))
    )
    for row in groups.to_dicts():
        yield _miscalibration(row, config.calibration.tolerance)


def _assessments(inputs: Inputs) -> pl.DataFrame:
    """Return the summary, with each group that has a new baseline or version judged only since then."""
    summary = inputs.frame("calibration_summary")
    renewed = inputs.frame("groups").filter("renewed").select(GROUP)
    if renewed.is_empty():
        return summary
    train, holdout = read_curves(inputs, summary, "train", "holdout")
    curves, policy = (train + holdout).graded(), inputs.config.calibration
    assessment = assess_groups(
        curves, level=policy.level, tolerance=policy.tolerance, negligible_gap=policy.negligible_gap
    )
    worst = assessment.worst_bucket
    accuracy = ratio(curves.sum(curves.correct), curves.total_weight)
    claim = ratio(curves.sum(curves.weight * curves.score), curves.total_weight)
    record = summary.select(
        *GROUP,
        assessment=pl.Series(assessment.visible_finding.tolist(), dtype=pl.String),
        p_value=assessment.p_value,
        graded_count=curves.sum(curves.count),
        accuracy=accuracy,
        weighted_confidence=claim,
        gap=accuracy - claim,
        worst_bucket_claim=worst.sum(worst.score),
        worst_bucket_accuracy=ratio(worst.sum(worst.correct), worst.total_weight),
        worst_bucket_count=worst.sum(worst.count),
    ).fill_nan(None)
    kept = summary.select(record.columns).join(renewed, on=GROUP, how="anti")
    return pl.concat([kept, record.cast(kept.schema).join(renewed, on=GROUP, how="semi")])


def _miscalibration(row: Row, tolerance: float) -> Alert:
    """Return the alert for one miscalibrated group."""
    claim, accuracy = apart(row["weighted_confidence"], row["accuracy"])
    record = " of its new record" if row["renewed"] else ""
    message = (
        f"{_FINDINGS[row['assessment']]}: on {counted(int(row['graded_count']), 'graded decision')}"
        f"{record} it claims {claim} on average, and is right {accuracy} of the time."
    )
    worst = row["worst_bucket_claim"], row["worst_bucket_accuracy"]
    # The mean says little where it is small, or where one range of claims is much further off.
    hidden = (
        abs(row["gap"]) < tolerance / 2 or abs(worst[1] - worst[0]) > abs(row["gap"]) + tolerance
    )
    if hidden or row["assessment"] == "mixed":
        claim, accuracy = apart(*worst)
        message += (
            f" Where it claims {claim}, it is right {accuracy} of the time, on "
            f"{int(row['worst_bucket_count']):,} of them."
        )
    if row["first_day"]:
        message += f" That first showed on {row['since']}."
    if corrected := row["calibrator_in_force"]:
        message += " The profile that it loads corrects those claims."
    critical = row["gap"] <= -2 * tolerance and not corrected
    return Alert("miscalibration", row, row["since"], message, critical=critical)
