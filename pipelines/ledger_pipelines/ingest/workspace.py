"""What the four steps of one ingest share."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import duckdb

from ledger_pipelines.config import Config
from ledger_pipelines.config.hints import Form
from ledger_pipelines.store import Lake
from ledger_pipelines.store.ledger.manifest import LedgerManifest


@dataclass(frozen=True)
class Workspace:
    lake: Lake
    config: Config
    day: date
    #: The ledger as it stood when the run took the lock.
    manifest: LedgerManifest
    #: A folder in the lake that is deleted when the run ends.
    scratch: Path
    connection: duckdb.DuckDBPyConnection
    progress: Callable[[str], None]
    #: How hints are worded, for sources that the config does not name.
    form: Form = Form.FLAGS
