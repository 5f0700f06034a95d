"""Reads an answer key that is kept in a file of its own, to be joined to the answers."""

from dataclasses import replace
from pathlib import Path

import duckdb

from ledger_pipelines.config.sources import Source
from ledger_pipelines.engine import literal, parquet_scan
from ledger_pipelines.ingest.find.discovery import LogPath
from ledger_pipelines.ingest.read.binding import require
from ledger_pipelines.ingest.read.fetching import fetch
from ledger_pipelines.ingest.read.formats import open_sheet
from ledger_pipelines.ingest.read.formats.scanning import select_cells
from ledger_pipelines.ingest.read.formats.sheet import Opening, unreadable_lines
from ledger_pipelines.ingest.read.validation import text_at
from ledger_pipelines.ingest.recipe import make_recipe
from ledger_pipelines.ingest.rows import Refusal


def read_key(opening: Opening) -> str:
    """Return SQL for a table with one `truth` for each `question`, or raise `Refusal`."""
    recipe, connection, stored = opening.recipe, opening.connection, opening.new_path(".parquet")
    path, on = Path(recipe.source.answer_key or ""), recipe.source.on or ""
    # Its header is found as that of an outcomes file is.
    columns = {"decision_id": on, "correct": recipe.columns["correct"]}
    source = Source(kind="outcomes", path=str(path), columns=columns, set={"resolved_at": "-"})
    own = replace(opening, recipe=make_recipe(source, [], recipe.limits), kind="outcomes")
    try:
        log = LogPath(str(path.absolute()), path.name, path.stat().st_size, "", named=True)
        local = fetch(log, source, recipe.limits, opening.scratch, False)
        sheet = open_sheet(local, own, row_by_row=True)
        for line, reason, _ in unreadable_lines(sheet):
            raise Refusal(f"at line {line}, {reason}. Correct that line.")
        question, truth = (
            text_at(require(role, name, sheet.layout.columns))
            for role, name in (("`on`", on), ("the key", columns["correct"]))
        )
        connection.execute(
            f"""copy (
                select as_question({question}) as question, min(coalesce({truth}, '')) as truth,
                    count(distinct coalesce(as_word({truth}), '')) as truths
                from ({select_cells([sheet], recipe.limits)}) group by 1
            ) to {literal(stored)} (format parquet)"""
        )
        for (name,) in connection.execute(
            f"""select shown(question) from {parquet_scan([stored])}
            where truths > 1 and question is not null order by 1 limit 1"""
        ).fetchall():
            raise Refusal(f"it has different keys where {on} is {name}. Keep one for each.")
    except (Refusal, OSError, duckdb.InvalidInputException) as error:
        cause = f"{error.strerror}." if isinstance(error, OSError) else error
        raise Refusal(f"its answer key {path} cannot be used: {cause}") from None
    return parquet_scan([stored])
