"""Makes a file of any format into a `Sheet`: rows of text cells that DuckDB reads without guessing.

A regular file is read where it lies. Anything else goes row by row through Python into JSON Lines.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from ledger_pipelines.config.sources import Ingest
from ledger_pipelines.ingest.formats import delimited, json_text, parquet
from ledger_pipelines.ingest.formats.sheet import Opening, Sheet
from ledger_pipelines.ingest.formats.text import read_start
from ledger_pipelines.ingest.rows import Refusal, Row

_FORMATS = "Save it as CSV, TSV, JSON Lines, a JSON array, Parquet or xlsx."
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x19]")
_UNSUPPORTED = {
    b"SQLite format 3\0": "it is a SQLite database. Pass it with --sqlite.",
    b"\xd0\xcf\x11\xe0": "it is an old .xls workbook, or has a password. Save it as plain .xlsx.",
    b"\x28\xb5\x2f\xfd": "it is compressed with zstd. Unpack it, or use gzip.",
    b"\xfd7zXZ": "it is compressed with xz. Unpack it, or use gzip.",
    b"BZh91AY": "it is compressed with bzip2. Unpack it, or use gzip.",
    b"\x1f\x8b": "it is gzipped twice. Unpack it once.",
    b"ARROW1": f"it is an Arrow file. {_FORMATS}",
    b"%PDF": f"it is a PDF. {_FORMATS}",
}


def open_sheet(path: Path, opening: Opening, *, slowly: bool = False) -> Sheet:
    """Tells the format by the content, since rotation and export leave all sorts of names.

    Args:
        slowly: Read row by row, because DuckDB failed on the file or miscounted its rows.
    """
    declared = opening.recipe.source.encoding
    match _format_of(path, declared):
        case "parquet":
            return parquet.open_parquet(path, opening)
        case "workbook":
            from ledger_pipelines.ingest.formats import workbook

            return workbook.open_workbook(path, opening)
        case "json":
            return json_text.open_json(path, opening, slowly)
        case _:
            return delimited.open_delimited(path, opening, slowly)


def read_records(path: Path, limits: Ingest | None = None) -> Iterator[Row]:
    """A file's records with their own keys, for the readers of other tools' exports."""
    limits = limits or Ingest()
    match _format_of(path, None):
        case "parquet":
            return parquet.read_rows(path)
        case "workbook":
            raise Refusal(
                "it is a zip archive or a workbook. Pass the files as the tool wrote them."
            )
        case "json":
            return json_text.read_rows(path, None, limits)
        case _:
            return delimited.read_rows(path, limits)


def _format_of(path: Path, encoding: str | None) -> Literal["parquet", "workbook", "json", "csv"]:
    with path.open("rb") as file:
        magic = file.read(16)
    for start, advice in _UNSUPPORTED.items():
        if magic.startswith(start):
            raise Refusal(advice)
    if magic.startswith(b"PAR1"):
        return "parquet"
    if magic.startswith(b"PK\x03\x04"):
        return "workbook"
    start_text = read_start(path, encoding)
    if json_text.looks_like_json(start_text):
        return "json"
    first = start_text[:2000]
    if len(_CONTROL.findall(first)) > 4 + len(first) // 20:
        raise Refusal(f"it is not text. {_FORMATS}")
    return "csv"
