"""Moves the rows that a new reading replaces to `withdrawn/`, and keeps the others in place."""

import secrets

from msgspec.structs import replace

from ledger_pipelines.ingest.check.deduplication import stale_join
from ledger_pipelines.ingest.find.state import Run
from ledger_pipelines.store.files import describe
from ledger_pipelines.store.ledger.manifest import Batch
from ledger_pipelines.store.ledger.revision import Revision


def retract(run: Run, revision: Revision) -> list[Batch]:
    """Return the ledger's batches without the stale rows, and put those changes in `revision`."""
    touched = {batch for reading in run.readings for batch in reading.replaced}
    batches = (
        _without_stale_rows(run, batch, revision) if batch.id in touched else batch
        for batch in run.manifest.batches
    )
    return [batch for batch in batches if batch.files]


def _without_stale_rows(run: Run, batch: Batch, revision: Revision) -> Batch:
    """Return the batch without its stale rows. A changed file gets a new name, as caches expect."""
    files, counts = dict(batch.files), {"decisions": batch.decisions, "outcomes": batch.outcomes}
    for name in batch.files:
        table, stem = name.split("/")[0], f"{batch.id}-{secrets.token_hex(4)}"
        stale, gone = revision.rewrite(run.connection, name, stale_join(table, "semi"))
        if not gone:
            continue
        rest, left = revision.rewrite(run.connection, name, stale_join(table, "anti"))
        counts[table] -= gone
        revision.added[f"withdrawn/{batch.id}/{table}-{stem}.parquet"] = stale
        revision.removed[name] = None
        del files[name]
        if left:
            revision.added[new := f"{table}/{stem}.parquet"] = rest
            files[new] = describe(rest)
    return replace(batch, files=files, decisions=counts["decisions"], outcomes=counts["outcomes"])
