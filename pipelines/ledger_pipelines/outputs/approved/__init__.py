"""The approved profile: the latest evidence, within what a person has allowed."""

from collections.abc import Sequence
from dataclasses import dataclass

from confidence_ledger.decoding import parse_profile
from confidence_ledger.holds import stoppage
from ledger_pipelines.outputs.approved.records import Document
from ledger_pipelines.outputs.approved.rule import SETTINGS, gains, limited
from ledger_pipelines.store import Lake
from ledger_pipelines.store.approvals import ApprovalLog, approval_steps
from ledger_pipelines.store.journal import Put
from ledger_pipelines.store.profiles import content_of, sealed
from ledger_pipelines.text import command, listed


@dataclass(frozen=True)
class Approved:
    """The version of `approved/profile.json`, and what approving the latest profile would gain."""

    version: str
    #: Both are left empty for a team that has never approved a profile.
    waiting_groups: list[tuple[str, str]]
    waiting_settings: list[str]

    def hint(self, lake_flags: Sequence[str]) -> str | None:
        """Return which changes wait for approval and how to approve them, or None if none does."""
        names = [" / ".join(group) for group in self.waiting_groups]
        if not names:
            return None
        approve = command("profile", "approve", *lake_flags)
        return f"Changes to {listed(names)} wait for approval: {approve}"


def refresh(
    lake: Lake, log: ApprovalLog, allowed: Document | None, latest: Document
) -> tuple[Approved, list[Put]]:
    """Return the approved profile that these allow, and the steps that store it with the log."""
    allowed, latest = allowed and content_of(allowed), content_of(latest)
    profile = sealed(limited(allowed if log.approvals() else None, latest), log.pauses())
    version = profile["version"]
    steps = approval_steps(lake, log, profile, latest["version"])
    if not any(each.action == "approve" for each in log.actions):
        return Approved(version, [], []), steps
    # A profile that the scorer would refuse must fail here, and not in the agents.
    parsed = parse_profile(profile)
    groups = [group for group in gains(profile, latest) if not stoppage(parsed, *group)]
    settings = [name for name in SETTINGS if profile.get(name, []) != latest.get(name, [])]
    return Approved(version, groups, settings if groups else []), steps
