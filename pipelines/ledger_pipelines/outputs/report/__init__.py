"""The morning report: one HTML file that needs no network.

Python writes the briefing and the fleet table, which read without scripts. The scripts in
`static/` sort and filter that table, and draw one group at a time from `chart_data`.
"""

from collections import Counter
from datetime import timedelta
from functools import partial
from typing import Any

import polars as pl

from ledger_calibration.assessment.faults import MISCALIBRATED
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.models.accuracy.savings import fleet_savings
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.policy.certificates import CHOICES
from ledger_pipelines.outputs import answer
from ledger_pipelines.outputs.findings import ranked_alerts, ranked_groups
from ledger_pipelines.outputs.report.chart_data import (
    CHARTED,
    charted_count,
    data_for_charts,
    with_told_apart,
)
from ledger_pipelines.outputs.report.template import fill
from ledger_pipelines.store.builds import PublishedBuild
from ledger_pipelines.text import command

INPUTS = (
    *CHARTED,
    "actions",
    "alerts",
    "automation",
    "calibration_summary",
    "data_quality",
    "evidence_confidence",
    "historical_accuracy",
    "reviewer_audit",
    "slice_audit",
    "verifier_agreement",
    "version_summary",
)

_MOST_LISTED, _MOST_ROWS = 200, 25
_ALERT_KEY = ["kind", *GROUP, "subject"]


def render(inputs: Inputs, previous: PublishedBuild | None = None, simulated: bool = False) -> str:
    """Return the report as one page of HTML. Its news are the changes since `previous`."""
    fleet = _fleet(inputs)
    alerts, news = _news(inputs, fleet, previous)
    # A collapse also lowers the mean: one event, which the first screen tells once.
    kind = pl.col("kind")
    echo = (kind == "low_confidence") & (kind == "confidence_collapse").any().over(GROUP)
    assessments = Counter(fleet["assessment"])
    is_new = alerts.select(*_ALERT_KEY, "is_new")
    actions = (
        inputs.frame("actions").join(is_new, _ALERT_KEY, "left", nulls_equal=True).sort("priority")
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
        profile_summary=list(answer.profile_summary(inputs.frame)),
        alerts=_first(alerts, _MOST_LISTED),
        new_alerts=alerts.filter("is_new", ~echo).to_dicts(),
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
        data=data_for_charts(inputs, fleet, alerts, actions),
        **_savings(inputs),
        **_evidence(inputs, fleet),
    )


def _fleet(inputs: Inputs) -> pl.DataFrame:
    """Return a row for each group, numbered in the order that every output has.

    Its accuracy is the window's, on which the assessment rests. The record, on which trust rests,
    can be shorter.
    """
    record = inputs.frame("historical_accuracy").select(*GROUP, record_accuracy="accuracy")
    drift = inputs.frame("drift_status", *GROUP, "change_began_on")
    fleet = ranked_groups(inputs.frame).with_row_index("group").join(record, on=GROUP)
    return with_told_apart(fleet.join(drift, on=GROUP, how="left").sort("group"))


def _news(
    inputs: Inputs, fleet: pl.DataFrame, previous: PublishedBuild | None
) -> tuple[pl.DataFrame, dict[str, Any]]:
    """Return the alerts with `is_new`, and what else has changed since the `previous` build.

    Without one, an alert is new on its `first_raised_on`, and nothing can be seen to have closed.
    """
    alerts = ranked_alerts(inputs.frame, fleet)
    # Undated decisions happened on no day, so nothing about them is news.
    dated = inputs.day.first_decision_on is not None
    if not (dated and previous and (then := _earlier_tables(previous))):
        began = (pl.col("first_raised_on") >= inputs.as_of) & dated
        return alerts.with_columns(is_new=began), {"previous_day": None, "changes": {}}
    old_alerts, old_trust = then
    known, standing = set(old_alerts.rows()), alerts.select(_ALERT_KEY).rows()
    closed = old_alerts.join(alerts, _ALERT_KEY, "anti", nulls_equal=True, maintain_order="left")
    trust = fleet.join(old_trust, GROUP, "left", suffix="_then", maintain_order="left")
    changed = trust.filter(
        pl.col("trust_basis") != pl.col("trust_basis_then").fill_null("UNEARNED")
    )
    changes = {
        "Closed": closed.to_dicts(),
        "Lost trust": changed.filter(trust_basis="UNEARNED").to_dicts(),
        "Earned trust": changed.filter(trust_basis="EARNED").to_dicts(),
    }
    is_new = pl.Series([key not in known for key in standing], dtype=pl.Boolean)
    return alerts.with_columns(is_new=is_new), {"previous_day": previous.as_of, "changes": changes}


def _earlier_tables(build: PublishedBuild) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """Return an earlier build's alerts and its groups' trust, if they can be read."""
    try:
        alerts, record = build.table("alerts"), build.table("historical_accuracy")
        return alerts.select(_ALERT_KEY), record.select(*GROUP, "trust_basis")
    except (LedgerError, OSError, pl.exceptions.PolarsError):
        # A damaged old day is for `verify` to report; it must not stop today's.
        return None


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
    zones = inputs.frame("zone_thresholds").join(fleet.select(*GROUP, "group"), on=GROUP)
    zones = zones.with_columns(blocks=pl.concat_list("blocked_by", "narrowed_by"))
    # A slice's value is a cell of the log, and leaves the lake only where the config allows.
    named = pl.col("field").is_in(
        pl.lit(list(inputs.config.report.show_slices), pl.List(pl.String))
    )
    slices = (
        inputs.frame("slice_audit").filter("flagged").with_columns(pl.when(named).then("value"))
    )
    versions = inputs.frame("version_summary").filter(pl.len().over(GROUP) > 1)
    lessons, sources = inputs.frame("evidence_confidence"), inputs.frame("data_quality")

    def worst(rows: pl.DataFrame, *order: str | pl.Expr) -> dict[str, Any]:
        return _first(rows.sort(order, nulls_last=True, maintain_order=True), _MOST_ROWS)

    return {
        "blocks": worst(zones.filter(pl.col("blocks").list.len() > 0), "group", "zone"),
        "versions": worst(versions, *GROUP, "rank"),
        "judges": worst(inputs.frame("verifier_agreement"), "agreement_high"),
        "reviewers": worst(inputs.frame("reviewer_audit"), ~pl.col("flagged"), "p_value"),
        "slices": worst(slices, -pl.col("excess_errors")),
        "lessons": worst(lessons, pl.col("status") != "contested", -pl.col("decisions")),
        "sources": worst(sources, pl.col("problem").is_null(), -pl.col("quarantined_count")),
    }
