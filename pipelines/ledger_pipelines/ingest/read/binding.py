"""Decides which of a file's columns holds each field."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from confidence_ledger.checks import LONGEST_NAME
from ledger_pipelines.ingest.recipe import Recipe
from ledger_pipelines.ingest.rows import (
    ALIAS,
    ALL_FIELDS,
    MEMBER_PREFIXES,
    VERDICT_FIELDS,
    Kind,
    Refusal,
    belongs_to,
    is_in_extra,
    required_fields,
)
from ledger_pipelines.text import first_few, printable

_COLUMNS_LISTED = 30
# Another spelling of these would add a key to the `extra` of rows that are already stored.
_EXACTLY_NAMED = ("input_id", "answer")


class MissingFields(Refusal):
    """A file has no column for some required fields."""

    def __init__(self, fields: list[str]) -> None:
        super().__init__(f"it has no column for {', '.join(fields)}.")
        self.fields = fields


@dataclass(frozen=True)
class Place:
    """A column, and the keys that lead into the JSON in it."""

    column: int
    keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class Binding:
    kind: Kind
    graded: bool
    #: For each field, where to look; the first place with a value counts.
    places: dict[str, tuple[Place, ...]]
    constants: dict[str, str]
    #: Columns that no column of the ledger takes whole. They are kept in `extra`.
    unknown: tuple[int, ...]
    notes: tuple[str, ...]
    #: With `match`, where the answer is. The key is then in the place of `correct`.
    answer: tuple[Place, ...] = ()
    #: With `key`, where each further part of a decision's id is.
    id_parts: tuple[Place, ...] = ()
    #: With `choices`, each option's place by its name, or under None that of the object of all.
    choices: tuple[tuple[str | None, Place], ...] = ()
    #: With `answer_key`, where the question is. The key joins as a cell after the file's own.
    on: tuple[Place, ...] = ()

    @property
    def paths(self) -> list[str]:
        """Return the fields that are read from inside a column's JSON."""
        return [field for field, places in self.places.items() if places[0].keys]

    @property
    def fields(self) -> list[str]:
        """Return every field that has a column or a set value."""
        return list(self.places | self.constants)


def bind(recipe: Recipe, kind: Kind, columns: Sequence[str], *, sparse: bool = False) -> Binding:
    """Return where each field is among `columns`, or raise `Refusal` if a required one is not.

    Args:
        sparse: The file is one of many with optional keys, so a mapped column may be absent.
    """
    if len(columns) > recipe.limits.max_columns:
        raise too_many_columns(recipe.limits.max_columns)
    places: dict[str, tuple[Place, ...]] = {}
    for field in (*ALL_FIELDS, *_member_fields(recipe, columns)):
        mapped = _find(recipe.columns[field], columns) if field in recipe.columns else ()
        if not mapped and (field not in recipe.columns or field in recipe.shared):
            mapped = _named(field, columns)
            if field in _EXACTLY_NAMED:
                mapped = tuple(place for place in mapped if columns[place.column] == field)
        if mapped:
            places[field] = mapped
    source = recipe.source
    on = require("`on`", source.on, columns) if source.on else ()
    if on:
        places["correct"] = (Place(len(columns)),)
        places.setdefault("item_id", on)
    answer = require("the answer", source.match.partition("=")[0], columns) if source.match else ()
    if answer and places.keys() >= {*_EXACTLY_NAMED} and "answer" not in recipe.columns:
        places["answer"] = answer  # A column called `answer` may hold the key.
    choices = _choices(source.choices, columns) if source.choices else ()
    if choices or (source.no_confidence and not recipe.is_tool):
        places.pop("claimed_confidence", None)
    graded = kind == "decisions" and not recipe.is_tool and "correct" in places | recipe.constants

    def applies(field: str) -> bool:
        """Say whether this kind of file has the field."""
        return belongs_to(kind, field) or (graded and field in VERDICT_FIELDS)

    places = {field: found for field, found in places.items() if applies(field)}
    id_parts = _id_parts(recipe, kind, columns)
    if id_parts and kind == "decisions" and "id" in places:
        places.setdefault("item_id", places["id"])
    if recipe.is_tool and kind == "decisions" and ALIAS in columns:
        places[ALIAS] = _named(ALIAS, columns)
    constants = {field: value for field, value in recipe.constants.items() if applies(field)}
    for field in (*places, *constants):
        if len(field.partition(".")[2]) > LONGEST_NAME or printable(field) != field:
            raise Refusal(
                f"the name of a signal or slice has control characters or is longer than "
                f"{LONGEST_NAME}: {field[:60]!r}. Rename its column."
            )
    notes = [
        f"has its own {field}, so the value set for it fills only blanks"
        for field in constants.keys() & places.keys()
    ]
    for field, column in recipe.columns.items():
        meant = applies(field) or (field == "correct" and kind == "decisions")
        if meant and field not in places and field not in recipe.shared:
            if not sparse or field == "task_type":
                raise Refusal(_no_such_column(field, column, columns))
            notes.append(f"has no `{column}`, which is mapped to {field}")
    given = {*places, *constants, *["claimed_confidence"] * bool(choices or source.no_confidence)}
    # A tracing tool says itself which scores are people's.
    is_traced = recipe.is_tool and recipe.source.kind != "sqlite"
    if "reviewer_id" in given and "verifier" not in given and not is_traced:
        notes.append(
            "has a reviewer_id and no verifier, so its verdicts count as a machine's. If people "
            "gave them all, say so: " + recipe.form.spell(set={"verifier": "human"})
        )
    if "claimed_confidence" not in given and any(f.partition(".")[0] == "signals" for f in places):
        given.add("claimed_confidence")
        notes.append(
            "has signals and no claimed_confidence, so a score is learned from them. If a column "
            "holds a claim, name it with "
            + recipe.form.spell(columns={"claimed_confidence": "NAME"})
        )
    given |= {"claimed_confidence"} if "abstained" in places else set()
    missing = [field for field in required_fields(kind, graded) if field not in given]
    if missing and not recipe.is_tool:
        for field in (field for field in missing if field in recipe.columns):
            raise Refusal(_no_such_column(field, recipe.columns[field], columns))
        raise MissingFields(missing)
    moved = {field: found[0] for field, found in places.items() if not is_in_extra(field)}
    if on:
        del moved["correct"]
    for field, place in moved.items():
        if columns.count(name := columns[place.column]) > 1:
            raise Refusal(
                f"two columns are called `{name}`, and either could be {field}. Rename one."
            )
    # Other spellings of a header stay in `extra` too, in case a row fills both.
    taken = {place.column for place in moved.values() if not place.keys}
    if "correct" in moved and (answer or recipe.source.predicts):
        taken.discard(moved["correct"].column)  # The verdict is made from it, and does not hold it.
    unknown = tuple(index for index in range(len(columns)) if index not in taken)
    said = tuple(sorted(notes))
    return Binding(kind, graded, places, constants, unknown, said, answer, id_parts, choices, on)


