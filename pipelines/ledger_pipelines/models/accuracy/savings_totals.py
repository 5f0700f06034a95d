"""Turns counts of `savings` into intervals and money, for each group and for the fleet."""

from typing import Any

import numpy as np
import polars as pl

from ledger_calibration.evidence.tallies import count_interval
from ledger_pipelines.models.inputs import GROUP

COUNTS = (
    *("decisions", "went_ahead", "reviewed_count", "waiting_count", "rejected_count"),
    *("unplaced_count", "derived_count", "reviews_saved", "errors_caught", "errors_reported"),
    *("graded_count", "unknown_count", "unchecked_judge_count", "assumed_random_count"),
)
_ENDS = ("", "_low", "_high")
_ADDING = ("errors_reported", "errors_possible", "errors_unsampled", "unknown_count")


def with_totals(groups: pl.DataFrame) -> pl.DataFrame:
    """Return each group's counts with their interval, their share and their money."""
    worth = pl.col("reviews_saved") * pl.col("cost_per_review")
    cost = {end: pl.col(f"errors_escaped{end}") * pl.col("cost_per_error") for end in _ENDS}
    return _with_interval(groups).with_columns(
        *(cost[end].alias(f"escaped_cost{end}") for end in _ENDS),
        unreviewed_share=pl.col("reviews_saved") / pl.col("decisions"),
        review_cost_saved=worth,
        net_saving=worth - cost[""],
        net_saving_low=worth - cost["_high"],
        net_saving_high=worth - cost["_low"],
    )


def fleet_savings(savings: pl.DataFrame) -> dict[str, Any]:
    """Return the table `savings` summed over its groups.

    Sampling errors are independent, and what no sample covers adds in full. Each amount of money
    is over the groups that have the costs for it.
    """
    total: dict[str, Any] = savings.select(COUNTS).sum().row(0, named=True)
    priced = savings.drop_nulls(["cost_per_review", "cost_per_error"])
    errors, low, high = _summed(savings, pl.lit(1.0))
    error_priced = savings.drop_nulls("cost_per_error")
    cost = _summed(error_priced, pl.col("cost_per_error")) if error_priced.height else [None] * 3
    net: list[float | None] = [None] * 3
    if priced.height:
        worth = float(priced["review_cost_saved"].sum())
        middle, least, most = _summed(priced, pl.col("cost_per_error"))
        net = [None if each is None else worth - each for each in (middle, most, least)]
    saved = savings["review_cost_saved"].drop_nulls()
    unestimated = savings.filter(pl.col("errors_escaped").is_null())
    return total | {
        "unreviewed_share": total["reviews_saved"] / total["decisions"]
        if total["decisions"]
        else None,
        "errors_escaped": errors,
        "errors_escaped_low": int(low),
        "errors_escaped_high": int(high),
        "unestimated_count": unestimated["went_ahead"].sum(),
        "review_cost_saved": saved.sum() if len(saved) else None,
        **{f"escaped_cost{end}": each for end, each in zip(_ENDS, cost, strict=True)},
        **{f"net_saving{end}": each for end, each in zip(_ENDS, net, strict=True)},
        "groups_without_costs": savings.join(priced, on=GROUP, how="anti", maintain_order="left")
        .select(GROUP)
        .to_dicts(),
    }


def _summed(groups: pl.DataFrame, price: pl.Expr) -> tuple[float | None, float, float]:
    """Return the escaped errors of all these groups at a price each, and their interval."""
    escaped = pl.col("errors_escaped")
    # In units of the dearest error, a single price gives the same whole numbers as no price.
    unit = groups.select(price.max()).item() or 1.0
    price = price / unit
    total = groups.select(
        *((pl.col(name) * price).sum() for name in (*_ADDING, "errors_sampled")),
        sampled_variance=(pl.col("sampled_variance") * price**2).sum(),
        errors_per_verdict=(pl.col("errors_per_verdict") * price).max(),
        errors_escaped=(escaped.fill_null(pl.col("errors_reported")) * price).sum(),
    )
    ends = _with_interval(total).select(f"errors_escaped{end}" for end in _ENDS)
    errors, low, high = (unit * each for each in ends.row(0))
    active = groups.filter(pl.col("went_ahead") > 0)["errors_escaped"]
    return None if 0 < len(active) == active.null_count() else errors, low, high


def _with_interval(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the rows with the interval of `errors_escaped`, in whole errors."""
    sampled = rows.select("errors_sampled", "sampled_variance", "errors_per_verdict")
    low, high = count_interval(*np.nan_to_num(sampled.cast(pl.Float64).to_numpy().T))
    certain, escaped = pl.col("errors_unsampled"), pl.col("errors_escaped")
    least = pl.min_horizontal(certain + pl.Series(low), escaped).round(6).floor()
    most = pl.max_horizontal(certain + pl.Series(high) + pl.col("unknown_count"), escaped)
    return rows.with_columns(
        errors_escaped_low=pl.max_horizontal(least, "errors_reported"),
        errors_escaped_high=pl.min_horizontal(most.round(6).ceil(), "errors_possible"),
    )
