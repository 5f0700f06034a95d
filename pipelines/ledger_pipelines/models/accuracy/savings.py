"""The reviews saved and the errors that escaped in return, for each group and for the fleet."""

from datetime import date
from typing import Any

import numpy as np
import polars as pl

from confidence_ledger.zones import Zone, rejecting_zones
from ledger_calibration.evidence.tallies import count_interval
from ledger_pipelines.models.accuracy.estimates import error_rates
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.queries import stored_query

SPEC = '''
description = """One row per group: the decisions that went ahead before any person saw them, and how many
of them were wrong. The command `savings` builds it for any dates."""
inputs = ["weighted_decisions", "group_names", "groups", "group_items", "verdict_sources"]
key = ["agent_id", "task_type"]
keep = "history"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
decisions = ["count", "Decisions that are neither abstentions nor annulled: the sum of those that went ahead, were reviewed, wait, were rejected or are unplaced."]
went_ahead = ["count", "Decisions that went ahead before any person saw them."]
reviewed_count = ["count", "Decisions that a person reviewed as drawn or queued."]
waiting_count = ["count", "Decisions that still wait for a person."]
rejected_count = ["count", "Decisions that were rejected, with no person's verdict."]
unplaced_count = ["count", "Decisions with no draw and no person's verdict, in a zone that the config does not list."]
derived_count = ["count", "Decisions that went ahead with neither zone nor draw, and were placed by the config's floors."]
reviews_saved = ["count", "Decisions that went ahead and still have no person's verdict."]
unreviewed_share = ["fraction", "The share of the decisions that went ahead and still have no person's verdict."]
last_week_share = ["fraction", "`unreviewed_share` among the decisions of the group's last seven days that logged a zone or a draw. Null if none did."]
errors_caught = ["count", "Reviewed decisions that were found wrong."]
errors_reported = ["count", "Decisions that went ahead and are known to be wrong: from a complaint, a monitor's report or an exact verifier."]
errors_escaped = ["number", "About how many of `went_ahead` were wrong, the reported ones included. Null when no verdict speaks for them."]
errors_escaped_low = ["count", "The lower end of the 95% interval of `errors_escaped`."]
errors_escaped_high = ["count", "The upper end of the 95% interval of `errors_escaped`, at which all of `unknown_count` are wrong."]
graded_count = ["count", "The sampled verdicts behind the estimate."]
unknown_count = ["count", "Decisions that went ahead and that no believed verdict speaks for: unsampled, unwatched, or left to an unchecked judge."]
unchecked_judge_count = ["count", "Decisions among `unknown_count` that the estimate takes on an unchecked judge's word."]
assumed_random_count = ["count", "Decisions that went ahead and are estimated from a sample that nothing shows to be random."]
cost_per_review = ["number", "The config's `review` cost for the group; null if it sets none."]
cost_per_error = ["number", "The config's `missed_error` cost for the group; null if it sets none."]
review_cost_saved = ["number", "What the saved reviews would have cost."]
escaped_cost = ["number", "What the escaped errors cost."]
escaped_cost_low = ["number", "The lower end of the 95% interval of `escaped_cost`."]
escaped_cost_high = ["number", "The upper end of the 95% interval of `escaped_cost`."]
net_saving = ["number", "`review_cost_saved` less `escaped_cost`."]
net_saving_low = ["number", "The lower end of the 95% interval of `net_saving`."]
net_saving_high = ["number", "The upper end of the 95% interval of `net_saving`."]
errors_sampled = ["number", "The part of `errors_escaped` that a sample gives. It is kept so that the intervals of groups can be added up."]
sampled_variance = ["number", "The variance of the true count around `errors_sampled`."]
errors_per_verdict = ["number", "The most that one more wrong verdict would add to `errors_sampled`."]
errors_unsampled = ["count", "The reported errors outside `errors_sampled`."]
errors_possible = ["count", "Decisions that went ahead and are not known to be right."]
'''


COUNTS = (
    *("decisions", "went_ahead", "reviewed_count", "waiting_count", "rejected_count"),
    *("unplaced_count", "derived_count", "reviews_saved", "errors_caught", "errors_reported"),
    *("graded_count", "unknown_count", "unchecked_judge_count", "assumed_random_count"),
)
_ENDS = ("", "_low", "_high")
_ADDING = ("errors_reported", "errors_possible", "errors_unsampled", "unknown_count")


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each group's savings over the window, or over the day's `period` if it has one."""
    zones = [Zone(z.name, z.floor, z.review_rate, z.tolerance) for z in inputs.config.zones]
    first_day, last_day = inputs.day.period or (date.min, date.max)
    settings = _settings(inputs)
    fates = inputs.query(
        stored_query("decision_fates"),
        settings=settings,
        first_day=first_day,
        last_day=last_day,
        listed_zones=[zone.name for zone in zones],
        acting_zones=[zone.name for zone in zones if zone.tolerance is not None],
        rejecting_zones=list(rejecting_zones(zones)),
    )
    groups = inputs.query(
        stored_query("savings"),
        decision_fates=fates,
        error_rates=error_rates(fates),
        settings=settings,
    )
    return with_totals(groups.cast({pl.Decimal: pl.Int64}))


def _settings(inputs: Inputs) -> pl.DataFrame:
    """Return each group's costs, and whether its reviews have a budget."""
    groups, config = inputs.frame("group_names"), inputs.config
    names = groups.select(GROUP).rows()
    costs = [config.costs_of(*group) for group in names]
    budgets = [config.group_setting("reviews_per_day", *group) for group in names]
    return groups.with_columns(
        cost_per_review=pl.Series([each.review for each in costs], dtype=pl.Float64),
        cost_per_error=pl.Series([each.missed_error for each in costs], dtype=pl.Float64),
        budgeted=pl.Series(budgets, dtype=pl.Float64).is_not_null(),
    )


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
