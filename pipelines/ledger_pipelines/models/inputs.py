"""What a computed table or an output may read: the day, the config and its declared inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import polars as pl
import pyarrow as pa

from ledger_pipelines.config import Config
from ledger_pipelines.models import catalog, config_inputs
from ledger_pipelines.models.day import Day
from ledger_pipelines.queries import Rows, as_arrow, as_frame, run_query

GROUP = ["agent_id", "task_type"]
#: One row of a table, by column name.
Row = dict[str, Any]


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
        views |= config_inputs.list_views(self.config)
        given = {**config_inputs.parameters(self.config), **self.day.parameters(), **self.tables}
        return run_query(self.config.engine, sql, views, given | extra)

    def without_retired(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the rows that are not about a retired group."""
        retired = [
            agent is not None and bool(self.config.group_setting("retired", agent, task))
            for agent, task in rows.select(GROUP).rows()
        ]
        return rows.filter(~pl.Series(retired, dtype=pl.Boolean))
