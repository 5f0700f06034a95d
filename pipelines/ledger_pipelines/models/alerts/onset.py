"""Dates a finding on the whole window, by replaying a plain version of its test day by day."""

import polars as pl

from ledger_pipelines.models.inputs import GROUP, Inputs

_SUMS = pl.col("sampled_count", "sampled_errors", "claimed_errors", "claimed_variance")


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
