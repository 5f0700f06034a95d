"""Where the grading page keeps its answers and draws until the ledger takes them in.

A run holds the lake's lock for minutes. The inbox has a lock of its own, held for an instant.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec
from filelock import FileLock

from ledger_pipelines.errors import LedgerError
from ledger_pipelines.store import Lake
from ledger_pipelines.store.journal import sync, write_atomically


class Answer(msgspec.Struct, frozen=True):
    reviewer: str
    decision_id: str
    #: 1 is right, 0 wrong and -1 void. None takes back this reviewer's answer.
    verdict: int | None
    notes: str
    known_at: datetime


class Inbox:
    def __init__(self, lake: Lake) -> None:
        """Name the inbox's paths, without touching any of them."""
        self.folder = lake.root / "inbox"
        self._open = self.folder / "open.jsonl"
        self._lock_file = lake.state / "inbox.lock"

    def lock(self) -> FileLock:
        """Return the lock under which answers are added and decisions handed out."""
        return FileLock(self._lock_file, is_singleton=True, fallback_to_soft=False)

    def is_empty(self) -> bool:
        """Say whether nothing waits for the ledger."""
        return not self.answer_files() and not self.draw_files()

    def answer_files(self) -> list[Path]:
        """Return the files of answers, oldest first."""
        return sorted(self.folder.glob("[!.]*.jsonl"))

    def draw_files(self) -> list[Path]:
        """Return the files of draws, oldest first. Each name starts with that of its sitting."""
        return sorted(self.folder.glob("[!.]*.draw"))

    def add_draw(self, sitting: str, strata: bytes) -> None:
        """Put a draw's Parquet on the disk."""
        write_atomically(self.folder / f"{sitting}-{time.time_ns()}.draw", strata)

    def add(self, answer: Answer) -> None:
        """Put an answer on the disk."""
        with self.lock():
            is_new = not self._open.exists()
            self.folder.mkdir(exist_ok=True)
            with self._open.open("a+b") as file:
                file.seek(0)
                # A line that a crash cut short was never confirmed to its reviewer.
                file.truncate(file.read().rfind(b"\n") + 1)
                file.write(msgspec.json.encode(answer) + b"\n")
                file.flush()
                os.fsync(file.fileno())
            if is_new:
                sync(self.folder)
                sync(self.folder.parent)

    def seal(self) -> list[Path]:
        """Return the files of all answers so far. Later answers go to another file."""
        with self.lock():
            if self._open.exists():
                numbers = [int(file.stem) for file in self.answer_files() if file.stem.isdigit()]
                self._open.rename(self.folder / f"{max(numbers, default=0) + 1:06d}.jsonl")
                sync(self.folder)
            return self.answer_files()


def standing_answers(files: Iterable[Path]) -> list[Answer]:
    """Return each reviewer's last answer on each decision, unless it was taken back."""
    last, decode = {}, msgspec.json.Decoder(Answer).decode
    for file in files:
        # A file that has gone is in the ledger.
        with suppress(FileNotFoundError):
            for number, line in enumerate(file.read_bytes().split(b"\n")[:-1], 1):
                try:
                    answer = decode(line)
                except (msgspec.DecodeError, UnicodeDecodeError):
                    raise LedgerError(
                        f"{file}, line {number}, is damaged. Delete that line, which held one "
                        "answer from the grading page."
                    ) from None
                last[answer.reviewer, answer.decision_id] = answer
    return [answer for answer in last.values() if answer.verdict is not None]
