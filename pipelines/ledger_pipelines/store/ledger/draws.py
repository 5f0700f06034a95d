"""Records the draw of a review sheet, or of a sitting at the grading page."""

import secrets
from collections.abc import Sequence

import polars as pl
from msgspec.structs import replace

from ledger_pipelines.store import Lake
from ledger_pipelines.store.files import describe
from ledger_pipelines.store.journal import Step
from ledger_pipelines.store.ledger.journal import commit
from ledger_pipelines.store.ledger.manifest import load_manifest


def store_draw(lake: Lake, strata: pl.DataFrame, others: Sequence[Step] = ()) -> None:
    """Add a draw's strata to the ledger as its next sheet, in one commit with `others`."""
    if strata.is_empty():
        return
    with lake.scratch() as scratch:
        manifest, draft = load_manifest(lake), scratch / "draw"
        sheet = len(manifest.files_of("draws")) + 1
        name = f"draws/{sheet:06d}-{secrets.token_hex(3)}.parquet"
        with draft.open("wb") as file:
            strata.with_columns(sheet=pl.lit(sheet, pl.Int64)).write_parquet(file)
        files = manifest.other_files | {name: describe(draft)}
        commit(lake, replace(manifest, other_files=files), {name: draft}, {}, others)
