"""The lake's `approved/` folder: the approved profile, and the log of what people did."""

import hashlib
import json
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from confidence_ledger.decoding import profile_version
from confidence_ledger.scopes import Scope
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.store.builds import PROFILE
from ledger_pipelines.store.folder import Lake, if_writable
from ledger_pipelines.store.journal import Put, turn
from ledger_pipelines.store.profiles import numbered

LOG = "log.json"

Draft = TypeVar("Draft")


class Action(msgspec.Struct, frozen=True):
    """One thing that a person did."""

    action: Literal["approve", "rollback", "pause", "resume"]
    by: str
    at: datetime
    #: The version that was approved, or that a rollback went back to.
    version: str | None = None
    agent_id: str | None = None
    task_type: str | None = None


class ApprovalLog(msgspec.Struct, frozen=True):
    actions: tuple[Action, ...] = ()
    #: The versions that were made for `approved/`, and were never `latest`.
    derived: tuple[str, ...] = ()

    def approvals(self) -> list[str]:
        """Return the approved versions that no rollback has undone. The last is in force."""
        versions: list[str] = []
        for each in self.actions:
            if each.action == "rollback":
                versions.pop()
            elif each.action == "approve" and each.version and versions[-1:] != [each.version]:
                versions.append(each.version)
        return versions

    def pauses(self) -> dict[Scope, Action]:
        """Return what is paused now, each with the action that paused it."""
        paused: dict[Scope, Action] = {}
        for each in self.actions:
            if each.action == "pause":
                paused[each.agent_id, each.task_type] = each
            elif each.action == "resume":
                del paused[each.agent_id, each.task_type]
        return paused

    def adding(self, *actions: Action) -> "ApprovalLog":
        """Return the log with these actions at its end."""
        return ApprovalLog((*self.actions, *actions), self.derived)


class _Stored(msgspec.Struct, frozen=True):
    log: ApprovalLog
    sha256: str


def read_log(lake: Lake) -> ApprovalLog:
    """Return the log. One that is lost or damaged is an error, or a pause could be lifted."""
    path = lake.approved / LOG
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=_Stored)
        if stored.sha256 == _digest(stored.log):
            return stored.log
    except FileNotFoundError:
        in_latest = read_latest(lake) or {}
        if not (lake.approved / PROFILE).exists() and not in_latest.get("paused"):
            return ApprovalLog()
    except (msgspec.DecodeError, UnicodeDecodeError):
        pass
    raise LedgerError(
        f"{path} is missing or damaged, so nothing says what is approved or paused. Restore it "
        f"from a backup. To give up every approval and pause instead, delete {lake.approved} "
        f"and {lake.latest / PROFILE}, and run again."
    )


def read_approved(lake: Lake) -> dict[str, Any] | None:
    """Return the approved profile, or None if it is missing or damaged and so allows nothing."""
    return _intact_profile(lake.approved)


def read_latest(lake: Lake) -> dict[str, Any] | None:
    """Return the profile in `latest`, or None if it is missing or damaged."""
    return _intact_profile(lake.latest)


def between_actions(
    lake: Lake, prepare: Callable[[], Draft], finish: Callable[[Draft], object] = lambda draft: None
) -> Draft:
    """Call `prepare`, then `finish` under the commit lock. Retry if the approval log changed.

    Approvals and pauses do not wait for the lake's lock, so its holder could otherwise undo one.
    """

    def logged() -> bytes | None:
        with if_writable(turn(lake.root)):
            path = lake.approved / LOG
            return path.read_bytes() if path.is_file() else None

    while True:
        before = logged()
        try:
            draft = prepare()
        except Exception:
            if logged() == before:
                raise
            continue
        with if_writable(turn(lake.root)):
            if logged() == before:
                finish(draft)
                return draft


def approval_steps(
    lake: Lake, log: ApprovalLog, profile: dict[str, Any], latest_version: str
) -> list[Put]:
    """Return the steps that store the log, and make `profile` the approved one."""
    if profile["version"] not in (latest_version, *log.derived):
        log = ApprovalLog(log.actions, (*log.derived, profile["version"]))
    content = numbered(profile, read_approved(lake))
    stored = msgspec.json.format(msgspec.json.encode(_Stored(log, _digest(log))))
    return [
        Put(lake.profile_path(profile["version"]), content),
        Put(lake.approved / LOG, stored),
        Put(lake.approved / PROFILE, content),
    ]


def _intact_profile(folder: Path) -> dict[str, Any] | None:
    """Return the profile in a folder of the lake, if it is there and matches its version."""
    try:
        document: dict[str, Any] = json.loads((folder / PROFILE).read_bytes())
        return document if document["version"] == profile_version(document) else None
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None


def _digest(log: ApprovalLog) -> str:
    """Return the checksum that is stored beside the log."""
    return hashlib.sha256(msgspec.json.encode(log)).hexdigest()
