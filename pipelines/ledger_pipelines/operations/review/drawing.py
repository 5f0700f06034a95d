"""Draws decisions for review, from the queue that sheets and the grading page share."""

import uuid
from datetime import date, datetime, time
from pathlib import Path

import polars as pl

from ledger_pipelines import clock, engine
from ledger_pipelines.build.builder import Builder
from ledger_pipelines.config import Config
from ledger_pipelines.errors import UsageError
from ledger_pipelines.ingest.reviews import take_in_inbox
from ledger_pipelines.models.inputs import GROUP
from ledger_pipelines.models.sheets.fleet_queue import TABLES, FleetQueue
from ledger_pipelines.operations.lookups import known_name
from ledger_pipelines.operations.review import sheet
from ledger_pipelines.operations.review.columns import make_table
from ledger_pipelines.operations.review.importing import identify
from ledger_pipelines.outputs.findings import Row
from ledger_pipelines.store import Lake, ledger
from ledger_pipelines.store.frames import read_ledger
from ledger_pipelines.store.journal import write_atomically
from ledger_pipelines.store.ledger.revision import store_draw


def open_queue(
    lake: Lake,
    config: Config,
    as_of: date | None = None,
    agent_id: str | None = None,
    task_type: str | None = None,
) -> FleetQueue:
    """Return the queue of one agent or task if given, and else of the fleet, as of a day."""
    lake.require()
    now = clock.now()
    if as_of and as_of != now.date():
        now = datetime.combine(as_of, time(23, 59), now.tzinfo)
    with lake.scratch() as scratch:
        builder = Builder(read_ledger(lake, ledger.snapshot(lake)), config, scratch, now=now)
        newest = builder.build(now.date(), TABLES)
        builds = [newest, *builder.other_versions(newest, TABLES)]
    groups = newest.frame("groups", *GROUP)
    for column, name in zip(GROUP, (agent_id, task_type), strict=True):
        if name is not None:
            name = known_name(name, groups[column], f"{column} in the window")
            groups = groups.filter(pl.col(column) == name)
    return FleetQueue(builds, newest.without_retired(groups), now)


def export_sheet(
    lake: Lake,
    config: Config,
    path: Path,
    limit: int,
    agent_id: str | None = None,
    task_type: str | None = None,
    show_claim: bool = False,
    as_of: date | None = None,
    only_drawn: bool = False,
) -> Row:
    """Record a draw of up to `limit` ungraded decisions, and write them as a sheet."""
    if (ending := path.suffix.lower()) not in sheet.ENDINGS:
        raise UsageError(f"{path} must end in .csv or .xlsx, which decides its format.")
    lake.require()
    with lake.all_or_nothing("no sheet was written"), lake.scratch() as scratch:
        if path.exists() and not _is_untouched(lake, config, path, scratch):
            raise UsageError(
                f"{path} exists and is not an untouched sheet, so it may have verdicts in it. "
                "Give --out another name, and store its verdicts with `review import`."
            )
        take_in_inbox(lake, config)
        draw = open_queue(lake, config, as_of, agent_id, task_type).choose(limit, only_drawn)
        if not draw.decision_ids:
            return {"file": None, "rows": 0, "drawn_before": 0, "groups": [], "hidden_columns": []}
        table = make_table(lake, config, draw.decision_ids, show_claim)
        # Verdicts prove nothing without their draw, so it is stored before the sheet appears.
        draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            write_atomically(draft, sheet.render(table, ending))
        except OSError as error:
            raise UsageError(
                f"{path} cannot be written ({error.strerror}), so nothing was drawn. Give --out "
                "another place."
            ) from None
        try:
            store_draw(lake, draw.strata)
            draft.replace(path)
        except PermissionError as error:
            raise UsageError(
                f"{error.filename2 or error.filename} cannot be written ({error.strerror}). Close "
                "any program that has it open, and export again."
            ) from None
        finally:
            draft.unlink(missing_ok=True)
    return {
        "file": path,
        "rows": len(table.rows),
        "drawn_before": draw.drawn_before,
        "groups": draw.counts.to_dicts(),
        "hidden_columns": table.hidden,
    }


def _is_untouched(lake: Lake, config: Config, path: Path, scratch: Path) -> bool:
    """Say whether a file is empty, or just what an export of its decisions would write."""
    if path.is_file() and not path.stat().st_size:
        return True
    with engine.connect(config.engine, None) as connection:
        try:
            rows, _ = sheet.read_sheet(path, config, connection, scratch)
            ids = identify(lake, path, rows)
        except UsageError:
            return False
    # A verdict may be anywhere: in a column of its own, a comment or a colour.
    tables = (make_table(lake, config, ids, show_claim) for show_claim in (False, True))
    content = path.read_bytes()
    return any(sheet.is_same(content, sheet.render(each, path.suffix.lower())) for each in tables)
