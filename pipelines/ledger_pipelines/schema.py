"""The ledger's columns. Every file of a table has the same ones, whichever release wrote it."""

import json
import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from ledger_pipelines.engine import literal, parquet_scan

_PROVENANCE = {
    "extra": ("varchar", "The log's other columns, as a JSON object."),
    "source": ("varchar", "The source that the row was read from."),
    "source_file": ("varchar", "The file that the row was read from, by its name then."),
    "batch": ("varchar", "The batch that stored the row, which `withdraw` takes."),
}

#: Text fields of a decision that files keep inside `extra`, and that queries see as columns. A
#: field added here is read and mapped like any other, but changes no file: old and new files stay
#: alike for a reader's glob, and no stored row looks new or changed.
FIELDS_IN_EXTRA = {
    "item_id": "What the decision is about, such as a document or a question.",
    "input_id": "Exactly what was asked. Equal answers to one input share a verdict.",
    "answer": "What the agent said.",
    "agent_version": "The model, prompt or workflow that made the decision.",
    "hold": "Why the scorer held the decision back, such as `forced`.",
    "hold_reason": "The reason that the scorer or the host gave for holding the decision back.",
}

#: Stands for erased text, and is the first key of an erased decision's `extra`.
ERASED = "(erased)"
#: The pattern of what stands for an erased value that groups decisions.
ERASED_TOKEN = r"erased-[0-9a-f]{12}"

_STORED = {
    "decisions": {
        "id": ("varchar", "Unique in the lake. For a row of a graded file it is made here."),
        "logged_id": ("varchar", "A graded row's own id. An outcome may name it if it is unique."),
        "agent_id": ("varchar", "The agent: a deployment, not a model name."),
        "task_type": ("varchar", "The kind of task."),
        "claimed_confidence": (
            "double",
            "The raw score, 0 to 100. An abstention lacks it, and a decision with signals may.",
        ),
        "decided_at": ("timestamptz", "When the decision was made; if undated, its day of ingest."),
        "undated": ("boolean", "Whether the log gave no time."),
        "zone": ("varchar", "The zone that was applied, if it was logged."),
        "evidence_sources": ("varchar", "A JSON array of tags."),
        "signals": ("varchar", "A JSON object of values from 0 to 1."),
        "calibrated_confidence": ("double", "What the scorer's calibrator made of the claim."),
        "review_probability": ("double", "The decision's chance of being drawn for review."),
        "review_drawn": ("boolean", "Whether the decision was drawn for review."),
        "profile_version": ("varchar", "The profile that scored the decision."),
        "due_at": ("timestamptz", "When the decision should be graded by."),
        "abstained": ("boolean", "Whether no answer was given."),
        "experience_id": ("varchar", "The lesson or rule that the decision relied on."),
        **_PROVENANCE,
    },
    "outcomes": {
        "id": ("varchar", "The outcome's own id, if it has one. It need not be unique."),
        "decision_id": ("varchar", "The decision that the outcome grades."),
        "correct": ("boolean", "The verdict; null when void."),
        "void": ("boolean", "Whether the outcome annuls the decision."),
        "verifier": ("varchar", "`human`, `downstream` or `monitor`."),
        "resolved_at": ("timestamptz", "When the verdict was given, if the log says."),
        "known_at": ("timestamptz", "From when builds see the outcome: `resolved_at`, if given."),
        "notes": ("varchar", "Free text."),
        "judge_version": ("varchar", "The version of the judge that gave the verdict."),
        "reviewer_id": ("varchar", "The person who gave the verdict."),
        "run_id": ("varchar", "The run that the outcome came from."),
        "round_id": ("varchar", "The round of the outcome's run."),
        **_PROVENANCE,
    },
    "rejected": {
        "source_file": ("varchar", "The file that holds the row."),
        "line": ("bigint", "The row's line, or its number where the format has no lines."),
        "reason": ("varchar", "What is wrong with the row."),
        "raw": ("varchar", "The row as it was written, cut if it is very long."),
    },
}

#: For each table, the SQL type of each column of its files, in their order.
COLUMNS = {
    table: {name: kind for name, (kind, _) in columns.items()} for table, columns in _STORED.items()
}

#: For each table as queries see it, each column's SQL type and meaning.
DESCRIBED = _STORED | {
    "decisions": _STORED["decisions"]
    | {
        name: ("varchar", f"{meaning} In the files it is `extra ->> '{name}'`.")
        for name, meaning in FIELDS_IN_EXTRA.items()
    }
}


def select_all(table: str, root: Path, names: Sequence[str]) -> str:
    """Return a SELECT over these files under `root`, with its columns even if there are none."""
    if names:
        return f"select * from {parquet_scan(root / name for name in names)}"
    columns = ", ".join(f'null::{kind} as "{name}"' for name, kind in COLUMNS[table].items())
    return f"select {columns} where false"


def ledger_views(
    decisions: str, outcomes: str, graded: str | None, disputed: Sequence[str] = ()
) -> dict[str, str]:
    """Return the SELECT of each of the ledger's views, given those of the stored rows.

    This is the one place that says which decision an outcome names.

    Args:
        graded: The part of `decisions` that holds the graded rows with ids of their own, if any.
        disputed: The ids that two files use for different decisions.
    """
    # Searching the text first spares most rows the parsing of their JSON.
    fields = ", ".join(
        f"""case when contains(extra, '"{name}":') then extra ->> '{name}' end as {name}"""
        for name in FIELDS_IN_EXTRA
    )
    rules = (files("ledger_sql") / "queries" / "named_outcomes.sql").read_text("utf-8")
    named = f"""
        with stored_decisions as not materialized ({decisions}),
        stored_outcomes as not materialized ({outcomes}),
        graded_rows as (
            select id, logged_id from ({graded or f"from ({decisions}) where false"})
            where logged_id is not null
        ),
        disputed_ids as (select unnest({literal(json.dumps(disputed))}::json::varchar[]) as id)
        from ({rules})"""
    return {
        "decisions": f"select *, {fields} from ({decisions})",
        "outcomes": named,
        "logged_outcomes": outcomes,
    }


#: The score of all work by an agent that states no confidence, so that it is certified as one.
UNSTATED_SCORE = 1.0

#: What the columns of an answer and of its key are usually called.
ANSWER_NAME = re.compile(r"(?i)(model.?)?(answer|prediction|output|response)|(y.?)?pred(icted)?")
KEY_NAME = re.compile(
    r"(?i)(answer.?)?key|target|expected|gold|(ground.?)?truth|(true.?)?label|y.?true|correct.?answer"
)

#: The `source` of the outcomes that `review import` stores.
SHEET_SOURCE = "review sheet"
