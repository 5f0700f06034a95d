"""Parses a file of any format into rows of text cells that DuckDB reads without guessing.

A regular file is read where it lies. Anything else goes row by row through Python into JSON Lines.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

from ledger_pipelines.config.sources import Ingest
from ledger_pipelines.ingest.read.formats import delimited, json_text, parquet, text
from ledger_pipelines.ingest.read.formats.parsed import ParsedLog, ReadContext, convert
from ledger_pipelines.ingest.read.formats.text import Start
from ledger_pipelines.ingest.rows import Refusal, Row

_FORMATS = "Save it as CSV, TSV, JSON Lines, a JSON array, Parquet or xlsx."
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x19]")
_UNSUPPORTED = {
    b"SQLite format 3\0": "it is a SQLite database. Pass it with --sqlite.",
    b"\xd0\xcf\x11\xe0": "it is an old .xls workbook, or has a password. Save it as plain .xlsx.",
    b"\x28\xb5\x2f\xfd": "it is compressed twice. Unpack it once.",
    b"\xfd7zXZ": "it is compressed with xz. Unpack it, or use gzip.",
    b"BZh91AY": "it is compressed with bzip2. Unpack it, or use gzip.",
    b"\x1f\x8b": "it is gzipped twice. Unpack it once.",
    b"ARROW1": f"it is an Arrow file. {_FORMATS}",
    b"%PDF": f"it is a PDF. {_FORMATS}",
}


def parse_log(path: Path, context: ReadContext, row_by_row: bool = False) -> ParsedLog:
    """Parse a file. Its content tells the format, since logs get all sorts of names."""
    declared = context.recipe.source.encoding
    start = _examine(path, declared)
    if start == "parquet":
        return parquet.open_parquet(path, context)
    if not isinstance(start, Start):
        from ledger_pipelines.ingest.read.formats import workbook

        return workbook.open_workbook(path, context)
    regular = not row_by_row and start.has_unix_lines
    if not json_text.looks_like_json(start.text):
        return delimited.open_delimited(path, start, context, regular)
    parsed = None
    if context.recipe.source.records:
        rows = json_text.nested_rows(path, start, context)
    else:
        rows = json_text.read_rows(path, start, declared, context.recipe.limits)
        if regular and start.encoding == "utf-8" and not json_text.is_document(start.text):
            parsed = json_text.scan_lines(path, context)
    if parsed is None:
        notes = text.assumed(text.find_encoding(path, declared), declared)
        parsed = replace(convert(rows, context), notes=notes)
    if not context.recipe.source.records:
        json_text.refuse_if_nested(path, start, parsed, context)
    return parsed


def read_records(path: Path, limits: Ingest | None = None) -> Iterator[Row]:
    """Return a file's records with their own keys, for the readers of other tools' exports."""
    limits = limits or Ingest()
    start = _examine(path, None)
    if start == "parquet":
        return parquet.read_rows(path)
    if not isinstance(start, Start):
        raise Refusal("it is a zip archive or a workbook. Pass the files as the tool wrote them.")
    if json_text.looks_like_json(start.text):
        return json_text.read_rows(path, start, None, limits)
    return delimited.read_rows(path, start, limits)


def _examine(path: Path, declared: str | None) -> Literal["parquet", "workbook"] | Start:
    """Return the name of a file's binary format, or else the start of its text."""
    with path.open("rb") as file:
        magic = file.read(16)
    for mark, advice in _UNSUPPORTED.items():
        if magic.startswith(mark):
            raise Refusal(advice)
    if magic.startswith(b"PAR1"):
        return "parquet"
    if magic.startswith(b"PK\x03\x04"):
        return "workbook"
    start = Start(path, declared)
    first = start.text[:2000]
    if len(_CONTROL.findall(first)) > 4 + len(first) // 20 and not json_text.looks_like_json(first):
        raise Refusal(f"it is not text. {_FORMATS}")
    return start
