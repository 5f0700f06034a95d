"""The state of one ingest: the files that it found, and what becomes of each in the later steps."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import duckdb
import msgspec

from ledger_pipelines.config import Config
from ledger_pipelines.config.hints import Form
from ledger_pipelines.config.sources import Source
from ledger_pipelines.ingest.find.recognition import FoundFile
from ledger_pipelines.ingest.recipe import Recipe
from ledger_pipelines.ingest.rows import Problem
from ledger_pipelines.schema import select_all
from ledger_pipelines.store import Lake
from ledger_pipelines.store.ledger.manifest import LedgerManifest


@dataclass
class Reading:
    """One file read with one recipe. The later steps fill in what became of it."""

    number: int
    file: FoundFile
    source: str
    recipe: Recipe
    #: Why the file is refused, if it is.
    causes: list[str] = field(default_factory=list)
    #: The keys of its source that may get it accepted.
    hint: dict[str, object] = field(default_factory=dict)
    graded: bool = False
    #: The name from which the ids of its graded rows are made.
    origin: str = ""
    #: The scale of the claims that state none.
    scale: int | None = None
    #: Only zeros and ones stand behind that scale, so it is not remembered.
    scale_is_guess: bool = False
    batch: str | None = None
    #: Valid rows that were not in conflict: stored now, or already there.
    usable: int = 0
    stored: int = 0
    #: Known graded rows that brought a new verdict.
    filled_in: int = 0
    quarantined: int = 0
    #: The quarantined rows whose id stands for other content.
    conflicts: int = 0
    #: Dated graded rows that another file has too, and that count once.
    shared: int = 0
    #: The graded file whose rows it repeats.
    copy_of: str = ""
    #: By batch, how many of the rows that were stored from its file it replaces.
    replaced: dict[str, int] = field(default_factory=dict)
    #: It replaces undated rows because the file has other content.
    overwritten: bool = False
    #: The ids that it and another file use for different decisions.
    disputed: tuple[str, ...] = ()
    first_problem: Problem | None = None

    @property
    def name(self) -> str:
        """Return the file's name as users see it."""
        return self.file.log.name

    @property
    def refusal(self) -> str:
        """Return the causes and the hint in words, or the empty text if the file is accepted."""
        return " Also, ".join(self.causes) + self.recipe.form.advice(self.hint)

    def refuse(self, cause: str, **hint: object) -> None:
        """Refuse the file, unless an earlier check has done so."""
        if not self.causes:
            self.causes, self.hint = [cause], hint


@dataclass
class Run:
    """What the four steps of one ingest share."""

    lake: Lake
    config: Config
    #: The date given to graded rows that have none.
    day: date
    #: The ledger as it stood when the run took the lock.
    manifest: LedgerManifest
    #: A folder in the lake that is deleted when the run ends.
    scratch: Path
    connection: duckdb.DuckDBPyConnection
    progress: Callable[[str], None]
    #: How hints are worded, for sources that the config does not name.
    form: Form
    files: list[FoundFile] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    #: Sources that could not be listed, by name.
    failures: dict[str, tuple[Source, str]] = field(default_factory=dict)
    #: For each source of this run that says so, whether its machine verdicts are exact.
    exact: dict[str, bool] = field(default_factory=dict)
    #: Sources whose reader takes verdicts only from an answer key. Their new files are exact.
    keyed: set[str] = field(default_factory=set)
    #: Sentences for the user, to which each step adds.
    notes: list[str] = field(default_factory=list)

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        """Run some SQL, and return the rows of its last statement."""
        return self.connection.execute(sql).fetchall()

    def create_table(self, table: str, rows: Iterable[Sequence[object]], **types: str) -> None:
        """Make a temporary table of these rows, with a column for each of `types`."""
        records = msgspec.json.encode([dict(zip(types, row, strict=True)) for row in rows])
        self.connection.execute(
            f"create or replace temp table {table} as "
            "select unnest(from_json(?, ?), max_depth := 2)",
            [records.decode(), msgspec.json.encode([types]).decode()],
        )

    def select_stored(self, table: str, batches: Collection[str] | None = None) -> str:
        """Return a SELECT of the rows that the ledger has in `table`, or in some of its batches."""
        wanted = (each for each in self.manifest.batches if batches is None or each.id in batches)
        files = [name for batch in wanted for name in batch.files if name.startswith(table)]
        return select_all(table, self.lake.root, files)
