"""Gathers every kind of advice, and ranks it."""

import re
from dataclasses import replace

import polars as pl

from ledger_pipelines.models.advice import calibrator, logs, signals, threshold
from ledger_pipelines.models.finding import Advice, findings_table
from ledger_pipelines.models.inputs import GROUP, Inputs, Row
from ledger_pipelines.models.policy.remedies import shortage
from ledger_pipelines.text import command, rounded_up

_ADVISERS = (calibrator, signals, threshold, logs)
_INPUTS = sorted({"historical_accuracy", "review_gaps"}.union(*(each.INPUTS for each in _ADVISERS)))

SPEC = f"""
description = '''One row per piece of advice: what to change in the scorer, and what that gained on
held-out decisions. Keeping what is there and collecting labels are results too.'''
inputs = {_INPUTS}
key = ["agent_id", "task_type", "kind", "subject"]
keep = "history"

[columns]
agent_id = "shared"
task_type = "shared"
kind = ["text", "`calibrator`, `weights`, `threshold`, `unblock`, `collect_labels` or `slice`."]
subject = ["text", "What within the group the advice is about, such as a zone."]
action = ["text", "`change`, `keep` or `collect`."]
priority = ["count", "The advice's place in the fleet, from 1: changes first, by how many decisions they serve."]
current = ["text", "The setting now."]
proposed = ["text", "The setting advised."]
expected_gain = ["number", "The gain on held-out decisions; null where none was measured."]
gain_unit = ["text", "The unit of `expected_gain`."]
done_by = ["text", "`profile` if the next profile does it by itself, for an agent that loads it; else `person`."]
title = ["text", "What is to happen, in a few words."]
detail = ["text", "Why the advice is given, and what it is worth."]
command = ["text", "What a person types to follow the advice."]
reason = ["text", "The title, the detail and the command as one text."]
trust_basis = "shared"
"""

_FIELDS = "action current proposed expected_gain gain_unit impact done_by title detail command"
#: The rows to ask for where no count is known, and the most to ask for at once.
_FIRST_SHEET, _LONGEST_SHEET = 300, 2000


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return all the advice, ranked by its action and then by its impact."""
    gaps = inputs.frame("review_gaps", *GROUP, "ungraded_count")
    ungraded = {(agent, task): count for agent, task, count in gaps.rows()}
    advice = [
        each
        if each.labels is None
        else _with_sheet(each, ungraded.get((each.agent_id, each.task_type), 0))
        for adviser in _ADVISERS
        for each in adviser.advise(inputs)
    ]
    action = pl.col("action").cast(pl.Enum(["change", "collect", "keep"]))
    run = pl.format(" Run: {}", "command").fill_null("")
    return (
        findings_table(inputs, advice, *_FIELDS.split())
        .sort(action, -pl.col("impact"), *GROUP, "kind", "subject")
        .with_columns(reason=pl.format("{}. {}", "title", "detail") + run)
        .with_row_index("priority", offset=1)
    )


def _with_sheet(advice: Advice, ungraded: int) -> Advice:
    """Complete a request for labels with its command, given the decisions that are left to grade."""
    title = advice.title if ungraded else "Log and grade more decisions"
    lacking = shortage(advice.labels or 0, ungraded, advice.decisions)
    rows = min(rounded_up(advice.labels or _FIRST_SHEET), ungraded)
    return replace(
        advice,
        title=f"{title}, {advice.purpose}" if advice.purpose else title,
        detail=f"{advice.detail} {lacking}".rstrip(),
        command=sheet_command(advice.facts, rows) if ungraded else None,
    )


def sheet_command(group: Row, rows: int = _FIRST_SHEET) -> str:
    """Return the command that writes a sheet of one group's decisions to grade."""
    agent, task = group["agent_id"], group["task_type"]
    # Each group has a file of its own, or the second command would overwrite the first's sheet.
    name = re.sub(r"\W+", "-", f"sheet {agent[:25]} {task[:25]}")
    flags = f"--agent={agent}", f"--task={task}", "--limit", min(rows, _LONGEST_SHEET)
    return command("review", "export", *flags, "--out", f"{name}.xlsx")
