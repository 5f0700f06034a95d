"""Tells the logs of evaluation tools from other files, by how they start."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from ledger_pipelines.config.sources import Source
from ledger_pipelines.ingest.find.discovery import LogPath

BESIDE_INSPECT_LOGS = ("logs.json", "listing.json", "eval-set.json")
_HARNESS_NAME = re.compile(r"_\d{4}-[-\dT.]+\.jsonl?$")
_Kind = Literal["inspect", "lm_eval"]
_STARTS: dict[_Kind, bytes] = {
    "inspect": rb"(?s)PK.{28}(_journal/|header\.json|samples/)"
    rb'|\s*\{\s*"version":\s*\d+,\s*"status":\s*"\w+",\s*"eval"',
    "lm_eval": rb'\s*\{\s*("doc_id":\s*\d+,\s*"doc":\s*\{|"results":\s*\{)',
}


def evaluation_kind(path: Path) -> _Kind | None:
    """Return the kind of source that reads a local file, if it is an evaluation log."""
    with suppress(OSError):
        # A pipe cannot be read twice.
        if path.suffix.lower() in (".eval", ".json", ".jsonl") and path.is_file():
            with path.open("rb") as file:
                start = file.read(200)
            kind = next((kind for kind, form in _STARTS.items() if re.match(form, start)), None)
            return kind if kind == "inspect" or _HARNESS_NAME.search(path.name) else None
    return None


def with_own_kind(source: Source, files: Sequence[LogPath]) -> Source:
    """Return a source of decisions as an evaluation tool's, if that tool wrote all its files."""
    paths = (Path(file.address) for file in files)
    kinds = (evaluation_kind(path) for path in paths if path.name not in BESIDE_INSPECT_LOGS)
    # One who says where the records or the verdicts are wants them read as any other file's.
    is_open = source.kind == "decisions" and not (source.records or "correct" in source.columns)
    if is_open and (kind := next(kinds, None)) and set(kinds) <= {kind}:
        with suppress(ValueError):
            return replace(source, kind=kind)
    return source
