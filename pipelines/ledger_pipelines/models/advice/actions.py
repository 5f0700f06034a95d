"""What to do, in the one order that the report, the terminal and Dagster all show."""

from collections.abc import Iterator

import polars as pl

from ledger_pipelines.models.advice.item import sheet_command
from ledger_pipelines.models.alerts.alert import KINDS
from ledger_pipelines.models.inputs import GROUP, Inputs, Row
from ledger_pipelines.models.policy.remedies import CHANGES
from ledger_pipelines.text import command

SPEC = '''
description = """One row per thing to do, from `alerts` and `recommendations`. What needs a person comes first, and
within that what is critical. An alert that only follows from another of its group is told with that one."""
inputs = ["alerts", "recommendations", "zone_thresholds", "savings", "calibration_summary"]
key = ["priority"]
keep = "history"

[columns]
priority = ["count", "Its place in the fleet, from 1."]
agent_id = ["text", "The agent; null for a judge, a reviewer or a source."]
task_type = ["text", "The task; null for a reviewer or a source."]
done_by = ["text", "`person`, or `profile` if the next profile does it by itself, for an agent that loads it."]
severity = ["text", "`critical` or `warning` as in `alerts`, or `routine`."]
kind = ["text", "The kind of the alert or recommendation that it comes from."]
subject = ["text", "That row's subject."]
title = ["text", "What is to happen, in a few words."]
detail = ["text", "Why, and what it is worth."]
command = ["text", "What a person types next, in the folder where the job ran. Null if there is no lake."]
also = ["texts", "The kinds of the group's other alerts that it stands for."]
'''

#: Each of these is told with the first alert of its group whose kind can cause it.
_ERRORS = ("drift", "bad_slice", "zone_error_rate", "floor_too_low", "waived_zone")
_CAUSES = {
    "waived_zone": ("waived_zone",),
    "zone_error_rate": _ERRORS,
    "floor_too_low": _ERRORS,
    "floor_closed": (*_ERRORS, "constant_confidence", "floor_closed"),
    "miscalibration": (*_ERRORS, "confidence_collapse"),
    "low_confidence": ("confidence_collapse",),
    "bad_slice": ("bad_slice",),
}
_COLUMNS = (*GROUP, "done_by", "severity", "kind", "subject", "title", "detail", "command")


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the actions: critical alerts, blocks, other alerts, other advice, and the profile's."""
    alerted = list(_from_alerts(inputs))
    told = {(row["agent_id"], row["task_type"], row["title"]) for row in alerted}
    # Labels open nothing for a group that errs too much, and a queue that is cleared brings them.
    told |= {
        (row["agent_id"], row["task_type"], "labels")
        for row in alerted
        if row["kind"] in (*_ERRORS, "review_backlog")
    }
    closed = {
        (row["agent_id"], row["task_type"])
        for row in alerted
        if "floor_closed" in (row["kind"], *row["also"])
    }
    advised = []
    top_first = {zone.name: -place for place, zone in enumerate(inputs.config.zones)}
    advice = inputs.frame("recommendations").filter(pl.col("action") != "keep").sort("priority")
    for row in _top_zone_first(advice.to_dicts(), top_first):
        group = row["agent_id"], row["task_type"]
        # One sheet serves all of a group's needs for labels, and one block is lifted once.
        errand = (
            "labels"
            if row["kind"] == "collect_labels" or (row["command"] and row["kind"] == "unblock")
            else row["title"]
        )
        if row["done_by"] == "person":
            if (*group, errand) in told or (row["current"] in CHANGES and group in closed):
                continue
            told.add((*group, errand))
        advised.append(row | {"severity": "routine", "also": []})

    def turn(row: Row) -> int:
        if row["done_by"] == "profile":
            return 4
        return {"critical": 0, "warning": 2}.get(
            row["severity"], 1 if row["kind"] == "unblock" else 3
        )

    schema = pl.Schema([*((name, pl.String()) for name in _COLUMNS), ("also", pl.List(pl.String))])
    rows = [[row[name] for name in schema] for row in sorted([*alerted, *advised], key=turn)]
    return pl.DataFrame(rows, schema, orient="row").with_row_index("priority", offset=1)


