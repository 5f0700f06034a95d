"""Runs SQL so that it sees a table's declared inputs, the day and the config, and no more."""

import re
from collections.abc import Mapping
from datetime import date
from functools import cache
from importlib.resources import files

import msgspec
import polars as pl

from ledger_pipelines import engine
from ledger_pipelines.config.section import Section
from ledger_pipelines.models.day import Day

#: Lists in the config that SQL can name as an input, and their columns.
CONFIG_LISTS = {
    "config_baselines": "agent_id varchar, task_type varchar, date date",
    "config_judges": "verifier varchar, task_type varchar, current varchar, equivalent varchar[]",
    "config_lessons": "experience_id varchar, status varchar, contest_cleared_on date",
    "config_zones": "name varchar, floor double, tolerance double",
}


@cache
def stored_query(name: str) -> str:
    """Return the SELECT in `ledger_sql/queries/NAME.sql`, from which a Python table gets its counts."""
    return (files("ledger_sql") / "queries" / f"{name}.sql").read_text("utf-8")


def run_query(
    sql: str, day: Day, frames: Mapping[str, pl.DataFrame], **parameters: object
) -> pl.DataFrame:
    """Return the rows of a SELECT that reads `frames` by their names.

    It may use the shared macros, the config's lists, the day's bounds such as `$cutoff`, each config
    key as `$section_key`, and any further `parameters`.
    """
    words, named = set(re.findall(r"\w+", sql)), set(re.findall(r"\$(\w+)", sql))
    lists = [f"{name} as ({_config_list(day, name)})" for name in CONFIG_LISTS if name in words]
    values = _parameters(day) | parameters
    with engine.borrow(day.config.engine) as connection:
        engine.define_once(connection, _macros())
        for name in words & frames.keys():
            key = {"group_names": "group", "decisions": "row"}.get(name)
            frame = frames[name].with_row_index(key) if key else frames[name]
            connection.register(name, frame.to_arrow())
        rows: pl.DataFrame = connection.sql(
            f"with {', '.join(lists)} from (\n{sql}\n)" if lists else sql,
            params={name: value for name, value in values.items() if name in named},
        ).pl()
    return rows


@cache
def _macros() -> str:
    """Return the script that defines the rules which several queries share."""
    return (files("ledger_sql") / "shared" / "macros.sql").read_text("utf-8")


def _parameters(day: Day) -> dict[str, object]:
    """Return the day's bounds, and each plain config key as `section_key`."""
    values: dict[str, object] = {
        "as_of": day.as_of,
        "cutoff": day.cutoff,
        "due_until": day.due_until,
        "window_start": day.window_start,
        "window_end": day.window_end,
        "has_lake": day.lake_flags is not None,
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
