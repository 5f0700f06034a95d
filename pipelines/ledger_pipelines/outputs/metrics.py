"""The fleet's figures in Prometheus's text format, for the node exporter's textfile collector.

The lines are written here because prometheus_client takes eight times as long over a large fleet.
The tests read them back with its parser.
"""

import calendar
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product

import polars as pl

from ledger_pipelines.models.finding import ALERT_KINDS
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.text import printable

_PREFIX = "confidence_ledger_"
_JUDGED = (*GROUP, "trust_basis")
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})

# For each table and its labels: each gauge's name, value and help.
_GAUGES: dict[tuple[str, tuple[str, ...]], list[tuple[str, str | pl.Expr, str]]] = {
    ("calibration_summary", _JUDGED): [
        ("accuracy_ratio", "accuracy", "Corrected accuracy in the window."),
        ("accuracy_low_ratio", "accuracy_low", "The lower end of accuracy's 95% interval."),
        ("accuracy_high_ratio", "accuracy_high", "The upper end of accuracy's 95% interval."),
        ("claim_ratio", "weighted_confidence", "The mean claim, corrected as accuracy is."),
        ("plain_accuracy_ratio", "empirical_rate", "Right verdicts over all verdicts."),
        ("ece_ratio", "ece", "Expected calibration error."),
        ("graded_decisions", "graded_count", "Verdicts behind the corrected figures."),
    ],
    ("calibration_summary", (*_JUDGED, "assessment")): [
        ("assessment", pl.lit(1), "1, labelled with the verdict on the group's claims."),
    ],
    ("historical_accuracy", (*GROUP,)): [
        ("decisions", "decision_count", "Decisions in the window."),
        ("abstentions", "abstained_count", "Abstentions in the window."),
        ("pending_decisions", "pending_count", "Decisions with no verdict."),
        ("trust_earned", pl.col("trust_basis") == "EARNED", "1 when trust is earned, else 0."),
        ("labels_needed", "labels_needed", "Further outcomes that would earn trust."),
    ],
    ("drift_status", (*GROUP,)): [
        (
            "drift_open",
            pl.when(pl.col("drift_state").is_in(["open", "steady"])).then("drift_open"),
            "1 while drift is open, else 0. Absent where drift could not be seen.",
        ),
        ("drift_statistic", "statistic", "The evidence that errors have risen."),
    ],
    ("resolution_lag", (*GROUP,)): [
        ("overdue_decisions", "overdue_count", "Pending decisions that are past due."),
        ("median_lag_seconds", pl.col("median_lag_hours") * 3600, "The median time to a verdict."),
        ("p95_lag_seconds", pl.col("p95_lag_hours") * 3600, "The 95th percentile of that time."),
    ],
    ("zone_audit", (*_JUDGED, "zone", "zone_derived")): [
        ("zone_decisions", "decisions", "The zone's decisions in the window."),
        ("zone_accuracy_ratio", "accuracy", "The zone's corrected accuracy."),
        ("zone_expected_errors", "expected_errors", "About how many in the zone were wrong."),
    ],
    ("data_quality", ("source",)): [
        ("quarantined_rows", "quarantined_count", "Rows that stand rejected."),
        (
            "last_record_timestamp_seconds",
            pl.col("last_record_at").dt.epoch("s"),
            "The time of the source's newest record.",
        ),
    ],
}

INPUTS = (*dict.fromkeys(table for table, _ in _GAUGES), "alerts")


def render(inputs: Inputs, lake: str) -> str:
    """Return the text of `metrics.prom`. An unknown figure has no sample: it is never 0.

    Every sample is labelled with the `lake`, so that two lakes' files do not collide.
    """
    day, why = calendar.timegm(inputs.as_of.timetuple()), "The start of the day that was built."
    text = [_gauge("as_of_timestamp_seconds", why, _labels(lake, (), [()]), [day])]
    for (table, names), gauges in _GAUGES.items():
        rows = inputs.frame(table)
        labels = _labels(lake, names, rows.select(pl.col(names).cast(pl.String)).rows())
        for name, value, why in gauges:
            text.append(_gauge(name, why, labels, rows.with_columns(value=value)["value"]))

    found = Counter(inputs.frame("alerts", "kind", "severity").rows())
    every = list(product(ALERT_KINDS, ("critical", "warning")))
    labels, counts = _labels(lake, ("kind", "severity"), every), [found[each] for each in every]
    return "".join([*text, _gauge("open_alerts", "Alerts that are open.", labels, counts)])


def _labels(lake: str, names: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Return the labels of each sample, escaped and in braces."""
    pattern = ",".join(f'{name}="%s"' for name in ("lake", *names))
    escaped = cache(lambda text: printable(text, keep_lines=True).translate(_ESCAPES))
    return [f"{{{pattern}}}" % tuple(map(escaped, (lake, *row))) for row in rows]


def _gauge(name: str, why: str, labels: Sequence[str], values: Iterable[float | None]) -> str:
    """Return the lines of one gauge: its help, its type and each known value."""
    name = _PREFIX + name
    samples = "".join(
        f"{name}{label} {value:.12g}\n"
        for label, value in zip(labels, values, strict=True)
        if value is not None
    )
    return f"# HELP {name} {why}\n# TYPE {name} gauge\n{samples}"