def _top_zone_first(advice: list[Row], zones: dict[str, int]) -> list[Row]:
    """Return the advice in its order, but with blocks first, and each group's by falling zone."""
    first: dict[tuple[object, ...], int] = {}
    for row in advice:
        first.setdefault((row["agent_id"], row["task_type"], row["kind"]), row["priority"])
    return sorted(
        advice,
        key=lambda row: (
            row["kind"] != "unblock",
            first[row["agent_id"], row["task_type"], row["kind"]],
            zones.get(row["subject"].removesuffix(" floor"), -len(zones)),
        ),
    )


def _from_alerts(inputs: Inputs) -> Iterator[Row]:
    """Yield an action for each alert that no other explains, by the errors that are at stake."""
    zones = inputs.frame("zone_thresholds").rows_by_key([*GROUP, "zone"], named=True, unique=True)
    places = {zone.name: place for place, zone in enumerate(inputs.config.zones)}
    alerts = inputs.frame("alerts").join(
        inputs.frame("savings", *GROUP, "errors_escaped"), GROUP, "left"
    )
    alerts = alerts.join(inputs.frame("calibration_summary", *GROUP, "gap"), GROUP, "left")
    ranked = sorted(
        alerts.to_dicts(),
        key=lambda row: ([*KINDS].index(row["kind"]), -places.get(row["subject"], 0)),
    )
    leads: dict[tuple[str | None, str | None], list[Row]] = {}
    for row in ranked:
        own = leads.setdefault((row["agent_id"], row["task_type"]), [])
        if lead := next(
            (each for each in own if each["kind"] in _CAUSES.get(row["kind"], ())), None
        ):
            lead["also"] = list(dict.fromkeys([*lead["also"], row["kind"]]))
            lead["severity"] = min(lead["severity"], row["severity"])
        # The profile mends a slight miscalibration, and nobody need do anything.
        elif row["kind"] != "miscalibration" or row["severity"] == "critical":
            zone = zones.get((row["agent_id"], row["task_type"], row["subject"]))
            own.append(row | {"done_by": "person", "also": [], "title": _title(row, zone)})

    def urgency(row: Row) -> tuple[object, ...]:
        errs = row["kind"] in _ERRORS or row["kind"] == "floor_closed"
        return (
            not errs,
            -(row["errors_escaped"] or 0) * errs,
            [*KINDS].index(row["kind"]),
            row["gap"] or 0,
        )

    for row in sorted((row for own in leads.values() for row in own), key=urgency):
        yield row | {"detail": row["message"], "command": _command(row)}


def _title(alert: Row, zone: Row | None) -> str:
    """Return what to do about an alert. An agent that loads no profile needs its floor set by hand."""
    if (
        alert["kind"] in ("zone_error_rate", "floor_too_low")
        and zone
        and zone["in_use"]
        and not zone["profile_version"]
    ):
        if zone["certified_floor"] is None:
            return f"Stop sending its work to {alert['subject']}"
        if zone["certified_floor"] > (zone["current_floor"] or 0) and not zone["new_formula"]:
            return f"Raise its floor for {alert['subject']} to {zone['certified_floor']:.12g}"
    return KINDS[alert["kind"]].format(subject=alert["subject"])


def _command(alert: Row) -> str | None:
    """Return the command with which to begin on an alert."""
    kind, agent, task = alert["kind"], alert["agent_id"], alert["task_type"]
    if kind in ("review_backlog", "overdue"):
        return sheet_command(agent, task)
    if agent is None:
        table = {"reviewer_outlier": "reviewer_audit", "judge_changed": "judge_versions"}
        return command("query", f"from {table.get(kind, 'data_quality')}")
    more: tuple[object, ...] = (
        ("--wrong", 10)
        if kind in ("drift", "zone_error_rate", "floor_too_low", "judge_disagrees")
        else ()
    )
    if kind == "bad_slice":
        more = (f"--by={alert['subject'].partition('=')[0]}",)
    return command("audit", name=agent, flags=[f"--task={task}", *more])
