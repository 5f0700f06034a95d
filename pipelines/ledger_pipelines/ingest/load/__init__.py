"""Step 4 writes the new rows as batches, and puts them into the ledger in one change."""

import secrets
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from ledger_pipelines.ingest.check import Checked, quarantine
from ledger_pipelines.ingest.check.candidates import record_columns
from ledger_pipelines.ingest.check.deduplication import stale_join
from ledger_pipelines.ingest.find.state import Reading, Run
from ledger_pipelines.ingest.load.register import update_register
from ledger_pipelines.ingest.rows import Draft
from ledger_pipelines.schema import select_all
from ledger_pipelines.store.journal import describe
from ledger_pipelines.store.ledger.manifest import Batch, new_batch_id, require_whole
from ledger_pipelines.store.ledger.revision import Revision


def load(run: Run, checked: Checked) -> None:
    """Commit the new batches, the quarantine and the register of logs, if any of them changed."""
    lake, before = run.lake, run.manifest
    alike: dict[str, list[Reading]] = defaultdict(list)
    for reading in run.readings:
        if reading.stored or reading.filled_in:
            alike[reading.recipe.digest].append(reading)
    revision = Revision(lake, before, run.scratch)
    kept = retract(run, revision)
    batches = [
        _write_batch(run, checked, readings, number, revision.added)
        for number, readings in enumerate(alike.values(), before.batches_made + 1)
    ]
    after = replace(
        before,
        batches=(*kept, *batches),
        batches_made=before.batches_made + len(batches),
        origins=(*before.origins, *checked.origins),
    )
    after, carried = update_register(run, after)
    if after == before:
        return
    revision.manifest = after
    if any(reading.quarantined for reading in run.readings) or any(
        log.quarantined and carried.get(log.name) != log.name for log in before.logs
    ):
        replaced = before.files_of("rejected")
        require_whole(lake, before, replaced)
        name, draft = f"rejected/{secrets.token_hex(8)}.parquet", run.scratch / "rejected"
        quarantine.rewrite(run, select_all("rejected", lake.root, replaced), carried, draft)
        revision.add(name, draft, instead_of=replaced)
    if checked.erased:
        revision.remember(checked.erased)
    revision.commit()


def _write_batch(
    run: Run, checked: Checked, readings: list[Reading], number: int, drafts: dict[str, Path]
) -> Batch:
    """Add the files with the new rows of `readings` to `drafts`, and return their batch."""
    numbers = {reading.number for reading in readings}
    parts = {n: part for n, part in checked.parts.items() if numbers & part.tallies.keys()}
    # The drafts name their batch, whose number moves up if an earlier one stored nothing.
    batch = next(iter(parts.values())).batch
    finished = checked.finished & parts.keys()
    if not batch.startswith(f"{number:06d}-"):
        batch, finished = new_batch_id(number), set()
    written: dict[str, list[Draft]] = {}
    files = {}
    for table in ("decisions", "outcomes"):
        mine = {n: part for n, part in parts.items() if part.kind == table or part.graded}
        written[table] = [p.draft for n in mine if n in finished for p in mine[n].pieces if p.draft]
        if mine.keys() - finished:
            written[table] += _write_anew(run, table, batch, readings, finished)
        for count, draft in enumerate(written[table]):
            name = f"{table}/{batch}{f'-{count:04d}' if count else ''}.parquet"
            files[name], drafts[name] = draft.facts, draft.path
    for reading in readings:
        reading.batch = batch
    return Batch(
        id=batch,
        files=files,
        decisions=sum(draft.rows for draft in written["decisions"]),
        outcomes=sum(draft.rows for draft in written["outcomes"]),
        first_day=min(draft.first_day for found in written.values() for draft in found),
        has_logged_ids=any(draft.has_logged_ids for draft in written["decisions"]),
    )


def _write_anew(
    run: Run, table: str, batch: str, readings: list[Reading], finished: set[int]
) -> Iterator[Draft]:
    """Yield files of the rows that are kept from `readings`, apart from the `finished` parts'."""
    from ledger_pipelines.ingest.writing import fetch_pieces, provenance, write_draft

    names = {reading.number: (reading.source, reading.name) for reading in readings}
    by_file = provenance(run.connection, batch, names)
    columns = ", ".join(f'"{name}"' for name in record_columns(table))
    query = f"""select file, {columns} from kept_{table}
        where file in {list(names)} and (part is null or part not in {[-1, *finished]})"""
    if table == "decisions" and any(reading.graded for reading in readings):
        query += " order by seq"  # Their order shows whether a later file repeats them.
    for count, rows in enumerate(fetch_pieces(run.connection, query)):
        path = run.scratch / f"{table}-{batch}-{count}.parquet"
        yield write_draft(rows, table, by_file, path)[0]


def retract(run: Run, revision: Revision) -> list[Batch]:
    """Return the batches without the replaced rows, which `revision` moves to `withdrawn/`."""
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
