"""The little that samples need of each decision, so that the row stages can be dropped."""

import polars as pl

from ledger_pipelines.models.inputs import Inputs

SPEC = """
description = "One row per decision of a group's record in the window: its weight, its verdict, and a hash that deals folds."
inputs = ["weighted_decisions", "decisions"]
keep = "internal"
by_shard = true
row_level = true
"""


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the record's decisions, with `correct` null for those that are not labelled."""
    rows = inputs.frame("weighted_decisions")
    lot = inputs.frame("decisions")["lot"][rows["row"]]
    kept = rows.select(
        *("row", "group", "weight", "settled", "item"),
        correct=pl.when("labelled").then("sample_correct"),
        shuffle=pl.lit(lot & 0xFFFFFFFF).cast(pl.UInt32),
    ).filter(rows["in_record"])
    if kept["item"].null_count() == kept.height:
        return kept
    # An item's decisions stay in one fold.
    together = pl.when(pl.col("item").is_not_null()).then(pl.min("shuffle").over("item"))
    return kept.with_columns(shuffle=pl.coalesce(together, "shuffle"))


def with_scores(inputs: Inputs, rows: pl.DataFrame) -> pl.DataFrame:
    """Return some of this table's rows with their logged scores."""
    logged = inputs.frame("decisions", "score", "score_rank", "turn", "claimed")[rows["row"]]
    wrong = ~pl.col("correct").fill_null(True)
    return rows.with_columns(wrong=wrong).drop("row", "correct").hstack(logged)
