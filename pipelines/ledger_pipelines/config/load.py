"""Finds and reads `ledger.toml`."""

import difflib
import glob
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ledger_pipelines.config.settings import Config
from ledger_pipelines.errors import UsageError

CONFIG_VARIABLE = "CONFIDENCE_LEDGER_CONFIG"
CONFIG_NAME = "ledger.toml"
#: The keys whose values are compared with names in the logs.
_NAME_KEYS = {
    *("agent_id", "task_type", "formerly", "experience_id", "current", "equivalent"),
    *("adjudicators", "trusted_reviewers", "distrusted_reviewers"),
}
#: Keys that earlier releases had, and why each is no longer needed.
REMOVED_KEYS = {
    "floors.level": "a floor is now tested at 5%, however often the job looks",
    "floors.move_level": "a floor is now tested at 5%, however often the job looks",
    "floors.start_shares": "the floors that are tested are now fixed",
    "floors.min_labels": "the test itself now says how many labels are enough",
    "floors.min_gain": "a floor that is proved now stays proved, so small moves cost nothing",
    "floors.edge_factor": "every zone is now tested in the same way",
}


def named_config(path: str | Path | None) -> Path | None:
    """Return the file that the user asked for: `path`, else `$CONFIDENCE_LEDGER_CONFIG`."""
    named = path or os.environ.get(CONFIG_VARIABLE)
    return Path(named) if named else None


def find_config(path: str | Path | None) -> Path | None:
    """Return the file that the user asked for, else `./ledger.toml` if there is one."""
    return named_config(path) or (Path(CONFIG_NAME) if Path(CONFIG_NAME).exists() else None)


def load_config(path: str | Path | None = None) -> Config:
    """Read `path`, else `$CONFIDENCE_LEDGER_CONFIG`, else `./ledger.toml`, else the defaults."""
    if (file := find_config(path)) is None:
        return Config()
    return _anchor_paths(parse_config(_read_toml(file), file), file.absolute().parent)


def parse_config(content: Mapping[str, Any], file: str | Path) -> Config:
    """Return the config with this content. `file` is what errors call it."""
    document = _with_names_as_stored(dict(content))
    for _, place, key, known in unknown_keys(document):
        if why := REMOVED_KEYS.get(place + key):
            raise UsageError(f"{file}: `{place}{key}` no longer exists, because {why}. Delete it.")
        raise UsageError(f"{file}: unknown key `{place}{key}`. {suggest_key(key, known)}")
    try:
        config = msgspec.convert(document, Config)
    except msgspec.ValidationError as error:
        raise UsageError(f"{file}: {in_plain_words(error)}") from None
    top = next((zone for zone in reversed(config.zones) if zone.tolerance), None)
    if "tolerance" in document and top and top.tolerance != config.tolerance:
        raise UsageError(
            f"{file}: `tolerance` is {config.tolerance:g}, but the zone {top.name!r} under "
            f"[[zones]] has {top.tolerance:g}, which would overrule it. Remove one of the two."
        )
    return config


def parse_tolerance(written: str | float, also: tuple[float, ...] = ()) -> float:
    """Return a tolerance that is written as `2%` or `0.02`, or raise a ValueError.

    It lies strictly between 0 and 1, or is one of `also`.
    """
    text = str(written).strip()
    try:
        share = float(Decimal(text.removesuffix("%")) / (100 if text.endswith("%") else 1))
    except ArithmeticError:
        share = -1
    if not (0 < share < 1 or share in also):
        raise ValueError(f"{text!r} is no share between 0 and 1. Write two percent as 2% or 0.02.")
    return share


def _read_toml(file: Path) -> dict[str, Any]:
    """Return the file's content, or raise an error that says why it cannot be read."""
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(
            f"Cannot read the config {file}: {error.strerror}. Check --config and "
            f"${CONFIG_VARIABLE}, or write one with `confidence-ledger init`."
        ) from None
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file} is not valid TOML: {error}. Correct that line.") from None


def unknown_keys(
    value: object, kind: msgspec.inspect.Type | None = None, place: str = ""
) -> Iterator[tuple[dict[str, Any], str, str, list[str]]]:
    """Yield each key, at any depth, that the config lacks: its table, place, name and siblings."""
    kind = kind or msgspec.inspect.type_info(Config)
    if isinstance(kind, msgspec.inspect.UnionType):
        for member in kind.types:
            yield from unknown_keys(value, member, place)
    elif isinstance(kind, msgspec.inspect.CollectionType) and isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from unknown_keys(item, kind.item_type, f"{place[:-1]}[{index}].")
    elif isinstance(kind, msgspec.inspect.DictType) and isinstance(value, dict):
        for key, item in value.items():
            yield from unknown_keys(item, kind.value_type, f"{place}{key}.")
    elif isinstance(kind, msgspec.inspect.StructType) and isinstance(value, dict):
        known = {field.encode_name: field.type for field in kind.fields}
        for key, item in value.items():
            if key in known:
                yield from unknown_keys(item, known[key], f"{place}{key}.")
            else:
                yield value, place, key, list(known)


def suggest_key(key: str, known: list[str]) -> str:
    """Return a sentence that says what may have been meant by an unknown key."""
    if nearest := difflib.get_close_matches(key, known, n=1):
        return f"Did you mean `{nearest[0]}`?"
    if key in Config.__struct_encode_fields__:
        return "It belongs at the top of the file, above the first [section]."
    return f"The keys here are: {', '.join(known)}."


def _with_names_as_stored(value: Any, key: str = "") -> Any:
    """Return the value with its names as the ledger stores them: trimmed, accents composed."""
    if isinstance(value, str) and key in _NAME_KEYS:
        return unicodedata.normalize("NFC", value).strip()
    if isinstance(value, list | tuple):
        return [_with_names_as_stored(item, key) for item in value]
    if isinstance(value, dict) and key != "sources":
        return {name: _with_names_as_stored(item, name) for name, item in value.items()}
    return value


def in_plain_words(error: msgspec.ValidationError) -> str:
    """Return a validation error as a message that names the key and where to look it up."""
    problem, _, place = str(error).partition(" - at `$.")
    problem = re.sub(r"^Invalid enum value (.*)", r"\1 is not one of the allowed values", problem)
    where = f"`{place.rstrip('`')}`: " if place else ""
    return f"{where}{problem}. docs/config.md lists each key and what it takes."


def _anchor_paths(config: Config, folder: Path) -> Config:
    """Return the config with its relative paths taken from the config file's folder."""

    def anchored(path: str) -> str:
        if "://" in path:
            return path
        plain = folder / Path(path).expanduser()
        if glob.has_magic(path) and not plain.exists():
            # Only the user's pattern is a glob, not the folder that holds the config.
            return str(Path(glob.escape(str(folder))) / Path(path).expanduser())
        return str(plain)

    return replace(
        config,
        lake=config.lake if "://" in config.lake else str(folder / Path(config.lake).expanduser()),
        sources=tuple(
            replace(
                source,
                path=anchored(source.path),
                answer_key=source.answer_key and str(folder / Path(source.answer_key).expanduser()),
            )
            for source in config.sources
        ),
    )
