"""What a computed table or an output may read: the day, the config and its declared inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Floats, Ints
from ledger_pipelines.config import Config
from ledger_pipelines.models.day import Day
from ledger_pipelines.models.queries import run_query

GROUP = ["agent_id", "task_type"]
#: One row of a table, by column name.
Row = dict[str, Any]


@dataclass(frozen=True)
class Inputs:
    day: Day
    #: By name. A table with a key is in the order of that key.
    tables: Mapping[str, pl.DataFrame]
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
        return self.tables[table].select(columns) if columns else self.tables[table]

    def query(self, sql: str, **extra: object) -> pl.DataFrame:
        """Return the rows of a SELECT over the inputs.

        Each frame in `extra` is one more table, and any other value is a `$name` parameter.
        """
        frames = {name: each for name, each in extra.items() if isinstance(each, pl.DataFrame)}
        values = {name: each for name, each in extra.items() if name not in frames}
        return run_query(sql, self.day, {**self.tables, **frames}, **values)

    def scan(self, table: str) -> pl.LazyFrame:
        """Return an input as the start of a lazy query."""
        return self.tables[table].lazy()

    def named(self, counts: pl.DataFrame) -> pl.DataFrame:
        """Return `counts` with the agent and task of each row's `group` number."""
        return self.frame("group_names")[counts["group"]].hstack(counts)

    def by_number(self, table: str, *columns: str) -> pl.DataFrame:
        """Return columns of a table of groups, with a row for each `group` number in turn."""
        return self.numbered(self.frame(table), *columns)

    def numbered(self, rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
        """Return the same of any frame that has at most one row for each group."""
        names, rows = self.frame("group_names"), rows.select(*GROUP, *columns)
        return names.join(rows, on=GROUP, how="left", maintain_order="left").drop(GROUP)

    def numbers_of(self, groups: list[tuple[str, str]]) -> Ints:
        """Return the `group` number of each agent and task."""
        numbers = {key: number for number, key in enumerate(self.frame("group_names").rows())}
        return np.array([numbers[key] for key in groups], dtype=np.int64)

    def group_setting(self, key: str) -> pl.Series:
        """Return what `[[groups]]` sets a key to, for each `group` number in turn."""
        groups = self.frame("group_names").rows()
        return pl.Series([self.config.group_setting(key, *group) for group in groups])

    def without_retired(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the rows that are not about a retired group."""
        retired = [
            agent is not None and bool(self.config.group_setting("retired", agent, task))
            for agent, task in rows.select(GROUP).rows()
        ]
        return rows.filter(~pl.Series(retired, dtype=pl.Boolean))

    def zone_setting(self, key: str) -> Floats:
        """Return a key of the zones, with a row for each `group` number and a column for each zone."""
        groups, config = self.frame("group_names").rows(), self.config
        values = [[getattr(zone, key) for zone in config.zones_of(*group)] for group in groups]
        return np.array(values, dtype=np.float64).reshape(len(groups), len(config.zones))


def group_index(groups: pl.DataFrame, rows: pl.DataFrame) -> Ints:
    """Return the position in `groups`, which must hold them all, of each row's group."""
    firsts = np.flatnonzero(begins_group(rows))
    numbered = groups.select(GROUP).with_row_index("position")
    found = rows.select(GROUP)[firsts].join(numbered, on=GROUP, how="left", maintain_order="left")
    positions = found["position"].to_numpy().astype(np.int64)
    return np.repeat(positions, np.diff(firsts, append=rows.height))


def begins_group(rows: pl.DataFrame) -> pl.Series:
    """Return whether each row is of another group than the row before it."""
    changes = (pl.col(name).ne_missing(pl.col(name).shift()) for name in GROUP)
    return rows.select(pl.any_horizontal(changes)).to_series()
