"""Sorts the window's decisions into strata, within which being graded is taken to be chance."""

from datetime import timedelta

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Bools, starts_of
from ledger_calibration.evidence.coverage import stretches, unwatched_days
from ledger_calibration.evidence.tallies import FAILED, PASSED, UNJUDGED
from ledger_pipelines.models.cells import Cells
from ledger_pipelines.models.daily.daily_accuracy import dated_day
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.verdicts.decision_verdicts import samplers
from ledger_pipelines.models.verdicts.verdict_sources import is_young, machine_verdict

EVIDENCE = pl.Enum(
    [
        *("careless_reviewer", "downstream", "errors_only", "hand_picked", "human"),
        *("judge_only", "monitor", "other_judge", "pending", "void"),
    ]
)
#: A stratum has these in common, and lies in one stretch of scores.
CONDITIONS = ("group", "zone", "review_band", "in_record", "unwatched", "repeats_answer", "judged")
SAMPLED = pl.col("evidence").is_in(["human", "downstream", "monitor"])
GRADED = SAMPLED | (pl.col("evidence") == "hand_picked")
SET_ASIDE = pl.col("evidence") == "careless_reviewer"
#: Where labels come from sheets, work since the last one is not missed for this long.
_BETWEEN_SHEETS = timedelta(days=7)


def classified(rows: pl.DataFrame, inputs: Inputs) -> pl.DataFrame:
    """Return the rows with their conditions, their kind of evidence, and whether they count yet."""
    day, group, status = inputs.day, rows["group"], pl.col("status")
    since = inputs.by_number("drift_status", "record_since").to_series()[group]
    sources = inputs.by_number("verdict_sources", "corrects_judge", "people_lag_hours", "rests_on")
    corrected = sources["corrects_judge"].fill_null(False)[group]
    lags = inputs.by_number("resolution_lag", "maturity_hours").hstack(
        sources.select("people_lag_hours")
    )
    machine = pl.when(corrected).then(
        machine_verdict(inputs, rows) if corrected.any() else pl.lit(None, pl.Boolean)
    )
    awaits_person = corrected & ~pl.col("by_person") & pl.col("review_drawn").fill_null(True)
    days = Cells(rows, "group", dated_day())
    resolved_day = pl.Series(
        (days.count((status == "pending") | awaits_person) == 0).take(days.index)
    )
    # One of the two verdicts may come early, so a claim counts only once it is due.
    due = (pl.col("due_at") < day.due_until).fill_null(True)
    # A sheet's verdicts come when somebody gets to them, and so do not favour either verdict.
    at_once = pl.col("by_sheet") & (sources["rests_on"] == "people").fill_null(False)[group]
    known_at = pl.when(corrected).then("resolved_at").when("sample_timed").then("sample_known_at")
    # Review rates within about 19% of each other share a stratum, or a rate that varies smoothly
    # would leave each decision alone in its own.
    band = (4 * pl.col("review_probability").log(2)).round().clip(lower_bound=-9999)
    rows = rows.with_columns(
        review_band=band.cast(pl.Int16),
        in_record=(pl.col("day") >= since).fill_null(True) & pl.col("recorded_version"),
        judged=pl.when(machine)
        .then(PASSED)
        .when(~machine)
        .then(FAILED)
        .otherwise(UNJUDGED)
        .cast(pl.Int8),
        evidence=_evidence(samplers(inputs, rows), corrected, inputs),
        mature=(status != "void")
        & due
        & (resolved_day | at_once | ~is_young(inputs, rows, lags.max_horizontal())),
        settled=(known_at <= day.settled_until).fill_null(True) & (status == "graded"),
    )
    waits = pl.col("after_sheet")
    if rows["after_sheet"].any():
        unlabelled = Cells(rows, "group", dated_day())
        waits &= ~pl.col("undated") & pl.Series(
            (unlabelled.count(SAMPLED) == 0).take(unlabelled.index)
        )
        recent = pl.col("decided_at") >= day.cutoff - _BETWEEN_SHEETS
        rows = rows.with_columns(pl.col("mature") & ~(waits & recent))
    unlogged = waits & pl.col("mature") & pl.col("review_drawn").is_null()
    return rows.with_columns(unwatched=unlogged | pl.Series(_unwatched(rows, inputs)))


