"""Writing files so that a crash leaves them whole, and telling when they are not."""

import hashlib
import os
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import TypedDict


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
