"""Gathers what the page says."""

from collections import Counter
from datetime import timedelta
from functools import partial
from typing import Any

import polars as pl

from ledger_calibration.assessment.faults import MISCALIBRATED
from ledger_pipelines.models.accuracy.savings_totals import fleet_savings
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.policy.certificates import CHOICES
from ledger_pipelines.outputs import answer
from ledger_pipelines.outputs.report.chart_data import chart_data, charted_count
from ledger_pipelines.outputs.report.news import ALERT_KEY, read_news
from ledger_pipelines.outputs.report.tables import collect, numbered, read_fleet
from ledger_pipelines.outputs.report.template import fill
from ledger_pipelines.store.builds import PublishedBuild
from ledger_pipelines.text import command

_MOST_LISTED, _MOST_ROWS = 200, 25
# A collapse also lowers the mean: one event, which the first screen tells once.
_ECHO = (pl.col("kind") == "low_confidence") & (pl.col("kind") == "confidence_collapse").any().over(
    GROUP
)


def render(inputs: Inputs, previous: PublishedBuild | None = None, simulated: bool = False) -> str:
    """Return the report as one page of HTML. Its news are the changes since `previous`."""
    fleet = read_fleet(inputs)
    news = read_news(inputs, fleet, previous)
    assessments = Counter(fleet["assessment"])
    actions = (
        inputs.frame("actions")
        .join(news.alerts.select(*ALERT_KEY, "is_new"), ALERT_KEY, "left", nulls_equal=True)
        .sort("priority")
    )
    to_do = actions.filter(done_by="person")
    first = inputs.day.first_decision_on
    return fill(
        as_of=inputs.as_of,
        yesterday=inputs.as_of - timedelta(days=1),
        first_day=first and max(first, inputs.day.window_start.date()),
        last_day=inputs.day.window_end,
        config=inputs.config,
        simulated=simulated,
        suggest=partial(_suggested, inputs.day.lake_flags),
        answer=answer.fleet_answer(inputs.frame),
        about_versions=answer.about_versions(inputs.frame("version_summary")),
        escaped=answer.escaped_errors(inputs.frame("savings")),
        obstacles=answer.OBSTACLES,
        to_do=_first(to_do, _MOST_LISTED),
        critical_count=(to_do["severity"] == "critical").sum(),
        by_itself=_first(actions.filter(done_by="profile"), _MOST_LISTED),
        profile_summary=list(answer.profile_summary(actions)),
        alerts=_first(news.alerts, _MOST_LISTED),
        new_alerts=news.alerts.filter("is_new", ~_ECHO).to_dicts(),
        news=news,
        groups=fleet.to_dicts(),
        tasks=fleet["task_type"].unique().sort().to_list(),
        tolerances=CHOICES,
        totals=fleet.select("decision_count", "attempts", "abstained_count").sum().to_dicts()[0],
        assessments={
            assessment: assessments[assessment]
            for assessment in (*MISCALIBRATED, "undecided", "calibrated")
            if assessments[assessment]
        },
        charted_count=charted_count(fleet.height),
        data=chart_data(inputs, fleet, news.alerts, actions),
        **_savings(inputs),
        **_evidence(inputs, fleet),
    )


def _suggested(lake_flags: tuple[str, ...] | None, *words: str) -> str | None:
    """Return a command that runs on the report's lake, or None if it has no lake."""
    return None if lake_flags is None else command(*words, *lake_flags)


def _first(rows: pl.DataFrame, most: int) -> dict[str, Any]:
    """Return the rows that the page lists, and how many there are in all."""
    return {"rows": rows.head(most).to_dicts(), "count": rows.height}


def _savings(inputs: Inputs) -> dict[str, Any]:
    """Return what unreviewed work saved and cost, over the same groups as the answer's errors."""
    table, ahead = inputs.frame("savings"), pl.col("went_ahead")
    real = table.filter((ahead > pl.col("derived_count")) | (ahead == 0))
    worst = real.filter(ahead > 0).sort(
        "errors_escaped", descending=True, nulls_last=True, maintain_order=True
    )
    known_zones = {zone.name for zone in inputs.config.zones}
    return {
        "savings": fleet_savings(real),
        "savers": _first(worst, _MOST_ROWS),
        "unrouted_count": table.height - real.height,
        "unplaced_count": table["unplaced_count"].sum(),
        "foreign_zones": sorted(set(inputs.frame("zone_audit")["zone"]) - known_zones),
    }


def _evidence(inputs: Inputs, fleet: pl.DataFrame) -> dict[str, Any]:
    """Return the tables of the page's last part, each with the worst first."""
    blocks = pl.concat_list("blocked_by", "narrowed_by")
    shown = pl.lit(list(inputs.config.report.show_slices), pl.List(pl.String))
    worst_first = {
        "blocks": numbered(inputs.scan("zone_thresholds"), fleet)
        .with_columns(blocks=blocks)
        .filter(blocks.list.len() > 0)
        .sort("group", maintain_order=True),
        "versions": inputs.scan("version_summary")
        .filter(pl.len().over(GROUP) > 1)
        .sort(*GROUP, "rank"),
        "judges": inputs.scan("verifier_agreement").sort("agreement_high", maintain_order=True),
        "reviewers": inputs.scan("reviewer_audit").sort(
            ~pl.col("flagged"), "p_value", nulls_last=True, maintain_order=True
        ),
        # A slice's value is a cell of the log, and leaves the lake only where the config allows.
        "slices": inputs.scan("slice_audit")
        .filter("flagged")
        .with_columns(pl.when(pl.col("field").is_in(shown)).then("value"))
        .sort("excess_errors", descending=True, maintain_order=True),
        "lessons": inputs.scan("evidence_confidence").sort(
            pl.col("status") != "contested", -pl.col("decisions"), maintain_order=True
        ),
        "sources": inputs.scan("data_quality").sort(
            pl.col("problem").is_null(), -pl.col("quarantined_count"), maintain_order=True
        ),
    }
    return {name: _first(collect(rows), _MOST_ROWS) for name, rows in worst_first.items()}
