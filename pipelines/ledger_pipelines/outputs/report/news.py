"""The open alerts, and what has changed since the previous day that was built."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from ledger_pipelines.errors import LedgerError
from ledger_pipelines.models.alerts.errors import shown_subject
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.outputs.findings import Row
from ledger_pipelines.outputs.report.tables import collect, numbered
from ledger_pipelines.store.builds import PublishedBuild

ALERT_KEY = ["kind", *GROUP, "subject"]


@dataclass(frozen=True)
class News:
    #: The day compared with. Without one, an alert is new on its `first_raised_on`, and nothing
    #: can be seen to have closed.
    previous_day: date | None
    #: With `is_new` and `group`; critical ones first, and then in the fleet's order.
    alerts: pl.DataFrame
    closed: list[Row]
    earned: list[Row]
    lost: list[Row]


def read_news(inputs: Inputs, fleet: pl.DataFrame, earlier: PublishedBuild | None) -> News:
    """Return the open alerts, and what has changed since the `earlier` build."""
    alerts = collect(numbered(inputs.scan("alerts"), fleet))
    if inputs.day.first_decision_on is None:
        # Undated decisions happened on no day, so nothing about them is news.
        return News(None, _by_urgency(alerts.with_columns(is_new=False)), [], [], [])
    previous = _previous_day(earlier)
    if previous is None:
        alerts = alerts.with_columns(is_new=pl.col("first_raised_on") >= inputs.as_of)
        return News(None, _by_urgency(alerts), [], [], [])

    day, old_alerts, old_record = previous
    known = old_alerts.select(*ALERT_KEY, is_new=False)
    alerts = alerts.join(known, on=ALERT_KEY, how="left", nulls_equal=True, maintain_order="left")
    closed = old_alerts.join(
        alerts, on=ALERT_KEY, how="anti", nulls_equal=True, maintain_order="left"
    )
    trust = fleet.select(*GROUP, "group", "trust_basis").join(
        old_record.select(*GROUP, before="trust_basis"), on=GROUP, how="left", maintain_order="left"
    )
    changed = trust.filter(pl.col("trust_basis") != pl.col("before").fill_null("UNEARNED"))
    shown = inputs.config.report.show_slices
    return News(
        previous_day=day,
        alerts=_by_urgency(alerts.with_columns(pl.col("is_new").fill_null(True))),
        closed=[
            row | {"subject": shown_subject(row["kind"], row["subject"], shown)}
            for row in closed.to_dicts()
        ],
        earned=changed.filter(trust_basis="EARNED").to_dicts(),
        lost=changed.filter(trust_basis="UNEARNED").to_dicts(),
    )


def _previous_day(build: PublishedBuild | None) -> tuple[date, pl.DataFrame, pl.DataFrame] | None:
    """Return an earlier build's day, alerts and records, if they can be read."""
    if build is None:
        return None
    try:
        alerts = build.table("alerts").select(ALERT_KEY)
        return build.as_of, alerts, build.table("historical_accuracy")
    except (LedgerError, OSError, pl.exceptions.PolarsError):
        # A damaged old day is for `verify` to report; it must not stop today's.
        return None


def _by_urgency(alerts: pl.DataFrame) -> pl.DataFrame:
    """Return the alerts with the critical ones first, and then in the fleet's order."""
    return alerts.sort(
        pl.col("severity") != "critical", "group", nulls_last=True, maintain_order=True
    )
