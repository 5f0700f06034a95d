"""`confidence-ledger profile`."""

import getpass
import sys
from typing import TYPE_CHECKING

import click

from ledger_pipelines.cli.options import json_option, lake_flags, lake_options, open_project
from ledger_pipelines.errors import UsageError

if TYPE_CHECKING:
    from ledger_pipelines.operations.pauses import Pauses
    from ledger_pipelines.operations.releases import Release
    from ledger_pipelines.store.approvals import Action

_MOST_ROWS = 20

_EXAMPLES = """\b
Examples:
  confidence-ledger profile list
  confidence-ledger profile approve --by NAME
  confidence-ledger profile pause invoice-reader --task totals
"""

_by_option = click.option("--by", metavar="NAME", help="Who does this. Else your login name.")
_task_option = click.option("--task", metavar="TASK", help="Only this task of the agent.")


@click.group("profile", epilog=_EXAMPLES)
def command() -> None:
    """Approve a profile, roll back, or pause an agent.

    Agents that load approved/profile.json get whatever sends more to review each night. Whatever
    sends less waits for your approval.
    """


@command.command("list")
@json_option
@lake_options
def list_command(as_json: bool, config_file: str | None, lake_dir: str | None) -> None:
    """List the versions, and who did what and when."""
    from ledger_pipelines.cli import terminal
    from ledger_pipelines.operations.releases import listing

    found = listing(open_project(config_file, lake_dir)[1])
    if as_json:
        _print_json(found)
        return
    marks = (
        ("latest", found.latest_version),
        ("approval in force", found.approval),
        ("approved/profile.json", found.approved_version),
    )
    rows = [
        [each.version, str(each.as_of or "damaged"), roles]
        for each in found.versions
        if (roles := ", ".join(word for word, version in marks if version == each.version))
        or not each.derived
    ]
    older = [row for row in rows[:-_MOST_ROWS] if row[2]]
    terminal.table(["Version", "Built for", "Is now"], older + rows[-_MOST_ROWS:])
    if found.actions:
        terminal.say()
        terminal.table(
            ["When (UTC)", "Who", "Did", "What"],
            (
                [f"{each.at:%Y-%m-%d %H:%M}", each.by, each.action, _subject(each)]
                for each in found.actions[-_MOST_ROWS:]
            ),
        )
    terminal.say()
    if max(len(rows), len(found.actions)) > _MOST_ROWS:
        terminal.say(f"These are the last {_MOST_ROWS}. --json has them all.")
    if found.approval is None:
        terminal.say("Nothing is approved, so approved/profile.json sends everything to review.")
    _show_paused(found.paused)


@command.command("approve")
@click.argument("version", required=False)
@_by_option
@json_option
@lake_options
def approve_command(
    version: str | None,
    by: str | None,
    as_json: bool,
    config_file: str | None,
    lake_dir: str | None,
) -> None:
    """Approve a version, by default the latest.

    An older version is applied only as far as the latest evidence supports it.
    """
    from ledger_pipelines.operations.releases import approve

    config, lake = open_project(config_file, lake_dir)
    release = approve(lake, config, version, _who(by))
    headline = f"Profile {release.approval} is approved."
    _show_release(headline, release, as_json, lake_flags(config_file, lake_dir))


@command.command("rollback")
@_by_option
@json_option
@lake_options
def rollback_command(
    by: str | None, as_json: bool, config_file: str | None, lake_dir: str | None
) -> None:
    """Go back to the approval before the last."""
    from ledger_pipelines.operations.releases import rollback

    config, lake = open_project(config_file, lake_dir)
    with rollback(lake, config, _who(by)) as release:
        headline = (
            f"Went back to the approval of {release.approval}."
            if release.approval
            else "The first approval is undone, so approved/profile.json sends all work to review."
        )
        if earlier := release.completed:
            headline = (
                f"The rollback by {earlier.by} on {earlier.at:%Y-%m-%d} was interrupted. It is "
                f"now complete, and no further approval was undone. {headline}"
            )
        _show_release(headline, release, as_json, lake_flags(config_file, lake_dir))
        sys.stdout.flush()


@command.command("pause")
@click.argument("agent")
@_task_option
@_by_option
@json_option
@lake_options
def pause_command(
    agent: str,
    task: str | None,
    by: str | None,
    as_json: bool,
    config_file: str | None,
    lake_dir: str | None,
) -> None:
    """Send all of an agent's work to review, in both profiles.

    Its record is kept, and the pause lasts until you resume it.
    """
    from ledger_pipelines.operations.pauses import pause

    lake = open_project(config_file, lake_dir)[1]
    _show_pauses("Paused", "It was already paused.", pause(lake, agent, task, _who(by)), as_json)


@command.command("resume")
@click.argument("agent", required=False)
@_task_option
@_by_option
@json_option
@lake_options
def resume_command(
    agent: str | None,
    task: str | None,
    by: str | None,
    as_json: bool,
    config_file: str | None,
    lake_dir: str | None,
) -> None:
    """Lift an agent's pause, or with no agent every pause."""
    from ledger_pipelines.operations.pauses import resume

    if agent is None and task is not None:
        raise UsageError("--task needs the agent: confidence-ledger profile resume AGENT --task T")
    lake = open_project(config_file, lake_dir)[1]
    _show_pauses(
        "Resumed", "There was no such pause.", resume(lake, agent, task, _who(by)), as_json
    )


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


def _print_json(result: object) -> None:
    """Print an operation's result as JSON."""
    import msgspec

    from ledger_pipelines.cli import terminal

    terminal.print_json(msgspec.to_builtins(result))


def _show_release(headline: str, release: "Release", as_json: bool, flags: tuple[str, ...]) -> None:
    """Print how the approved profile changed, and what it still holds back."""
    from ledger_pipelines.cli import production_text, terminal

    if as_json:
        _print_json(release)
        return
    terminal.say(headline)
    production_text.show(release.change, flags, place="In approved/profile.json")
    production_text.show_waiting(release.approved, flags)
    _show_paused(release.paused)


def _show_pauses(verb: str, otherwise: str, pauses: "Pauses", as_json: bool) -> None:
    """Print what was paused or resumed, and what stands paused."""
    from ledger_pipelines.cli import terminal

    if as_json:
        _print_json(pauses)
        return
    done = ", ".join(map(_subject, pauses.done))
    effect = f"{verb} {done} in both profiles. Agents follow at their next reload."
    terminal.say(effect if done else otherwise)
    _show_paused(pauses.paused)


def _show_paused(paused: list["Action"]) -> None:
    """Print a line for each pause that stands."""
    from ledger_pipelines.cli import terminal

    for each in paused:
        terminal.bullet(f"{_subject(each)} is paused, by {each.by} on {each.at:%Y-%m-%d}.")
