"""Hints at the mapping that would read a file.

A column is offered only where its name and its values both support it, and no other does as well.
A wrong guess gives a wrong figure that looks right, so all else is left to a placeholder.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import duckdb

from ledger_pipelines.config.hints import Hint
from ledger_pipelines.ingest.read.binding import MissingFields, plain_name
from ledger_pipelines.ingest.read.formats.parsed import ParsedLog, select_cells
from ledger_pipelines.ingest.recipe import Recipe
from ledger_pipelines.schema import ANSWER_NAME, KEY_NAME
from ledger_pipelines.text import first_few

#: By column or path, its text in each of the first rows that has any.
Sample = dict[str, dict[int, str]]

_ROWS_SAMPLED, _COLUMNS_SHOWN = 200, 30
_TIME = ("timestamp|time|date|createdat", r"\d{4}-\d\d-\d\d.*")
_SHORT = ".{1,80}"
#: For each field, the pattern of its column's plain name, and that of its values.
_PATTERNS = {
    "agent_id": ("(agent|model|llm|deployment)(name|id)?", _SHORT),
    "claimed_confidence": (
        "conf|(?!.*(token|judge|grade|calibrated)).*confidence(score|level)?",
        r"-?[\d.,]+(e-\d+)? ?%?|(very )?(high|medium|low)",
    ),
    "task_type": ("task|dataset|benchmark|qset", _SHORT),
    "item_id": ("(question|doc|document|sample|example)id", _SHORT),
    "id": ("decisionid|uuid|requestid|traceid", _SHORT),
    "decision_id": ("id|requestid|traceid", _SHORT),
    "decided_at": _TIME,
    "resolved_at": _TIME,
    "correct": (
        "(is)?correct|pass(ed)?|verdict|exactmatch",
        r"[01](\.0)?|true|false|yes|no|pass(ed)?|fail(ed)?|(in)?correct|right|wrong",
    ),
}
_SET_INSTEAD = {"agent_id": "NAME", "resolved_at": "DAY"}


def suggest_mapping(missing: MissingFields, found: Sample, recipe: Recipe) -> tuple[str, Hint]:
    """Return what a file that lacks fields has instead, and the keys to try."""
    form, fields = recipe.form, list(missing.fields)
    free = {name: values for name, values in found.items() if name not in recipe.columns.values()}
    shown = [
        f"{name} ({', '.join(repr(v[:20]) for v in [*dict.fromkeys(values.values())][:2])})"
        for name, values in found.items()
    ]
    text = f"Its columns are: {first_few(shown, _COLUMNS_SHOWN) or '(none)'}."
    hint: dict[str, Any] = {"columns": {}, "set": {}}
    if "claimed_confidence" in fields and not column_for("claimed_confidence", free):
        text += (
            f" If it has a probability for each option, give {form.spell(choices='PATTERN')}; "
            f"if the agent states no confidence, {form.spell(no_confidence=True)}."
        )
    if lacking := [field for field in fields if field in ("id", "decided_at")]:
        text += " It has no verdicts; a graded file needs no id or decided_at."
        if not column_for("correct", free) and (match := matching(free)):
            hint |= match
        elif not column_for("correct", free):
            text += (
                f" Verdicts come from a `correct` column, from {form.spell(match='ANSWER=KEY')} "
                f"(with {form.spell(answer_key='FILE', on='COLUMN')} if the key is apart), or "
                f"from {form.spell(predicts='COLUMN')} if the claim is the chance that it is true."
            )
        is_log = len(lacking) == 1 or all(column_for(field, free) for field in lacking)
        if "match" in hint or column_for("correct", free) or not is_log:
            fields = [f for f in fields if f not in lacking] + ["correct"] * ("match" not in hint)
    if recipe.source.kind == "decisions":
        given = {*map(plain_name, (*found, *recipe.columns, *recipe.constants))}
        optional = ("task_type", "item_id", "decided_at")
        fields += [f for f in optional if plain_name(f) not in given and column_for(f, free)]
    for field in fields:
        if column := column_for(field, free):
            hint["columns"][field] = column
        elif field in _SET_INSTEAD:
            hint["set"][field] = _SET_INSTEAD[field]
        else:
            hint["columns"][field] = "COLUMN"
    return text, {key: value for key, value in hint.items() if value}


def column_for(field: str, found: Sample) -> str | None:
    """Return the one column or path whose name and values are both those of a field."""
    names, values = _PATTERNS[field]
    fitting = []
    for name, cells in found.items():
        distinct, (parent, _, leaf) = set(cells.values()), name.rpartition(".")
        usual = sum(bool(re.fullmatch(values, text, re.IGNORECASE)) for text in cells.values())
        is_group = len(distinct) <= max(len(cells) / 2, 3) or field not in ("agent_id", "task_type")
        # `schema.passed` says that an answer could be read, and not that it is right.
        is_grade = field != "correct" or re.match("$|grad|eval|score|verdict|correct", parent)
        if re.fullmatch(names, plain_name(leaf)) and usual > 0.9 * len(cells):
            fitting += [name] if is_group and is_grade else []
    return fitting[0] if len(fitting) == 1 else None


def matching(found: Sample) -> Hint:
    """Return the `match` of the one answer and key that are called so and share their values."""
    answers, keys = (
        [name for name in found if role.fullmatch(name.partition(".")[0])]
        for role in (ANSWER_NAME, KEY_NAME)
    )
    pairs = [
        (answer, key)
        for answer in answers
        for key in keys
        if answer.partition(".")[2] == key.partition(".")[2]
        and (known := {text.lower() for text in found[key].values()})
        and 2 * sum(text.lower() in known for text in found[answer].values()) > len(found[answer])
    ]
    if len(pairs) != 1:
        return {}
    [(answer, key)] = pairs
    blanks = {"blank_key": "MEANING"} if found[answer].keys() - found[key].keys() else {}
    return {"match": f"{answer}={key}", **blanks}


def sample(parsed: ParsedLog, recipe: Recipe, connection: duckdb.DuckDBPyConnection) -> Sample:
    """Return the values in a log's first rows, with each object taken apart into its paths."""
    rows, columns = [], parsed.layout.columns
    with suppress(duckdb.Error, UnicodeDecodeError):
        rows = connection.execute(
            rf"""select coalesce(as_json(columns('^c\d+$')), columns('^c\d+$'))
            from (from ({select_cells([parsed], recipe.limits)}) limit {_ROWS_SAMPLED})"""
        ).fetchall()
    found: Sample = {}
    for index, column in enumerate(columns):
        leaves = [(n, *leaf) for n, row in enumerate(rows) for leaf in _leaves(column, row[index])]
        for number, name, text in leaves or [(0, column, "")]:
            if name.isprintable() and 0 < len(name) < 80:
                found.setdefault(name, {}).update({} if text in ("", "NA") else {number: text})
    return found


def _leaves(name: str, value: object) -> Iterator[tuple[str, str]]:
    """Yield the path and the text of a cell, or of each value in its object."""
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict) and name.count(".") < 2:
        for key, member in value.items():
            yield from _leaves(f"{name}.{key}", member)
    elif value is not None:
        yield name, str(value).strip()[:100]
