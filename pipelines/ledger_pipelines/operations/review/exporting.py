"""Draws decisions for review, and writes them as a sheet."""

import uuid
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from ledger_pipelines import engine
from ledger_pipelines.config import Config
from ledger_pipelines.errors import UsageError
from ledger_pipelines.ingest.reviews import take_in_inbox
from ledger_pipelines.operations.review import sheet
from ledger_pipelines.operations.review.columns import make_table
from ledger_pipelines.operations.review.drawing import open_queue
from ledger_pipelines.operations.review.importing import identify
from ledger_pipelines.store import Lake
from ledger_pipelines.store.files import write_atomically
from ledger_pipelines.store.ledger.revision import store_draw


@dataclass(frozen=True)
class Exported:
    #: None if there was nothing to review.
    file: Path | None
    rows: int
    #: The rows that had been drawn already, by the scorer or for an earlier sheet.
    drawn_before: int
    #: The `agent_id`, `task_type` and `count` of each group.
    groups: list[dict[str, object]]
    hidden_columns: list[str]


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
) -> Exported:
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
            return Exported(None, 0, 0, [], [])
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
    return Exported(path, len(table.rows), draw.drawn_before, draw.counts.to_dicts(), table.hidden)


def _is_untouched(lake: Lake, config: Config, path: Path, scratch: Path) -> bool:
    """Say whether a file is empty, or just what an export of its decisions would write."""
    if path.is_file() and not path.stat().st_size:
        return True
    with engine.connect(config.engine, None) as connection:
        try:
            rows, _ = sheet.read_sheet(path, config, connection, scratch)
            ids = identify(lake, connection, path, rows)
        except UsageError:
            return False
    # A verdict may be anywhere: in a column of its own, a comment or a colour.
    tables = (make_table(lake, config, ids, show_claim) for show_claim in (False, True))
    content = path.read_bytes()
    return any(sheet.is_same(content, sheet.render(each, path.suffix.lower())) for each in tables)
