"""The spare columns that would be worth declaring as slices."""

import polars as pl

from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.slices.excess import excess, is_flagged, labels_of, slice_fields
from ledger_pipelines.models.slices.slice_errors import held_under
from ledger_pipelines.models.verdicts.group_items import SPARE
from ledger_pipelines.schema import KEY_NAME

SPEC = """
description = "One row per group in which a spare column explains many errors: the one that explains most."
inputs = ["weighted_decisions", "decisions", "group_names", "group_items", "slice_errors"]
key = ["agent_id", "task_type"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
spare_column = ["text", "Its name."]
value_count = ["count", "Its values that stand out."]
decision_share = ["fraction", "Their share of the decisions."]
error_share = ["fraction", "Their share of the errors."]
excess_errors = ["number", "The errors that they have beyond the others' at the same scores."]
"""

#: A column is worth naming when it explains this share of a group's errors.
_MANY = 0.1
#: Values that are wrong this often were probably written once the verdict was known.
_GIVES_AWAY = 0.97
#: A column's values need this many labels each, on average, to be tested.
_LEAST_LABELS = 10


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return for each group the spare column, if any, whose bad values hold many of its errors."""
    decisions, rows = inputs.frame("decisions"), inputs.frame("weighted_decisions")
    names = {name.removeprefix(SPARE) for name in decisions.columns if name.startswith(SPARE)}
    # An answer key is not known when the decision is made.
    names -= {"decided_at", "id", "item_id", *filter(KEY_NAME.fullmatch, names)}
    labels = labels_of(rows if names else rows.clear())
    labels = labels.filter(held_under(inputs, labels) == 0)
    declared = dict(slice_fields(inputs))
    tested = []
    for name in sorted(names):
        values = decisions[SPARE + name][labels["row"]]
        if name in declared:
            values = values.set(declared[name][labels["row"]].is_not_null(), None)
        if 0 < _LEAST_LABELS * values.drop_nulls().n_unique() <= values.count():
            tested.append(excess(inputs, labels, values).with_columns(spare_column=pl.lit(name)))
    if not tested:
        empty = dict.fromkeys(
            ["value_count", "decision_share", "error_share", "excess_errors"], pl.Float64
        )
        return inputs.named(
            pl.DataFrame(schema={"group": pl.UInt32, "spare_column": pl.String, **empty})
        )
    weight = pl.col("excess_errors") / (pl.col("error_rate") - pl.col("expected_error_rate"))
    totals = labels.group_by("group").agg(
        whole=pl.sum("weight"), all_errors=pl.col("weight").filter("wrong").sum()
    )
    hints = (
        pl.concat(tested)
        .filter(is_flagged())
        .group_by("group", "spare_column")
        .agg(
            pl.sum("excess_errors"),
            value_count=pl.len(),
            weight=weight.sum(),
            errors=(weight * pl.col("error_rate")).sum(),
        )
        .join(totals, on="group")
        .with_columns(
            decision_share=(pl.col("weight") / pl.col("whole")).round(6).clip(0, 1),
            error_share=(pl.col("errors") / pl.col("all_errors")).round(6).clip(0, 1),
            excess_errors=pl.col("excess_errors").round(6),
        )
        .filter(
            pl.col("excess_errors") >= _MANY * pl.col("all_errors"),
            pl.col("errors") < _GIVES_AWAY * pl.col("weight"),
        )
    )
    best = hints.sort("excess_errors", "spare_column").unique("group", keep="last")
    return inputs.named(best)
