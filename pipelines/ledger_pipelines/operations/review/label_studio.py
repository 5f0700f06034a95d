"""Reads the verdicts in Label Studio's JSON export of a sheet."""

import json
from pathlib import Path
from typing import Any

import msgspec

from ledger_pipelines.errors import UsageError
from ledger_pipelines.ingest.read.binding import plain_name
from ledger_pipelines.operations.review.columns import ID, KEY, NOTES, VERDICT


class _Result(msgspec.Struct):
    from_name: str = ""
    type: str = ""
    value: dict[str, Any] = {}


class _Annotation(msgspec.Struct):
    result: list[_Result] = []
    was_cancelled: bool = False
    completed_by: Any = None
    updated_at: str | None = None


class _Task(msgspec.Struct):
    id: int
    data: dict[str, Any]
    annotations: list[_Annotation]


def read_tasks(path: Path) -> list[tuple[int, str, str, str, str]] | None:
    """Return each annotation's task, id, key, word and notes, or None for another kind of file.

    A task that nobody answered has one row, with no word.
    """
    if path.suffix.lower() != ".json":
        return None
    try:
        found = msgspec.convert(json.loads(path.read_bytes()), list[dict[str, Any]])
        if not any("annotations" in task and "data" in task for task in found):
            return None
    except (ValueError, RecursionError, msgspec.ValidationError):
        return None
    try:
        tasks = msgspec.convert(found, list[_Task], strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(
            f"{path} is not as Label Studio writes it: {error}. Export it again as JSON."
        ) from None
    rows = []
    # Tasks are numbered in the order of the sheet, whatever that of the export.
    for task in sorted(tasks, key=lambda task: task.id):
        data = {plain_name(name): value for name, value in task.data.items() if value is not None}
        named, key = (str(data.get(plain_name(name), "")) for name in (ID, KEY))
        if not named and not key:
            raise UsageError(
                f"{path}, task {task.id}: its data has no `{ID}` or `{KEY}`. Make the tasks by "
                "importing a CSV file that `review export` wrote."
            )
        given = sorted(task.annotations, key=lambda each: each.updated_at or "")
        latest = {str(each.completed_by): each for each in given if not each.was_cancelled}
        for annotation in latest.values() or [_Annotation()]:
            words = _entries(annotation, "choices", "choices", VERDICT)
            notes = _entries(annotation, "textarea", "text", NOTES)
            rows.append((task.id, named, key, ", ".join(words), "\n".join(notes)))
    return rows


def _entries(annotation: _Annotation, kind: str, field: str, name: str) -> list[str]:
    """Return what was entered in the control of this name, or else in all those of its kind."""
    results = [result for result in annotation.result if result.type == kind]
    named = [result for result in results if plain_name(result.from_name) == name]
    values = (result.value.get(field) or [] for result in named or results)
    return [
        str(each) for value in values for each in (value if isinstance(value, list) else [value])
    ]
