"""Gathers every kind of advice, and ranks it."""

from dataclasses import fields

import polars as pl

from ledger_pipelines.models.advice import (
    calibrator,
    evidence,
    missing_verdicts,
    signals,
    slices,
    threshold,
    weights,
)
from ledger_pipelines.models.advice.item import Advice
from ledger_pipelines.models.inputs import GROUP, Inputs

_ADVISERS = (calibrator, weights, signals, threshold, evidence, missing_verdicts, slices)
_INPUTS = sorted(
    {"historical_accuracy", "review_gaps"}.union(*(adviser.INPUTS for adviser in _ADVISERS))
)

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
subject = ["text", "What within the group it is about, such as a zone."]
action = ["text", "`change`, `keep` or `collect`."]
priority = ["count", "Its place in the fleet, from 1: changes first, by how many decisions they serve."]
current = ["text", "The setting now."]
proposed = ["text", "The setting advised."]
expected_gain = ["number", "The gain on held-out decisions; null where none was measured."]
gain_unit = ["text", "Its unit."]
done_by = ["text", "`profile` if the next profile does it by itself, for an agent that loads it; else `person`."]
title = ["text", "What is to happen, in a few words."]
detail = ["text", "Why, and what it is worth."]
command = ["text", "What a person types to do it."]
reason = ["text", "Those three as one text."]
trust_basis = "shared"
"""

_UNPUBLISHED = ("impact", "labels", "decisions")
_ACTION_ORDER = {"change": 0, "collect": 1, "keep": 2}


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return all the advice, ranked by its action and then by its impact."""
    gaps = inputs.frame("review_gaps", *GROUP, "ungraded_count")
    ungraded = {(agent, task): count for agent, task, count in gaps.rows()}
    ranked = sorted(
        (
            advice.within_reach(ungraded.get((advice.agent_id, advice.task_type), 0))
            for adviser in _ADVISERS
            for advice in adviser.advise(inputs)
        ),
        key=lambda a: (
            _ACTION_ORDER[a.action],
            -a.impact,
            a.agent_id,
            a.task_type,
            a.kind,
            a.subject,
        ),
    )
    names = [*(field.name for field in fields(Advice) if field.name not in _UNPUBLISHED), "done_by"]
    return (
        pl.DataFrame(
            {name: [getattr(advice, name) for advice in ranked] for name in names},
            schema={name: pl.Float64 if name == "expected_gain" else pl.String for name in names},
        )
        .pipe(inputs.without_retired)
        .with_columns(
            detail="reason",
            reason=pl.format("{}. {}", "title", "reason")
            + pl.format(" Run: {}", "command").fill_null(""),
        )
        .with_row_index("priority", offset=1)
        .join(inputs.frame("historical_accuracy", *GROUP, "trust_basis"), on=GROUP)
    )
