"""`zone_error_rate` and `floor_too_low`: an automated zone is shown to err more than it may."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri

from ledger_calibration.arrays.segments import Floats
from ledger_calibration.assessment.discoveries import excess_error_p_values
from ledger_pipelines.models.alerts import onset
from ledger_pipelines.models.alerts.alert import Alert
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.text import apart, counted

INPUTS = ("zone_evidence", "daily_zones", "groups", "zone_thresholds", *onset.INPUTS)

_ZONE = [*GROUP, "zone"]
#: The nights over which a zone's level is shared out count as about this many separate looks.
_LOOKS = 3


def check(inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert for each zone that is wrong more often than its tolerance allows.

    Once that has shown, the alert stays for as long as the zone's error rate is over it. A zone that
    is certified has left those errors behind, unless its agent still applies a lower floor.
    """
    zones = _tested(inputs)
    level = inputs.config.alerts.false_discovery_rate / (_LOOKS * max(zones.height, 1))
    zones = zones.filter(pl.max_horizontal("error_rate", "known_rate") > pl.col("tolerance"))
    floors = inputs.frame(
        "zone_thresholds", *_ZONE, "certified_floor", "current_floor", "profile_version"
    )
    is_open = pl.col("certified_floor").is_not_null()
    by_hand = pl.col("profile_version").is_null() & (
        pl.col("current_floor") < pl.col("certified_floor")
    )
    zones = zones.join(floors, on=_ZONE, how="left", maintain_order="left").filter(
        ~is_open | by_hand
    )
    if zones.is_empty():
        return
    # The daily counts do not tell logged work from derived, so they speak only for pure zones.
    sampled = onset.trailing_counts(inputs, zones.filter(~pl.col("partly_derived")).select(_ZONE))
    unmended = onset.run_since(_with_excess(sampled, zones), _ZONE, -float(ndtri(level)), 0.0)
    zones = zones.join(unmended, on=_ZONE, how="left")
    zones = zones.filter((pl.col("p_value") <= level) | pl.col("since").is_not_null()).drop("since")
    for counts, column in (
        (sampled, "sampled_since"),
        (_known_errors(inputs, zones), "known_since"),
    ):
        zones = zones.join(
            onset.showing_since(_with_excess(counts, zones), pl.col("z"), _ZONE).rename(
                {"since": column}
            ),
            on=_ZONE,
            how="left",
        )
    since = pl.coalesce("sampled_since", "known_since", pl.lit(inputs.day.window_end))
    zones = zones.join(inputs.frame("groups", *GROUP, "first_day"), on=GROUP)
    for row in zones.with_columns(since=since).iter_rows(named=True):
        yield Alert(
            kind="zone_error_rate" if row["certified_floor"] is None else "floor_too_low",
            agent_id=row["agent_id"],
            task_type=row["task_type"],
            subject=row["zone"],
            severity="critical",
            first_raised_on=row["since"],
            message=_message(row),
        )


def _tested(inputs: Inputs) -> pl.DataFrame:
    """Return each zone's p-value against its tolerance, by its sample or by the errors found."""
    known_rate = pl.col("known_errors") / pl.col("decisions")
    zones = (
        inputs.frame("zone_evidence")
        .filter((pl.col("graded_count") > 0) | (pl.col("known_errors") > 0))
        .with_columns(
            known_rate=known_rate, bounded=known_rate > pl.col("error_rate").fill_null(0) + 1e-9
        )
    )

    def p_values(count: str, error_rate: str) -> Floats:
        columns = zones.select(count, error_rate, "tolerance").cast(pl.Float64).fill_null(0)
        return excess_error_p_values(*(column.to_numpy() for column in columns))

    p_value = np.where(
        zones["bounded"].to_numpy(),
        p_values("decisions", "known_rate"),
        p_values("effective_count", "error_rate"),
    )
    return zones.with_columns(p_value=p_value)


def _known_errors(inputs: Inputs, zones: pl.DataFrame) -> pl.DataFrame:
    """Return running counts of decisions and errors found, for zones that nobody samples."""
    return (
        inputs.frame("daily_zones", *_ZONE, "day", "decisions", "known_errors")
        .join(zones.filter(~pl.col("partly_derived")), on=_ZONE, how="semi")
        .join(inputs.frame("groups", *GROUP, "baseline_date"), on=GROUP)
        .filter((pl.col("day") >= pl.col("baseline_date")).fill_null(True))
        .sort(*_ZONE, "day")
        .with_columns(
            count=pl.col("decisions").cum_sum().over(_ZONE),
            errors=pl.col("known_errors").cum_sum().over(_ZONE),
        )
    )


def _with_excess(counts: pl.DataFrame, zones: pl.DataFrame) -> pl.DataFrame:
    """Return running counts with `z`: by how many standard errors they pass the tolerance."""
    worth = (pl.col("effective_count") / pl.col("graded_count")).fill_nan(1).fill_null(1).clip(0, 1)
    counts = counts.join(
        zones.select(*_ZONE, "tolerance", worth=worth), on=_ZONE, maintain_order="left"
    )
    tolerance, size = pl.col("tolerance"), pl.col("count") * pl.col("worth")
    rate = pl.col("errors") / pl.col("count")

    def standard_errors(counts: pl.Series) -> pl.Series:
        return pl.Series(-ndtri(excess_error_p_values(*counts.struct.unnest().to_numpy().T)))

    exact = pl.struct(size.alias("size"), rate.fill_nan(0), tolerance).map_batches(
        standard_errors, pl.Float64
    )
    # Only a rate within the tolerance ends a run.
    return counts.with_columns(z=pl.when(rate > tolerance).then(exact.clip(0)).otherwise(-1.0))


def _message(row: dict[str, Any]) -> str:
    """Return the alert's message for one zone that is over its tolerance."""
    decisions = counted(row["decisions"], "decision")
    wrong, _ = apart(row["known_rate" if row["bounded"] else "error_rate"], row["tolerance"])
    excess = f"of the time, where {row['tolerance'] * 100:g}% is tolerated."
    since = (
        f" That first showed on {row['since']}."
        if row["first_day"] and not row["partly_derived"]
        else ""
    )
    if row["bounded"]:
        return (
            f"{row['zone']} is wrong at least {wrong} {excess} Errors have been reported in "
            f"{row['known_errors']:,} of its {decisions}.{since}"
        )
    return (
        f"{row['zone']} is wrong {wrong} {excess} About "
        f"{row['error_rate'] * row['decisions']:,.0f} of its {decisions} were wrong.{since}"
    )
