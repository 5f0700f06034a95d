"""The tables of logs that were read once. Each is built when it is first asked for."""

from collections.abc import Collection, Iterable

import polars as pl

from ledger_pipelines.build.builder import VERSIONS, Builder, all_versions
from ledger_pipelines.clock import now
from ledger_pipelines.models import catalog
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.spec import Table
from ledger_pipelines.operations.check.reading import ReadLogs

PUBLISHED = {name: table for name, table in catalog.tables().items() if table.published}


class Tables:
    def __init__(self, logs: ReadLogs) -> None:
        self.logs = logs
        self.builder = Builder(logs.ledger, logs.config, now=now(), lake_flags=None, form=logs.form)
        self._built = {"rejected": logs.rejected}
        self._inputs: dict[str, pl.DataFrame] = {}

    def build(self, names: Collection[str], inputs: Collection[str] = ()) -> Inputs:
        """Build these published tables and `inputs`, unless that is done, and return the latter."""
        names = {*names} - self._built.keys()
        missing = {
            *inputs,
            *([VERSIONS, "agent_versions"] * (VERSIONS in names)),
        } - self._inputs.keys()

        def keep(table: Table, parts: Iterable[pl.LazyFrame], seconds: float) -> None:
            if table.name in names:
                self._built[table.name] = pl.concat(parts).collect()

        if names or missing:
            self._inputs |= self.builder.build(self.logs.day, missing, names, keep).tables
        if VERSIONS in names:
            newest = Inputs(self.builder.day(self.logs.day), self._inputs)
            self._inputs[VERSIONS] = self._built[VERSIONS] = all_versions(
                newest, self.builder.other_versions(newest, [VERSIONS])
            )
        return Inputs(
            self.builder.day(self.logs.day), {name: self._inputs[name] for name in inputs}
        )

    def get(self, name: str) -> pl.DataFrame:
        """Return a table as a lake has it."""
        if name in ("decisions", "outcomes"):
            return self.logs.ledger.query(f"from {name}")
        if name not in self._built:
            # Most of the work is shared, so all the small tables come along.
            small = {each for each, table in PUBLISHED.items() if not table.row_level}
            self.build({name, *small})
        return self._built[name].clone()
