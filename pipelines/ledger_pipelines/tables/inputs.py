"""What a computed table, the profile or the report may read: its declared inputs."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ledger_pipelines.config import Config
from ledger_pipelines.tables.plan import Plan

GROUP = ["agent_id", "task_type"]


class Inputs:
    def __init__(self, plan: Plan, declared: Iterable[str]) -> None:
        self.plan = plan
        self._declared = frozenset(declared)

    @property
    def config(self) -> Config:
        return self.plan.config

    @property
    def as_of(self) -> date:
        return self.plan.as_of

    def frame(self, table: str, *columns: str) -> pl.DataFrame:
        """A built table in key order, without `as_of`; with `columns`, only those."""
        scan = self.scan(table)
        return (scan.select(columns) if columns else scan).collect()

    def scan(self, table: str) -> pl.LazyFrame:
        if table not in self._declared:
            raise KeyError(f"{table} is not a declared input")
        return scan_table(self.plan.files(table))


def scan_table(files: list[Path]) -> pl.LazyFrame:
    """One day's table, without `as_of`. A `*` or `=` in the lake's path means nothing."""
    return pl.scan_parquet(files, glob=False, hive_partitioning=False).drop("as_of")


def group_index(groups: pl.DataFrame, rows: pl.DataFrame) -> NDArray[np.int64]:
    """For each of `rows`, the position of its group in `groups`, which must hold them all."""
    numbered = groups.select(GROUP).with_row_index("position")
    found = rows.select(GROUP).join(numbered, on=GROUP, how="left", maintain_order="left")
    return found["position"].to_numpy().astype(np.int64)
