"""`changes`, and the lines in which other commands say how a profile changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from confidence_ledger.holds import block_reason
from ledger_pipelines.cli.options import Project, json_option, lake_options
from ledger_pipelines.cli.terminal import (
    Row,
    bullet,
    heading,
    print_json,
    progress,
    say,
    section,
    tenths,
)
from ledger_pipelines.text import command, floor_text, listed, rate

if TYPE_CHECKING:
    from ledger_pipelines.outputs.approved import Approved

_GROUPS_SHOWN = 10

_EXAMPLES = """\b
Examples:
  confidence-ledger changes
  confidence-ledger changes --agent invoice-reader
  confidence-ledger changes --to 3f9a1c0b7d2e4a65
"""


@click.command("changes", epilog=_EXAMPLES)
@click.option(
    "--from",
    "old",
    metavar="PROFILE",
    help="A version or a file. Else the profile that each group's decisions name, else the log.",
)
@click.option("--to", "new", metavar="PROFILE", help="A version or a file. Else the latest.")
@click.option("--agent", metavar="AGENT", help="Only this agent, with all its tasks.")
@lake_options
@json_option
def changes_command(
    project: Project, old: str | None, new: str | None, agent: str | None, as_json: bool
) -> None:
    """Show what adopting a profile would change.

    It replays the last seven days' decisions, and says how many would change zone.
    """
    from ledger_pipelines.operations.changes import changes

    with progress("Replaying last week's decisions"):
        found = changes(project.lake, project.config_as_built(), old, new, agent)
    if as_json:
        print_json(found)
        return
    say(_headline(found))
    changed = [(group, lines) for group in found["groups"] if (lines := list(_lines(group)))]
    shown = changed if agent else changed[:_GROUPS_SHOWN]
    for group, lines in shown:
        version = f", version {group['agent_version']}" if group["agent_version"] else ""
        basis = group["after"].trust_basis
        section(f"{group['agent_id']} / {group['task_type']}{version} ({basis})", lines)
    if left := len(changed) - len(shown):
        say()
        say(f"Groups not shown: {left:,}. Use --agent or --json to see them.")


def _headline(found: Row) -> str:
    """Return the sentence that says how many decisions would change zone."""
    if found["zone_change_share"] is None:
        return f"Last week has no decisions to replay under profile {found['version']}."
    replayed = sum(group["replayed"] for group in found["groups"])
    sampled = f", judging by a sample of {replayed:,}" if replayed < found["decisions"] else ""
    return (
        f"Under profile {found['version']}, {tenths(found['zone_change_share'])} of last week's "
        f"{found['decisions']:,} decisions would change zone{sampled}."
    )


def _lines(group: Row) -> Iterator[str]:
    """Yield a line for each thing that would change for one group."""
    before, after = group["before"], group["after"]
    if group["moves"]:
        moves = "; ".join(f"{tenths(part)} {old} → {new}" for old, new, part in group["moves"])
        yield f"{tenths(group['zone_change_share'])} of {group['decisions']:,} change zone: {moves}"
        was = "null" if group["reviews_before"] is None else f"{group['reviews_before']:,.0f}"
        yield f"Reviews: {was} → {group['reviews_after']:,.0f}"
    if before.trust_basis not in (None, after.trust_basis):
        yield f"Trust: {before.trust_basis} → {after.trust_basis}"
    if before.hold != after.hold:
        yield f"Held: {after.hold_reason}" if after.hold else f"No longer held as {before.hold}"
    if after.learned and before.learned != after.learned:
        again = "learned anew" if before.learned else "learned"
        leading = sorted(after.learned, key=after.learned.__getitem__, reverse=True)
        yield f"Score: {again} from {', '.join(leading)}"
    elif before.learned and not after.learned:
        yield f"Score: no longer learned, but weighted by {_weights(after.weights)}"
    elif before.weights != after.weights:
        old = _weights(before.weights) if before.version or before.weights else "as logged"
        yield f"Weights: {old} → {_weights(after.weights)}"
    for zone, floor in after.floors.items():
        if floor != before.floors.get(zone):
            yield f"Floor of {zone}: {floor_text(before.floors.get(zone))} → {floor_text(floor)}"
        old_blocks, blocks = before.blocked_by.get(zone, []), after.blocked_by.get(zone, [])
        for block in blocks:
            if block not in old_blocks:
                yield f"{zone} is blocked by {block_reason(block)}"
        # A record that does not apply has no blocks, which is not to say that they were lifted.
        lifted = [block for block in old_blocks if block not in blocks]
        if lifted and after.graded_count:
            yield f"{zone} is no longer blocked by {', '.join(lifted)}"
    if group["confidence_change"] >= 0.0005:
        yield f"Confidence moves by {100 * group['confidence_change']:.1f} points on average"


def _weights(weights: dict[str, float] | None) -> str:
    """Return weights as a list in words."""
    if weights is None:
        return "the default"
    return ", ".join(f"{name} {weight:.3g}" for name, weight in weights.items())


def show_change(
    change: Row, flags: Sequence[str], place: str = "In production", *, dry_run: bool = False
) -> None:
    """Print a line for each kind of change, with its groups. `flags` find the lake again."""
    old, new = change["previous_version"], change["version"]
    if old is None or old == new:
        heading(f"{place}: profile {new}, {'as before' if old else 'the first'}")
        return
    heading(f"{place}: profile {new} {'would replace' if dry_run else 'replaced'} {old}")
    if change["groups"] is None:
        bullet(f"The old profile cannot be read for comparison. See: {command('verify', *flags)}")
        return
    if change["zones"]:
        bullet(f"The settings of {listed(change['zones'])} changed.")
    kinds: dict[tuple[int, str], list[str]] = defaultdict(list)
    for group in change["groups"]:
        for kind in _kinds(group):
            names = (group["agent_id"], group["task_type"], group["agent_version"])
            kinds[kind].append(" / ".join(filter(None, names)))
    for (_, words), groups in sorted(kinds.items()):
        bullet(f"{words} for {listed(groups)}.")
    if not kinds:
        bullet("No group's floors, trust or weights changed.")
    elif not dry_run:
        compare = command("changes", "--from", old, "--to", new, *flags)
        bullet(f"For the effect on decisions: {compare}")


def show_waiting(approved: "Approved | None", flags: Sequence[str]) -> None:
    """Print one line if the latest profile has anything that the approved one has not."""
    if approved and (hint := approved.hint(flags)):
        bullet(hint)


def _kinds(group: Row) -> Iterator[tuple[int, str]]:
    """Yield the words for each of a group's changes, after a rank that puts the gravest first."""
    before, after = group["before"], group["after"]
    for zone in before.floors | after.floors:
        was, now = before.floors.get(zone), after.floors.get(zone)
        if was is None and now is not None:
            yield 0, f"{zone} opened"
        elif was is not None and now is None:
            yield 1, f"{zone} closed"
        elif was != now:
            yield 2, f"The floor of {zone} moved"
    if before.trust_basis != after.trust_basis:
        yield 3, f"Trust became {after.trust_basis}"
    elif before.hold != after.hold:
        yield 3, f"The hold became `{after.hold}`" if after.hold else "The hold was lifted"
    if before.learned != after.learned:
        yield 4, "A new score was learned" if after.learned else "Its learned score was dropped"
    elif before.weights != after.weights:
        yield 4, "The signal weights changed"
    if before.held_slices != after.held_slices:
        yield 4, "The slices that are held back changed"
    for zone, share in after.review_rates.items():
        if before.review_rates.get(zone, share) != share:
            yield 5, f"The review rate of {zone} became {rate(share)}"
