"""`audit(frame)`."""

import os
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from ledger_pipelines.clock import parse_day, today
from ledger_pipelines.config import load_config
from ledger_pipelines.config.hints import Form
from ledger_pipelines.config.load import in_plain_words, parse_config, parse_tolerance, suggest_key
from ledger_pipelines.config.sources import Source
from ledger_pipelines.errors import UsageError
from ledger_pipelines.ingest.recipe import KINDS_OF_KEY
from ledger_pipelines.operations.check.answer import Tables
from ledger_pipelines.operations.check.frames import write_frame
from ledger_pipelines.operations.check.reading import read_logs
from ledger_pipelines.operations.check.result import Audit

_Words = str | int | Sequence[str | int]


def audit(
    decisions: Any,
    outcomes: Any = None,
    *,
    tolerance: float | str | None = None,
    columns: Mapping[str, str] | None = None,
    set: Mapping[str, object] | None = None,
    scale: Literal[1, 100, "log"] | None = None,
    exact: bool | None = None,
    match: str | None = None,
    predicts: str | None = None,
    blank_key: Literal["pending", "none"] | None = None,
    answer_key: Any = None,
    on: str | None = None,
    choices: str | None = None,
    levels: Mapping[str, float | str] | None = None,
    no_confidence: bool = False,
    key: _Words = (),
    correct: _Words = (),
    wrong: _Words = (),
    void: _Words = (),
    config: str | Path | Mapping[str, Any] | None = None,
    window_days: int | None = None,
    as_of: date | str | None = None,
    **source_keys: object,
) -> Audit:
    """Audit the confidence claims in a table, as `run` would, with no lake and no file left behind.

    Args:
        decisions: A pandas, Polars or Arrow table, or the path of a log. It is graded if it has a
            `correct` column.
        outcomes: The verdicts, where they are kept apart from the decisions.
        tolerance: The share of unreviewed work that may be wrong, such as 0.02. Left out, it is
            the config's.
        columns: Fields to read from columns of another name: `{"claimed_confidence": "p"}`.
        set: Values for fields that the table lacks: `{"agent_id": "reader"}`.
        scale: The scale of the claims. Left out, it is inferred.
        exact: The verdicts come from an answer key or a test, and need no check by people.
        match: "ANSWER=KEY" grades each row by whether these two columns agree.
        predicts: The claim is the chance that this column is true. With `choices`, the true option.
        blank_key: With `match`, a blank key is "pending", or "none" if the right answer is blank.
        answer_key: A second table or file that has the key's column.
        on: The column that joins it.
        choices: One probability for each option, in columns such as "p_*" or in one object.
        levels: Confidence words and their claims: `{"high": 0.9, "low": 0.5}`.
        no_confidence: The agent states none. All of its work is certified, or none.
        key: Further columns that tell rows with one `id` apart.
        correct: The table's own words for a right decision.
        wrong: Its words for a wrong one.
        void: Its words for one that is annulled.
        config: The path of a `ledger.toml`, or its content as a dict. Left out, it is found as
            the command line finds it.
        window_days: The days that the tables cover; 0 means all.
        as_of: The day to build. Left out, it is today in UTC.
        source_keys: Any other key of a `[[sources]]` entry, such as `timezone`.
    """
    settings = (
        parse_config(config, "config") if isinstance(config, Mapping) else load_config(config)
    )
    if window_days is not None:
        window = parse_config({"window_days": window_days}, "audit").window_days
        settings = replace(settings, window_days=window)
    if tolerance is not None:
        try:
            settings = settings.with_tolerance(parse_tolerance(tolerance))
        except ValueError as error:
            raise UsageError(f"tolerance: {error}") from None
    lists = {"key": key, "correct": correct, "wrong": wrong, "void": void}
    keys = {
        **source_keys,
        **{name: _listed(words) for name, words in lists.items()},
        "scale": scale,
        "exact": exact,
        "match": match,
        "predicts": predicts,
        "blank_key": blank_key,
        "on": on,
        "choices": choices,
        "levels": levels or {},
        "no_confidence": no_confidence,
        "columns": columns or {},
        "set": set or {},
    }
    given = {"decisions": decisions} | ({} if outcomes is None else {"outcomes": outcomes})
    with TemporaryDirectory() as folder:
        sources, home = [], Path.cwd()
        if not isinstance(answer_key, str | os.PathLike | None):
            write_frame(answer_key, Path(folder, "answer_key"))
            answer_key = Path(folder, "answer_key")
        keys["answer_key"] = answer_key and os.fspath(answer_key)
        for kind, rows in given.items():
            if not isinstance(rows, str | os.PathLike):
                home = Path(folder)
                write_frame(rows, home / kind)
                rows = home / kind
            sources.append(_source(kind, os.fspath(rows), keys))
        logs = read_logs(settings, sources, _day(as_of), home, Form.KEYWORDS)
    return Audit(Tables(logs))


def _listed(words: _Words) -> list[str]:
    """Return one word or several as a list of text."""
    return [str(word) for word in ([words] if isinstance(words, str | int) else words)]


def _source(kind: str, path: str, keys: Mapping[str, object]) -> Source:
    """Return a source with those of the keys that its kind takes."""
    known = [name for name in Source.__struct_fields__ if name not in ("kind", "path")]
    for name in keys.keys() - known:
        raise UsageError(f"audit has no keyword `{name}`. {suggest_key(name, known)}")
    own = {name: value for name, value in keys.items() if kind in KINDS_OF_KEY.get(name, [kind])}
    try:
        return msgspec.convert({**own, "kind": kind, "path": path}, Source)
    except msgspec.ValidationError as error:
        raise UsageError(f"audit: {in_plain_words(error)}") from None


def _day(as_of: date | str | None) -> date:
    """Return the day to build. A time with a zone stands for its day in UTC."""
    if isinstance(as_of, datetime):
        as_of = (as_of.astimezone(UTC) if as_of.tzinfo else as_of).date()
    try:
        return today() if as_of is None else parse_day(str(as_of))
    except ValueError as error:
        raise UsageError(f"as_of: {error}") from None
