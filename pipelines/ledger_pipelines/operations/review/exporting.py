"""Draws decisions for review, and writes them as a sheet."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ledger_pipelines import engine
from ledger_pipelines.config import Config
from ledger_pipelines.errors import UsageError
from ledger_pipelines.operations.review import drawing, sheet
from ledger_pipelines.operations.review.columns import make_table
from ledger_pipelines.operations.review.importing import identify
from ledger_pipelines.store import Lake
from ledger_pipelines.store.files import write_atomically
from ledger_pipelines.store.ledger import snapshot
from ledger_pipelines.store.ledger.draws import store_draw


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
) -> Exported:
    """Write a sheet of up to `limit` ungraded decisions, and then record its draw."""
    if (ending := path.suffix.lower()) not in sheet.ENDINGS:
        raise UsageError(f"{path} must end in .csv or .xlsx, which decides its format.")
    lake.require()
    with lake.scratch() as scratch:
        if path.exists() and not _is_untouched(lake, config, path, scratch):
            raise UsageError(
                f"{path} exists and is not an untouched sheet, so it may have verdicts in it. "
                "Give --out another name, and store its verdicts with `review import`."
            )
        draw = drawing.open_queue(lake, config, None, agent_id, task_type).choose(limit)
        if not draw.decision_ids:
            return Exported(None, 0, 0, [], [])
        table = make_table(lake, config, draw.decision_ids, show_claim)
        try:
            write_atomically(path, sheet.render(table, ending))
        except OSError as error:
            raise UsageError(
                f"{path} cannot be written ({error.strerror}), so nothing was drawn. Give --out "
                "another place."
            ) from None
        if draw.strata.height:
            number = len(snapshot(lake).draws) + 1
            store_draw(lake, draw.strata.with_columns(sheet=pl.lit(number, pl.Int64)))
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
