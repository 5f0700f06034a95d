"""How often an item that is approved as a whole, such as a document, holds an error."""

import polars as pl

from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.scoring.plans import read_plans

SPEC = """
description = "One row per group with items and a certified floor."
inputs = ["scored_decisions", "zone_thresholds", "scoring_plans", "group_names"]
key = ["agent_id", "task_type"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
approved_item_share = ["fraction", "The share of its items whose decisions all reach a certified floor."]
approved_item_error_rate = ["fraction", "The share of those with an error, going by the ones that are wholly graded."]
"""

#: Fewer wholly graded items than this give no rate.
_LEAST_ITEMS = 30


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each group's share of wholly approved items, and their error rate."""
    rows = inputs.frame("scored_decisions").drop_nulls("item")
    new = [key for key, plan in read_plans(inputs).items() if plan.changes_formula]
    lowest = inputs.frame("zone_thresholds").group_by(GROUP).agg(pl.min("certified_floor"))
    floor = inputs.numbered(lowest, "certified_floor").to_series()[rows["group"]]
    items = (
        rows.with_columns(approved=(pl.col("score") >= floor) & pl.col("outside_slices"))
        .filter(pl.col("shipped") == pl.col("group").is_in(inputs.numbers_of(new).tolist()))
        .filter(pl.col("approved").is_not_null())
        .group_by("group", "item")
        .agg(pl.all("approved"), pl.any("wrong"), pl.min("weight"))
    )
    weight = pl.col("weight") * pl.col("approved")
    groups = items.group_by("group").agg(
        approved_item_share=pl.mean("approved"),
        approved_item_error_rate=pl.when((weight > 0).sum() >= _LEAST_ITEMS).then(
            (weight.dot("wrong") / weight.sum()).round(9)
        ),
    )
    return inputs.named(groups)
