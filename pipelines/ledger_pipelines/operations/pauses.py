"""The emergency stop. It waits for no run, and loads none of the libraries that a run needs."""

import difflib
import json
from collections.abc import Collection
from typing import Any

from confidence_ledger.decoding import decode_profile
from confidence_ledger.profile import Profile, ProfileError
from ledger_pipelines.clock import now
from ledger_pipelines.errors import LedgerError, UsageError
from ledger_pipelines.store import Lake
from ledger_pipelines.store.approvals import (
    Action,
    ApprovalLog,
    approval_steps,
    read_approved,
    read_log,
)
from ledger_pipelines.store.builds import require_latest
from ledger_pipelines.store.journal import turn
from ledger_pipelines.store.profiles import numbered, sealed
from ledger_pipelines.store.publishing import replace_profile
from ledger_pipelines.text import first_few


def pause(lake: Lake, agent_id: str, task_type: str | None, by: str) -> dict[str, Any]:
    """Send all of an agent's work, or all on one task, to review in both profiles."""
    lake.require()
    with lake.all_or_nothing("this pause is not in force"), turn(lake.root):
        (latest, profile), log = latest_profile(lake), read_log(lake)
        scope = _known_scope(lake, profile, agent_id, task_type)
        actions = [] if scope in log.pauses() else [Action("pause", by, now(), None, *scope)]
        return _publish_pauses(lake, latest, log, actions)


def resume(lake: Lake, agent_id: str | None, task_type: str | None, by: str) -> dict[str, Any]:
    """Lift the pause of one task, all of an agent's pauses, or with no agent every pause."""
    lake.require()
    with lake.all_or_nothing("no pause is lifted"), turn(lake.root):
        (latest, profile), log = latest_profile(lake), read_log(lake)
        names = profile.former_names
        paused = {scope: names.scope(str(scope[0]), scope[1]) for scope in log.pauses()}
        if agent_id is not None:
            agent, task = names.scope(agent_id, task_type)
            if task and (agent, None) in paused.values():
                raise UsageError(
                    f"All of {agent!r} is paused. Pause the tasks that should stay paused only "
                    "after resuming it without --task."
                )
            paused = {k: v for k, v in paused.items() if v[0] == agent and task in (None, v[1])}
            if not paused:
                _known_scope(lake, profile, agent_id, task_type)
        actions = [Action("resume", by, now(), None, *scope) for scope in paused]
        return _publish_pauses(lake, latest, log, actions)


def _publish_pauses(
    lake: Lake, latest: dict[str, Any], log: ApprovalLog, done: list[Action]
) -> dict[str, Any]:
    """Log the actions, and put the pauses that then stand into both profiles in one commit."""
    log = log.adding(*done)
    if done:
        old, latest = latest, sealed(latest, log.pauses())
        if approved := read_approved(lake):
            steps = approval_steps(lake, log, sealed(approved, log.pauses()), latest["version"])
        else:
            from ledger_pipelines.outputs.approved import refresh

            _, steps = refresh(lake, log, None, latest)
        replace_profile(lake, latest["version"], numbered(latest, old), steps)
    return {"done": done, "paused": [*log.pauses().values()], "latest_version": latest["version"]}


def latest_profile(lake: Lake) -> tuple[dict[str, Any], Profile]:
    """Return the latest profile, as it is stored and as the scorer reads it."""
    return checked(require_latest(lake).profile(), "latest/profile.json")


def checked(content: bytes, origin: str) -> tuple[dict[str, Any], Profile]:
    """Return a profile in both forms, or raise an error that names it."""
    try:
        profile = decode_profile(content, origin)
    except ProfileError as error:
        raise LedgerError(str(error)) from None
    return json.loads(content), profile


def _known_scope(
    lake: Lake, profile: Profile, agent_id: str, task_type: str | None
) -> tuple[str, str | None]:
    """Return the present names of an agent and its task, if the lake has ever seen them."""
    names, groups = profile.former_names, set(profile.groups)
    agent, task = names.scope(agent_id, task_type)
    if not any(agent == known[0] and task in (None, known[1]) for known in groups):
        from ledger_pipelines.store.frames import all_groups

        groups |= {names.group(*group) for group in all_groups(lake)}
    require_known("agent", agent, {known for known, _ in groups})
    if task_type is not None:
        tasks = {known[1] for known in groups if known[0] == agent}
        require_known(f"task of {agent!r} called", task or "", tasks)
    return agent, task


def require_known(what: str, name: str, known: Collection[str]) -> None:
    """Refuse a name that is not among the known ones, and offer the nearest."""
    if name not in known:
        near = [each for each in known if name and each.startswith(name)]
        near += difflib.get_close_matches(name, known, n=1)
        hint = f"Did you mean {near[0]!r}?" if near else f"It has {first_few(sorted(known), 5)}."
        raise UsageError(f"The lake has no {what} {name!r}. {hint} Nothing was changed.")
