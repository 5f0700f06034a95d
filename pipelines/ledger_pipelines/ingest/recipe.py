"""A source's reading settings, checked, and apart from where its files are."""

import difflib
import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from ledger_pipelines.config.hints import Form
from ledger_pipelines.config.sources import Ingest, Source
from ledger_pipelines.errors import UsageError
from ledger_pipelines.ingest.rows import ALL_FIELDS, MEMBER_PREFIXES, VERDICT_FIELDS

#: The source keys that only some kinds of source can act on.
KINDS_OF_KEY = {
    "match": ("decisions",),
    **dict.fromkeys(("predicts", "blank_key", "answer_key", "on", "choices"), ("decisions",)),
    "key": ("decisions", "outcomes"),
    "records": ("decisions", "outcomes"),
}
# Any other key counts only when it is set, so that a new one does not have every log read again.
_ALWAYS_DIGESTED = {
    *("kind", "path", "scale", "columns", "set", "verifiers", "id_prefix", "timezone"),
    *("date_order", "encoding", "sheet", "storage_options", "verdicts", "span_name"),
}


@dataclass(frozen=True)
class Recipe:
    """How the files of one source are read."""

    source: Source
    limits: Ingest
    columns: dict[str, str]
    constants: dict[str, str]
    #: Mapped fields that a file may lack, because the mapping serves the other kind of file too.
    shared: frozenset[str]
    #: How hints about this source are worded.
    form: Form = Form.FLAGS

    @property
    def is_tool(self) -> bool:
        """Say whether the source is another tool's export."""
        return self.source.kind not in ("decisions", "outcomes")

    @property
    def scale(self) -> int | None:
        """Return the scale of the claims once they are read, if the source settles it."""
        if self.source.scale == "log":
            return 1
        return self.source.scale or (1 if self.is_forecast else None)

    @property
    def is_forecast(self) -> bool:
        """Say whether a claim is the chance of an event, and not that of being right."""
        return bool(self.source.predicts and not self.source.choices)

    @property
    def compares(self) -> bool:
        """Say whether a verdict is made by comparing an answer with its key."""
        return bool(self.source.match or (self.source.predicts and self.source.choices))

    @property
    def exact(self) -> bool | None:
        """Say whether the verdicts come from an answer key, or None if the source does not say."""
        return True if self.compares and self.source.exact is None else self.source.exact

    @property
    def claim_column(self) -> str:
        """Return the column that holds the claims, which a remembered scale is about."""
        return self.columns.get("claimed_confidence", "claimed_confidence")

    @cached_property
    def digest(self) -> str:
        """Return a digest that is equal for sources that would read one file alike."""
        keys = asdict(replace(self.source, path=".", storage_options={}))
        del keys["exact"]  # It says how far to trust the rows, not how to read them.
        keys = {key: value for key, value in keys.items() if value or key in _ALWAYS_DIGESTED}
        if self.source.answer_key:
            # A corrected key grades the logs anew. Reading reports one that is missing.
            with suppress(OSError), Path(self.source.answer_key).open("rb") as file:
                keys["answer_key"] = hashlib.file_digest(file, "sha256").hexdigest()
        settings = (keys, self.limits, self.constants)
        return hashlib.sha256(msgspec.json.encode(settings, order="sorted")).hexdigest()[:16]


def make_recipe(
    source: Source, everyone: Sequence[Source], limits: Ingest, form: Form = Form.FLAGS
) -> Recipe:
    """Return a source's reading settings, or raise `UsageError` for a mapping of no field."""
    _check_keys(source, form)
    other_kind = {"decisions": "outcomes", "outcomes": "decisions"}.get(source.kind)
    others = [other for other in everyone if other.kind == other_kind]
    # A tool's reader applies `columns` itself.
    columns = dict(source.columns) if other_kind else {}
    constants = {field: _as_text(value) for field, value in source.set.items()}
    for field, value in (*source.columns.items(), *constants.items()):
        _check(field, value)
    if source.kind == "decisions":
        # A verdict that was set for the outcomes beside it must not grade every decision.
        constants = {
            field: value
            for field, value in constants.items()
            if field != "correct" or not any(field in other.set for other in others)
        }
    shared = frozenset(
        field
        for field, column in columns.items()
        if (field == "id" or field in VERDICT_FIELDS)
        and any(other.columns.get(field) == column for other in others)
    )
    if truth := source.predicts or (source.match or "").partition("=")[2]:
        columns["correct"] = truth
        shared -= {"correct"}
    return Recipe(source, limits, columns, constants, shared, form)


