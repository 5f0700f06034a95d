"""The one way to change several files of a lake, so that a crash loses and repeats nothing.

New files are written in full outside the folders that users read. The journal, a list of renames,
is then written in one step. Before that nothing has happened. After it the change is certain,
because whoever next takes the lake's lock finishes the renames.

Commits take turns under a lock of their own. A run holds the lake's lock for minutes and this one
for moments, so a pause, which needs only this one, never waits for a run.
"""

import hashlib
import json
import os
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypedDict

import msgspec
from filelock import FileLock

from ledger_pipelines.errors import LedgerError

#: Each format adds to the last. An older release would undo or misread what it does not know.
FORMAT_VERSION = 3
MARKER = "lake.json"
# Not under staging/, which users may delete at any time.
_INCOMING = "ledger/incoming"
_JOURNAL = f"{_INCOMING}/journal.json"


class Put(NamedTuple):
    """Give `path` new content: bytes, or a finished file, folder or link to move there."""

    path: Path
    content: Path | bytes


class Remove(NamedTuple):
    """Take `path` away, and delete it unless it is `kept_as` another. No step may put it back."""

    path: Path
    kept_as: Path | None = None


Step = Put | Remove


@contextmanager
def turn(root: Path) -> Iterator[None]:
    """Hold the commit lock, briefly, and first finish any commit that a crash interrupted."""
    with FileLock(root / "state/commit.lock", is_singleton=True, fallback_to_soft=False):
        _finish(root)
        yield


def commit(root: Path, steps: Sequence[Step]) -> None:
    """Make all of `steps` in their order, or none. The caller holds the lake's lock, or a turn."""
    flush(step.content for step in steps if isinstance(step, Put))
    with turn(root):
        if steps:
            _write_journal(root, steps)
            _finish(root)


def flush(contents: Iterable[Path | bytes]) -> None:
    """Wait until these files and folders are on the disk. That is slow, so it precedes a turn."""
    for content in contents:
        if isinstance(content, Path) and not content.is_symlink():
            for path in (*content.rglob("*"), content):
                sync(path)


def _write_journal(root: Path, steps: Sequence[Step]) -> None:
    """Put the new content beside the journal, and then make the change certain."""
    mark(root)
    incoming = root / _INCOMING
    incoming.mkdir(parents=True, exist_ok=True)
    renames = []
    for step in steps:
        parked = incoming / uuid.uuid4().hex
        if isinstance(step, Put):
            _park(step.content, parked)
            renames.append((parked, step.path))
        else:
            renames.append((step.path, step.kept_as or parked))
    for _, target in renames:
        target.parent.mkdir(parents=True, exist_ok=True)
    sync(incoming.parent)
    names = [[path.relative_to(root).as_posix() for path in rename] for rename in renames]
    write_atomically(root / _JOURNAL, msgspec.json.encode(names))


def mark(root: Path) -> None:
    """Give the lake this release's format, so that an older release refuses it from now on."""
    marker, content = root / MARKER, json.dumps({"format": FORMAT_VERSION}).encode()
    if not marker.exists() or marker.read_bytes() != content:
        write_atomically(marker, content)


def is_unfinished(root: Path) -> bool:
    """Return whether a change was journalled, and waits to be finished."""
    return (root / _JOURNAL).exists()


def recover(root: Path) -> None:
    """Wait for any commit that is under way, and settle one that was interrupted."""
    with turn(root):
        pass


def _finish(root: Path) -> None:
    """Finish a change that was journalled, and discard one that was not."""
    journal = root / _JOURNAL
    if journal.exists():
        try:
            renames = msgspec.json.decode(journal.read_bytes(), type=list[tuple[str, str]])
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise LedgerError(f"{journal} is damaged. Restore the lake from a backup.") from None
        for origin, target in renames:
            if os.path.lexists(root / origin):
                _rename(root / origin, root / target, root / _INCOMING / uuid.uuid4().hex)
        for folder in {(root / name).parent for rename in renames for name in rename}:
            if folder.exists():
                sync(folder)
        journal.unlink()
    # NFS cannot remove a folder while a reader has a file open. It then goes with a later change.
    shutil.rmtree(root / _INCOMING, ignore_errors=True)


def _park(content: Path | bytes, parked: Path) -> None:
    """Put `content` beside the journal, and wait until all of it is on the disk."""
    if isinstance(content, bytes):
        parked.write_bytes(content)
        sync(parked)
    else:
        content.rename(parked)


def _rename(origin: Path, target: Path, aside: Path) -> None:
    """Move `origin` to `target`, in one step wherever the system allows it.

    A real folder cannot be replaced in one step: it is absent for an instant, but never mixed.
    """
    if os.path.lexists(target) and (_is_folder(origin) or _is_folder(target)):
        target.rename(aside)
    # Users may delete `history/` and `builds/` to have them built again, also after a crash.
    target.parent.mkdir(parents=True, exist_ok=True)
    origin.replace(target)


def _is_folder(path: Path) -> bool:
    """Return whether the system renames `path` as a folder, as Windows does a link to one."""
    return path.is_dir() and (os.name == "nt" or not path.is_symlink())


class FileFacts(TypedDict):
    bytes: int
    sha256: str


def sync(path: Path) -> None:
    """Flush a file, or a folder's entries, to disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":
            import fcntl

            # There, `fsync` stops at the drive's cache. Some file systems offer no more.
            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace one file, so that a crash leaves either its old content or its new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(content)
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def describe(path: Path) -> FileFacts:
    """Return a file's size and SHA-256."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {"bytes": path.stat().st_size, "sha256": digest}


def find_damage(path: Path, described: FileFacts) -> str | None:
    """Return how a file differs from what `describe` recorded, or None when it does not."""
    if not path.is_file():
        return "is missing"
    size = path.stat().st_size
    if size < described["bytes"]:
        return f"is cut short ({size:,} of {described['bytes']:,} bytes)"
    return None if describe(path)["sha256"] == described["sha256"] else "was altered"
