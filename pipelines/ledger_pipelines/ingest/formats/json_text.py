"""JSON Lines, and JSON documents: an array of records, or records one after another."""

import re
from collections.abc import Iterator
from pathlib import Path

from ledger_pipelines.config.sources import Ingest
from ledger_pipelines.ingest.formats import text
from ledger_pipelines.ingest.formats.json_records import document_rows, line_records, without_filler
from ledger_pipelines.ingest.formats.sheet import Opening, Sheet, convert
from ledger_pipelines.ingest.formats.survey import Survey
from ledger_pipelines.ingest.rows import Row

_WHOLE_LINE = re.compile(r'(?:^|[\r\n])\{ ?".*\}(?=[\r\n]|$)')


def looks_like_json(start: str) -> bool:
    body = without_filler(start)
    if re.match(r"\{|\[\s*(?:[{\]]|$)", body):
        return True
    # A log that was cut or rotated mid-line starts with a stump.
    following = body.splitlines()[1:3]
    return bool(following) and all(_WHOLE_LINE.match(line) for line in following)


def open_json(path: Path, opening: Opening, slowly: bool) -> Sheet:
    declared = opening.recipe.source.encoding
    start = text.read_start(path, declared)
    irregular = _is_document(start) or "\r" in start[:-1].replace("\r\n", "")
    quick = not (slowly or irregular or text.evident_encoding(path, declared))
    sheet = Survey(path, opening).sheet() if quick else None
    return sheet or convert(read_rows(path, declared, opening.recipe.limits), opening)


def read_rows(path: Path, declared: str | None, limits: Ingest) -> Iterator[Row]:
    encoding = text.find_encoding(path, declared)
    if _is_document(text.read_start(path, declared)):
        yield from document_rows(text.blocks(path, encoding), limits)
        return
    for number, line in enumerate(text.lines(path, encoding, limits.max_line_bytes), 1):
        records = line_records(line, limits)
        raw = line.rstrip("\r\n") if len(records) == 1 else ""
        yield from (Row(number, cells, raw) for cells in records)


def _is_document(start: str) -> bool:
    """Whether records are in an array, or spread over lines."""
    body = without_filler(start)
    spread = re.match(r"\{[^\r\n}]*[\r\n]\s*\"", body) and not _WHOLE_LINE.search(body)
    return bool(spread or re.match(r"\[\s*(?:[{\]]|$)", body))
