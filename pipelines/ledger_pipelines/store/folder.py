"""A lake on disk: where things are, which format it has, and who may write."""

import errno
import hashlib
import json
import os
import shutil
import socket
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ledger_pipelines.errors import LedgerError, UsageError, is_disk_failure
from ledger_pipelines.store.journal import FORMAT_VERSION, MARKER, is_unfinished, mark, recover

#: Ends the name of a file that says which version an erasure made of a profile.
SUCCESSOR = ".successor"
_HOST = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]


class Lake:
    def __init__(self, root: str | Path, place: Path | None = None) -> None:
        """Name the lake's paths, without touching any of them."""
        if "://" in str(root):
            raise UsageError(
                f"The lake must be a local or mounted folder, not {root}. "
                "Only sources can be at an address."
            )
        self.root = Path(os.path.normpath(Path(root).absolute()))
        #: The folder from which logs are named. A twin takes that of the lake that it stands for.
        self.place = place or self.root
        self.marker = self.root / MARKER
        self.staging = self.root / "staging"
        self.builds = self.root / "builds"
        self.latest = self.root / "latest"
        self.history = self.root / "history"
        self.profiles = self.root / "profiles"
        self.approved = self.root / "approved"
        self.state = self.root / "state"
        #: It exists if the demo was ever run in this lake. Its logs are in the same folder.
        self.demo_config = self.root / "demo" / "ledger.toml"

    def profile_path(self, version: str) -> Path:
        """Return where the profile of this version is stored, or what an erasure made of it."""
        path = self.profiles / f"{version}.json"
        while not path.exists() and (pointer := path.with_suffix(SUCCESSOR)).exists():
            path = self.profiles / f"{pointer.read_text()}.json"
        return path

    def exists(self) -> bool:
        """Return whether a lake was ever made in this folder."""
        return self.marker.exists()

    def require(self) -> None:
        """Refuse a folder that holds no lake, or one that this release cannot read."""
        try:
            found = int(json.loads(self.marker.read_bytes())["format"])
        except (FileNotFoundError, NotADirectoryError):
            raise UsageError(
                f"There is no lake at {self.root}. Pass --lake, or make one with "
                "`confidence-ledger run --decisions FILE`."
            ) from None
        except (ValueError, KeyError, TypeError):
            raise LedgerError(f"{self.marker} is damaged. Restore it from a backup.") from None
        if found > FORMAT_VERSION:
            raise LedgerError(
                f"The lake at {self.root} has format {found}, and this release reads up to format "
                f"{FORMAT_VERSION}. Upgrade confidence-ledger. Nothing was changed."
            )

    def prepare(self) -> None:
        """Make the lake if there is none yet."""
        if self.root.exists() and not self.root.is_dir():
            raise UsageError(f"{self.root} is a file. Pass a folder as --lake.")
        # Publishing and pruning delete inside these folders, so they must be our own.
        taken = [
            folder.name
            for folder in (self.staging, self.builds, self.latest, self.history)
            if folder.exists()
        ]
        if not self.exists():
            if taken:
                raise UsageError(
                    f"{self.root} has no lake.json but already holds {', '.join(taken)}. "
                    "Pass an empty folder as --lake, or restore lake.json."
                )
            self._require_renames()
            mark(self.root)
        self.require()

    def _require_renames(self) -> None:
        """Refuse a file system that cannot rename a folder, which is how a day is published."""
        probe = self.root / f".{uuid.uuid4().hex}"
        probe.mkdir(parents=True)
        try:
            probe = probe.rename(probe.with_suffix(".renamed"))
        except OSError as error:
            raise self._unfit(f"cannot rename a folder ({error.strerror})") from None
        finally:
            probe.rmdir()

    def _unfit(self, fault: str) -> UsageError:
        """Return the error for a file system that cannot hold a lake."""
        return UsageError(
            f"The file system of {self.root} {fault}, which a lake needs. Put the lake on a local "
            "disk, NFS 4 or SMB 3."
        )

    def _is_another_hosts(self, scratch: Path) -> bool:
        """Return whether another host may be using a folder. Some mounts lock on one host only."""
        _, named, host = scratch.name.partition("@")
        return bool(named) and host != _HOST and time.time() - scratch.stat().st_mtime < 86_400

    @contextmanager
    def lock(self, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Admit one writer at a time, and first finish any change that a crash interrupted.

        The lock is re-entrant, and dies with its process.
        """
        self.prepare()
        self.state.mkdir(exist_ok=True)
        # A lock that is only a file would outlive a crash, and shut out every later run.
        lock = FileLock(self.state / "writer.lock", is_singleton=True, fallback_to_soft=False)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            on_wait()
            lock.acquire()
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
            raise self._unfit("cannot lock a file") from None
        try:
            if lock.lock_counter == 1:
                # Scratch is only used under the lock, so whatever is here was left by a crash.
                for folder in self.staging.glob("scratch/*"):
                    if not self._is_another_hosts(folder):
                        shutil.rmtree(folder, ignore_errors=True)
                recover(self.root)
            yield
        finally:
            lock.release()

    def lock_if_writable(self) -> AbstractContextManager[None]:
        """Keep writers out while the caller reads. A read-only lake is read as it stands."""
        return if_writable(self.lock())

    @contextmanager
    def all_or_nothing(self, consequence: str) -> Iterator[None]:
        """Surround the work up to a commit, and say what became of it if the disk fails."""
        try:
            yield
        except Exception as error:
            if not is_disk_failure(error):
                raise
            outcome = (
                "A change is recorded, but not complete."
                if is_unfinished(self.root)
                else f"Nothing was done: {consequence}."
            )
            raise LedgerError(
                f"{error}\n{outcome} Check disk space and permissions, and try again."
            ) from None

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Take the lock, and lend a temporary folder in the lake, outside all that users glob."""
        with self.lock():
            folder = self.staging / "scratch" / f"{uuid.uuid4().hex}@{_HOST}"
            folder.mkdir(parents=True)
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def if_writable(lock: AbstractContextManager[None]) -> Iterator[None]:
    """Hold a lock, unless the lake is read-only."""
    with ExitStack() as held:
        try:
            held.enter_context(lock)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                raise
        yield
