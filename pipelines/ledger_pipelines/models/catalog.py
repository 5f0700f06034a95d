"""Finds every table, and orders them so that inputs come first."""

import importlib
import pkgutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files
from itertools import chain
from types import ModuleType

from ledger_pipelines import models
from ledger_pipelines.models.spec import Table, parse_spec

_NO_TABLES = {"shared", "queries", "views"}


@cache
def tables() -> dict[str, Table]:
    """Return every table by name: each SQL file, and each module here that has a `SPEC`.

    Where a spec names a view as an input, the table has that view's inputs in its place.
    """
    subjects = {folder.name for folder in files("ledger_sql").iterdir() if folder.is_dir()}
    found = [table for subject in subjects - _NO_TABLES for table in _sql_files(subject)]
    for module in pkgutil.walk_packages(models.__path__, f"{models.__name__}."):
        if spec := getattr(importlib.import_module(module.name), "SPEC", ""):
            subject, name = module.name.split(".")[-2:]
            found.append(parse_spec(subject, name, spec, None))
    return {
        table.name: replace(table, inputs=_through_views(table.inputs))
        for table in sorted(found, key=lambda table: table.name)
    }


@cache
def views() -> dict[str, Table]:
    """Return every view by name. A view is part of each query that names it.

    It is computed by itself, shard by shard, only for a command that asks for its rows.
    """
    return {view.name: replace(view, by_shard=True, row_level=True) for view in _sql_files("views")}


def _sql_files(subject: str) -> Iterator[Table]:
    """Yield what each SQL file in one folder defines."""
    for file in (files("ledger_sql") / subject).iterdir():
        if file.name.endswith(".sql"):
            spec, _, sql = file.read_text("utf-8").removeprefix("/*").partition("*/")
            yield parse_spec(subject, file.name.removesuffix(".sql"), spec, sql.strip())


def _through_views(inputs: Iterable[str]) -> tuple[str, ...]:
    """Return the inputs, with each view replaced by the tables that it reads."""
    read = (_through_views(views()[name].inputs) if name in views() else [name] for name in inputs)
    return tuple(dict.fromkeys(chain.from_iterable(read)))


def computing_module(table: Table) -> ModuleType:
    """Return the module whose `compute(inputs)` makes the table."""
    return importlib.import_module(f"{models.__name__}.{table.subject}.{table.name}")


def build_order(wanted: Iterable[str] | None = None) -> list[Table]:
    """Return the tables that `wanted` needs (by default, all), each after its inputs."""
    known = tables() | views()
    graph: dict[str, list[str]] = {}
    waiting = sorted(tables() if wanted is None else known.keys() & wanted)
    while waiting:
        name = waiting.pop()
        if name not in graph:
            graph[name] = sorted(tables().keys() & _through_views(known[name].inputs))
            waiting += graph[name]
    ordered = (known[name] for name in TopologicalSorter(graph).static_order())
    return [replace(table, inputs=_through_views(table.inputs)) for table in ordered]
