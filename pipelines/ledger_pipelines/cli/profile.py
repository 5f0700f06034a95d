"""`profile`: listing, approving, rolling back, pausing and resuming."""

import getpass
import sys
from typing import TYPE_CHECKING

import click

from ledger_pipelines.cli.changes import show_change, show_waiting
from ledger_pipelines.cli.options import Project, json_option, lake_options, together
from ledger_pipelines.cli.terminal import Row, bullet, print_json, say, table
from ledger_pipelines.errors import UsageError

if TYPE_CHECKING:
    from ledger_pipelines.store.approvals import Action

_MOST_ROWS = 20

_EXAMPLES = """\b
Examples:
  confidence-ledger profile list
  confidence-ledger profile approve --by NAME
  confidence-ledger profile pause invoice-reader --task totals
"""

_by_option = click.option("--by", metavar="NAME", help="Who does this. Else your login name.")
_action_options = together(_by_option, json_option, lake_options)
_task_option = click.option("--task", metavar="TASK", help="Only this task of the agent.")


@click.group("profile", epilog=_EXAMPLES)
def profile_command() -> None:
    """Approve a profile, roll back, or pause an agent.

    Agents that load approved/profile.json get whatever sends more to review each night. Whatever
    sends less waits for your approval.
    """


@profile_command.command("list")
@json_option
@lake_options
def list_command(as_json: bool, project: Project) -> None:
    """List the versions, and who did what and when."""
    from ledger_pipelines.operations.releases import listing

    found = listing(project.lake)
    if as_json:
        print_json(found)
        return
    marks = (
        ("latest", found["latest_version"]),
        ("approval in force", found["approval"]),
        ("approved/profile.json", found["approved_version"]),
    )
    rows = [
        [each["version"], str(each["as_of"] or "damaged"), roles]
        for each in found["versions"]
        if (roles := ", ".join(word for word, version in marks if version == each["version"]))
        or not each["derived"]
    ]
    older = [row for row in rows[:-_MOST_ROWS] if row[2]]
    table(["Version", "Built for", "Is now"], older + rows[-_MOST_ROWS:])
    if found["actions"]:
        say()
        table(
            ["When (UTC)", "Who", "Did", "What"],
            (
                [f"{each.at:%Y-%m-%d %H:%M}", each.by, each.action, _subject(each)]
                for each in found["actions"][-_MOST_ROWS:]
            ),
        )
    say()
    if max(len(rows), len(found["actions"])) > _MOST_ROWS:
        say(f"These are the last {_MOST_ROWS}. --json has them all.")
    if found["approval"] is None:
        say("Nothing is approved, so approved/profile.json sends everything to review.")
    _show_paused(found["paused"])


@profile_command.command("approve")
@click.argument("version", required=False)
@_action_options
def approve_command(version: str | None, by: str | None, as_json: bool, project: Project) -> None:
    """Approve a version, by default the latest.

    An older version is applied only as far as the latest evidence supports it.
    """
    from ledger_pipelines.operations.releases import approve

    release = approve(project.lake, project.config, version, _who(by))
    headline = f"Profile {release['approval']} is approved."
    _show_release(headline, release, as_json, project.flags)


@profile_command.command("rollback")
@_action_options
def rollback_command(by: str | None, as_json: bool, project: Project) -> None:
    """Go back to the approval before the last."""
    from ledger_pipelines.operations.releases import rollback

    with rollback(project.lake, project.config, _who(by)) as release:
        headline = (
            f"Went back to the approval of {release['approval']}."
            if release["approval"]
            else "The first approval is undone, so approved/profile.json sends all work to review."
        )
        if earlier := release["completed"]:
            headline = (
                f"The rollback by {earlier.by} on {earlier.at:%Y-%m-%d} was interrupted. It is "
                f"now complete, and no further approval was undone. {headline}"
            )
        _show_release(headline, release, as_json, project.flags)
        sys.stdout.flush()


@profile_command.command("pause")
@click.argument("agent")
@_task_option
@_action_options
def pause_command(
    agent: str, task: str | None, by: str | None, as_json: bool, project: Project
) -> None:
    """Send all of an agent's work to review, in both profiles.

    Its record is kept, and the pause lasts until you resume it.
    """
    from ledger_pipelines.operations.pauses import pause

    pauses = pause(project.lake, agent, task, _who(by))
    _show_pauses("Paused", "It was already paused.", pauses, as_json)


@profile_command.command("resume")
@click.argument("agent", required=False)
@_task_option
@_action_options
def resume_command(
    agent: str | None, task: str | None, by: str | None, as_json: bool, project: Project
) -> None:
    """Lift an agent's pause, or with no agent every pause."""
    from ledger_pipelines.operations.pauses import resume

    if agent is None and task is not None:
        raise UsageError("--task needs the agent: confidence-ledger profile resume AGENT --task T")
    pauses = resume(project.lake, agent, task, _who(by))
    _show_pauses("Resumed", "There was no such pause.", pauses, as_json)


def _who(given: str | None) -> str:
    """Return the name for the log."""
    from confidence_ledger.checks import name

    try:
        return name(getpass.getuser() if given is None else given, "--by")
    except (KeyError, OSError, ValueError):
        raise UsageError("Say who does this, with --by NAME.") from None


def _subject(action: "Action") -> str:
    """Return the version, or the agent and task, that an action is about."""
    names = " / ".join(filter(None, (action.agent_id, action.task_type)))
    if action.action == "rollback":
        return f"to {action.version or 'no approval'}"
    return action.version or names


def _show_release(headline: str, release: Row, as_json: bool, flags: tuple[str, ...]) -> None:
    """Print how the approved profile changed, and what it still holds back."""
    if as_json:
        print_json(release)
        return
    say(headline)
    show_change(release["change"], flags, place="In approved/profile.json")
    show_waiting(release["approved"], flags)
    _show_paused(release["paused"])


def _show_pauses(verb: str, otherwise: str, pauses: Row, as_json: bool) -> None:
    """Print what was paused or resumed, and what stands paused."""
    if as_json:
        print_json(pauses)
        return
    done = ", ".join(map(_subject, pauses["done"]))
    effect = f"{verb} {done} in both profiles. Agents follow at their next reload."
    say(effect if done else otherwise)
    _show_paused(pauses["paused"])


def _show_paused(paused: list["Action"]) -> None:
    """Print a line for each pause that stands."""
    for each in paused:
        bullet(f"{_subject(each)} is paused, by {each.by} on {each.at:%Y-%m-%d}.")
