"""Runs the real build on simulated rows: in memory, or through ingest and a lake."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from pathlib import Path

import msgspec
import polars as pl

from confidence_ledger.decoding import profile_version
from ledger_pipelines.build.builder import Builder
from ledger_pipelines.config import Config
from ledger_pipelines.config.sources import Source
from ledger_pipelines.frames import DRAW_SCHEMA, Ledger
from ledger_pipelines.ingest import IngestReport, ingest
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.sheets.fleet_queue import TABLES, FleetQueue
from ledger_pipelines.night import BuiltDay, build_days
from ledger_pipelines.schema import COLUMNS, SHEET_SOURCE
from ledger_pipelines.store import Lake, ledger
from ledger_pipelines.store.frames import read_ledger


@dataclass(frozen=True)
class Finding:
    """One measured figure. `met` is None where there is no target to meet."""

    measure: str
    ours: str
    target: str = ""
    met: bool | None = None
    textbook: str = ""
    scikit_learn: str = ""


class InMemory:
    """A ledger of frames. Claims are in points; `signals` and `evidence_sources` are JSON text."""

    def __init__(self, **config: object) -> None:
        self._decisions, self._outcomes = pl.DataFrame(), pl.DataFrame()
        self._profiles: dict[str, bytes] = {}
        self._draws = DRAW_SCHEMA.to_frame()
        self.configure(**config)

    def configure(self, **config: object) -> None:
        """Replace the config, given as in `ledger.toml`."""
        self.config = msgspec.convert(config, Config)
        self._builder: Builder | None = None

    def add(
        self, decisions: pl.DataFrame | None = None, outcomes: pl.DataFrame | None = None
    ) -> None:
        """Add dated rows with the ledger's own columns. An outcome with no `correct` is void."""
        if decisions is not None and decisions.height:
            self._decisions = _extended(self._decisions, decisions, "decisions")
        if outcomes is not None and outcomes.height:
            stored = outcomes.with_columns(known_at="resolved_at", void=pl.col("correct").is_null())
            self._outcomes = _extended(self._outcomes, stored, "outcomes")
        self._builder = None

    def store_profile(self, document: dict[str, object]) -> str:
        """Keep a profile for decisions to name, and return its version."""
        version = profile_version(document)
        self._profiles[version] = json.dumps(document | {"version": version}).encode()
        self._builder = None
        return version

    def frames(self) -> Ledger:
        """Return all that was added, as a build takes it."""
        return replace(
            Ledger.of(self._decisions, self._outcomes), profiles=self._profiles, draws=self._draws
        )

    def versions(self, as_of: date, *names: str) -> list[Inputs]:
        """Return the named tables for each version that runs, the newest first."""
        newest = self.build(as_of, *names)
        assert self._builder is not None
        return [newest, *self._builder.other_versions(newest, names)]

    def queues(self, as_of: date, apart: bool = True) -> list[FleetQueue]:
        """Return the review queue of each group at the end of a day, or one for the fleet."""
        builds = self.versions(as_of, *TABLES)
        groups, now = builds[0].frame("groups", *GROUP), datetime.combine(as_of, time(23), UTC)
        return [FleetQueue(builds, each, now) for each in groups.iter_slices(1 if apart else 10**9)]

    def store_draw(self, strata: pl.DataFrame) -> None:
        """Add a draw under the next number."""
        numbered = strata.with_columns(sheet=pl.lit(self._draws["sheet"].n_unique() + 1, pl.Int64))
        self._draws, self._builder = pl.concat([self._draws, numbered]), None

    def export_sheet(self, as_of: date, limit: int, only_drawn: bool = False) -> list[str]:
        """Draw a sheet at the end of a day, and return its ids."""
        drawn = self.queues(as_of, apart=False)[0].choose(limit, only_drawn)
        self.store_draw(drawn.strata)
        return drawn.decision_ids

    def import_sheet(self, as_of: date, ids: list[str], correct: Sequence[bool]) -> None:
        """Add a sheet's verdicts as `review import` stores them."""
        rows = pl.DataFrame({"decision_id": ids, "correct": correct}).with_columns(
            verifier=pl.lit("human"),
            known_at=datetime.combine(as_of, time(23), UTC),
            source=pl.lit(SHEET_SOURCE),
        )
        self._outcomes = pl.concat([self._outcomes, rows], how="diagonal_relaxed")
        self._builder = None

    def build(self, as_of: date, *names: str) -> Inputs:
        """Return the named tables. The rows are joined again only after a change."""
        self._builder = self._builder or Builder(self.frames(), self.config)
        return self._builder.build(as_of, names)

    def table(self, name: str, as_of: date) -> pl.DataFrame:
        """Return one table."""
        return self.build(as_of, name).frame(name)


def _extended(earlier: pl.DataFrame, rows: pl.DataFrame, table: str) -> pl.DataFrame:
    """Return `earlier` followed by `rows`, whose columns must all belong to the ledger's table."""
    if unknown := set(rows.columns) - COLUMNS[table].keys():
        raise ValueError(f"{table} has no column {sorted(unknown)}; only ingest reads those")
    return pl.concat([earlier, rows.with_columns(source=pl.lit(table))], how="diagonal_relaxed")


class Pipeline:
    """A lake in `folder`, for rows that need ingest and for days that are published."""

    def __init__(self, folder: Path, **config: object) -> None:
        self.folder = folder
        self.lake = Lake(folder / "lake")
        self.configure(**config)
        self._files = 0

    def configure(self, **config: object) -> None:
        """Replace the config, given as in `ledger.toml`."""
        self.config = msgspec.convert({"lake": str(self.lake.root), **config}, Config)

    def add(
        self,
        decisions: pl.DataFrame | None = None,
        outcomes: pl.DataFrame | None = None,
        *,
        day: date = date(2000, 1, 1),
    ) -> None:
        """Ingest the rows, all of which must be accepted. Undated rows are dated `day`."""
        sources = []
        for kind, rows in (("decisions", decisions), ("outcomes", outcomes)):
            if rows is not None and rows.height:
                self._files += 1
                path = self.folder / f"{kind}-{self._files}.parquet"
                rows.write_parquet(path)
                source = {"kind": kind, "path": str(path), "scale": 100}
                sources.append(msgspec.convert(source, Source))
        if sources:
            require_accepted(ingest(self.lake, self.config, sources, day))

    def store_profile(self, document: dict[str, object]) -> str:
        """Put a profile in the lake for decisions to name, and return its version."""
        version = profile_version(document)
        self.lake.prepare()
        self.lake.profiles.mkdir(exist_ok=True)
        self.lake.profile_path(version).write_text(json.dumps(document | {"version": version}))
        return version

    def build(self, as_of: date, *names: str) -> Inputs:
        """Return the named tables, and publish nothing."""
        frames = read_ledger(self.lake, ledger.snapshot(self.lake))
        return Builder(frames, self.config).build(as_of, names)

    def table(self, name: str, as_of: date) -> pl.DataFrame:
        """Return one table."""
        return self.build(as_of, name).frame(name)

    def publish(self, as_of: date) -> BuiltDay:
        """Publish every table, the profile and the report, and return the day."""
        return build_days(self.lake, self.config, [as_of])


def require_accepted(report: IngestReport) -> None:
    """Raise unless ingest took every simulated row."""
    for file in report.files:
        if file.refusal or file.quarantined:
            raise ValueError(f"simulated rows were not accepted: {file}")


@contextmanager
def pipeline(**config: object) -> Iterator[Pipeline]:
    """Yield a lake in a temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        yield Pipeline(Path(folder), **config)
