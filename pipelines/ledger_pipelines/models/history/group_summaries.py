"""Sums up each group's decisions before the window, so that later nights need not join them."""

from dataclasses import replace

import polars as pl

from ledger_pipelines.models import catalog
from ledger_pipelines.models.cells import Cells
from ledger_pipelines.models.drift.charting import chart_so_far
from ledger_pipelines.models.drift.sampled_verdicts import sampling_rules
from ledger_pipelines.models.earlier import after, earlier
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.policy.record_facts import NEVER_IN_A_SUMMARY, joined_whole

SPEC = '''
description = """One row per group with decisions before the window: all that later days need of them.
A later build may be given it as `earlier_summaries`, in place of those decisions."""
inputs = [
    "decisions", "outcomes", "group_names", "groups", "judge_versions", "sampled_verdicts",
    "drift_formulas", "drift_series", "earlier_summaries", "reviewer_audit", "group_items",
    "record_facts", "slice_errors", "draws",
]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
complete = ["boolean", "No old decision is undated or not yet due, and their outcomes have all settled. Other rows must not be used."]
sampling_rules = ["text", "All that decided which of its verdicts are a sample; null if it is not in the window."]
outcomes_before = ["rows", "The old decisions' outcomes, counted by the day on which they came."]
judge_counts = ["rows", "The old decisions' rows of that table."]
lesson_outcomes = ["rows", "The same."]
matched_outcomes = ["rows", "The same."]
daily_arrivals = ["rows", "The same."]
drift_series = ["rows", "The chart up to the day before the window."]
formulas = ["rows", "The formulas that had scored its old decisions."]
named_profiles = ["rows", "The profiles that they name, and whether each was stored."]
late_verdicts = ["rows", "Their sampled verdicts that came after that day."]
chart_groups = ["rows", "One table of the chart's checkpoint on that day."]
chart_days = ["rows", "Another."]
chart_lags = ["rows", "Another."]
chart_strata = ["rows", "Another."]
chart_cells = ["rows", "Another."]
record_facts = ["rows", "The old decisions' rows of `record_facts`."]
'''

#: Each of these counts the rows that it is given, on top of its part of the earlier summaries.
_ADDED_UP = ("judge_counts", "lesson_outcomes", "matched_outcomes", "daily_arrivals")


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the earlier summaries, brought up to the start of this day's window."""
    is_old = pl.col("day") < inputs.day.window_start.date()
    decisions, outcomes = inputs.frame("decisions"), inputs.frame("outcomes")
    outcomes = outcomes.filter(decisions.select(is_old).to_series()[outcomes["row"]])
    only_old = {
        "decisions": decisions.with_columns(pl.when(is_old).then("experience_id").name.keep()),
        "outcomes": outcomes,
        "sampled_verdicts": inputs.frame("sampled_verdicts").filter(is_old),
    }
    old_inputs = replace(inputs, tables={**inputs.tables, **only_old})
    parts = {name: _computed(name, old_inputs) for name in _ADDED_UP} | chart_so_far(inputs)
    parts["drift_series"] = inputs.frame("drift_series").filter(is_old)
    facts = inputs.frame("record_facts").filter(is_old).cast({"signal_names": pl.String})
    parts["record_facts"] = inputs.named(facts).drop("group", *NEVER_IN_A_SUMMARY)

    outcomes = outcomes.select("known_at", group=decisions["group"][outcomes["row"]])
    days = Cells(outcomes, "group", pl.col("known_at").dt.replace_time_zone(None).dt.date())
    counts = inputs.named(days.keys.with_columns(count=days.count())).drop("group")
    parts["outcomes_before"] = after(earlier(inputs, "outcomes_before"), counts)

    old = decisions.select("group", "day", "undated", "due_at").filter(is_old)
    unsettled = outcomes.filter(pl.col("known_at") >= inputs.day.settled_until)
    waiting = old.filter(pl.col("undated") | (pl.col("due_at") >= inputs.day.due_until))
    names = inputs.frame("group_names").with_row_index("group")
    whole = names.join(joined_whole(inputs), on=GROUP)
    still_open = pl.concat([waiting["group"], unsettled["group"], whole["group"]]).unique()
    groups = names.filter(pl.col("group").is_in(old["group"].unique().implode())).select(
        *GROUP, complete=~pl.col("group").is_in(still_open.implode())
    )
    if "earlier_summaries" in inputs.tables:
        summarised = inputs.frame("earlier_summaries", *groups.columns)
        groups = pl.concat([groups, summarised]).unique(GROUP, keep="first")
    groups = groups.join(sampling_rules(inputs), on=GROUP, how="left")
    for name, rows in parts.items():
        packed = rows.select(*GROUP, pl.struct(pl.exclude(GROUP)).alias(name)).group_by(GROUP).all()
        groups = groups.join(packed, on=GROUP, how="left")
    return groups.sort(GROUP)


def _computed(name: str, inputs: Inputs) -> pl.DataFrame:
    """Return the table `name` as computed from `inputs`, in the columns and types of its spec."""
    table = catalog.tables()[name]
    rows: pl.DataFrame = catalog.computing_module(table).compute(inputs)
    return rows.select(pl.col(column.name).cast(column.dtype) for column in table.columns)
