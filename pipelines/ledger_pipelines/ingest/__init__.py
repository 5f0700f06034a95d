"""From log files to the ledger.

`staging` reads and validates files into Parquet, and may run anywhere. `storing` then decides, in
one step under the lake's lock, which rows are new.
"""

from ledger_pipelines.ingest.report import FileReport, IngestReport
from ledger_pipelines.ingest.run import ingest

__all__ = ["FileReport", "IngestReport", "ingest"]
