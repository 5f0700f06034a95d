"""An agent's audit for each value of a slice, or of any other column of its log."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from msgspec.structs import replace

from ledger_pipelines.build.builder import Builder
from ledger_pipelines.config.settings import GroupPolicy
from ledger_pipelines.errors import UsageError
from ledger_pipelines.operations.audit import groups_of
from ledger_pipelines.outputs.findings import Row, read_findings, read_table
from ledger_pipelines.store import Lake, ledger
from ledger_pipelines.store.builds import BuildManifest, recorded_config, require_latest
from ledger_pipelines.store.frames import read_ledger
from ledger_pipelines.text import first_few


@dataclass(frozen=True)
class SliceAudit:
    as_of: date
    field: str
    #: The field is a slice. If not, it was tested for this answer only, and nothing is held by it.
    declared: bool
    #: Rows of `slice_audit`, task by task, with the most excess errors first.
    slices: list[Row]


def audit_by(lake: Lake, agent: str, task: str | None, field: str) -> SliceAudit:
    """Return the latest build's rows for a field, or else those that it would have as a slice."""
    lake.require()
    field = field.removeprefix("slices.")
    with lake.lock_if_writable():
        build = require_latest(lake)
        groups = groups_of(read_findings(build).groups, agent, task, build.as_of)
        ours = (pl.col("agent_id") == groups[0]["agent_id"]) & pl.col("task_type").is_in(
            [group["task_type"] for group in groups]
        )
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
    return SliceAudit(build.as_of, field, declared, rows.to_dicts())


def _as_a_slice(lake: Lake, built: BuildManifest, column: str) -> pl.DataFrame:
    """Return `slice_audit` as it would be if every group had this one column as its slice."""
    config = recorded_config(built)
    entries = [replace(entry, slices=(column,)) for entry in config.groups]
    if not any(entry.agent_id is None and entry.task_type is None for entry in entries):
        entries.append(GroupPolicy(slices=(column,)))
    with TemporaryDirectory() as scratch:
        rows = read_ledger(lake, ledger.snapshot(lake))
        builder = Builder(rows, replace(config, groups=tuple(entries)), Path(scratch))
        return builder.build(built.as_of, ["slice_audit"]).frame("slice_audit")
