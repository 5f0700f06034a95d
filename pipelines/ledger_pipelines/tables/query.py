"""Runs a table's SQL so that it sees its declared inputs and nothing else."""

import re
from importlib.resources import files

import duckdb

from ledger_pipelines import engine
from ledger_pipelines.config import Config
from ledger_pipelines.tables import catalog
from ledger_pipelines.tables.parameters import CONFIG_RELATIONS, config_relation, parameters
from ledger_pipelines.tables.plan import Plan
from ledger_pipelines.tables.record import Table


def define_macros(connection: duckdb.DuckDBPyConnection, config: Config) -> None:
    connection.execute((files("ledger_sql") / "shared" / "macros.sql").read_text("utf-8"))
    # As a CASE, the look-up costs a fraction of a range join with the zones.
    ladder = " ".join(
        f"when score >= '{zone.floor!r}'::double then {engine.literal(zone.name)}"
        for zone in reversed(config.zones)
    )
    connection.execute(f"create macro configured_zone(score) as case {ladder} end")


def with_inputs(plan: Plan, table: Table) -> str:
    """The table's SELECT, under one CTE per input."""
    inputs = ", ".join(
        f"{name} as not materialized (\n{_relation(plan, name)}\n)" for name in table.inputs
    )
    return f"with {inputs} select * from (\n{table.sql}\n)"


def bind(plan: Plan, sql: str) -> dict[str, object]:
    """The parameters that `sql` names; DuckDB refuses any other."""
    # A `$name` in a file path is text, not a parameter.
    code = re.sub(r"--.*|'[^']*'", "", sql)
    named = set(re.findall(r"\$([a-z_][a-z_0-9]*)", code))
    return {name: value for name, value in parameters(plan).items() if name in named}


def _relation(plan: Plan, name: str) -> str:
    if name in plan.ledger_relations:
        return plan.ledger_relations[name]
    if name in CONFIG_RELATIONS:
        return config_relation(plan, name)
    source = catalog.table(name)
    if source.keep == "view":
        return with_inputs(plan, source)
    return f"select * exclude (as_of) from {engine.parquet_scan(plan.files(name))}"
