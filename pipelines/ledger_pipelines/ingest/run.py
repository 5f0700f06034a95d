"""One ingest: find the logs, read them, check their rows, and load the new ones."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date

import duckdb

from ledger_pipelines import engine
from ledger_pipelines.config import Config
from ledger_pipelines.config.hints import Form
from ledger_pipelines.config.sources import Source
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.ingest.check import check
from ledger_pipelines.ingest.find import find
from ledger_pipelines.ingest.load import load
from ledger_pipelines.ingest.read import read
from ledger_pipelines.ingest.report import IngestReport, make_report
from ledger_pipelines.ingest.workspace import Workspace
from ledger_pipelines.store import Lake
from ledger_pipelines.store.journal import recover
from ledger_pipelines.store.ledger.manifest import load_manifest


def ingest(
    lake: Lake,
    config: Config,
    sources: Sequence[Source],
    day: date,
    progress: Callable[[str], None] = lambda text: None,
    form: Form = Form.FLAGS,
) -> IngestReport:
    """Add what is new in `sources` to the ledger, and return what became of each file.

    Args:
        day: The date given to graded rows that have none.
    """
    with _open_workspace(lake, config, day, progress, form) as workspace:
        worklist = find(workspace, sources)
        staged = read(workspace, worklist)
        checked = check(workspace, worklist, staged)
        load(workspace, worklist, checked)
    if staged.parts:
        import pyarrow

        # Arrow keeps what it has freed, and the build that follows allocates elsewhere.
        pyarrow.default_memory_pool().release_unused()
    return make_report(worklist)


@contextmanager
def _open_workspace(
    lake: Lake, config: Config, day: date, progress: Callable[[str], None], form: Form
) -> Iterator[Workspace]:
    """Lock the lake, finish any change that a crash cut short, and yield the run's workspace."""
    try:
        with lake.scratch() as scratch, engine.borrow(config.engine, scratch / "spill") as sql:
            recover(lake.root)
            yield Workspace(lake, config, day, load_manifest(lake), scratch, sql, progress, form)
    except (OSError, duckdb.IOException) as error:
        raise LedgerError(
            f"Ingest stopped: {error}. Nothing is lost: see to the disk or the permissions of "
            f"{lake.root}, and run again."
        ) from None
    except (MemoryError, duckdb.OutOfMemoryException):
        raise LedgerError(
            "Ingest ran out of memory, and nothing was added. Raise engine.memory_limit, lower "
            "engine.threads, or read fewer files at a time."
        ) from None
