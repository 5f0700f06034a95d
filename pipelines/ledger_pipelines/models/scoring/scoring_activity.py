"""How much each group decides, and under which profile."""

from datetime import timedelta

import polars as pl

from ledger_pipelines.models.cells import Cells
from ledger_pipelines.models.inputs import Inputs

SPEC = """
description = "One row per group with decisions: its newest profile, its volume, and the size of its record."
inputs = ["weighted_decisions", "group_names"]
key = ["agent_id", "task_type"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
profile_version = ["text", "What its newest decision names. Logged text, which may name no stored profile."]
version_count = ["count", "The versions that its decisions name, with none counted as one."]
last_day = ["date", "The day of its newest decision."]
last_day_decisions = ["count", "Decisions on that day."]
weekly_decisions = ["count", "Dated decisions in the window's last seven days; null when it has no dated ones."]
daily_decisions = ["number", "The decisions of its record on a day of those seven that has any."]
zones_in_use = ["texts", "The zones logged in its own last seven days, under the profile that its newest decision names."]
highest_recent_score = ["fraction", "The highest score among those decisions."]
record_decisions = ["count", "Decisions in the current record."]
label_count = ["count", "Verdicts in the record's corrected sample."]
label_weight = ["number", "The sum of their weights."]
"""


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each group's newest profile, its recent volume and the size of its record."""
    logged_zone = pl.when(~pl.col("zone_derived")).then("zone")
    cells = Cells(
        inputs.frame("weighted_decisions"),
        "group",
        "day",
        "undated",
        "profile_version",
        logged_zone,
    )
    days = cells.keys.with_columns(
        decisions=cells.count(),
        newest=cells.max("decided_at"),
        highest=cells.max("score"),
        record_decisions=cells.count("in_record"),
        label_count=cells.count(pl.col("labelled") & pl.col("in_record")),
        label_weight=cells.sum(pl.col("weight") * pl.col("in_record")),
    )
    day, dated = pl.col("day"), ~pl.col("undated")
    in_week = dated & (day > inputs.day.window_end - timedelta(days=7))
    lately = day > day.max() - timedelta(days=7)
    as_now = lately & pl.col("profile_version").eq_missing(pl.last("profile_version"))
    groups = (
        days.sort("newest", "decisions", "profile_version", "zone")
        .group_by("group")
        .agg(
            pl.last("profile_version"),
            pl.sum("record_decisions", "label_count", "label_weight"),
            version_count=pl.col("profile_version").n_unique(),
            last_day=day.max(),
            zones_in_use=pl.col("zone").filter(as_now).drop_nulls().unique().cast(pl.String).sort(),
            highest_recent_score=pl.col("highest").filter(as_now).max(),
            last_day_decisions=pl.col("decisions").filter(day == day.max()).sum(),
            daily_decisions=pl.col("record_decisions").filter(in_week).sum()
            / day.filter(in_week, pl.col("record_decisions") > 0).n_unique().clip(1),
            weekly_decisions=pl.when(dated.any()).then(pl.col("decisions").filter(in_week).sum()),
        )
    )
    return inputs.named(groups)
