"""What the report reads, and the order in which it puts the fleet."""

import polars as pl

from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.outputs.findings import group_figures, in_order
from ledger_pipelines.text import apart

INPUTS = (
    "actions",
    "alerts",
    "automation",
    "automation_by_tolerance",
    "automation_curves",
    "calibration_buckets",
    "calibration_summary",
    "daily_accuracy",
    "data_quality",
    "drift_series",
    "drift_status",
    "drift_windows",
    "evidence_audit",
    "evidence_confidence",
    "historical_accuracy",
    "lag_curves",
    "recommendations",
    "reliability_curves",
    "resolution_lag",
    "reviewer_audit",
    "savings",
    "shipped_scoring",
    "signal_audit",
    "signal_weights",
    "slice_audit",
    "verifier_agreement",
    "version_summary",
    "zone_audit",
    "zone_thresholds",
)


def read_fleet(inputs: Inputs) -> pl.DataFrame:
    """Return a row for each group, numbered in the order that every output has.

    Its accuracy is the window's, on which the assessment rests. The record, on which trust rests,
    can be shorter.
    """
    record = inputs.frame("historical_accuracy").select(
        *GROUP, "correct_count", record_accuracy="accuracy"
    )
    fleet = (
        in_order(group_figures(inputs.frame), inputs.frame("actions"))
        .join(record, on=GROUP, maintain_order="left")
        .join(
            inputs.frame("drift_status", *GROUP, "change_began_on"),
            on=GROUP,
            how="left",
            maintain_order="left",
        )
        .with_row_index("group")
    )
    return with_told_apart(fleet)


def with_told_apart(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the rows with `told_apart`: claim and accuracy as text, where the claim is off."""
    # A claim that is called too high or too low must not read the same as the accuracy.
    pairs = [
        apart(claim, accuracy) if assessment in ("overconfident", "underconfident") else None
        for assessment, claim, accuracy in rows.select(
            "assessment", "weighted_confidence", "accuracy"
        ).rows()
    ]
    return rows.with_columns(told_apart=pl.Series(pairs, dtype=pl.List(pl.String)))


def numbered(rows: pl.LazyFrame, fleet: pl.DataFrame) -> pl.LazyFrame:
    """Return `rows` with their `group`, which is null for a row that is on none."""
    numbers = fleet.lazy().select(*GROUP, "group")
    return rows.join(numbers, on=GROUP, how="left", maintain_order="left")


def collect(rows: pl.LazyFrame) -> pl.DataFrame:
    """Run the query in memory, as the streaming engine is slower on tables this small."""
    return rows.collect(engine="in-memory")
