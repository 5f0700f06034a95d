"""`miscalibration` and `zone_error_rate`: tested, with false discoveries held across the fleet."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from ledger_calibration.discoveries import discoveries, excess_error_p_values
from ledger_pipelines.alerting import onset
from ledger_pipelines.alerting.alert import Alert
from ledger_pipelines.alerting.wording import confidence, counted, rate
from ledger_pipelines.tables.inputs import GROUP, Inputs

INPUTS = ("calibration_summary", "zone_audit", *onset.INPUTS)

_VERDICTS = {
    "overconfident": "Overconfident",
    "underconfident": "Underconfident",
    "mixed": "Miscalibrated both ways",
}


def check(inputs: Inputs) -> Iterator[Alert]:
    groups, zones = _miscalibrated(inputs), _intolerable(inputs)
    if groups.is_empty() and zones.is_empty():
        return
    counts = onset.trailing_counts(inputs, pl.concat([groups.select(GROUP), zones.select(GROUP)]))
    # Where the plain replay does not show what the corrected test does, nothing earlier is known.
    since = pl.col("since").fill_null(inputs.plan.window_end)

    gap = (pl.col("errors") - pl.col("claimed_errors")).abs() / pl.col("variance").sqrt()
    enough = counts.filter(pl.col("count") >= inputs.config.audit.min_graded)
    groups = groups.join(onset.showing_since(enough, gap, GROUP), on=GROUP, how="left")
    for row in groups.with_columns(since).iter_rows(named=True):
        yield _miscalibration(row, inputs.config.calibration.tolerance)

    key = [*GROUP, "zone"]
    counts = counts.join(zones.select(*key, "tolerance"), on=key, maintain_order="left")
    tolerated = pl.col("count") * pl.col("tolerance")
    # Without the continuity correction, a zone's first error would look like proof.
    excess = (pl.col("errors") - 0.5 - tolerated) / (tolerated * (1 - pl.col("tolerance"))).sqrt()
    zones = zones.join(onset.showing_since(counts, excess, key), on=key, how="left")
    for row in zones.with_columns(since).iter_rows(named=True):
        yield _zone_error_rate(row)


def _miscalibrated(inputs: Inputs) -> pl.DataFrame:
    tested = inputs.frame("calibration_summary").filter(
        pl.col("p_value").is_not_null(), pl.col("graded_count") >= inputs.config.audit.min_graded
    )
    found = discoveries(tested["p_value"].to_numpy(), inputs.config.alerts.false_discovery_rate)
    return tested.filter(found).filter(pl.col("assessment").is_in(list(_VERDICTS)))


def _intolerable(inputs: Inputs) -> pl.DataFrame:
    # A derived zone was never applied, so no answer went through it.
    tested = (
        inputs.frame("zone_audit")
        .filter(~pl.col("zone_derived"))
        .drop_nulls(["tolerance", "accuracy"])
    )
    p_values = excess_error_p_values(
        tested["effective_count"].to_numpy(),
        1 - tested["accuracy"].to_numpy(),
        tested["tolerance"].to_numpy(),
    )
    return tested.filter(discoveries(p_values, inputs.config.alerts.false_discovery_rate))


def _miscalibration(row: dict[str, Any], tolerance: float) -> Alert:
    claim = confidence(row["weighted_confidence"], row["trust_basis"], row["graded_count"])
    message = (
        f"{_VERDICTS[row['assessment']]} since {row['since']}: it claims {claim} on average and "
        f"is right {rate(row['accuracy'])} of the time."
    )
    worst_gap = abs(row["worst_bucket_accuracy"] - row["worst_bucket_claim"])
    if row["assessment"] == "mixed" or worst_gap > abs(row["gap"]) + tolerance:
        message += (
            f" Where it claims {confidence(row['worst_bucket_claim'], row['trust_basis'])}, it is "
            f"right {rate(row['worst_bucket_accuracy'])} of the time, on "
            f"{counted(row['worst_bucket_count'], 'outcome')}."
        )
    return Alert(
        kind="miscalibration",
        agent_id=row["agent_id"],
        task_type=row["task_type"],
        severity="critical" if row["gap"] <= -2 * tolerance else "warning",
        first_raised_on=row["since"],
        message=message,
    )


def _zone_error_rate(row: dict[str, Any]) -> Alert:
    return Alert(
        kind="zone_error_rate",
        agent_id=row["agent_id"],
        task_type=row["task_type"],
        subject=row["zone"],
        severity="critical",
        first_raised_on=row["since"],
        message=(
            f"{row['zone']} is wrong {rate(1 - row['accuracy'])} of the time on "
            f"{counted(row['graded_count'], 'outcome')}, where {row['tolerance'] * 100:g}% is "
            f"tolerated; this has shown since {row['since']}. About "
            f"{row['expected_errors']:,.0f} of its {counted(row['decisions'], 'decision')} in the "
            "window were wrong."
        ),
    )
