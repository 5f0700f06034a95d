"""Every open alert, gathered from the rules beside this file."""

import json
from dataclasses import asdict, fields

import polars as pl

from ledger_pipelines.models.alerts import (
    calibration,
    drift,
    floors,
    judges,
    overdue,
    reviews,
    scores,
    silence,
    slices,
    sources,
    waivers,
    zones,
)
from ledger_pipelines.models.alerts.alert import Alert
from ledger_pipelines.models.inputs import GROUP, Inputs

_RULES = (
    drift,
    calibration,
    zones,
    floors,
    waivers,
    scores,
    judges,
    reviews,
    overdue,
    silence,
    slices,
    sources,
)
_INPUTS = sorted({"historical_accuracy", *(name for rule in _RULES for name in rule.INPUTS)})

SPEC = f'''
description = "One row per open alert. Its kind, agent, task and subject identify it across nights."
inputs = {json.dumps(_INPUTS)}
key = ["kind", "agent_id", "task_type", "subject"]
nullable_key = ["agent_id", "task_type", "subject"]
keep = "history"

[columns]
kind = ["text", """`drift`, `miscalibration`, `zone_error_rate`, `floor_too_low`, \\
`low_confidence`, \\
`confidence_collapse`, `constant_confidence`, `judge_changed`, `judge_disagrees`, \\
`reviewer_outlier`, `review_backlog`, `floor_closed`, `waived_zone`, `bad_slice`, `overdue`, `agent_silent`, `stale_source` or \\
`data_quality`."""]
agent_id = ["text", "The agent; null for an alert on a judge's versions, a reviewer or a source."]
task_type = ["text", "The task; null for an alert on a reviewer or a source."]
subject = ["text", "The zone, slice, judge, reviewer or source, or `weekly_drop`; null for the group as a whole."]
severity = ["text", "`critical` when more answers are wrong than they should be; else `warning`."]
first_raised_on = ["date", "The start of the present run of days on which the ledger showed it."]
message = ["text", "What changed, since when, by how much and on how many records."]
trust_basis = ["text", "The group's trust basis; null when the alert is not on a group."]
'''


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the open alerts of every rule, each with its group's trust basis."""
    schema = {field.name: pl.String for field in fields(Alert)} | {"first_raised_on": pl.Date}
    alerts = [asdict(alert) for rule in _RULES for alert in rule.check(inputs)]
    trust = inputs.frame("historical_accuracy", *GROUP, "trust_basis")
    return inputs.without_retired(pl.DataFrame(alerts, schema=schema)).join(
        trust, on=GROUP, how="left"
    )