def with_stretches(counts: pl.DataFrame) -> pl.DataFrame:
    """Return counts by conditions and `score_band`, each with the first band of its `stretch`."""
    conditions, band = Cells(counts, *CONDITIONS), counts["score_band"].to_numpy()
    slot, size = 20 * conditions.index + band, 20 * conditions.keys.height
    mature = pl.col("mature_count")
    sums = counts.select(decisions=mature * ~SET_ASIDE, labels=mature * SAMPLED)
    first = stretches(
        *(
            np.bincount(slot, each.to_numpy(), size).reshape(-1, 20).astype(np.float64)
            for each in sums
        )
    )
    return counts.with_columns(stretch=first.ravel().take(slot))


def _evidence(sampler: pl.Series, corrected: pl.Series, inputs: Inputs) -> pl.Expr:
    """Return the kind of evidence that each decision gives."""
    errors_only = pl.col("verifier").is_in(inputs.config.verifiers.errors_only or ())
    kinds = {
        "pending": pl.col("status") == "pending",
        "void": pl.col("status") == "void",
        "human": pl.when(corrected)
        .then(pl.col("by_person") & ~pl.col("hand_picked"))
        .otherwise(sampler == "human"),
        **{name: pl.lit(~corrected & (sampler == name)) for name in ("downstream", "monitor")},
        "hand_picked": pl.col("hand_picked"),
        "careless_reviewer": pl.col("set_aside"),
        "judge_only": pl.lit(corrected & sampler.is_not_null()),
        "errors_only": pl.col("sampled_by").is_not_null() | errors_only,
    }
    first = (pl.when(test).then(pl.lit(kind, EVIDENCE)) for kind, test in kinds.items())
    return pl.coalesce(*first, pl.lit("other_judge", EVIDENCE))


def _unwatched(rows: pl.DataFrame, inputs: Inputs) -> Bools:
    """Return which decisions lie on unwatched days.

    Each zone is followed apart, since a team may keep up its queue and drop its spot checks. So is
    the whole group, where a thin zone's gap shows sooner.
    """
    counted = pl.col("mature") & ~pl.col("undated") & ~SET_ASIDE
    cells = Cells(rows, "group", "zone", "day")
    # A zone that the config does not have takes a last column, in which all is reviewed.
    places = {zone.name: place for place, zone in enumerate(inputs.config.zones)}
    place = (
        cells.keys["zone"].cast(pl.String).replace_strict(places, default=-1, return_dtype=pl.Int64)
    )
    rates = np.pad(inputs.zone_setting("review_rate"), ((0, 0), (0, 1)), constant_values=1)
    usual = rates[cells.keys["group"].to_numpy(), place.to_numpy()]
    logged = pl.coalesce(pl.col("review_drawn").cast(pl.Float64), "review_probability")
    has_rate = (
        rows["review_drawn"].is_not_null().any() or rows["review_probability"].is_not_null().any()
    )
    promised = cells.count(counted & logged.is_null() if has_rate else counted) * usual
    if has_rate:
        promised += cells.exact_sum(pl.when(counted).then(logged))
    # Where people grade whole items, an item is one chance of a label and not many.
    size = (
        inputs.by_number("group_items", "mean_item_size")
        .to_series()
        .fill_null(1)[cells.keys["group"]]
    )
    days = cells.keys.with_columns(
        promised=promised / size, labels=cells.count(counted & SAMPLED) / size
    )
    found = np.zeros(days.height, dtype=np.bool_)
    active = np.flatnonzero(promised)
    for keys in (["group", "zone"], ["group"]):
        daily = Cells(days[active], *keys, "day")
        series = Cells(daily.keys, *keys)
        unwatched, _ = unwatched_days(
            starts_of(series.index, series.keys.height),
            daily.keys["day"].to_physical().to_numpy(),
            daily.sum("promised").round(6),
            daily.sum("labels").round(6),
        )
        found[active] |= unwatched[daily.index]
    dated = rows.select(pl.col("mature") & ~pl.col("undated")).to_series().to_numpy()
    on_those_days: Bools = found.take(cells.index) & dated
    return on_those_days
