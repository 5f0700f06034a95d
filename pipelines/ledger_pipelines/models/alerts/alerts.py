"""Every open alert, gathered from the rules beside this file."""

import polars as pl

from ledger_pipelines.models.alerts import calibration, errors, scores, sources, verdicts, zones
from ledger_pipelines.models.finding import ALERT_KINDS, findings_table
from ledger_pipelines.models.inputs import Inputs

_RULES = (calibration, errors, scores, sources, verdicts, zones)
_INPUTS = sorted({"historical_accuracy"}.union(*(rule.INPUTS for rule in _RULES)))

SPEC = f"""
description = "One row per open alert. Its kind, agent, task and subject identify it across nights."
inputs = {_INPUTS}
key = ["kind", "agent_id", "task_type", "subject"]
nullable_key = ["agent_id", "task_type", "subject"]
keep = "history"

[columns]
kind = ["text", "One of `{"`, `".join(ALERT_KINDS)}`."]
agent_id = ["text", "The agent; null for an alert on a judge's versions, a reviewer or a source."]
task_type = ["text", "The task; null for an alert on a reviewer or a source."]
subject = ["text", "The zone, slice, judge, reviewer or source, or `weekly_drop`; null for the group as a whole."]
severity = ["text", "`critical` when more answers are wrong than they should be; else `warning`."]
first_raised_on = ["date", "The start of the present run of days on which the ledger showed it."]
message = ["text", "What changed, since when, by how much and on how many records."]
trust_basis = ["text", "The group's trust basis; null when the alert is not on a group."]
"""


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the open alerts of every rule, each with its group's trust basis."""
    alerts = [alert for rule in _RULES for alert in rule.check(inputs)]
    return findings_table(inputs, alerts, "severity", "first_raised_on", "message")
