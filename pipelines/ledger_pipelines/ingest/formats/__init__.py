"""Makes a file of any format into a `Sheet`: rows of text cells that DuckDB reads without guessing.

A regular file is read where it lies. Anything else goes row by row through Python into JSON Lines.
"""

from pathlib import Path

from ledger_pipelines.ingest.formats import delimited, json_text, parquet
from ledger_pipelines.ingest.formats.sheet import Opening, Sheet
from ledger_pipelines.ingest.formats.text import read_start
from ledger_pipelines.ingest.rows import Refusal

_FORMATS = "Save it as CSV, TSV, JSON Lines, a JSON array, Parquet or xlsx."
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
    with path.open("rb") as file:
        magic = file.read(16)
    for start, advice in _UNSUPPORTED.items():
        if magic.startswith(start):
            raise Refusal(advice)
    if magic.startswith(b"PAR1"):
        if slowly:
            raise Refusal(parquet.DAMAGED)
        return parquet.open_parquet(path, opening)
    if magic.startswith(b"PK\x03\x04"):
        from ledger_pipelines.ingest.formats import workbook

        return workbook.open_workbook(path, opening)
    start_text = read_start(path, opening.recipe.source.encoding)
    if start_text.count("\0") > len(start_text) // 2 + 8 and "\n" not in start_text:
        raise Refusal(f"it is not text. {_FORMATS}")
    if json_text.looks_like_json(start_text):
        return json_text.open_json(path, start_text, opening, slowly)
    return delimited.open_delimited(path, start_text, opening, slowly)
