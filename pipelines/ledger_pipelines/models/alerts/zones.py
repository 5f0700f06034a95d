"""`zone_error_rate` and `floor_too_low`: an automated zone is shown to err more than it may."""

from collections.abc import Iterator
from datetime import date

import polars as pl
from scipy.special import ndtri

from ledger_calibration.assessment.discoveries import binomial_tail
from ledger_pipelines.models.alerts import onset
from ledger_pipelines.models.finding import Alert
from ledger_pipelines.models.inputs import GROUP, Inputs, Row
from ledger_pipelines.queries import stored_query
from ledger_pipelines.text import apart, counted, exact_rate

INPUTS = ("review_strata", "estimates", "daily_zones", "groups", "zone_thresholds")

_ZONE = [*GROUP, "zone"]
#: The nights over which a zone's level is shared out count as about this many separate looks.
_LOOKS = 3


def check(inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert for each zone that is wrong more often than its tolerance allows.

    Once that has shown, the alert stays for as long as the zone's error rate is over it. A zone that
    is certified has left those errors behind, unless its agent still applies a lower floor.
    """
    zones = inputs.query(stored_query("zone_errors"))
    level = inputs.config.alerts.false_discovery_rate / (_LOOKS * max(zones.height, 1))
    zones = zones.filter(
        pl.col("error_rate") > pl.col("tolerance"),
        pl.col("certified_floor").is_null() | pl.col("applies_lower_floor"),
    )
    if zones.is_empty():
        return
    # The daily counts do not tell logged work from derived, so they speak only for pure zones.
    pure, shown = zones.filter(~pl.col("partly_derived")), -float(ndtri(level))
    sampled = _daily_excess(onset.trailing_sample(inputs, pure.select(_ZONE)), pure)
    zones = (
        _with_z(zones)
        .join(sampled.group_by(_ZONE).agg(shown_on=onset.run_start(shown, 0)), _ZONE, "left")
        .filter((pl.col("z") >= shown) | pl.col("shown_on").is_not_null())
        .join(onset.showing_since(sampled, _ZONE), _ZONE, "left")
    )
    known = _daily_excess(_known_errors(inputs, zones.filter(pl.col("since").is_null())), pure)
    zones = zones.join(onset.showing_since(known, _ZONE), _ZONE, "left", suffix="_known")
    for row in zones.to_dicts():
        kind = "zone_error_rate" if row["certified_floor"] is None else "floor_too_low"
        since = row["since"] or row["since_known"] or inputs.day.window_end
        yield Alert(kind, row, since, _message(row, since), row["zone"], critical=True)


def _known_errors(inputs: Inputs, zones: pl.DataFrame) -> pl.DataFrame:
    """Return running counts of decisions and errors found, which stand in for a missing sample."""
    days = inputs.frame("daily_zones").join(zones.select(*_ZONE, "baseline_date"), on=_ZONE)
    in_record = (pl.col("day") >= pl.col("baseline_date")).fill_null(True)
    return days.filter(in_record, pl.col("decisions") > 0).with_columns(
        sampled_count=pl.col("decisions").cum_sum().over(_ZONE, order_by="day"),
        sampled_errors=pl.col("known_errors").cum_sum().over(_ZONE, order_by="day"),
    )


def _daily_excess(counts: pl.DataFrame, zones: pl.DataFrame) -> pl.DataFrame:
    """Return the running counts of these zones, each with its `z`."""
    days = counts.join(zones.select(*_ZONE, "tolerance", "verdict_worth"), on=_ZONE).with_columns(
        test_size=pl.col("sampled_count") * pl.col("verdict_worth"),
        error_rate=pl.col("sampled_errors") / pl.col("sampled_count"),
    )
    return _with_z(days)


def _with_z(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `z`: by how many standard errors the error rate passes the tolerance, by an exact test.

    It is negative only for a rate within the tolerance, since nothing else ends a run.
    """
    size, rate, tolerance = rows.select("test_size", "error_rate", "tolerance").to_numpy().T
    z = -ndtri(binomial_tail(size, rate, tolerance)).clip(max=0)
    z[rate <= tolerance] = -1
    return rows.with_columns(z=z)


def _message(row: Row, since: date) -> str:
    """Return the alert's message for one zone that is over its tolerance."""
    decisions = counted(row["decisions"], "decision")
    wrong, _ = apart(row["error_rate"], row["tolerance"])
    excess = f"{wrong} of the time, where {exact_rate(row['tolerance'])} is tolerated."
    dated = row["first_day"] and not row["partly_derived"]
    when = f" That first showed on {since}." if dated else ""
    if row["is_lower_bound"]:
        return (
            f"{row['zone']} is wrong at least {excess} Errors have been reported in "
            f"{row['known_errors']:,} of its {decisions}.{when}"
        )
    errors = row["error_rate"] * row["decisions"]
    return (
        f"{row['zone']} is wrong {excess} About {errors:,.0f} of its {decisions} were wrong.{when}"
    )
