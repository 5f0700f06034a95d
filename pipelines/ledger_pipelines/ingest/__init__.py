"""Takes log files into the ledger, in the four steps that `run.py` shows."""

from ledger_pipelines.ingest.report import FileReport, IngestReport
from ledger_pipelines.ingest.run import ingest

__all__ = ["FileReport", "IngestReport", "ingest"]
