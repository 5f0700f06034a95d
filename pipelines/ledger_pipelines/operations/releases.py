"""What a person decides between the night and the agents: to approve a profile, or roll back."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

import msgspec

from ledger_pipelines.clock import now
from ledger_pipelines.config import Config
from ledger_pipelines.errors import UsageError
from ledger_pipelines.operations.pauses import checked, latest_profile, require_known
from ledger_pipelines.operations.profile_diff import profile_change
from ledger_pipelines.outputs.approved import Approved, refresh
from ledger_pipelines.outputs.approved.records import Document
from ledger_pipelines.outputs.findings import Row
from ledger_pipelines.store import Lake, journal
from ledger_pipelines.store.approvals import Action, ApprovalLog, read_approved, read_log
from ledger_pipelines.store.builds import require_latest
from ledger_pipelines.store.folder import if_writable
from ledger_pipelines.store.journal import Put
from ledger_pipelines.store.profiles import StoredProfiles


class _Dated(msgspec.Struct):
    as_of: date


def listing(lake: Lake) -> Row:
    """Return the stored versions and who did what, oldest first, and what is now in force."""
    lake.require()
    with if_writable(journal.turn(lake.root)):
        latest, log, stored = require_latest(lake), read_log(lake), StoredProfiles(lake)
        versions: list[Row] = []
        for version in sorted(stored, key=lambda name: lake.profile_path(name).stat().st_mtime):
            try:
                as_of = msgspec.json.decode(stored[version], type=_Dated).as_of
            except (msgspec.DecodeError, UnicodeDecodeError):
                as_of = None
            versions.append({"version": version, "as_of": as_of, "derived": version in log.derived})
        return {
            "latest_version": latest.manifest().profile_version,
            "approval": next(reversed(log.approvals()), None),
            "approved_version": (read_approved(lake) or {}).get("version"),
            "versions": sorted(versions, key=lambda each: each["as_of"] or date.min),
            "actions": list(log.actions),
            "paused": list(log.pauses().values()),
        }


def approve(lake: Lake, config: Config, version: str | None, by: str) -> Row:
    """Allow what a version allows, as far as the latest evidence does. By default, the latest."""
    lake.require()
    with lake.all_or_nothing("the approval is not given"), journal.turn(lake.root):
        latest, _ = latest_profile(lake)
        version = latest["version"] if version is None else version
        require_known("profile version", version, StoredProfiles(lake))
        log = read_log(lake).adding(Action("approve", by, now(), version))
        before, approved = _put_in_force(lake, latest, log)
    return _release(lake, config, latest, log, before, approved)


@contextmanager
def rollback(lake: Lake, config: Config, by: str) -> Iterator[Row]:
    """Undo the last approval. After the first is undone, nothing is approved.

    The caller reports the result inside the block. Until then the person cannot know that it was
    done, so a further call completes this rollback, and starts no other.
    """
    lake.require()
    unreported = lake.state / "unreported_rollback"
    with lake.all_or_nothing("the approval is still in force"), journal.turn(lake.root):
        (latest, _), log = latest_profile(lake), read_log(lake)
        last = next((a for a in reversed(log.actions) if a.action in ("approve", "rollback")), None)
        interrupted = last if last and last.action == "rollback" and unreported.exists() else None
        if not interrupted:
            if not (approvals := log.approvals()):
                raise UsageError(
                    "No approval is in force, so there is none to roll back. To stop an agent in "
                    "both profiles, use `confidence-ledger profile pause AGENT`."
                )
            log = log.adding(Action("rollback", by, now(), next(reversed(approvals[:-1]), None)))
        before, approved = _put_in_force(lake, latest, log, Put(unreported, b""))
    yield _release(lake, config, latest, log, before, approved) | {"completed": interrupted}
    unreported.unlink(missing_ok=True)


def _put_in_force(
    lake: Lake, latest: Document, log: ApprovalLog, *also: Put
) -> tuple[str | None, Approved]:
    """Store the log and its approved profile if they are new. Return the old version too."""
    allowed = None
    for version in log.approvals()[-1:]:
        allowed, _ = checked(StoredProfiles(lake).get(version, b""), f"profiles/{version}.json")
    before = (read_approved(lake) or {}).get("version")
    approved, steps = refresh(lake, log, allowed, latest)
    if before != approved.version or log.approvals() != read_log(lake).approvals():
        journal.commit(lake.root, [*steps, *also])
    return before, approved


def _release(
    lake: Lake,
    config: Config,
    latest: Document,
    log: ApprovalLog,
    before: str | None,
    approved: Approved,
) -> Row:
    """Return what is now in force, and how it differs from the version `before`."""
    day = date.fromisoformat(latest["as_of"])
    return {
        "approval": next(reversed(log.approvals()), None),
        "approved": approved,
        "change": profile_change(lake, config, before, approved.version, day),
        "paused": [*log.pauses().values()],
        "completed": None,
    }
