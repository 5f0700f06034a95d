"""The fields of a row, the forms in which rows pass between steps, and how a reader gives up."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Literal, NamedTuple

from ledger_pipelines.schema import FIELDS_IN_EXTRA
from ledger_pipelines.store.journal import FileFacts

Kind = Literal["decisions", "outcomes"]


#: Each type is read by the macro `as_<type>` in values.sql.
DECISION_FIELDS = {
    "id": "name",
    "agent_id": "name",
    "task_type": "name",
    "claimed_confidence": "number",
    "claimed_confidence_scale": "scale",
    "decided_at": "time",
    "zone": "label",
    "evidence_sources": "tags",
    "signals": "signals",
    "calibrated_confidence": "fraction",
    "review_probability": "fraction",
    "review_drawn": "flag",
    "profile_version": "label",
    "due_at": "time",
    "abstained": "flag",
    "experience_id": "label",
    "slices": "slices",
    **dict.fromkeys(FIELDS_IN_EXTRA, "label"),
    "answer": "text",
}

#: What a graded file adds to a decision.
VERDICT_FIELDS = {
    "correct": "verdict",
    "verifier": "verifier",
    "resolved_at": "time",
    "notes": "text",
    "judge_version": "label",
    "reviewer_id": "label",
    "run_id": "label",
    "round_id": "label",
}

OUTCOME_FIELDS = {"id": "name", "decision_id": "name", **VERDICT_FIELDS}
ALL_FIELDS = DECISION_FIELDS | OUTCOME_FIELDS

SIGNAL_PREFIX = "signals."
SLICE_PREFIX = "slices."
#: A field that starts so is one member of the object `signals` or `slices`.
MEMBER_PREFIXES = (SIGNAL_PREFIX, SLICE_PREFIX)
#: From a tool's reader only: a second name by which a verdict may point at a decision.
ALIAS = "logged_id"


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


def type_of(field: str) -> str:
    """Return the type of value that a field holds."""
    if field.startswith(SLICE_PREFIX):
        return "name"
    return "name" if field == ALIAS else ALL_FIELDS.get(field, "signal")


def is_in_extra(field: str) -> bool:
    """Say whether the ledger's files keep a field inside `extra`."""
    return field in FIELDS_IN_EXTRA or field == "slices" or field.startswith(SLICE_PREFIX)


def required_fields(kind: Kind, graded: bool) -> tuple[str, ...]:
    """Return the fields that every row of such a file needs."""
    if kind == "outcomes":
        return ("decision_id", "correct", "resolved_at")
    return ("agent_id", "claimed_confidence", *(() if graded else ("id", "decided_at")))


def belongs_to(kind: Kind, field: str) -> bool:
    """Say whether every file of `kind` may have the field, graded or not."""
    if kind == "outcomes":
        return field in OUTCOME_FIELDS
    return field in DECISION_FIELDS or field.startswith(MEMBER_PREFIXES)
