"""Dates a finding on the whole window, by replaying a plain version of its test day by day."""

import numpy as np
import polars as pl

from ledger_pipelines.tables.drift_cells import blocks, unpack
from ledger_pipelines.tables.inputs import GROUP, Inputs

INPUTS = ("drift_counts",)

# A run of days starts at the first number of standard errors, and lasts until they fall under the
# second. Chance alone keeps faint runs going for weeks, so they date only what has no clear run.
_CLEAR = (3.0, 2.0)
_FAINT = (1.5, 0.5)
_SUMS = ["count", "errors", "claimed_errors", "variance"]


def trailing_counts(inputs: Inputs, groups: pl.DataFrame) -> pl.DataFrame:
    """What had come in over the window ending on each day, per zone; a null zone is all of them."""
    counts = inputs.frame("drift_counts", *GROUP, "zone", "decided_on", "mean_score", "cells")
    counts = counts.join(groups, on=GROUP, how="semi", maintain_order="left")
    by_zone = pl.concat(map(_arrivals, blocks(counts)))
    whole = by_zone.group_by(*GROUP, "day").agg(pl.col(_SUMS).sum())
    window = f"{inputs.config.window_days or 10**6}d"
    return (
        pl.concat([by_zone, whole], how="diagonal")
        .sort("day")
        .with_columns(pl.col(_SUMS).rolling_sum_by("day", window).over(*GROUP, "zone"))
        .with_columns(pl.col("claimed_errors", "variance") / 1e6)
    )


def _arrivals(counts: pl.DataFrame) -> pl.DataFrame:
    """What came in, per group, zone and day."""
    cells = unpack(counts, stream=pl.int_range(pl.len()))
    rows = counts.with_row_index().select(
        *GROUP, "zone", series=pl.col("index").first().over(*GROUP, "zone")
    )
    # Whole millionths add up to the same in any order.
    score = np.round(counts["mean_score"].to_numpy().clip(0.001, 0.999) * 1e6)[cells.stream]
    sums = (
        pl.DataFrame(
            {
                "series": rows["series"].to_numpy()[cells.stream],
                "day": cells.decided_on + cells.lag_days,
                "count": cells.count,
                "errors": cells.errors,
                "claimed_errors": cells.count * (1e6 - score),
                "variance": cells.count * np.round(score * (1 - score / 1e6)),
            }
        )
        .group_by("series", "day")
        .sum()
    )
    named = rows.drop("series")[sums["series"]].hstack(sums.drop("series"))
    return named.with_columns(pl.col("day").cast(pl.Date))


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
