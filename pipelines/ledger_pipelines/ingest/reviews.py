"""Stores people's answers, from a review sheet or the grading page's inbox, as outcomes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import groupby
from pathlib import Path

import duckdb
import polars as pl
from msgspec.structs import replace

from ledger_pipelines import engine
from ledger_pipelines.config import Config
from ledger_pipelines.ingest.writing import fetch_pieces, provenance, write_draft
from ledger_pipelines.schema import SHEET_SOURCE
from ledger_pipelines.store import Lake
from ledger_pipelines.store.inbox import Answer, Inbox, standing_answers
from ledger_pipelines.store.journal import Remove
from ledger_pipelines.store.ledger.erased import load_erased
from ledger_pipelines.store.ledger.manifest import Batch, load_manifest, new_batch_id
from ledger_pipelines.store.ledger.revision import Revision, store_draw

#: The `source_file` of the page's verdicts.
PAGE = "grading page"


@dataclass(frozen=True)
class Stored:
    #: One for each reviewer who had something new.
    batches: list[str]
    #: The answers that were new, and how many of them replace their reviewer's earlier one.
    new: int
    changed: int


def take_in_inbox(lake: Lake, config: Config) -> None:
    """Move the page's draws and answers to the ledger. Each leaves in the commit that stores it."""
    inbox = Inbox(lake)
    with lake.lock():
        if inbox.is_empty():
            return
        # A draw is on the disk before its answers, so the draws are listed second and stored first.
        sealed = inbox.seal()
        for _, of_sitting in groupby(inbox.draw_files(), lambda file: file.name.split("-")[0]):
            files = list(of_sitting)
            strata = pl.concat(pl.read_parquet(file.read_bytes()) for file in files)
            deepest = strata.group_by("agent_id", "task_type", "ordered_by", "score_from").agg(
                pl.min("sheet", "drawn_at", "decided_from"), pl.max("decided_to", "reach")
            )
            store_draw(lake, deepest.select(strata.columns), [Remove(file) for file in files])
        if sealed:
            store_answers(lake, config, PAGE, standing_answers(sealed), sealed)


def stored_answers(lake: Lake, batches: Iterable[Batch]) -> list[Answer]:
    """Return the answers in those of these batches that came from a sheet or the page, in order."""
    files = [lake.root / name for batch in batches if batch.sheet for name in batch.files]
    verdict = pl.when("void").then(-1).otherwise(pl.col("correct").cast(pl.Int8))
    columns = ("reviewer_id", "decision_id", verdict, pl.col("notes").fill_null(""), "known_at")
    rows = (
        row for file in files for row in pl.read_parquet(file.read_bytes()).select(columns).rows()
    )
    return sorted((Answer(*row) for row in rows), key=lambda answer: answer.known_at)


def store_answers(
    lake: Lake, config: Config, name: str, answers: Sequence[Answer], spent: Sequence[Path] = ()
) -> Stored:
    """Store the answers that are news, and delete the `spent` files, in one commit."""
    with lake.scratch() as scratch, engine.connect(config.engine, scratch / "spill") as connection:
        manifest = load_manifest(lake)
        erased = found.names() if (found := load_erased(lake, manifest)) else set()
        earlier = {(a.reviewer, a.decision_id): a for a in stored_answers(lake, manifest.batches)}
        news: dict[str, list[Answer]] = {}
        changed = 0
        for answer in answers:
            if answer.decision_id in erased:
                answer = replace(answer, notes="")
            if before := earlier.get((answer.reviewer, answer.decision_id)):
                if before.verdict == answer.verdict and answer.notes in ("", before.notes):
                    continue
                # The later verdict stands, so a clock that was set back must not put this first.
                after = before.known_at + timedelta(microseconds=1)
                answer, changed = replace(answer, known_at=max(answer.known_at, after)), changed + 1
            news.setdefault(answer.reviewer, []).append(answer)
        batches = [
            _draft(connection, scratch, new_batch_id(number), name, own)
            for number, own in enumerate(news.values(), manifest.batches_made + 1)
        ]
        if batches or spent:
            manifest = replace(
                manifest,
                batches_made=manifest.batches_made + len(batches),
                batches=(*manifest.batches, *batches),
            )
            revision = Revision(lake, manifest, scratch)
            revision.added = {f: scratch / Path(f).name for batch in batches for f in batch.files}
            revision.commit([Remove(file) for file in spent])
    return Stored([batch.id for batch in batches], sum(map(len, news.values())), changed)


def _draft(
    connection: duckdb.DuckDBPyConnection,
    scratch: Path,
    batch: str,
    name: str,
    answers: Sequence[Answer],
) -> Batch:
    """Write the files of a batch of answers into `scratch`, and return it."""
    rows = pl.DataFrame(
        [(a.reviewer, a.decision_id, a.verdict, a.notes, a.known_at) for a in answers],
        schema=["reviewer_id", "decision_id", "verdict", "notes", "known_at"],
        orient="row",
    )
    connection.register("answers", rows.to_arrow())
    query = """select 0 as file, decision_id, nullif(verdict, -1) = 1 as correct,
            verdict = -1 as void, 'human' as verifier, nullif(notes, '') as notes, known_at,
            reviewer_id
        from answers"""
    by_file = provenance(connection, batch, {0: (SHEET_SOURCE, name)})
    files = {}
    for count, piece in enumerate(fetch_pieces(connection, query)):
        file = f"{batch}{f'-{count:04d}' if count else ''}.parquet"
        files[f"outcomes/{file}"] = write_draft(piece, "outcomes", by_file, scratch / file)[0].facts
    first_day = min(answer.known_at for answer in answers).date()
    return Batch(batch, files, 0, len(answers), first_day, has_logged_ids=False, sheet=name)
