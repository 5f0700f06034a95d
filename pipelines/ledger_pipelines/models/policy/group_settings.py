"""What the config declares about each group's verdicts."""

import polars as pl

from ledger_pipelines.models.inputs import GROUP, Inputs

SPEC = """
description = "One row per group: the keys of `[[groups]]` that queries need."
inputs = ["groups"]
key = ["agent_id", "task_type"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
random_sample = ["boolean", "Its graded decisions are declared to be a random sample."]
harmless_voids = ["boolean", "Its void decisions are declared to hide no errors."]
retired = ["boolean", "The group is retired, so the scorer sends all of its work to review."]
"""


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each group's declarations."""
    groups, setting = inputs.frame("groups", *GROUP), inputs.config.group_setting
    return groups.with_columns(
        pl.Series(key, [bool(setting(key, *group)) for group in groups.rows()], pl.Boolean)
        for key in ("random_sample", "harmless_voids", "retired")
    )
