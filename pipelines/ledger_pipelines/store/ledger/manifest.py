"""What the ledger holds, and what it knows of each log file that it has read."""

import secrets
from collections.abc import Iterable
from datetime import date
from pathlib import Path

import msgspec

from ledger_pipelines.errors import LedgerError
from ledger_pipelines.schema import COLUMNS
from ledger_pipelines.store import Lake
from ledger_pipelines.store.journal import FileFacts, find_damage

MANIFEST = "ledger/manifest.json"


class Batch(msgspec.Struct, frozen=True, omit_defaults=True):
    """The records that one run stored from files read with the same settings."""

    id: str
    #: Relative to the lake.
    files: dict[str, FileFacts]
    decisions: int
    outcomes: int
    #: The day of its earliest record.
    first_day: date
    #: Whether it has graded rows with ids of their own, which an outcome may name.
    has_logged_ids: bool
    #: The name of the review sheet that it was imported from, if it came from no log.
    sheet: str = ""


class FileSignature(msgspec.Struct, frozen=True):
    """Enough of a file's bytes to know it again after it was renamed or has grown."""

    size: int
    #: Digests of the bytes at either end of that size.
    start: str
    end: str


class LogFile(msgspec.Struct, frozen=True, omit_defaults=True):
    """A log file as it was last read."""

    #: Its path from the folder that holds the lake.
    name: str
    #: A digest of its absolute path, which finds it when the lake has moved without it.
    place: str
    source: str
    kind: str
    #: The manifest revision that last read it.
    revision: int
    first_read_on: date
    #: The last ingest day on which its rows were read; None if release 1.0 read them.
    read_on: date | None = None
    #: Other sources that stored rows from it before, and whose names those rows still have.
    former_sources: tuple[str, ...] = ()
    #: Its machine verdicts were declared to come from an answer key or a test.
    exact: bool = False
    #: A digest of its size, times and reading settings. While that holds it is not read again.
    stamp: str = ""
    #: A digest of those settings alone. Releases up to 2.0 did not keep it.
    mapping: str = ""
    signature: FileSignature | None = msgspec.field(default=None, name="sample")
    #: What its graded rows are known by, whatever the file is called later; empty when its ids
    #: stand alone.
    origin: str = ""
    scale: int | None = None
    #: The column that `scale` is about.
    scale_column: str = ""
    #: The rows that it gave to each batch.
    batches: dict[str, int] = msgspec.field(default_factory=dict)
    #: By batch, the `source_file` of those rows where it is not `name`. It is empty for the rows
    #: of a file that had this name before another was moved over it.
    former_names: dict[str, str] = msgspec.field(default_factory=dict)
    #: The batch that has its last line, if that line may have been half written.
    open_batch: str = ""
    #: The graded file whose rows it repeats. Those rows are stored from that file alone.
    copy_of: str = ""
    #: It has several agents' claims in a column each, which runs may read one at a time.
    wide: bool = False
    #: The `agent_id` that was set for it in the last reading.
    set_agent: str = ""
    #: The ids that it and another file use for different decisions. No verdict on them counts.
    disputed: tuple[str, ...] = ()
    #: In the last reading.
    usable: int = 0
    quarantined: int = 0
    #: Its refusal, or else the first row in quarantine.
    problem: str | None = None
    #: The first quarantined row's line and kind of fault, with no cell. Release 2.0 kept neither.
    problem_kind: tuple[int, str] | None = None
    problem_since: date | None = None
    refused: bool = False

    @property
    def stored(self) -> int:
        """Return how many of its rows the ledger holds."""
        return sum(self.batches.values())

    def held_as(self) -> dict[str, str]:
        """Return, by batch, the `source_file` that its stored rows have."""
        return {batch: self.former_names.get(batch, self.name) for batch in self.batches}

    @property
    def sources(self) -> tuple[str, ...]:
        """Return every name that its stored rows may have as their `source`."""
        return (self.source, *self.former_sources)


class LedgerManifest(msgspec.Struct, frozen=True):
    revision: int = 0
    #: Withdrawn batches keep their numbers.
    batches_made: int = 0
    batches: tuple[Batch, ...] = ()
    #: The quarantine's one file, the draws, and empty files that keep a glob from matching nothing.
    other_files: dict[str, FileFacts] = msgspec.field(default_factory=dict)
    logs: tuple[LogFile, ...] = ()
    #: Every `origin` ever given out.
    origins: tuple[str, ...] = ()
    #: The config's sources at the last ingest, each with its kind.
    configured: dict[str, str] = msgspec.field(default_factory=dict)
    #: The sources that were declared exact, as their later files will be.
    declared_exact: tuple[str, ...] = ()
    #: Those of them that the config declares, and that stop being exact when it no longer does.
    configured_exact: tuple[str, ...] = ()

    def exact_sources(self) -> set[str]:
        """Return the sources whose rows all come from files that were declared exact."""
        stored = [log for log in self.logs if log.batches]
        exact = {source for log in stored if log.exact for source in log.sources}
        doubted = {source for log in stored if not log.exact for source in log.sources}
        return exact.union(self.declared_exact) - doubted

    def all_files(self) -> dict[str, FileFacts]:
        """Return every file of the ledger, with its size and digest."""
        stored = {name: facts for batch in self.batches for name, facts in batch.files.items()}
        return stored | self.other_files

    def files_of(self, table: str) -> tuple[str, ...]:
        """Return the names of one table's files."""
        return tuple(name for name in self.all_files() if name.startswith(f"{table}/"))


def new_batch_id(number: int) -> str:
    """Return an id whose random part keeps it from coming back after a backup is restored."""
    return f"{number:06d}-{secrets.token_hex(3)}"


def load_manifest(lake: Lake) -> LedgerManifest:
    """Return the lake's manifest, which is empty for a new lake."""
    path = lake.root / MANIFEST
    try:
        return msgspec.json.decode(path.read_bytes(), type=LedgerManifest)
    except FileNotFoundError:
        # The manifest is written before the first record, so records without one mean a loss.
        if record_files(lake) and not path.exists():
            raise LedgerError(
                f"{path} is missing, but the lake holds records. Restore it from a backup, or "
                "read the logs into a new lake."
            ) from None
        return LedgerManifest()
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise LedgerError(f"{path} is damaged. Restore it from a backup.") from None


def record_files(lake: Lake) -> list[Path]:
    """Return the files that a reader's glob finds, whether or not the manifest lists them."""
    return sorted(file for table in COLUMNS for file in (lake.root / table).rglob("[!.]*.parquet"))


def verify(lake: Lake) -> list[str]:
    """Return a sentence for each file that is missing, cut, altered or not the ledger's own."""
    lake.require()
    with lake.lock_if_writable():
        try:
            listed = load_manifest(lake).all_files()
        except LedgerError as error:
            return [str(error)]
        found = (file.relative_to(lake.root).as_posix() for file in record_files(lake))
        return [
            *(
                f"{name} {damage}"
                for name, facts in listed.items()
                if (damage := find_damage(lake.root / name, facts))
            ),
            *(f"{name} is not in the ledger's manifest" for name in found if name not in listed),
        ]


def require_whole(lake: Lake, manifest: LedgerManifest, names: Iterable[str]) -> None:
    """Raise `LedgerError` if one of these files is missing or has another size than recorded."""
    listed = manifest.all_files()
    for name in names:
        path = lake.root / name
        if not path.is_file() or path.stat().st_size != listed[name]["bytes"]:
            raise LedgerError(
                f"{path} is missing or damaged, so the run stopped. Restore it from a "
                "backup; `confidence-ledger verify` lists every such file."
            )
