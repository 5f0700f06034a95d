"""What the manual promised keeps working: every line of public_surface.txt must still hold.

A Python name or argument is pinned once the manual shows it. Tables are read from the demo's lake,
as a user would. After adding to the manual, run `python -m tests.release.test_public_surface LAKE`
with the lake of a `confidence-ledger demo`.
"""

import importlib
import inspect
import re
import sys
from pathlib import Path

from docs.generate import config_sections
from ledger_pipelines import connect
from ledger_pipelines.cli import cli

ROOT = Path(__file__).parents[2]
PINNED = Path(__file__).with_name("public_surface.txt")
MODULES = (
    "confidence_ledger",
    "confidence_ledger.signals",
    "confidence_ledger.combine",
    "ledger_pipelines",
    "ledger_pipelines.definitions",
)


def code_in_the_manual():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    text = "\n".join(page.read_text("utf-8") for page in pages)
    return " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))


def arguments(name, function):
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name != "self" and not each.name.startswith("_"):
            place = "keyword" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else position
            need = "required" if each.default is each.empty else "optional"
            yield f"python {name}({each.name}) {place} {need}", each


def python_names():
    """Each line that could be pinned, and whether the manual shows it."""
    code = code_in_the_manual()
    words = set(re.findall(r"\w+", code))

    def call(name, function, shown):
        for line, each in arguments(name, function):
            # An example may pass an argument by its position, without naming it.
            yield line, shown and (each.kind is not each.KEYWORD_ONLY or each.name in words)

    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            thing, full = getattr(module, name), f"{module.__name__}.{name}"
            yield f"python {full}", name in words
            if inspect.isfunction(thing):
                yield from call(full, thing, name in words)
            elif inspect.isclass(thing):
                for member in {*vars(thing), *inspect.get_annotations(thing)}:
                    if member in ("__init__", "__new__"):
                        built = bool(re.search(rf"\b{name}\(", code))
                        yield from call(full, thing, built)
                    elif not member.startswith("_"):
                        yield f"python {full}.{member}", member in words
                        if inspect.isroutine(method := getattr(thing, member, None)):
                            yield from call(f"{full}.{member}", method, member in words)


def tables(lake):
    columns = connect(lake).sql(
        "select table_schema, table_name, column_name, data_type from information_schema.columns"
    )
    for schema, table, column, kind in columns.fetchall():
        if (Path(lake) / "latest" / table).is_dir():
            yield f"table {table} in {'history' if schema == 'history' else 'latest'}"
        # The manual gives `as_of` once for all built tables, not among their columns.
        if column != "as_of":
            kind = kind.replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ")
            yield f"column {table}.{column} {kind}"


def flags(group, prefix):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield from (f"{prefix} {name} {flag}" for each in command.params for flag in each.opts)
        if hasattr(command, "list_commands"):
            yield from flags(command, f"{prefix} {name}")


def surface(lake):
    """The lines that hold today, and those among them that the manual shows."""
    shown = set(tables(lake))
    shown |= set(flags(cli, "command"))
    for _, path, _, fields in config_sections():
        shown |= {f"config {path}{field.encode_name}" for field in fields}
    names = dict(python_names())
    return shown | set(names), shown | {line for line in names if names[line]}


def test_the_public_surface_is_the_pinned_one(demo_folder):
    pinned = set(PINNED.read_text().splitlines())
    holding, shown = surface(demo_folder / "lake")
    assert sorted(pinned - holding) == [], "released, and now gone or changed"
    assert sorted(shown - pinned) == [], "new in the manual: pin it if it is meant to stay"


if __name__ == "__main__":
    released = set(PINNED.read_text().splitlines())
    PINNED.write_text("\n".join(sorted(released | surface(sys.argv[1])[1])) + "\n")
