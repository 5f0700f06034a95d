"""The alerts on zones: one errs more than it may, has lost its certificate, or is open without one."""

from collections.abc import Iterator
from datetime import date

import polars as pl
from scipy.special import ndtri

from ledger_calibration.assessment.claims import binomial_tail
from ledger_pipelines.models.finding import Alert
from ledger_pipelines.models.inputs import GROUP, Inputs, Row
from ledger_pipelines.models.policy.remedies import CHANGES
from ledger_pipelines.models.policy.rulings import BLOCKED, TOO_MANY_ERRORS
from ledger_pipelines.queries import stored_query
from ledger_pipelines.text import apart, counted, exact_rate, floor_text

INPUTS = ("review_strata", "estimates", "daily_zones", "groups", "zone_thresholds")

_ZONE = [*GROUP, "zone"]
#: The nights over which a zone's level is shared out count as about this many separate looks.
_LOOKS = 3


#: The blocks that close a zone from one day to the next, and whether each is critical in a waived one.
_EVENTS = {
    "recent_errors": (True, "Its latest verdicts are over the tolerance."),
    "rising_errors": (True, "Its errors are rising."),
    "reported_errors": (True, "The errors that were reported are over the tolerance."),
    "inflated_scores": (True, "Its scores have risen beyond what the verdicts cover."),
    "harder_work": (False, "Its work has become harder."),
    "reviews_stopped": (False, "Its reviews have stopped."),
}
#: A zone with one of these blocks may never have been open.
_STANDING = {"unchecked_judge", "sample_unknown"}


#: A finding on the whole window is dated by replaying a plain test on these sums, day by day.
_SUMS = pl.col("sampled_count", "sampled_errors", "claimed_errors", "claimed_variance")


def check(inputs: Inputs) -> Iterator[Alert]:
    """Yield the alerts on zones that err too often, and on those with no certificate."""
    yield from _uncertified(inputs)
    yield from _over_tolerance(inputs)


def _over_tolerance(inputs: Inputs) -> Iterator[Alert]:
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
    sampled = _daily_excess(trailing_sample(inputs, pure.select(_ZONE)), pure)
    zones = (
        _with_z(zones)
        .join(sampled.group_by(_ZONE).agg(shown_on=run_start(shown, 0)), _ZONE, "left")
        .filter((pl.col("z") >= shown) | pl.col("shown_on").is_not_null())
        .join(showing_since(sampled, _ZONE), _ZONE, "left")
    )
    known = _daily_excess(_known_errors(inputs, zones.filter(pl.col("since").is_null())), pure)
    zones = zones.join(showing_since(known, _ZONE), _ZONE, "left", suffix="_known")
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


def _uncertified(inputs: Inputs) -> Iterator[Alert]:
    """Yield the alerts on zones with no certified floor, which close unless that is waived."""
    zones = inputs.frame("zone_thresholds").filter(pl.col("certified_floor").is_null())
    rule = _waived if inputs.config.scorer.waive_certification else _closed
    for row in zones.to_dicts():
        yield from rule(row, inputs)


def _closed(row: Row, inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert if decisions show that the zone was open, or an event closed it."""
    blocks, loaded = set(row["blocked_by"]), row["profile_version"] is not None
    by_event = row["reason"] == BLOCKED and blocks & _EVENTS.keys() and not blocks & _STANDING
    if not (by_event or (loaded and row["current_floor"] is not None)):
        return
    why = f"No floor is still shown to keep its tolerance: {row['reason']}."
    state = "has no certificate, but the agent loads no profile that would close it"
    if loaded:
        state = "is closed, and its work goes to review"
    message = f"{row['zone']} {state}. {row['remedy'] or why}"
    since, critical = row["blocked_since"] or inputs.as_of, not blocks.isdisjoint(CHANGES)
    yield Alert("floor_closed", row, since, message, row["zone"], critical)


def _waived(row: Row, inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert if the zone is open by the waiver alone, against the evidence."""
    floor = next(zone.floor for zone in inputs.config.zones if zone.name == row["zone"])
    # The scorer holds all the work of a group that has not earned trust, waiver or not.
    if row["trust_basis"] == "EARNED" and (found := list(_objections(row, floor))):
        critical, sentences = zip(*found, strict=True)
        message = (
            f"{row['zone']} is open from {floor_text(floor)} only because certification is waived. "
            f"{' '.join(sentences)} Remove `waive_certification` from [scorer], and the next run closes it."
        )
        since = row["blocked_since"] or inputs.as_of
        yield Alert("waived_zone", row, since, message, row["zone"], any(critical))


def _objections(row: Row, floor: float) -> Iterator[tuple[bool, str]]:
    """Yield what speaks against opening a zone at its configured floor, and whether it is critical."""
    tolerance, of_all = row["tolerance"], row["tolerance_of"] == "all"
    share = (row["current_share"] or 0) if of_all else 1
    wrong, at_least = ((row[f"current_error_{end}"] or 0) * share for end in ("rate", "low"))
    if row["current_floor"] == floor and wrong > tolerance:
        yield (
            at_least > tolerance,
            f"By {counted(row['current_graded_count'], 'verdict')}, it lets errors through in "
            f"{apart(wrong, tolerance)[0]} of {'all' if of_all else 'its'} decisions, "
            f"where {exact_rate(tolerance)} is tolerated.",
        )
    elif row["current_floor"] != floor and row["reason"] == TOO_MANY_ERRORS:
        # The profile in force has another floor, so the table has no figure for this one.
        yield (
            True,
            f"At every floor it errs too often for its tolerance of {exact_rate(tolerance)}.",
        )
    yield from (_EVENTS[block] for block in row["blocked_by"] if block in _EVENTS)


def trailing_sample(inputs: Inputs, wanted: pl.DataFrame) -> pl.DataFrame:
    """Return the sampled verdicts that had come in the window that ended on each day.

    `wanted` names zones, or else groups. A group has rows for each zone, and with a null zone for all.
    """
    days = inputs.frame("daily_zones").drop_nulls("sampled_count")
    days = days.join(wanted, on=wanted.columns, how="semi")
    if "zone" not in wanted.columns:
        days = pl.concat([days, days.group_by(*GROUP, "day").agg(_SUMS.sum())], how="diagonal")
    period = f"{inputs.config.window_days or 100_000}d"
    return (
        days.sort("day").rolling("day", period=period, group_by=[*GROUP, "zone"]).agg(_SUMS.sum())
    )


def run_start(shows: float, fades: float) -> pl.Expr:
    """Return the day on which the column `z` reached `shows`, never again to fall under `fades`."""
    z, day = pl.col("z"), pl.col("day")
    return day.filter(z >= shows, (day > day.filter(z < fades).max()).fill_null(True)).min()


def showing_since(days: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    """Return for each `key` the day `since` which the z-score `z` has shown in any of its zones.

    Chance alone keeps faint runs going for weeks, so they date only what has no clear run.
    """
    runs = days.group_by({*key, "zone"}).agg(clear=run_start(3, 2), faint=run_start(1.5, 0.5))
    return runs.group_by(key).agg(since=pl.coalesce(pl.min("clear"), pl.min("faint")))
