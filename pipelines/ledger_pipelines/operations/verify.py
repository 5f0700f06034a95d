"""Checks every file of a lake against the manifests."""

from ledger_pipelines.errors import LedgerError
from ledger_pipelines.store import Lake, journal, ledger
from ledger_pipelines.store.approvals import between_actions
from ledger_pipelines.store.folder import if_writable
from ledger_pipelines.store.verify import verify_published


def verify(lake: Lake) -> list[str]:
    """Return one sentence for each file that is missing, cut, altered or stray."""
    lake.require()
    try:
        with lake.lock_if_writable():
            with if_writable(journal.turn(lake.root)):
                if journal.is_unfinished(lake.root):
                    return [
                        "A change to the lake is unfinished, and finishing it needs write access. "
                        "Verify a writable copy, or wait for the run that is making it."
                    ]
            return [*ledger.verify(lake), *between_actions(lake, lambda: verify_published(lake))]
    except LedgerError as error:
        # Taking the lock finishes an interrupted change, whose journal may be what is damaged.
        return [str(error)]
