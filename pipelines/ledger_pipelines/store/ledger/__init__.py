"""The record of decisions and outcomes, and its one way of changing."""

from ledger_pipelines.store.ledger.manifest import verify
from ledger_pipelines.store.ledger.reading import Snapshot, relations, snapshot
from ledger_pipelines.store.ledger.revision import Withdrawal, withdraw

__all__ = ["Snapshot", "Withdrawal", "relations", "snapshot", "verify", "withdraw"]
