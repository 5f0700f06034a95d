"""The fleet's figures in Prometheus's text format, for the node exporter's textfile collector.

The lines are written here because prometheus_client takes eight times as long over a large fleet.
The tests read them back with its parser.
"""

import calendar
from collections import Counter
from collections.abc import Iterable, Sequence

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

    def labelled(names: Sequence[str], texts: Sequence[str]) -> str:
        return _labels(("lake", *names), (lake, *texts))

    day = calendar.timegm(inputs.as_of.timetuple())
    text = [
        _gauge(
            "as_of_timestamp_seconds",
            "The start of the day that was built.",
            [labelled((), ())],
            [day],
        )
    ]

    for (table, names), gauges in _GAUGES.items():
        values = {f"value_{name}": value for name, value, _ in gauges}
        rows = inputs.scan(table).select(pl.col(names).cast(pl.String), **values)
        frame = rows.collect(engine="in-memory")
        labels = [labelled(names, row) for row in frame[names].iter_rows()]
        text += [_gauge(name, why, labels, frame[f"value_{name}"]) for name, _, why in gauges]

    found = Counter(inputs.frame("alerts", "kind", "severity").iter_rows())
    every = [(kind, severity) for kind in ALERT_KINDS for severity in ("critical", "warning")]
    labels = [labelled(("kind", "severity"), each) for each in every]
    counts = [found[each] for each in every]
    return "".join([*text, _gauge("open_alerts", "Alerts that are open.", labels, counts)])


def _labels(names: Sequence[str], texts: Sequence[str]) -> str:
    """Return the labels of one sample, escaped and in braces."""
    pairs = (
        f'{name}="{printable(text, keep_lines=True).translate(_ESCAPES)}"'
        for name, text in zip(names, texts, strict=True)
    )
    return f"{{{','.join(pairs)}}}"


def _gauge(name: str, why: str, labels: Sequence[str], values: Iterable[float | None]) -> str:
    """Return the lines of one gauge: its help, its type and each known value."""
    name = _PREFIX + name
    samples = "".join(
        f"{name}{label} {value:.12g}\n"
        for label, value in zip(labels, values, strict=True)
        if value is not None
    )
    return f"# HELP {name} {why}\n# TYPE {name} gauge\n{samples}"
