"""Runs a table's SQL so that it sees its declared inputs, the day and the config, and no more."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from importlib.resources import files

import duckdb
import msgspec
import polars as pl

from ledger_pipelines import engine
from ledger_pipelines.config import Config
from ledger_pipelines.config.section import Section
from ledger_pipelines.models.day import Day

#: Lists in the config that SQL can name as an input, and their columns.
CONFIG_LISTS = {
    "config_baselines": "agent_id varchar, task_type varchar, date date",
    "config_judges": "verifier varchar, task_type varchar, current varchar, equivalent varchar[]",
    "config_lessons": "experience_id varchar, status varchar, contest_cleared_on date",
}


@contextmanager
def open_database(config: Config) -> Iterator[duckdb.DuckDBPyConnection]:
    """Lend an in-memory database that has the shared macros."""
    macros = (files("ledger_sql") / "shared" / "macros.sql").read_text("utf-8")
    with engine.borrow(config.engine) as connection:
        engine.define_once(connection, macros)
        yield connection


def run_query(
    database: duckdb.DuckDBPyConnection,
    sql: str,
    columns: list[str],
    day: Day,
    frames: Mapping[str, pl.DataFrame],
    inputs: tuple[str, ...],
) -> pl.DataFrame:
    """Return `columns` of a table's SELECT over `frames`, or with none named, all."""
    lists = [f"{name} as ({_config_list(day, name)})" for name in inputs if name in CONFIG_LISTS]
    named = set(re.findall(r"\$(\w+)", sql))
    with database.cursor() as cursor:
        for name, frame in frames.items():
            numbered = frame.with_row_index("group") if name == "group_names" else frame
            cursor.register(name, numbered.to_arrow())
        select = f"select {', '.join(columns) or '*'} from (\n{sql}\n)"
        rows: pl.DataFrame = cursor.sql(
            f"with {', '.join(lists)} {select}" if lists else select,
            params={name: value for name, value in _parameters(day).items() if name in named},
        ).pl()
    return rows


def _parameters(day: Day) -> dict[str, object]:
    """Return the day's bounds, and each plain config key as `section_key`."""
    values: dict[str, object] = {
        "as_of": day.as_of,
        "cutoff": day.cutoff,
        "due_until": day.due_until,
        "window_start": day.window_start,
        "window_end": day.window_end,
        "version_rank": day.version_rank,
    }
    for name, section in msgspec.structs.asdict(day.config).items():
        if isinstance(section, Section):
            for key, value in msgspec.structs.asdict(section).items():
                if isinstance(value, str | int | float | date | None):
                    values[f"{name}_{key}"] = value
                elif isinstance(value, tuple):
                    values[f"{name}_{key}"] = list(value)
    return values


def _config_list(day: Day, name: str) -> str:
    """Return a SELECT with a row for each entry of a list in the config."""
    entries = msgspec.json.encode(getattr(day.config, name.removeprefix("config_"))).decode()
    shape = f"struct({CONFIG_LISTS[name]})[]"
    return f"select unnest(from_json({engine.literal(entries)}, '\"{shape}\"'), max_depth := 2)"
