"""The columns of the ledger's files. Every file of a kind has all of them, in this order."""

from collections.abc import Sequence
from pathlib import Path

from ledger_pipelines.engine import parquet_scan

_PROVENANCE = {
    "extra": "varchar",
    "source": "varchar",
    "source_file": "varchar",
    "batch": "varchar",
}

COLUMNS = {
    "decisions": {
        "id": "varchar",
        "logged_id": "varchar",
        "agent_id": "varchar",
        "task_type": "varchar",
        "claimed_confidence": "double",
        "decided_at": "timestamptz",
        "undated": "boolean",
        "zone": "varchar",
        "evidence_sources": "varchar",
        "signals": "varchar",
        "calibrated_confidence": "double",
        "review_probability": "double",
        "review_drawn": "boolean",
        "profile_version": "varchar",
        "due_at": "timestamptz",
        "abstained": "boolean",
        "experience_id": "varchar",
        **_PROVENANCE,
    },
    "outcomes": {
        "id": "varchar",
        "decision_id": "varchar",
        "correct": "boolean",
        "void": "boolean",
        "verifier": "varchar",
        "resolved_at": "timestamptz",
        "known_at": "timestamptz",
        "notes": "varchar",
        "judge_version": "varchar",
        "reviewer_id": "varchar",
        "run_id": "varchar",
        "round_id": "varchar",
        **_PROVENANCE,
    },
    "rejected": {
        "source_file": "varchar",
        "line": "bigint",
        "reason": "varchar",
        "raw": "varchar",
    },
}


def select_all(table: str, root: Path, files: Sequence[str]) -> str:
    """A SELECT over `files` of the lake at `root`, which has its columns even with no files."""
    if files:
        return f"select * from {parquet_scan(root / file for file in files)}"
    columns = ", ".join(f'null::{kind} as "{name}"' for name, kind in COLUMNS[table].items())
    return f"select {columns} where false"
