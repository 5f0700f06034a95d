"""Stores the filled rows of a review sheet as one person's verdicts."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Any

import polars as pl

from confidence_ledger.checks import LONGEST_NAME
from ledger_pipelines import clock, engine
from ledger_pipelines.config import Config
from ledger_pipelines.errors import UsageError
from ledger_pipelines.ingest.read.formats.parsed import storable
from ledger_pipelines.ingest.reviews import store_answers, take_in_inbox
from ledger_pipelines.operations.review.columns import ID, KEY, VERDICT
from ledger_pipelines.operations.review.ids import FRAGILE, KEY_SQL, Lookalikes, may_become
from ledger_pipelines.operations.review.sheet import SheetRow, read_sheet, unguarded
from ledger_pipelines.store import Lake
from ledger_pipelines.store.frames import look_up
from ledger_pipelines.store.inbox import Answer
from ledger_pipelines.text import counted, printable

_FAULTS_LISTED = 10
_IDS_BY_KEY = f"select {KEY_SQL} as key, id from decisions where key in (select key from sheet)"
_FRAGILE_IDS = "select id from decisions where regexp_full_match(id, $pattern)"


def reviewer_name(given: str) -> str:
    """Return the `reviewer_id` that `--reviewer` gives, or raise `UsageError`."""
    name = unicodedata.normalize("NFC", given.strip())
    if not 0 < len(name) <= LONGEST_NAME or printable(storable(name)) != name:
        raise UsageError(f"--reviewer needs a name of 1 to {LONGEST_NAME} printable characters.")
    return name


def import_sheet(
    lake: Lake, config: Config, path: Path, reviewer: str, as_of: date | None = None
) -> dict[str, Any]:
    """Store what is new in a sheet as one batch, or raise `UsageError` and store nothing."""
    reviewer, moment = reviewer_name(reviewer), clock.now()
    if as_of and as_of != moment.date():
        moment = datetime.combine(as_of, time(23, 59, 59), UTC)
    lake.require()
    with lake.scratch() as scratch, engine.connect(config.engine, scratch / "spill") as connection:
        rows, notes = read_sheet(path, config, connection, scratch)
        filled = [row for row in rows if row.word]
        verdicts = _one_each(path, filled, identify(lake, path, filled))
        take_in_inbox(lake, config)
        answers = [
            Answer(reviewer, each, r.verdict, r.notes, moment) for each, r in verdicts.items()
        ]
        stored = store_answers(lake, config, storable(path.name), answers)
    graded = {row.key or row.decision_id for row in filled} | {""}
    blank = [row.number for row in rows if (row.key or row.decision_id) not in graded]
    given = [row.verdict for row in verdicts.values()]
    return {
        "file": path,
        "reviewer": reviewer,
        "batch": next(iter(stored.batches), None),
        "stored": stored.new,
        # Of the stored verdicts, those that replace this reviewer's earlier one.
        "changed": stored.changed,
        "unchanged": len(verdicts) - stored.new,
        "right": given.count(1),
        "wrong": given.count(0),
        "void": given.count(-1),
        "blank": len(blank),
        "skipped": sum(number < filled[-1].number for number in blank) if filled else 0,
        "notes": notes,
    }


def identify(lake: Lake, path: Path, rows: Sequence[SheetRow]) -> list[str]:
    """Return the id of each row's decision, or raise `UsageError` for the rows that are unsound."""
    keys = pl.DataFrame(
        [(row.key, unguarded(row.decision_id)) for row in rows],
        {"key": pl.String, "id": pl.String},
        orient="row",
    )
    by_key = dict(look_up(lake, _IDS_BY_KEY, sheet=keys).rows())
    known = set(
        look_up(lake, "select id from decisions semi join sheet using (id)", sheet=keys)["id"]
    )
    keyless = not all(row.key for row in rows)
    lookalikes = Lookalikes(look_up(lake, _FRAGILE_IDS, pattern=FRAGILE)["id"] if keyless else ())

    def fault(row: SheetRow) -> str | None:
        """Return what is wrong with a row, and how to mend it."""
        named, cell = unguarded(row.decision_id), _shown(row.decision_id)
        if row.word and row.verdict is None:
            return (
                f"{_shown(row.word)} in `{VERDICT}` is no verdict. Write yes, no or void, or "
                "leave it blank."
            )
        if row.key and row.key not in by_key:
            return (
                f"this lake has no decision {cell} with the `{KEY}` {_shown(row.key)}. Check "
                "--lake, and copy both cells from the sheet as it was exported."
            )
        if row.key:
            meant = by_key[row.key]
            # What a spreadsheet leaves of an id is hard to foresee, but it is seldom another's.
            anothers = named in known and not Lookalikes([meant]).other_than(named)
            if named in ("", meant) or (may_become(meant, named) and not anothers):
                return None
            return (
                f"its `{ID}` is {cell}, but its `{KEY}` is that of {_shown(meant)}. "
                "Undo the edit or the sort that parted them, and sort only whole rows."
            )
        if named not in known:
            return (
                f"this lake has no decision {cell}. Check --lake and the `{ID}`. If a spreadsheet "
                f"altered it, put back the column `{KEY}`."
            )
        if other := lookalikes.other_than(named):
            return (
                f"{cell} may be what a spreadsheet made of the id {_shown(other)}. Put back the "
                f"column `{KEY}`, which tells them apart."
            )
        return None

    _refuse(path, [(row, found) for row in rows if (found := fault(row))])
    return [by_key[row.key] if row.key else unguarded(row.decision_id) for row in rows]


def _one_each(path: Path, rows: Sequence[SheetRow], ids: Sequence[str]) -> dict[str, SheetRow]:
    """Return each decision's row, or raise `UsageError` if two rows disagree on one."""
    verdicts: dict[str, SheetRow] = {}
    faults = []
    for each, row in zip(ids, rows, strict=True):
        first = verdicts.setdefault(each, row)
        if first.verdict != row.verdict:
            said = (
                f"{_shown(row.word)} here, and {_shown(first.word)} in {first.unit} {first.number}"
            )
            faults.append((row, f"the decision {_shown(each)} has {said}. Keep one of them."))
        verdicts[each] = replace(first, notes=first.notes or row.notes)
    _refuse(path, faults)
    return verdicts


def _shown(cell: str) -> str:
    """Return the start of a cell, in quotes."""
    return repr(cell[:60])


def _refuse(path: Path, faults: Sequence[tuple[SheetRow, str]]) -> None:
    """Raise `UsageError` with the first few faults, if there are any."""
    if not faults:
        return
    lines = [f"{path}, {row.unit} {row.number}: {fault}" for row, fault in faults[:_FAULTS_LISTED]]
    if more := len(faults[_FAULTS_LISTED:]):
        lines.append(f"There are faults in {counted(more, 'more row')}.")
    raise UsageError("\n".join([*lines, "Nothing was stored. Mend the sheet and import it again."]))
