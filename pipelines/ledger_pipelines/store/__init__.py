"""The lake's folder: its format, lock, builds and published links."""

from ledger_pipelines.store.folder import Lake

__all__ = ["Lake"]
