"""The reviews that each group is owed, and the days that went unwatched."""

import polars as pl

from ledger_pipelines.models.accuracy.strata import SAMPLED
from ledger_pipelines.models.cells import Cells
from ledger_pipelines.models.inputs import Inputs

SPEC = """
description = "One row per group: its mature decisions that should have a verdict by now, and have none."
inputs = ["weighted_decisions", "group_names", "verdict_sources"]
key = ["agent_id", "task_type"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
sampled_count = ["count", "Its mature decisions with a sampled verdict."]
backlog_count = ["count", "Those that were drawn for review, or lie in a queue that people left, and still wait."]
backlog_since = ["date", "The day of the oldest of them."]
awaited_count = ["count", "Its ungraded decisions that a lost verdict could belong to: all but those logged as not drawn."]
ungraded_count = ["count", "The decisions of its record that people could still grade."]
unwatched_days = ["count", "Days on which some zone had far fewer labels than its review rate promises."]
last_graded_decision_at = ["timestamp", "The time of the record's newest decision with a sampled verdict."]
all_undated = ["boolean", "None of its record's decisions has a date."]
"""


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each group's backlog, its unwatched days, and how fresh its record is."""
    rows, mature = inputs.frame("weighted_decisions"), pl.col("mature")
    cells = Cells(rows, "group", "undated", "day")
    waiting = pl.col("evidence").is_in(["pending", "judge_only"])
    fresh = SAMPLED & pl.col("in_record") & ~pl.col("unwatched")
    exact = inputs.by_number("verdict_sources", "rests_on").to_series()[rows["group"]] == "exact"
    graded = ((pl.col("verifier") == "human") | (pl.col("machine_exact") & exact)).fill_null(False)
    days = cells.keys.with_columns(
        recorded=cells.count("in_record"),
        sampled=cells.count(mature & SAMPLED),
        backlog=cells.count(mature & waiting & (pl.col("review_drawn") | pl.col("owed"))),
        awaited=cells.count(
            mature & (pl.col("status") == "pending") & pl.col("review_drawn").fill_null(True)
        ),
        ungraded=cells.count(pl.col("in_record") & ~graded & (pl.col("status") != "void")),
        unwatched=cells.count("unwatched"),
        newest=cells.max(pl.when(fresh).then("decided_at")),
    )

    def days_with(column: str) -> pl.Expr:
        return pl.col("day").filter(pl.col(column) > 0)

    groups = days.group_by("group").agg(
        sampled_count=pl.sum("sampled"),
        backlog_count=pl.sum("backlog"),
        backlog_since=days_with("backlog").min(),
        awaited_count=pl.sum("awaited"),
        ungraded_count=pl.sum("ungraded"),
        unwatched_days=days_with("unwatched").len(),
        last_graded_decision_at=pl.max("newest"),
        all_undated=(pl.col("undated") | (pl.col("recorded") == 0)).all(),
    )
    return inputs.named(groups)
