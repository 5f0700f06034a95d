"""What each version of a judge has graded, for `judge_versions`."""

import polars as pl

from ledger_pipelines.models.inputs import GROUP, Inputs

SPEC = """
description = "One row per group, verifier and judge version, over all time: the decisions that it graded."
inputs = ["decisions", "outcomes", "group_names"]
key = ["agent_id", "task_type", "verifier", "judge_version"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
verifier = ["text", "The verifier that the judge reports as."]
judge_version = ["text", "The version, as logged."]
first_outcome_at = ["timestamp", "Its first outcome."]
last_outcome_at = ["timestamp", "Its latest outcome."]
outcome_count = ["count", "Decisions that it graded."]
settled_count = ["count", "Of those, the ones whose outcome has settled."]
"""


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each judge version's counts from the outcomes known by the end of the day."""
    day, known_at = inputs.day, pl.col("known_at")
    versioned = pl.col("judge_version").is_not_null() & pl.col("correct").is_not_null()
    outcomes = inputs.frame("outcomes").filter(versioned, known_at < day.cutoff)
    graded = inputs.frame("decisions", "group", "abstained", "decided_at")[outcomes["row"]]
    counts = (
        outcomes.hstack(graded)
        .filter(~pl.col("abstained"), pl.col("decided_at") < day.cutoff)
        .group_by("group", "verifier", "judge_version")
        .agg(
            first_outcome_at=known_at.min(),
            last_outcome_at=known_at.max(),
            outcome_count=pl.col("row").n_unique(),
            settled_count=pl.col("row")
            .filter(~pl.col("timed") | (known_at <= day.settled_until))
            .n_unique(),
        )
    )
    counts = inputs.named(counts)
    return counts.group_by(*GROUP, "verifier", "judge_version").agg(
        pl.min("first_outcome_at"),
        pl.max("last_outcome_at"),
        pl.sum("outcome_count", "settled_count"),
    )
