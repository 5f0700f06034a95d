"""The fields of a decision and of an outcome, and the type of value that each holds."""

from ledger_pipelines.ingest.rows import Kind
from ledger_pipelines.schema import FIELDS_IN_EXTRA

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
