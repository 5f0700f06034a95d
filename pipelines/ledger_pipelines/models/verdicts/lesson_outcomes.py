"""The decisions that relied on a lesson, with their outcomes, for `evidence_confidence`."""

import polars as pl

from ledger_pipelines.models.inputs import Inputs

SPEC = '''
description = """One row per outcome of a decision that relied on a lesson, over all time, and one for
such a decision with none."""
inputs = ["decisions", "outcomes", "group_names"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
experience_id = ["text", "The lesson."]
decision_id = ["text", "The decision."]
verifier = ["text", "Who gave the outcome; null where there is none."]
correct = ["boolean", "Its verdict; null when it is void."]
known_at = ["timestamp", "When it came."]
run_id = ["text", "The run that it came from."]
round_id = ["text", "The round of that run."]
reviewer_id = ["text", "The person who gave it."]
'''


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each use of a lesson beside the outcomes known by the end of the day."""
    cutoff = inputs.day.cutoff
    uses = (
        inputs.frame("decisions", "group", "experience_id", "id", "abstained", "decided_at")
        .with_row_index("row")
        .filter(
            pl.col("experience_id").is_not_null(),
            ~pl.col("abstained"),
            pl.col("decided_at") < cutoff,
        )
    )
    outcomes = inputs.frame("outcomes")
    if uses.is_empty():
        # Without lessons, the join does not read these columns.
        outcomes = outcomes.clear().with_columns(run_id=None, round_id=None)
    known = outcomes.filter(pl.col("known_at") < cutoff)
    rows = uses.rename({"id": "decision_id"}).join(known, on="row", how="left")
    return inputs.named(rows)