def _check_keys(source: Source, form: Form) -> None:
    """Raise `UsageError` for keys that contradict each other, or that would have no effect."""
    for key, kinds in KINDS_OF_KEY.items():
        if getattr(source, key) and source.kind not in kinds:
            raise UsageError(f"{source.path}: `{key}` is only for files of {' or '.join(kinds)}.")
    if source.kind in ("decisions", "outcomes", "sqlite") and (source.verdicts or source.span_name):
        raise UsageError(
            f"{source.path}: `verdicts` and `span_name` are for a tracing tool's export. Give this "
            'source its verdict words as correct = ["WORD"], wrong = ["WORD"] and void = ["WORD"].'
        )
    meanings: dict[str, str] = {}
    for key in ("correct", "wrong", "void"):
        for word in getattr(source, key):
            _check("correct", word)
            if (other := meanings.setdefault(word.strip().lower(), key)) != key:
                raise UsageError(f"The word {word!r} is given as {other} and as {key}. Keep one.")
    match, predicts, key_file = map(form.key, ("match", "predicts", "answer_key"))
    answer, _, key = (source.match or "").partition("=")
    is_pair = answer.strip() and key.strip() and (answer != key or source.answer_key)
    claims = (source.choices, source.no_confidence, "claimed_confidence" in source.columns)
    for is_wrong, message in (
        (
            source.match is not None and not is_pair,
            f"{match} needs two different columns, as in {form.spell(match='answer=key')}.",
        ),
        (
            source.match and (source.predicts or "correct" in source.set),
            f"{match} gives the verdicts, so leave out {predicts} and any value set for `correct`.",
        ),
        (source.blank_key and not source.match, f"{form.key('blank_key')} needs {match}."),
        (
            bool(source.answer_key) != bool(source.on),
            f"Give {key_file} and {form.key('on')} together: the file, and the column to join on.",
        ),
        (
            source.answer_key and not (key or source.predicts or "correct" in source.columns),
            f"Name the answer's column and the key's with {form.spell(match='ANSWER=KEY')}.",
        ),
        (
            sum(map(bool, claims)) > 1,
            f"Keep one of {form.key('choices')}, {form.key('no_confidence')} and the column for "
            "claimed_confidence.",
        ),
        (
            source.no_confidence and (source.levels or source.predicts),
            f"{form.key('no_confidence')} leaves no claim for {form.key('levels')} or {predicts}.",
        ),
    ):
        if is_wrong:
            raise UsageError(message)
    level_claims(source)


def level_claims(source: Source) -> dict[str, str]:
    """Return the claim of each confidence word as a percentage, which no scale can change."""
    given = {word: str(claim).strip() for word, claim in source.levels.items()}
    for word, claim in given.items():
        _check("claimed_confidence", word)
        if not re.fullmatch(r"(\d{1,2}(\.\d*)?|\.\d+|100(\.0*)?)%?", claim):
            raise UsageError(f"The level {word!r} needs a claim such as 0.9 or 90%, not {claim!r}.")
    bare = {word: float(claim) for word, claim in given.items() if "%" not in claim}
    unit = 100 if max(bare.values(), default=0) <= 1 else 1
    if unit == 1 and any(0 < claim < 1 for claim in bare.values()):
        raise UsageError("Some levels run to 1 and others to 100. Give them all on one scale.")
    return given | {word: f"{claim * unit:.12g}%" for word, claim in bare.items()}


def _as_text(value: Any) -> str:
    """Return a value from the config as a cell would hold it."""
    plain = msgspec.to_builtins(value)
    return plain if isinstance(plain, str) else msgspec.json.encode(plain).decode()


def _check(field: str, value: str) -> None:
    """Raise `UsageError` unless `field` can be mapped or set to `value`."""
    if re.search("[\0\ud800-\udfff]", field + value):
        raise UsageError(f"The mapping {field!r} = {value!r} is not valid text. Type it as UTF-8.")
    if field not in ALL_FIELDS and (
        field in MEMBER_PREFIXES or not field.startswith(MEMBER_PREFIXES)
    ):
        nearest = difflib.get_close_matches(field, ALL_FIELDS, n=1)
        if value in ALL_FIELDS:
            advice = f"The field comes first: {value}={field}."
        elif nearest:
            advice = f"Did you mean `{nearest[0]}`?"
        else:
            advice = f"The fields are {', '.join(ALL_FIELDS)}, signals.NAME and slices.NAME."
        raise UsageError(f"`{field}` is not a field that can be mapped or set. {advice}")
    if not value.strip():
        raise UsageError(f"`{field}` is mapped or set to nothing. Give it a column or a value.")
