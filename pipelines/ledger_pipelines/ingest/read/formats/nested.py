"""Records that a JSON document keeps somewhere inside it, in a list or in an object by id."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ledger_pipelines.ingest.read.binding import MissingFields, bind, fits
from ledger_pipelines.ingest.read.formats import json_text
from ledger_pipelines.ingest.read.formats.sheet import Opening, Sheet
from ledger_pipelines.ingest.read.formats.text import Start
from ledger_pipelines.ingest.rows import Refusal, Row

# The whole document is one value, so the limit for one record cannot apply to it.
_LARGEST_DOCUMENT = 2**30
_DEEPEST_SOUGHT = 5


def read_rows(path: Path, start: Start, opening: Opening) -> Iterator[Row]:
    """Yield the records at the source's `records`. A row's line is its number among them."""
    source = opening.recipe.source
    wanted = source.records or ""
    limits = replace(opening.recipe.limits, max_line_bytes=_LARGEST_DOCUMENT)
    id_field = "id" if opening.kind == "decisions" else "decision_id"
    number = 0
    for outer in json_text.read_rows(path, start, source.encoding, limits):
        if isinstance(outer.cells, str):
            yield outer
            continue
        found = _at(outer.cells, wanted)
        if not isinstance(found, list | dict):
            # The flag reaches every file of a run, and some may be flat.
            if fits(opening.recipe, opening.kind, list(outer.cells)):
                yield outer
                continue
            other = _likeliest(outer.cells, opening)
            advice = opening.recipe.form.advice({"records": other[0] if other else "PATH"})
            raise Refusal(f"at line {outer.line:,}, it has no records at `{wanted}`.{advice}")
        for key, record in found.items() if isinstance(found, dict) else enumerate(found):
            number += 1
            if not isinstance(record, dict):
                yield Row(number, "it is not a JSON object", repr(record))
            else:
                yield Row(number, {id_field: key} | record if isinstance(key, str) else record)


def refuse_if_nested(path: Path, start: Start, sheet: Sheet, opening: Opening) -> None:
    """Refuse a file that lacks required fields and has records further in, naming their path."""
    recipe = opening.recipe
    try:
        bind(recipe, opening.kind, sheet.layout.columns, sparse=True)
    except MissingFields:
        first = next(json_text.read_rows(path, start, recipe.source.encoding, recipe.limits), None)
        found = _likeliest(first.cells, opening) if first else None
        if found and (found[1] or sheet.rows == 1):
            advice = recipe.form.advice({"records": found[0]})
            raise Refusal(f"its records seem to lie inside it, at `{found[0]}`.{advice}") from None
    except Refusal:
        return  # Staging reports it.


def _at(value: Any, path: str) -> Any:
    """Return what is at a path such as `runs[0].rows`, or None. The path `.` is the whole."""
    for key in filter(None, re.split(r"[.\[\]]", path)):
        if isinstance(value, list):
            value = value[int(key)] if key.isdecimal() and int(key) < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def _likeliest(document: object, opening: Opening) -> tuple[str, bool] | None:
    """Return the path of the likeliest records, and whether they have the required fields."""
    ranked = [
        (fits(opening.recipe, opening.kind, list(records[0])), len(records), path)
        for path, records in _collections(document, ())
    ]
    fitting, count, path = max(ranked, default=(False, 0, ""))
    return (path, fitting) if fitting or count > 1 else None


def _collections(value: object, keys: tuple[str, ...]) -> Iterator[tuple[str, list[Any]]]:
    """Yield the path and the members of each list or object that holds only objects."""
    members = list(value.values()) if isinstance(value, dict) else value
    if isinstance(members, list) and members and all(isinstance(one, dict) for one in members):
        yield ".".join(keys) or ".", members
    if isinstance(value, dict) and len(keys) < _DEEPEST_SOUGHT:
        for key, member in value.items():
            yield from _collections(member, (*keys, key))
