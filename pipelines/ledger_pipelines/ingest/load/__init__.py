"""Step 4 writes the new rows as batches, and puts them into the ledger in one change."""

import secrets
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from ledger_pipelines.ingest.check import Checked, quarantine
from ledger_pipelines.ingest.check.candidates import record_columns
from ledger_pipelines.ingest.find.discovery import source_name
from ledger_pipelines.ingest.find.worklist import Reading, Worklist
from ledger_pipelines.ingest.load import exactness
from ledger_pipelines.ingest.load.register import update_register
from ledger_pipelines.ingest.load.retraction import retract
from ledger_pipelines.ingest.rows import Draft
from ledger_pipelines.ingest.workspace import Workspace
from ledger_pipelines.schema import select_all
from ledger_pipelines.store.ledger.manifest import Batch, new_batch_id, require_whole
from ledger_pipelines.store.ledger.revision import Revision

#: For each name that is to enter the lake, its finished file in scratch.
_Drafts = dict[str, Path]


def load(workspace: Workspace, worklist: Worklist, checked: Checked) -> None:
    """Commit the new batches, the quarantine and the register of logs, if any of them changed."""
    lake, before, connection = workspace.lake, workspace.manifest, workspace.connection
    alike: dict[str, list[Reading]] = defaultdict(list)
    for reading in worklist.readings:
        if reading.stored or reading.filled_in:
            alike[reading.recipe.digest].append(reading)
    revision = Revision(lake, before, workspace.scratch)
    kept = retract(workspace, worklist, revision)
    batches = [
        _write_batch(workspace, checked, readings, number, revision.added)
        for number, readings in enumerate(alike.values(), before.batches_made + 1)
    ]
    configured = {source_name(lake, s): str(s.kind) for s in workspace.config.sources}
    register = update_register(lake, worklist, before, configured, workspace.day)
    after = replace(
        before,
        batches=(*kept, *batches),
        batches_made=before.batches_made + len(batches),
        logs=register.logs,
        origins=checked.origins,
        configured=configured,
        configured_exact=exactness.configured(workspace, worklist),
    )
    after = exactness.declare(after, worklist)
    worklist.notes += exactness.notes(after, worklist)
    if after == before:
        return
    revision.manifest = after
    if checked.rejections.stat().st_size or any(
        log.quarantined and register.carried.get(log.name) != log.name for log in before.logs
    ):
        replaced = before.files_of("rejected")
        require_whole(lake, before, replaced)
        name, draft = f"rejected/{secrets.token_hex(8)}.parquet", workspace.scratch / "rejected"
        standing = select_all("rejected", lake.root, replaced)
        quarantine.rewrite(connection, standing, register.carried, checked.rejections, draft)
        revision.add(name, draft, instead_of=replaced)
    if checked.erased:
        revision.remember(checked.erased)
    revision.commit()


def _write_batch(
    workspace: Workspace, checked: Checked, readings: list[Reading], number: int, drafts: _Drafts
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
            written[table] += _write_anew(workspace, table, batch, readings, finished)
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
    workspace: Workspace, table: str, batch: str, readings: list[Reading], finished: set[int]
) -> Iterator[Draft]:
    """Yield files of the rows that are kept from `readings`, apart from the `finished` parts'."""
    from ledger_pipelines.ingest.writing import fetch_pieces, provenance, write_draft

    names = {reading.number: (reading.source, reading.name) for reading in readings}
    by_file = provenance(workspace.connection, batch, names)
    columns = ", ".join(f'"{name}"' for name in record_columns(table))
    query = f"""select file, {columns} from kept_{table}
        where file in {list(names)} and (part is null or part not in {[-1, *finished]})"""
    if table == "decisions" and any(reading.graded for reading in readings):
        query += " order by seq"  # Their order shows whether a later file repeats them.
    for count, rows in enumerate(fetch_pieces(workspace.connection, query)):
        path = workspace.scratch / f"{table}-{batch}-{count}.parquet"
        yield write_draft(rows, table, by_file, path)[0]
