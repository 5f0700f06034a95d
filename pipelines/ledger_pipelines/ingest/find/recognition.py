"""Matches the files found now with those read before, through growth, renames and moves."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ledger_pipelines.config.sources import Source
from ledger_pipelines.ingest.find.discovery import LogPath, is_remote, open_log
from ledger_pipelines.ingest.recipe import Recipe
from ledger_pipelines.ingest.rows import Refusal
from ledger_pipelines.store import Lake
from ledger_pipelines.store.ledger.manifest import FileSignature, LogFile

_SIGNATURE_BYTES = 4096


@dataclass
class FoundFile:
    """One file of this run, however many sources name it."""

    log: LogPath
    #: By digest, each with the name of the first source that has it.
    recipes: dict[str, tuple[str, Recipe]] = field(default_factory=dict)
    #: The names of all the sources that have it.
    named_by: set[str] = field(default_factory=set)
    #: What the manifest knows of this content, perhaps under another name.
    before: LogFile | None = None
    #: The entry for content that had this name and is now gone.
    displaced: LogFile | None = None
    signature: FileSignature | None = None
    #: A file that it starts like, and may be a copy of.
    copy_of: str | None = None
    #: It starts with all that it held when it was last read.
    continues: bool = False
    ends_in_mid_line: bool = False

    @property
    def is_as_before(self) -> bool:
        """Say whether it seems to hold just what it held when it was last read."""
        return self.before is not None and self.signature in (None, self.before.signature)

    @property
    def grew(self) -> bool:
        """Say whether it was only added to since it was last read."""
        return self.continues and not self.is_as_before

    @property
    def is_wide(self) -> bool:
        """Say whether it is read for a named agent, from another column of claims than before."""
        recipes = [recipe for _, recipe in self.recipes.values()]
        if not self.before or not all("agent_id" in recipe.constants for recipe in recipes):
            return False
        claims = {recipe.claim_column for recipe in recipes}
        same_agent = self.before.set_agent in {recipe.constants["agent_id"] for recipe in recipes}
        other_column = self.continues and self.before.scale_column not in claims
        return self.before.wide or (other_column and bool(self.before.set_agent) and not same_agent)

    @property
    def mapping(self) -> str:
        """Return a digest of the settings that the file is read with."""
        return _digest(" ".join(sorted(self.recipes)).encode())

    @property
    def is_remapped(self) -> bool:
        """Say whether its stored rows may have been read with other settings."""
        return self.before is not None and self.before.mapping != self.mapping

    @property
    def stamp(self) -> str:
        """Return a digest of the file's version and of the settings that it is read with."""
        return _digest(f"{self.log.version} {self.mapping}".encode())

    @property
    def unchanged(self) -> bool:
        """Say whether the file need not be read again."""
        if self.before is None or self.before.stamp != self.stamp:
            return False
        # A file with no usable row passes in a feed's folder, but not when it is asked for by name.
        return bool(self.before.usable) or not self.log.named

    @property
    def source(self) -> Source:
        """Return the first source that names the file."""
        return next(iter(self.recipes.values()))[1].source


def recognise(lake: Lake, files: Sequence[FoundFile], logs: Sequence[LogFile]) -> None:
    """Fill in what the manifest knows of each file."""
    by_name = {log.name: log for log in logs}
    for file in files:
        file.before = by_name.get(file.log.name)
    unclaimed = {log.place: log for log in logs}
    for file in files:
        if file.before:
            unclaimed.pop(file.before.place, None)
    for file in files:
        file.before = file.before or unclaimed.pop(file.log.place, None)
    changed = [file for file in files if not file.unchanged and file.log.size > 0]
    if changed:
        _follow_renames(lake, changed, files, logs)


