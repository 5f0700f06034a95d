"""One ingest: find the logs, read them, check their rows, and load the new ones."""

from collections.abc import Callable, Sequence
from datetime import date

import duckdb

from ledger_pipelines import engine
from ledger_pipelines.config import Config
from ledger_pipelines.config.hints import Form
from ledger_pipelines.config.sources import Source
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.ingest.check import Checked, check
from ledger_pipelines.ingest.find import find
from ledger_pipelines.ingest.find.state import Run
from ledger_pipelines.ingest.load import load
from ledger_pipelines.ingest.read import read
from ledger_pipelines.ingest.read.validation import value_macros
from ledger_pipelines.ingest.report import IngestReport, make_report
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
    try:
        with lake.scratch() as scratch, engine.borrow(config.engine, scratch / "spill") as sql:
            recover(lake.root)  # Finishes any change that a crash cut short.
            run = Run(lake, config, day, load_manifest(lake), scratch, sql, progress, form)
            find(run, sources)
            checked = Checked()
            if run.readings:
                with value_macros(sql):
                    checked = check(run, read(run))
            load(run, checked)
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
    if checked.parts:
        import pyarrow

        # Arrow keeps what it has freed, and the build that follows allocates elsewhere.
        pyarrow.default_memory_pool().release_unused()
    return make_report(run)
