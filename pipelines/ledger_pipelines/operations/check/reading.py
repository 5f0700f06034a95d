"""Reads logs by the nightly ingest's own rules, and keeps the rows only in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from msgspec import structs

from ledger_pipelines.config import Config
from ledger_pipelines.config.hints import Form
from ledger_pipelines.config.sources import Source
from ledger_pipelines.errors import UsageError
from ledger_pipelines.ingest import IngestReport, ingest
from ledger_pipelines.store import Lake, ledger

if TYPE_CHECKING:
    import polars as pl

    from ledger_pipelines.frames import Ledger


@dataclass(frozen=True)
class ReadLogs:
    config: Config
    day: date
    report: IngestReport
    #: What a build takes.
    ledger: "Ledger"
    #: The quarantined rows, as a lake shows them.
    rejected: "pl.DataFrame"
    form: Form


def read_logs(
    config: Config, sources: Sequence[Source], day: date, home: Path, form: Form = Form.FLAGS
) -> ReadLogs:
    """Return the logs' rows, or raise `UsageError` if any file is refused or none has a row.

    `home` is the folder from which the files are named.
    """
    # The config's own sources are not read, and a cluster could not see the temporary folder.
    here = structs.replace(config.engine, scheduler=None)
    config = structs.replace(config, sources=(), engine=here)
    with TemporaryDirectory() as folder:
        lake = Lake(Path(folder, "lake"), place=home / "lake")
        report = ingest(lake, config, sources, day, form=form)
        snapshot = ledger.snapshot(lake)
        if report.refusals or not snapshot.batches:
            message = "\n".join(report.refusals or report.notes) or "The logs hold no record yet."
            raise UsageError(message)

        # Imported here, so that ingest need not wait for Polars.
        from ledger_pipelines.store.frames import look_up, read_ledger

        rows, rejected = read_ledger(lake, snapshot).in_memory(), look_up(lake, "from rejected")
    return ReadLogs(
        structs.replace(config, sources=tuple(sources)), day, report, rows, rejected, form
    )
