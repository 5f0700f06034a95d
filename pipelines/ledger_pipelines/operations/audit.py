"""What the lake says of agents: one's figures, slices or wrong answers, and the fleet's savings."""

from datetime import date, timedelta
from pathlib import Path

import msgspec
import polars as pl
from msgspec.structs import replace

from ledger_pipelines.build.builder import Builder, plan_day, survey
from ledger_pipelines.clock import now, today
from ledger_pipelines.config import Config
from ledger_pipelines.config.settings import GroupPolicy
from ledger_pipelines.errors import UsageError
from ledger_pipelines.frames import Ledger
from ledger_pipelines.models.accuracy.savings import fleet_savings
from ledger_pipelines.operations.lookups import groups_of, stored_ledger
from ledger_pipelines.outputs.findings import Row, read_findings, read_table
from ledger_pipelines.queries import stored_query
from ledger_pipelines.store import Lake
from ledger_pipelines.store.builds import (
    BuildManifest,
    PublishedBuild,
    recorded_config,
    require_latest,
)
from ledger_pipelines.store.frames import look_up
from ledger_pipelines.store.ledger.extra import parse_extra
from ledger_pipelines.text import first_few


def audit_agent(
    lake: Lake, agent: str, task: str | None, bucket: int | None
) -> tuple[Row, list[str]]:
    """Return the audit of an agent, and the names of the build's zones by rising floor.

    The audit has a row for each task, worst first, with its buckets, zones, tags and findings.
    """
    build = require_latest(lake)
    found = read_findings(build)
    in_bucket = pl.lit(True) if bucket is None else pl.col("conf_bucket") == bucket
    tables = {
        "buckets": read_table(build, "calibration_buckets").filter(in_bucket),
        "evidence": read_table(build, "evidence_audit").filter(in_bucket),
        "zones": read_table(build, "zone_audit"),
    }
    groups = groups_of(found.groups, agent, task, build.as_of)
    for group in groups:
        key = {"agent_id": group["agent_id"], "task_type": group["task_type"]}
        group |= {name: rows.filter(**key).to_dicts() for name, rows in tables.items()}
        # A finding about a judge names only its task.
        subjects = (group["agent_id"], group["task_type"]), (None, group["task_type"])
        for name in ("alerts", "recommendations", "actions"):
            group[name] = [
                row
                for row in getattr(found, name)
                if (row["agent_id"], row["task_type"]) in subjects
            ]
    zones = [zone["name"] for zone in found.manifest.config["zones"]]
    return {"as_of": build.as_of, "groups": groups}, zones


def wrong_answers(lake: Lake, agent: str, task: str | None, bucket: int | None, limit: int) -> Row:
    """Return the `limit` most confident wrong answers, with what the logs say about each."""
    lake.require()
    with lake.lock_if_writable():
        build = require_latest(lake)
        graded = build.scan("verdicts").filter(_is_about(build, agent, task), status="graded")
        rows = (graded if bucket is None else graded.filter(conf_bucket=bucket)).collect()
        count = int((~rows["correct"]).sum())
        wrong = look_up(
            lake,
            stored_query("wrong_answers"),
            graded=rows,
            as_of=build.as_of,
            limit=min(limit, count),
        )
    return {
        "as_of": build.as_of,
        "graded_count": rows.height,
        "wrong_count": count,
        "wrong": [row | {"extra": parse_extra(row["extra"])} for row in wrong.to_dicts()],
    }


def audit_by(lake: Lake, agent: str, task: str | None, field: str) -> Row:
    """Return a field's rows of `slice_audit`, task by task, with the most excess errors first.

    A field that is not `declared` as a slice is tested for this answer only, and holds no work.
    """
    lake.require()
    field = field.removeprefix("slices.")
    with lake.lock_if_writable():
        build = require_latest(lake)
        ours = _is_about(build, agent, task)
        published = read_table(build, "slice_audit").filter(ours)
        declared = field in published["field"]
        rows = published if declared else _as_a_slice(lake, build.manifest(), field).filter(ours)
    if field not in rows["field"]:
        known = first_few(published["field"].unique().sort().to_list(), 12) or "none"
        raise UsageError(
            f"No decision of {agent} in the window has a slice or a column “{field}”. "
            f"Its slices are: {known}. To see its other columns: "
            "confidence-ledger query 'select extra from decisions'"
        )
    rows = rows.filter(field=field).with_columns(pl.col("held") & declared)
    rows = rows.sort("task_type", -pl.col("excess_errors"), "value", nulls_last=True)
    return {"as_of": build.as_of, "field": field, "declared": declared, "slices": rows.to_dicts()}


def _as_a_slice(lake: Lake, built: BuildManifest, column: str) -> pl.DataFrame:
    """Return `slice_audit` as it would be if every group had this one column as its slice."""
    config = recorded_config(built)
    entries = [replace(entry, slices=(column,)) for entry in config.groups]
    if not any(entry.agent_id is None and entry.task_type is None for entry in entries):
        entries.append(GroupPolicy(slices=(column,)))
    with stored_ledger(lake) as (rows, as_of, scratch):
        builder = Builder(rows, replace(config, groups=tuple(entries)), scratch)
        return builder.build(as_of, ["slice_audit"]).frame("slice_audit")


def _is_about(build: PublishedBuild, agent: str, task: str | None) -> pl.Expr:
    """Return whether a row is about the agent and task. An unknown name is an error."""
    groups = groups_of(
        read_table(build, "historical_accuracy").to_dicts(), agent, task, build.as_of
    )
    tasks = [group["task_type"] for group in groups]
    return pl.col("agent_id").eq(groups[0]["agent_id"]) & pl.col("task_type").is_in(tasks)


def savings_between(
    rows: Ledger,
    config: Config,
    built_on: date,
    first: date | None,
    last: date | None,
    scratch: Path | None = None,
) -> Row:
    """Return the fleet's and each group's savings from `first` to `last`, or in the window."""
    days = survey(rows)
    newest = days.filter(pl.col("day") <= today()).select(pl.max("day")).item()
    as_of = max(built_on, newest or built_on)
    day, whole_window = plan_day(days, config, as_of, None), first is None and last is None
    oldest, span = day.first_decision_on or as_of, timedelta(max(config.window_days - 1, 0))
    last = last or max(day.window_end, first or day.window_end)
    if first is None:
        start = day.window_start.date()
        first = min(max(start if start <= last else last - span, oldest), last)
    if first > last:
        raise UsageError(f"--from {first} is after --to {last}. Swap them.")
    if config.window_days and first < day.window_start.date():
        # Judges, reviewers and gaps show only over time, so a short period gets a whole window.
        end = min(max(last, first + span), day.window_end)
        rows = rows.without(f"not undated and utc_day(decided_at) > date '{end}'")
        config = msgspec.structs.replace(config, window_days=max(end - first, span).days + 1)
    built = Builder(rows, config, scratch, now=now()).build(
        as_of, ["savings"], period=None if whole_window else (first, last)
    )
    groups = built.frame("savings")
    totals = {"from": first, "to": last, "as_of": as_of} | fleet_savings(groups)
    return totals | {"currency": config.costs.currency, "groups": groups.to_dicts()}
