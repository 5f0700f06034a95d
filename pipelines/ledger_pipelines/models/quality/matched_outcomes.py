"""The outcomes that have found their decision, for `data_quality`."""

import polars as pl

from ledger_pipelines.models.cells import Cells
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.verdicts.picking import in_window

SPEC = """
description = "For each group and source, in one row or several: its outcomes that name a decision."
inputs = ["decisions", "outcomes", "group_names"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
source = ["text", "The source."]
matched_count = ["count", "Its outcomes whose decision is there by the end of the day."]
early_count = ["count", "Of those, the ones timed before their decision."]
misdated_count = ["count", "Its outcomes that are set aside for being timed over a day before such a decision."]
wrong_count = ["count", "Of `matched_count`, the verdicts of `wrong`."]
recent_wrong_count = ["count", "Of those, the ones whose decision and verdict are both in the window."]
"""


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each source's count of matched outcomes, and of those that came too early."""
    cutoff, outcomes = inputs.day.cutoff, inputs.frame("outcomes")
    decided = inputs.frame("decisions", "group", "decided_at", "undated")[outcomes["row"]]
    cells = Cells(outcomes.hstack(decided), "group", "source")
    matched = (pl.col("known_at") < cutoff) & (pl.col("decided_at") < cutoff)
    early = pl.col("timed") & ~pl.col("undated") & (pl.col("known_at") < pl.col("decided_at"))
    wrong = matched & ~pl.col("correct")
    recent = in_window(inputs) & (pl.col("known_at") >= inputs.day.window_start)
    counts = cells.keys.with_columns(
        matched_count=cells.count(matched),
        early_count=cells.count(matched & early),
        misdated_count=cells.count(pl.col("misdated") & (pl.col("decided_at") < cutoff)),
        wrong_count=cells.count(wrong),
        recent_wrong_count=cells.count(wrong & recent),
    )
    return inputs.named(counts)
