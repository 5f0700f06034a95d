"""The versions of each agent, and which of them the day's record is about."""

from datetime import timedelta

import polars as pl

from ledger_pipelines.models.cells import Cells
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.verdicts.picking import in_window

SPEC = '''
description = """One row per version in the window, for the groups that log an `agent_version`. The other
tables hold the record of the version with rank 0. The profile has a record for every version with a rank."""
inputs = ["decisions", "group_names"]
key = ["agent_id", "task_type", "agent_version"]
nullable_key = ["agent_version"]
keep = "history"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
agent_version = ["text", "The version; null for decisions that log none."]
first_day = ["date", "The day of its first decision in the window."]
last_day = ["date", "The day of its latest."]
decisions = ["count", "Its decisions in the window."]
mean_confidence = "shared"
rank = ["count", "Its place among the four newest versions that ran in the group's last seven days, from 0. Null for the others."]
'''

_RUNNING_DAYS, _MOST_RUNNING = 7, 4


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the window's versions, with those that still run ranked from the newest."""
    rows = inputs.frame(
        "decisions", "group", "agent_version", "decided_at", "undated", "day", "score", "claimed"
    )
    logs_none = rows["agent_version"].null_count() == rows.height
    rows = rows.clear() if logs_none else rows.filter(in_window(inputs))
    cells = Cells(rows, "group", "agent_version", "day")
    days = cells.keys.with_columns(
        claims=cells.count("claimed"),
        claimed=cells.exact_sum(pl.when("claimed").then("score")),
        decisions=cells.count(),
        began=-cells.max(-pl.col("decided_at").dt.epoch("us")),
    )
    versions = days.group_by("group", "agent_version").agg(
        pl.sum("decisions"),
        pl.min("began"),
        first_day=pl.min("day"),
        last_day=pl.max("day"),
        mean_confidence=(pl.sum("claimed") / pl.sum("claims")).round(9),
    )
    running = pl.col("last_day") > pl.max("last_day").over("group") - timedelta(days=_RUNNING_DAYS)
    # Versions that were there when the window began are equally old, so the busiest comes first.
    began = pl.when(pl.col("first_day") > pl.min("first_day").over("group")).then("began")
    ranked = (
        versions.filter(pl.col("agent_version").is_not_null().any().over("group"))
        .sort(began, "decisions", "agent_version", descending=True, nulls_last=True)
        .with_columns(running=running)
        .with_columns(rank=pl.col("running").cum_sum().over("group").cast(pl.Int64) - 1)
    )
    return inputs.named(
        ranked.with_columns(pl.when("running", pl.col("rank") < _MOST_RUNNING).then("rank"))
    )


def recorded_versions(inputs: Inputs) -> pl.DataFrame:
    """Return the rows of the versions that this build's records are about."""
    return inputs.frame("agent_versions").filter(rank=inputs.day.version_rank)


def is_recorded_version(inputs: Inputs, rows: pl.DataFrame) -> pl.Series:
    """Return whether each decision is of the version that its group's record is about."""
    logged, rank = rows["agent_version"], inputs.day.version_rank
    if logged.null_count() == rows.height:
        return pl.repeat(rank == 0, rows.height, eager=True)
    wanted = inputs.numbered(recorded_versions(inputs), "agent_version", "rank")[rows["group"]]
    same = logged.eq_missing(wanted["agent_version"].cast(logged.dtype))
    return same & wanted["rank"].is_not_null() if rank else same