def require(role: str, name: str, columns: Sequence[str]) -> tuple[Place, ...]:
    """Return the places of a column that a source names, or raise `Refusal`."""
    if not (places := _find(name, columns)):
        raise Refusal(_no_such_column(role, name, columns))
    return places


def _choices(pattern: str, columns: Sequence[str]) -> tuple[tuple[str | None, Place], ...]:
    """Return the options. Each is called by the part of its column's name that `*` stands for."""
    before, star, after = pattern.partition("*")
    if not star:
        return ((None, require("`choices`", pattern, columns)[0]),)
    shape = re.compile(f"{re.escape(before)}(.+){re.escape(after)}", re.IGNORECASE)
    options = [(m[1], Place(i)) for i, name in enumerate(columns) if (m := shape.fullmatch(name))]
    if len(options) < 2:
        raise Refusal(f"fewer than two columns are like `{pattern}`. {_listed(columns)}")
    return tuple(options)


def _id_parts(recipe: Recipe, kind: Kind, columns: Sequence[str]) -> tuple[Place, ...]:
    """Return the places of the source's `key`. Outcomes may lack them, and name the whole id."""
    found = {name: _find(name, columns) for name in sorted(recipe.source.key)}
    for name, places in found.items():
        if not places and kind == "decisions":
            raise Refusal(_no_such_column("`key`", name, columns))
    return tuple(places[0] for places in found.values()) if all(found.values()) else ()


def fits(recipe: Recipe, kind: Kind, cells: Sequence[str]) -> bool:
    """Say whether a row could be the header."""
    try:
        return bool(bind(recipe, kind, cells).places)
    except Refusal:
        return False


def too_many_columns(limit: int) -> Refusal:
    """Return the refusal of a file that has more columns than `limit`."""
    return Refusal(
        f"it has more than {limit:,} columns or keys. Nest the ones that are not fields under "
        "one key, or raise ingest.max_columns."
    )


@lru_cache(maxsize=8192)
def plain_name(name: str) -> str:
    """Return a header in the form that makes `Agent ID`, `agentId` and `agent_id` equal."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def _member_fields(recipe: Recipe, columns: Sequence[str]) -> list[str]:
    """Return the `signals.NAME` and `slices.NAME` fields that the mapping or the columns give."""
    # Flattening nested JSON leaves columns such as `signals.source_presence`.
    unmapped = [column for column in columns if column not in recipe.columns.values()]
    names = (*recipe.columns, *unmapped)
    return [name for name in dict.fromkeys(names) if name.startswith(MEMBER_PREFIXES)]


def _named(name: str, columns: Sequence[str]) -> tuple[Place, ...]:
    """Return the columns called `name`, with the exact spelling first."""
    exact = [Place(index) for index, column in enumerate(columns) if column == name]
    wanted = plain_name(name)
    if not wanted or (exact and name not in ALL_FIELDS):
        return tuple(exact)
    alike = [Place(i) for i, col in enumerate(columns) if col != name and plain_name(col) == wanted]
    return (*exact, *alike)


def _find(name: str, columns: Sequence[str]) -> tuple[Place, ...]:
    """Return the columns called `name`, or else those that a dotted path starts in."""
    if found := _named(name, columns):
        return found
    parts = re.sub(r"\[(\d+)\]", r".\1", name).split(".")
    for length in range(len(parts), 0, -1):
        if found := _named(".".join(parts[:length]), columns):
            return tuple(Place(place.column, tuple(parts[length:])) for place in found)
    return ()


def _listed(columns: Sequence[str]) -> str:
    """Return a sentence that lists the file's columns."""
    names = [repr(column[:40])[1:-1] for column in columns if column]
    return f"Its columns are: {first_few(names, _COLUMNS_LISTED) or '(none)'}."


def _no_such_column(field: str, column: str, columns: Sequence[str]) -> str:
    """Return the message for a mapping to a column that the file lacks."""
    nearest = difflib.get_close_matches(column, [name[:80] for name in columns], n=1)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else "Correct the mapping."
    if field in columns:
        advice = (
            f"It has {field} itself, so the mapping is the cause. If that is meant for other "
            "files, move those to a source of their own."
        )
    return f"{field} is mapped to `{column}`, which it does not have. {_listed(columns)} {advice}"
