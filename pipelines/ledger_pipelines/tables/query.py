"""Runs a table's SQL so that it sees its declared inputs and nothing else."""

import re
from importlib.resources import files

import duckdb

from ledger_pipelines import engine
from ledger_pipelines.config import Config
from ledger_pipelines.tables import catalog
from ledger_pipelines.tables.parameters import CONFIG_RELATIONS, config_relation, parameters
from ledger_pipelines.tables.plan import Plan
from ledger_pipelines.tables.record import GROUP_COLUMNS, Table
from ledger_pipelines.tables.shards import Shard, is_sharded


def prepare(connection: duckdb.DuckDBPyConnection, config: Config) -> None:
    engine.join_as_written(connection)
    connection.execute((files("ledger_sql") / "shared" / "macros.sql").read_text("utf-8"))
    # As a CASE, the look-up costs a fraction of a range join with the zones.
    ladder = " ".join(
        f"when score >= '{zone.floor!r}'::double then {engine.literal(zone.name)}"
        for zone in reversed(config.zones)
    )
    connection.execute(f"create macro configured_zone(score) as case {ladder} end")


def with_inputs(plan: Plan, table: Table, shard: Shard | None = None) -> str:
    """The table's SELECT, under one CTE per input. With `shard`, they hold its groups only."""
    inputs = ", ".join(
        f"{name} as not materialized (\n{_relation(plan, name, shard)}\n)" for name in table.inputs
    )
    return f"with {inputs} select * from (\n{table.sql}\n)"


def bind(plan: Plan, sql: str) -> dict[str, object]:
    """The parameters that `sql` names; DuckDB refuses any other."""
    # A `$name` in a file path is text, not a parameter.
    code = re.sub(r"--.*|'[^']*'", "", sql)
    named = set(re.findall(r"\$([a-z_][a-z_0-9]*)", code))
    return {name: value for name, value in parameters(plan).items() if name in named}


def _relation(plan: Plan, name: str, shard: Shard | None) -> str:
    if name in plan.ledger_relations:
        whole = plan.ledger_relations[name]
        if shard and name == "decisions":
            return f"select * from ({whole}) where {shard.condition}"
        if shard and name == "outcomes":
            dealt = shard.outcome_files(plan)
            return f"select * from {engine.parquet_scan(dealt)}" if dealt else f"({whole}) limit 0"
        return whole
    if name in CONFIG_RELATIONS:
        return config_relation(plan, name)
    source = catalog.table(name)
    if source.keep == "view":
        return with_inputs(plan, source, shard)
    stored, only = plan.files(name), ""
    if shard and is_sharded(source):
        stored = [stored[shard.number]]
    elif shard and source.key[:2] == GROUP_COLUMNS:
        only = f" where {shard.condition}"
    return f"select * exclude (as_of) from {engine.parquet_scan(stored)}{only}"
