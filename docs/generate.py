"""Rewrites the generated parts of the manual from the code: `python docs/generate.py`."""

import inspect
import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from ledger_pipelines.config import Config
from ledger_pipelines.models import catalog
from ledger_pipelines.models.catalog import Column, Table
from ledger_pipelines.schema import DESCRIBED

DOCS = Path(__file__).parent
MARK = "<!-- What follows is written by docs/generate.py. -->\n"
WIDTH = 110

#: The sections whose keys go in the config's appendix, each with the keys that do not.
STATISTICAL = {
    "verifiers.": {"errors_only", "adjudicators", "trusted_reviewers", "distrusted_reviewers"},
    "trust.": {"stale_after_days"},
    "audit.": set(),
    "calibration.": set(),
    "weights.": set(),
    "floors.": {"lapse_days"},
    "drift.": set(),
}
APPENDIX = """## Appendix: statistical constants

Few teams need to change these keys. [Methods](methods.md) explains the terms, and its measured
figures, including how rarely a certificate is false, hold only for the defaults."""


def table_dictionary() -> Iterator[str]:
    published = sorted((t for t in catalog.tables().values() if t.published), key=lambda t: t.name)
    shared = _shared_columns(published)
    names = [*DESCRIBED, *(table.name for table in published)]
    yield " · ".join(f"[{name}](#{name})" for name in names)
    yield "\n### Shared columns\n"
    yield "A column that a table lists as shared, or names only in its key, is described here.\n"
    yield from _column_table(shared)
    for name, columns in DESCRIBED.items():
        yield f"\n### {name}\n\nPart of the ledger, in `{name}/`. It has no `as_of`.\n"
        yield from _column_table(Column(column, *rest) for column, rest in columns.items())
    for table in published:
        kept = "Kept for each day." if table.keep == "history" else "In `latest/` only."
        yield f"\n### {table.name}\n\n{table.description}"
        yield f"Key: {_listed(table.key)}. {kept}"
        if common := [c.name for c in table.columns if c in shared and c.name not in table.key]:
            yield textwrap.fill(f"Shared columns: {_listed(common)}.", WIDTH)
        yield ""
        yield from _column_table(column for column in table.columns if column not in shared)


def _shared_columns(tables: list[Table]) -> list[Column]:
    """The columns that several tables describe alike. Of one name's meanings, the commonest."""
    counts = Counter(column for table in tables for column in table.columns)
    commonest = {column.name: column for column in sorted(counts, key=counts.get)}
    return [commonest[name] for name in sorted(commonest) if counts[commonest[name]] >= 3]


def _column_table(columns: Iterable[Column]) -> Iterator[str]:
    yield "| Column | Type | Meaning |\n| --- | --- | --- |"
    for column in columns:
        yield f"| `{column.name}` | {column.kind} | {' '.join(column.description.split())} |"


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def config_sections(
    section: type = Config, path: str = "", title: str = "Top level"
) -> Iterator[tuple[str, str, type, list[msgspec.inspect.Field]]]:
    """Each table of the config, with its plain keys."""
    plain, nested = [], []
    for field in msgspec.inspect.type_info(section).fields:
        name = path + field.encode_name
        item = getattr(field.type, "item_type", None)
        value = getattr(field.type, "value_type", None)
        if isinstance(field.type, msgspec.inspect.StructType):
            nested.append((field.type.cls, f"{name}.", f"`[{name}]`"))
        elif isinstance(item, msgspec.inspect.StructType):
            nested.append((item.cls, f"{name}.", f"`[[{name}]]`"))
        elif isinstance(value, msgspec.inspect.StructType):
            nested.append((value.cls, f"{name}.NAME.", f"`[{name}.NAME]`"))
        else:
            plain.append(field)
    yield title, path, section, plain
    for child in nested:
        yield from config_sections(*child)


def config_keys() -> Iterator[str]:
    yield from _key_tables(statistical=False)
    yield f"\n{APPENDIX}"
    yield from _key_tables(statistical=True)


def _key_tables(*, statistical: bool) -> Iterator[str]:
    titles: dict[type, str] = {}
    for title, path, section, fields in config_sections():
        chosen = [field for field in fields if _is_statistical(path, field.name) == statistical]
        if not chosen:
            continue
        if titles.setdefault(section, title) != title:
            yield f"\n{title} takes the keys of {titles[section]}."
            continue
        source = "".join(
            inspect.getsource(base) for base in section.__mro__ if "config" in base.__module__
        )
        comments = {
            name: " ".join(comment.replace("#:", " ").split())
            for comment, name in re.findall(r"((?: *#: .*\n)+) *(\w+):", source)
        }
        yield f"\n### {title}{' constants' * statistical}\n"
        # A section that is split between the two parts is introduced in the first.
        if not statistical or chosen == fields:
            yield f"{inspect.cleandoc(section.__doc__)}\n"
        yield "| Key | Default | Meaning |\n| --- | --- | --- |"
        for field in chosen:
            yield f"| `{field.name}` | {_default(field)} | {comments[field.name]} |"


def _is_statistical(path: str, key: str) -> bool:
    return path in STATISTICAL and key not in STATISTICAL[path]


def _default(field: msgspec.inspect.Field) -> str:
    if field.required:
        return "required"
    if field.default in (None, msgspec.NODEFAULT, (), ""):
        return ""
    text = json.dumps(field.default) if not hasattr(field.default, "isoformat") else field.default
    return f"`{text}`"


def pages() -> dict[Path, str]:
    generated = {DOCS / "tables.md": table_dictionary(), DOCS / "config.md": config_keys()}
    return {
        page: f"{page.read_text('utf-8').partition(MARK)[0]}{MARK}\n"
        + "\n".join(lines).strip()
        + "\n"
        for page, lines in generated.items()
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
