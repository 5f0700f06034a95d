"""What a computed table or an output may read: the day, the config and its declared inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import msgspec
import polars as pl
import pyarrow as pa

from ledger_pipelines import engine
from ledger_pipelines.config import Config
from ledger_pipelines.config.hints import Form
from ledger_pipelines.config.section import Section
from ledger_pipelines.models import catalog
from ledger_pipelines.queries import Rows, as_arrow, as_frame, run_query
from ledger_pipelines.schema import UNSTATED_SCORE

GROUP = ["agent_id", "task_type"]
#: One row of a table, by column name.
Row = dict[str, Any]


#: The columns of each list in the config.
_LISTS = {
    "baselines": "agent_id varchar, task_type varchar, date date",
    "judges": "verifier varchar, task_type varchar, current varchar, equivalent varchar[], exact bool",
    "zones": "name varchar, floor double, tolerance double",
    "lessons": "experience_id varchar, status varchar, contest_cleared_on date",
}
_GROUP = dict.fromkeys(["agent_id", "task_type"], pl.String)
_FLAGS = ("random_sample", "harmless_voids", "untuned", "retired")


@dataclass(frozen=True)
class Day:
    config: Config
    as_of: date
    #: The day of the newest dated decision up to `as_of`; `as_of` when there is none.
    window_end: date
    #: The day of the oldest dated decision, if any.
    first_decision_on: date | None
    #: The time of the build, if the day has not yet ended.
    now: datetime | None = None
    #: Which of the versions that run side by side the records are about, from 0 for the newest.
    version_rank: int = 0
    #: The first and last day that `savings` counts, if not the whole window.
    period: tuple[date, date] | None = None
    #: What a suggested command needs in order to find the lake; None if there is no lake.
    lake_flags: tuple[str, ...] | None = ()
    #: Where the user gave the settings, for hints to use; None if hints must suit any source.
    form: Form | None = None

    @property
    def cutoff(self) -> datetime:
        """Return the end of the day: only what is timed before it exists for this build."""
        return midnight(self.as_of + timedelta(days=1))

    @property
    def due_until(self) -> datetime:
        """Return the time before which a claim's `due_at` must lie for it to be due."""
        return self.now or self.cutoff

    @property
    def window_start(self) -> datetime:
        """Return the start of the window's first day."""
        days = self.config.window_days
        return midnight(self.window_end - timedelta(days=days - 1) if days else date.min)

    @property
    def settled_until(self) -> datetime:
        """Return the latest time at which an outcome can have come and be settled by now."""
        return self.cutoff - timedelta(hours=self.config.trust.settle_hours)

    def parameters(self) -> dict[str, object]:
        """Return what a query may name as `$as_of`, `$cutoff` and so on."""
        names = ("as_of", "cutoff", "due_until", "settled_until", "window_start", "window_end")
        bounds = {name: getattr(self, name) for name in names}
        return bounds | {"version_rank": self.version_rank, "has_lake": self.lake_flags is not None}


def midnight(day: date) -> datetime:
    """Return the start of a day in UTC."""
    return datetime.combine(day, time(), UTC)


@dataclass(frozen=True)
class Inputs:
    day: Day
    #: By name. A table with a key is in the order of that key.
    tables: Mapping[str, Rows]
    #: The JSON of each stored profile by version, for a table that has the input `profiles`.
    profiles: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def config(self) -> Config:
        """Return the config that the day is built with."""
        return self.day.config

    @property
    def as_of(self) -> date:
        """Return the day that is built."""
        return self.day.as_of

    def frame(self, table: str, *columns: str) -> pl.DataFrame:
        """Return an input; with `columns`, only those."""
        rows = self.tables[table]
        return as_frame(rows.select(columns) if columns else rows)

    def columns(self, table: str, prefix: str) -> list[str]:
        """Return the names of an input's columns that begin with `prefix`."""
        return [
            name for name in as_arrow(self.tables[table]).column_names if name.startswith(prefix)
        ]

    def query(self, sql: str, **extra: object) -> pl.DataFrame:
        """Return the rows of a SELECT over the inputs, and over the views of those.

        It may use the shared macros, the day's bounds such as `$cutoff`, and each config key as
        `$section_key`. Each frame in `extra` is one more table, and any other value a parameter.
        """
        return as_frame(self.query_as_arrow(sql, **extra))

    def query_as_arrow(self, sql: str, **extra: object) -> pa.Table:
        """Return the rows of `query` as DuckDB gives them."""
        views = {name: view.sql for name, view in catalog.views().items() if view.sql}
        views |= list_views(self.config)
        given = {**config_parameters(self.config), **self.day.parameters(), **self.tables}
        return run_query(self.config.engine, sql, views, given | extra)

    def without_retired(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the rows that are not about a retired group."""
        retired = [
            agent is not None and bool(self.config.group_setting("retired", agent, task))
            for agent, task in rows.select(GROUP).rows()
        ]
        return rows.filter(~pl.Series(retired, dtype=pl.Boolean))


def config_parameters(config: Config) -> dict[str, object]:
    """Return each plain config key as `section_key`, and the zones' names from the lowest."""
    values: dict[str, object] = {
        "zone_names": [zone.name for zone in config.zones],
        "unstated_score": UNSTATED_SCORE,
    }
    for name, section in msgspec.structs.asdict(config).items():
        if isinstance(section, Section):
            for key, value in msgspec.structs.asdict(section).items():
                if isinstance(value, str | int | float | date | None):
                    values[f"{name}_{key}"] = value
                elif isinstance(value, tuple):
                    values[f"{name}_{key}"] = list(value)
    return values


def list_views(config: Config) -> dict[str, str]:
    """Return the view `config_NAME` of each list in the config, with a row for each entry."""
    views = {}
    for name, columns in _LISTS.items():
        entries = engine.literal(msgspec.json.encode(getattr(config, name)).decode())
        shape = engine.literal(f'"struct({columns})[]"')
        views[f"config_{name}"] = f"select unnest(from_json({entries}, {shape}), max_depth := 2)"
    return views


def group_settings(config: Config, groups: pl.DataFrame) -> pl.DataFrame:
    """Return the input `group_settings`: what `[[groups]]` declares about each group."""
    setting = config.group_setting
    rows = [
        (*group, setting("item", *group), *(bool(setting(key, *group)) for key in _FLAGS))
        for group in groups.select(*_GROUP).rows()
    ]
    schema = _GROUP | {"declared_item": pl.String} | dict.fromkeys(_FLAGS, pl.Boolean)
    return pl.DataFrame(rows, schema, orient="row")


def group_zones(config: Config, groups: pl.DataFrame) -> pl.DataFrame:
    """Return the input `group_zones`: each group's zones that have a tolerance.

    With `of_all`, the zone's errors count against all of the group's decisions.
    """
    rows = [
        (*group, zone.name, zone.tolerance, zone.tolerance_of == "all")
        for group in groups.select(*_GROUP).rows()
        for zone in config.zones_of(*group)
        if zone.tolerance is not None
    ]
    schema = _GROUP | {"zone": pl.String, "tolerance": pl.Float64, "of_all": pl.Boolean}
    return pl.DataFrame(rows, schema, orient="row")
