"""Finds every table, and orders them so that inputs come first."""

import importlib
import pkgutil
from collections.abc import Iterable
from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files
from types import ModuleType

from ledger_pipelines import models
from ledger_pipelines.models.spec import Table, parse_spec


@cache
def tables() -> dict[str, Table]:
    """Return every table by name: each SQL file, and each module here that has a `SPEC`."""
    found = []
    for folder in files("ledger_sql").iterdir():
        for file in (
            folder.iterdir() if folder.is_dir() and folder.name not in ("shared", "queries") else ()
        ):
            if file.name.endswith(".sql"):
                spec, _, sql = file.read_text("utf-8").removeprefix("/*").partition("*/")
                found.append(parse_spec(folder.name, file.name[:-4], spec, sql.strip()))
    for module in pkgutil.walk_packages(models.__path__, f"{models.__name__}."):
        if spec := getattr(importlib.import_module(module.name), "SPEC", ""):
            subject, name = module.name.split(".")[-2:]
            found.append(parse_spec(subject, name, spec, None))
    return {table.name: table for table in sorted(found, key=lambda table: table.name)}


def computing_module(table: Table) -> ModuleType:
    """Return the module whose `compute(inputs)` makes the table."""
    return importlib.import_module(f"{models.__name__}.{table.subject}.{table.name}")


def build_order(wanted: Iterable[str] | None = None) -> list[Table]:
    """Return the tables that `wanted` needs (by default, all), each after its inputs."""
    graph: dict[str, list[str]] = {}
    waiting = sorted(tables() if wanted is None else wanted)
    while waiting:
        name = waiting.pop()
        if name not in graph:
            graph[name] = sorted(tables().keys() & tables()[name].inputs)
            waiting += graph[name]
    return [tables()[name] for name in TopologicalSorter(graph).static_order()]
