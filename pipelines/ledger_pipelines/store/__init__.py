"""The lake's folder: its format, lock, builds and published links."""

from ledger_pipelines.store.folder import Lake
from ledger_pipelines.store.journal import FORMAT_VERSION

__all__ = ["FORMAT_VERSION", "Lake"]
