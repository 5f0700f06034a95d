"""Finds every table, and orders them so that inputs come first."""

import importlib
import pkgutil
from collections.abc import Iterable
from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files
from types import ModuleType

from ledger_pipelines.tables import computed
from ledger_pipelines.tables.record import Table, parse_record


@cache
def table(name: str) -> Table:
    file = files("ledger_sql") / f"{name}.sql"
    if not file.is_file():
        return parse_record(name, computing_module(name).RECORD, None)
    record, _, sql = file.read_text("utf-8").removeprefix("/*").partition("*/")
    return parse_record(name, record, sql.strip().removesuffix(";"))


def computing_module(name: str) -> ModuleType:
    return importlib.import_module(f"{computed.__name__}.{name}")


@cache
def table_names() -> frozenset[str]:
    queries = (file.name for file in files("ledger_sql").iterdir())
    return frozenset(
        [name.removesuffix(".sql") for name in queries if name.endswith(".sql")]
        + [module.name for module in pkgutil.iter_modules(computed.__path__)]
    )


@cache
def stored_inputs(name: str) -> frozenset[str]:
    """What a table reads, looking through views: stored tables, the ledger and the config."""
    found: set[str] = set()
    for source in table(name).inputs:
        is_view = source in table_names() and table(source).keep == "view"
        found |= stored_inputs(source) if is_view else {source}
    return frozenset(found)


def build_order(wanted: Iterable[str] | None = None) -> list[Table]:
    """The stored tables that `wanted` needs (by default, all), each after its inputs."""
    graph: dict[str, list[str]] = {}
    waiting = sorted(table_names() if wanted is None else wanted)
    while waiting:
        name = waiting.pop()
        if name not in graph:
            graph[name] = sorted(table_names().intersection(table(name).inputs))
            waiting += graph[name]
    ordered = map(table, TopologicalSorter(graph).static_order())
    return [each for each in ordered if each.keep != "view"]
