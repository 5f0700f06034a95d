"""The fleet's figures in Prometheus's text format, for the node exporter's textfile collector."""

import calendar
from typing import get_args

import polars as pl

from ledger_pipelines.alerting.alert import Kind, Severity
from ledger_pipelines.tables.inputs import GROUP, Inputs

_PREFIX = "confidence_ledger_"
_JUDGED = (*GROUP, "trust_basis")

# For each table: its labels, and each gauge's name, value and help.
_GAUGES: dict[str, tuple[tuple[str, ...], list[tuple[str, pl.Expr, str]]]] = {
    "calibration_summary": (
        _JUDGED,
        [
            ("accuracy_ratio", pl.col("accuracy"), "Corrected accuracy in the window."),
            ("accuracy_low_ratio", pl.col("accuracy_low"), "The low end of its 95% interval."),
            ("accuracy_high_ratio", pl.col("accuracy_high"), "The high end of its 95% interval."),
            ("claim_ratio", pl.col("weighted_confidence"), "The mean claim, corrected likewise."),
            ("plain_accuracy_ratio", pl.col("empirical_rate"), "Right verdicts over all verdicts."),
            ("ece_ratio", pl.col("ece"), "Expected calibration error."),
            ("graded_decisions", pl.col("graded_count"), "Verdicts behind the corrected figures."),
        ],
    ),
    "historical_accuracy": (
        (*GROUP,),
        [
            ("decisions", pl.col("decision_count"), "Decisions in the window."),
            ("abstentions", pl.col("abstained_count"), "Abstentions in the window."),
            ("pending_decisions", pl.col("pending_count"), "Decisions with no verdict."),
            ("trust_earned", pl.col("trust_basis") == "EARNED", "1 when trust is earned, else 0."),
            ("labels_needed", pl.col("labels_needed"), "Further outcomes that would earn trust."),
        ],
    ),
    "drift_status": (
        (*GROUP,),
        [
            (
                "drift_open",
                pl.when(pl.col("drift_state").is_in(["open", "steady"])).then("drift_open"),
                "1 while drift is open, else 0. Absent where drift could not be seen.",
            ),
            ("drift_statistic", pl.col("statistic"), "The evidence that errors have risen."),
        ],
    ),
    "resolution_lag": (
        (*GROUP,),
        [
            ("overdue_decisions", pl.col("overdue_count"), "Pending decisions that are past due."),
            ("median_lag_seconds", pl.col("median_lag_hours") * 3600, "Median time to a verdict."),
            ("p95_lag_seconds", pl.col("p95_lag_hours") * 3600, "Its 95th percentile."),
        ],
    ),
    "zone_audit": (
        (*_JUDGED, "zone", "zone_derived"),
        [
            ("zone_decisions", pl.col("decisions"), "The zone's decisions in the window."),
            ("zone_accuracy_ratio", pl.col("accuracy"), "The zone's corrected accuracy."),
            ("zone_expected_errors", pl.col("expected_errors"), "About how many were wrong."),
        ],
    ),
    "data_quality": (
        ("source",),
        [
            ("quarantined_rows", pl.col("quarantined_count"), "Rows that stand rejected."),
            (
                "last_record_timestamp_seconds",
                pl.col("last_record_at").dt.epoch("s"),
                "The time of the source's newest record.",
            ),
        ],
    ),
}

INPUTS = (*_GAUGES, "alerts")


def render(inputs: Inputs) -> str:
    """An unknown figure has no sample: it is never written as 0."""
    day = calendar.timegm(inputs.as_of.timetuple())
    text = [_gauge("as_of_timestamp_seconds", "The start of the day that was built.", [f" {day}"])]

    frames = pl.collect_all(
        inputs.scan(table).select(_sample(labels, value).alias(name) for name, value, _ in gauges)
        for table, (labels, gauges) in _GAUGES.items()
    )
    for (_, gauges), frame in zip(_GAUGES.values(), frames, strict=True):
        text += [_gauge(name, why, frame[name].drop_nulls().to_list()) for name, _, why in gauges]

    verdicts = inputs.scan("calibration_summary").select(
        _sample((*_JUDGED, "assessment"), pl.lit(1))
    )
    why = "1, labelled with the verdict on the group's claims."
    text.append(_gauge("assessment", why, verdicts.collect().to_series().to_list()))

    alerts = inputs.frame("alerts", "kind", "severity").rows()
    counts = [
        f'{{kind="{kind}",severity="{severity}"}} {alerts.count((kind, severity))}'
        for kind in get_args(Kind)
        for severity in get_args(Severity)
    ]
    return "".join([*text, _gauge("open_alerts", "Alerts that are open.", counts)])


def _sample(labels: tuple[str, ...], value: pl.Expr) -> pl.Expr:
    """A line without its metric's name; null where the value is."""
    pairs = (pl.lit(f'{label}="') + _escaped(pl.col(label)) + '"' for label in labels)
    return "{" + pl.concat_str(pairs, separator=",") + "} " + value.cast(pl.Float64).cast(pl.String)


def _escaped(label: pl.Expr) -> pl.Expr:
    return label.cast(pl.String).str.replace_many(["\\", '"', "\n"], ["\\\\", '\\"', "\\n"])


def _gauge(name: str, description: str, samples: list[str]) -> str:
    name = _PREFIX + name
    lines = "".join(f"{name}{sample}\n" for sample in samples)
    return f"# HELP {name} {description}\n# TYPE {name} gauge\n{lines}"
