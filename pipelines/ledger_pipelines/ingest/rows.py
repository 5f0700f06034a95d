"""The forms in which rows pass from step to step, and how a reader gives up on a file."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Literal, NamedTuple

from ledger_pipelines.store.files import FileFacts

Kind = Literal["decisions", "outcomes"]


class Refusal(Exception):
    """A file cannot be read at all. The message says why and what to do, without its name."""

    def __init__(self, message: str, file: int | None = None) -> None:
        super().__init__(message)
        #: For a reader of several files: which one is at fault. None refuses them all.
        self.file = file


class Problem(NamedTuple):
    """Why a row is quarantined."""

    line: int
    #: The kind of fault, in words that hold nothing of the row, and so may leave the lake.
    fault: str
    #: The fault in full, with the cell at fault.
    reason: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.reason}"


class Row(NamedTuple):
    """One record of a file, not yet validated."""

    #: Counted from 1; a row number where the format has no lines.
    line: int
    #: Its values by column, or else the reason why it cannot be read.
    cells: Mapping[str, object] | str
    #: What the quarantine shows of it. Left empty, that is `cells` as JSON.
    raw: str = ""


class ToolRow(NamedTuple):
    """A row from another tool's export, with its cells under the ledger's field names."""

    #: Its position among the files that the reader was given.
    file: int
    kind: Kind
    row: Row


class Draft(NamedTuple):
    """A finished file in scratch, which enters the ledger by being renamed."""

    path: Path
    facts: FileFacts
    rows: int
    first_day: date
    has_logged_ids: bool


class Piece(NamedTuple):
    """Validated rows in scratch, as many as were held in memory at once."""

    #: Parquet. Beside a draft it has only what is needed to check that, row for row.
    path: Path
    #: The rows as the ledger will hold them, unless one must be dropped or rescaled.
    draft: Draft | None
    #: The scale that the draft assumes for claims that state none.
    scale: int | None


def per_file(values: dict[int, str]) -> str:
    """Return SQL that picks one of these SQL values by the column `file`."""
    if len(set(values.values())) == 1:
        return next(iter(values.values()))
    listed = ", ".join(values.get(n, "null") for n in range(min(values), max(values) + 1))
    return f"[{listed}][file - {min(values) - 1}]"


def too_long(limit: int) -> str:
    """Return the reason for quarantining a row that is too long."""
    return f"the row is longer than {limit:,} bytes (ingest.max_line_bytes)"


def too_deep(limit: int) -> str:
    """Return the reason for quarantining a row that nests too deep."""
    return f"the row nests more than {limit} levels deep (ingest.max_nesting)"
