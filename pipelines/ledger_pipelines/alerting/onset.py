"""Dates a finding on the whole window, by replaying a plain version of its test day by day."""

import polars as pl

from ledger_pipelines.tables.computed.drift_series import unpack_counts
from ledger_pipelines.tables.inputs import GROUP, Inputs

INPUTS = ("drift_counts",)

# A run of days starts at the first number of standard errors, and lasts until they fall under the
# second. Chance alone keeps faint runs going for weeks, so they date only what has no clear run.
_CLEAR = (3.0, 2.0)
_FAINT = (1.5, 0.5)


def trailing_counts(inputs: Inputs, groups: pl.DataFrame) -> pl.DataFrame:
    """Per group, zone and day with an outcome: what had come in over the window ending that day."""
    days = (
        inputs.scan("drift_counts")
        .join(groups.lazy(), on=GROUP, how="semi")
        .with_row_index("stream")
        .with_columns(group=0)
        .collect()
    )
    cells = unpack_counts(days)
    score = pl.col("mean_score").clip(0.001, 0.999)
    sums = ["count", "errors", "claimed_errors", "variance"]
    daily = (
        days.select(*GROUP, "zone", "mean_score")[cells.stream]
        .with_columns(day=cells.decided_on + cells.lag_days, count=cells.count, errors=cells.errors)
        .with_columns(
            pl.col("day").cast(pl.Date),
            claimed_errors=pl.col("count") * (1 - score),
            variance=pl.col("count") * score * (1 - score),
        )
    )
    # The null zone is the whole group.
    by_zone_and_whole = pl.concat([daily, daily.with_columns(zone=pl.lit(None, pl.String))])
    window = f"{inputs.config.window_days or 10**6}d"
    return (
        by_zone_and_whole.group_by(*GROUP, "zone", "day")
        .agg(pl.col(sums).sum())
        .sort("day")
        .with_columns(pl.col(sums).rolling_sum_by("day", window).over(*GROUP, "zone"))
    )


def showing_since(counts: pl.DataFrame, z: pl.Expr, key: list[str]) -> pl.DataFrame:
    """For each `key`, the `since` on which `z` began its present run, in any zone that has one."""

    def start(shows: float, fades: float) -> pl.Expr:
        fades_later = (pl.col("z") < fades).cum_sum(reverse=True).over(*GROUP, "zone") > 0
        return pl.when((pl.col("z") >= shows) & ~fades_later).then("day")

    return (
        counts.with_columns(z=z)
        .with_columns(clear=start(*_CLEAR), faint=start(*_FAINT))
        .group_by(key)
        .agg(since=pl.coalesce(pl.col("clear").min(), pl.col("faint").min()))
    )
