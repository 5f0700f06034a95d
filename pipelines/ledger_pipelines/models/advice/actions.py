"""What to do, in the one order that the report, the terminal and Dagster all show."""

from collections import defaultdict
from collections.abc import Iterator

import polars as pl

from ledger_pipelines.models.advice.recommendations import sheet_command
from ledger_pipelines.models.finding import ALERT_KINDS
from ledger_pipelines.models.inputs import GROUP, Inputs, Row
from ledger_pipelines.models.policy.remedies import CHANGES
from ledger_pipelines.queries import stored_query
from ledger_pipelines.text import command, floor_text

SPEC = '''
description = """One row per thing to do, from `alerts` and `recommendations`. What needs a person comes first, and
within that what is critical. An alert that only follows from another of its group is told with that one."""
inputs = ["alerts", "recommendations", "zone_thresholds", "savings", "calibration_summary", "config_zones"]
key = ["priority"]
keep = "history"

[columns]
priority = ["count", "The action's place in the fleet, from 1."]
agent_id = ["text", "The agent; null for a judge, a reviewer or a source."]
task_type = ["text", "The task; null for a reviewer or a source."]
done_by = ["text", "`person`, or `profile` if the next profile does it by itself, for an agent that loads it."]
severity = ["text", "`critical` or `warning` as in `alerts`, or `routine`."]
kind = ["text", "The kind of the alert or recommendation that the action comes from."]
subject = ["text", "The subject of the alert or recommendation that the action comes from."]
title = ["text", "What is to happen, in a few words."]
detail = ["text", "Why it is to be done, and what that is worth."]
command = ["text", "What a person types next, in the folder where the job ran. Null if there is no lake."]
also = ["texts", "The kinds of the group's other alerts that the action stands for."]
'''

#: The kinds of alert that say that a group errs too much.
_ERRORS = ("drift", "bad_slice", "zone_error_rate", "floor_too_low", "waived_zone")
#: An alert of these kinds is told with the first alert of its group whose kind can cause it.
_CAUSES = {
    "waived_zone": ("waived_zone",),
    "zone_error_rate": _ERRORS,
    "floor_too_low": _ERRORS,
    "floor_closed": (*_ERRORS, "constant_confidence", "floor_closed"),
    "miscalibration": (*_ERRORS, "confidence_collapse"),
    "low_confidence": ("confidence_collapse",),
    "bad_slice": ("bad_slice",),
}
#: The advice in its order, but with blocks first, and each group's from the top zone down.
_ADVICE = """
select recommendations.*, 'routine' as severity, []::varchar[] as "also"
from recommendations
left join config_zones on subject = if(kind = 'collect_labels', name || ' floor', name)
where action <> 'keep'
order by kind <> 'unblock', min(priority) over (partition by agent_id, task_type, kind), floor desc nulls first, priority
"""
_TEXTS = (*GROUP, "done_by", "severity", "kind", "subject", "title", "detail", "command")


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the actions: critical alerts, blocks, other alerts, other advice, and the profile's."""
    alerted = _from_alerts(inputs)
    schema = pl.Schema({**dict.fromkeys(_TEXTS, pl.String()), "also": pl.List(pl.String)})
    rows = sorted([*alerted, *_from_advice(inputs, alerted)], key=_urgency)
    return pl.DataFrame(rows, schema).with_row_index("priority", offset=1)


def _urgency(action: Row) -> int:
    """Return which of the five parts of the list an action belongs in, from 0."""
    if action["done_by"] == "profile":
        return 4
    routine = 1 if action["kind"] == "unblock" else 3
    return {"critical": 0, "warning": 2}.get(action["severity"], routine)


def _from_advice(inputs: Inputs, alerted: list[Row]) -> Iterator[Row]:
    """Yield the advice, without what asks a person for the same errand as an earlier action."""
    errands = defaultdict[tuple[str, str], set[str]](set)
    for row in alerted:
        own = errands[row["agent_id"], row["task_type"]]
        own.add(row["title"])
        # Labels open nothing for a group that errs too much, and a queue that is cleared brings them.
        if row["kind"] in (*_ERRORS, "review_backlog"):
            own.add("labels")
        # The alert on a closed zone has the remedy for the block, which advice names as `current`.
        if "floor_closed" in (row["kind"], *row["also"]):
            own.update(CHANGES)
    for row in inputs.query(_ADVICE).to_dicts():
        if row["done_by"] == "person":
            # One sheet serves all of a group's needs for labels, and one block is lifted once.
            by_sheet = row["kind"] == "collect_labels" or (
                row["kind"] == "unblock" and row["command"]
            )
            errand, own = (
                "labels" if by_sheet else row["title"],
                errands[row["agent_id"], row["task_type"]],
            )
            if errand in own or row["current"] in own:
                continue
            own.add(errand)
        yield row


def _from_alerts(inputs: Inputs) -> list[Row]:
    """Return an action for each alert that no other explains, by the errors that are at stake."""
    leads = defaultdict[tuple[str, str], list[Row]](list)
    for row in inputs.query(stored_query("ranked_alerts"), kinds=list(ALERT_KINDS)).to_dicts():
        own, causes = leads[row["agent_id"], row["task_type"]], _CAUSES.get(row["kind"], ())
        if lead := next((each for each in own if each["kind"] in causes), None):
            lead["also"] = list(dict.fromkeys([*lead["also"], row["kind"]]))
            lead["severity"] = min(lead["severity"], row["severity"])
        # The profile mends a slight miscalibration, and nobody need do anything.
        elif row["kind"] != "miscalibration" or row["severity"] == "critical":
            own.append(row | {"also": [], "title": _title(row), "command": _command(row)})

    def at_stake(row: Row) -> tuple[object, ...]:
        errs = row["kind"] in (*_ERRORS, "floor_closed")
        return not errs, -row["errors_escaped"] * errs, row["kind_order"], row["gap"]

    return sorted((row for own in leads.values() for row in own), key=at_stake)


def _title(alert: Row) -> str:
    """Return what to do about an alert. An agent that loads no profile needs its floor set by hand."""
    zone, floor = alert["subject"], alert["certified_floor"]
    if alert["kind"] in ("zone_error_rate", "floor_too_low") and alert["set_by_hand"]:
        if floor is None:
            return f"Stop sending its work to {zone}"
        if alert["floor_must_rise"]:
            return f"Raise its floor for {zone} to {floor_text(floor)}"
    return ALERT_KINDS[alert["kind"]].format(subject=zone)


def _command(alert: Row) -> str:
    """Return the command with which to begin on an alert."""
    kind, flags = alert["kind"], [f"--task={alert['task_type']}"]
    if kind in ("review_backlog", "overdue"):
        return sheet_command(alert)
    if alert["agent_id"] is None:
        table = {"reviewer_outlier": "reviewer_audit", "judge_changed": "judge_versions"}
        return command("query", f"from {table.get(kind, 'data_quality')}")
    if kind in ("drift", "zone_error_rate", "floor_too_low", "judge_disagrees"):
        flags += ["--wrong", "10"]
    elif kind == "bad_slice":
        flags.append(f"--by={alert['subject'].partition('=')[0]}")
    return command("audit", name=alert["agent_id"], flags=flags)