def _follow_renames(
    lake: Lake, changed: Sequence[FoundFile], files: Sequence[FoundFile], logs: Sequence[LogFile]
) -> None:
    """Note which changed files continue, replace or copy a file that was read before."""
    earlier = _SignatureIndex()
    for log in logs:
        if log.signature and log.usable + log.quarantined:
            earlier.add(log.name, log.signature)
    by_name = {log.name: log for log in logs}
    holders = {file.before.name: file for file in files if file.before}
    readers = {id(file): _Reader(file.log, file.source) for file in changed}
    taken: dict[str, FoundFile] = {}
    fresh = _SignatureIndex()
    for file in sorted(changed, key=lambda file: file.log.size):
        reader = readers[id(file)]
        file.signature = reader.signature(file.log.size)
        file.ends_in_mid_line = not reader.ends_line(file.log.size)
        if file.before and file.before.signature and reader.continues(file.before.signature):
            file.continues = True
            continue
        for name in earlier.continued_by(reader):
            if name in taken or _still_there(lake, by_name[name], holders.get(name)):
                file.copy_of = taken[name].log.name if name in taken else name
            else:
                taken[name], file.copy_of = file, None
                break
        else:
            file.copy_of = file.copy_of or next(fresh.continued_by(reader), None)
            # Every file of a folder starts like the one that has only their header.
            if file.signature and b"\n" in reader.start.strip():
                fresh.add(file.log.name, file.signature)
    for name in taken.keys() & holders.keys():
        holders[name].before, holders[name].continues = None, False
    for name, file in taken.items():
        file.displaced, file.before = file.before, by_name[name]
        file.continues = True


def _still_there(lake: Lake, log: LogFile, holder: FoundFile | None) -> bool:
    """Say whether the content that was read as `log` is still under that name."""
    if holder:
        return holder.unchanged or _Reader(holder.log, holder.source).continues(log.signature)
    if is_remote(log.name):
        return True
    path = local_path(lake, log)
    there = LogPath(str(path), log.name, 0, "", named=True)
    return path.is_file() and _Reader(there, Source(kind="decisions", path=str(path))).continues(
        log.signature
    )


def local_path(lake: Lake, log: LogFile) -> Path:
    """Return the absolute path of a local log that the manifest lists."""
    return Path(os.path.normpath(Path(os.path.realpath(lake.place.parent), log.name)))


def _digest(content: bytes) -> str:
    """Return a short digest of the bytes."""
    return hashlib.sha256(content).hexdigest()[:20]


class _Reader:
    """Reads the two ends of a file's first so many bytes."""

    def __init__(self, log: LogPath, source: Source) -> None:
        self._log = log
        self._source = source
        self.start = self._read(0, _SIGNATURE_BYTES)

    def signature(self, size: int) -> FileSignature | None:
        """Return the signature of the file's first `size` bytes, or None if it is too short."""
        if len(self.start) < min(size, _SIGNATURE_BYTES):
            return None
        end = (
            self._read(size - _SIGNATURE_BYTES, _SIGNATURE_BYTES)
            if size > _SIGNATURE_BYTES
            else b""
        )
        return FileSignature(size, _digest(self.start[:size]), _digest(end))

    def continues(self, signature: FileSignature | None) -> bool:
        """Say whether the file starts with the content that `signature` was taken of."""
        return signature is not None and self.signature(signature.size) == signature

    def ends_line(self, size: int) -> bool:
        """Say whether the file's first `size` bytes end with a line end."""
        last = self.start[size - 1 : size] or self._read(size - 1, 1)
        return last in (b"\n", b"\r")

    def _read(self, offset: int, length: int) -> bytes:
        """Return some of the file's bytes, or none if it cannot be read."""
        try:
            with open_log(self._log, self._source) as file:
                file.seek(offset)
                return file.read(length)
        except Refusal:
            # Reading the file will meet the same failure, and report it.
            return b""


class _SignatureIndex:
    """Finds the signatures that a file starts with, without trying them all."""

    def __init__(self) -> None:
        self._by_length: dict[int, dict[str, list[tuple[str, FileSignature]]]] = defaultdict(dict)

    def add(self, name: str, signature: FileSignature) -> None:
        """Remember a file's signature under its name."""
        starts = self._by_length[min(signature.size, _SIGNATURE_BYTES)]
        starts.setdefault(signature.start, []).append((name, signature))

    def continued_by(self, reader: _Reader) -> Iterator[str]:
        """Yield the names of the files that the reader's file starts with, longest first."""
        for length in sorted(self._by_length, reverse=True):
            if length <= len(reader.start):
                for name, signature in self._by_length[length].get(
                    _digest(reader.start[:length]), ()
                ):
                    if reader.continues(signature):
                        yield name
