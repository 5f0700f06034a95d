"""How the terminal says what changed for the agents."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ledger_pipelines.cli.terminal import bullet, heading
from ledger_pipelines.operations.production import ChangedGroup, ProductionChange
from ledger_pipelines.outputs.approved import Approved
from ledger_pipelines.text import command, listed, rate


def show(
    change: ProductionChange,
    flags: Sequence[str],
    place: str = "In production",
    *,
    dry_run: bool = False,
) -> None:
    """Print a line for each kind of change, with its groups. `flags` find the lake again."""
    old, new = change.previous_version, change.version
    if old is None or old == new:
        heading(f"{place}: profile {new}, {'as before' if old else 'the first'}")
        return
    heading(f"{place}: profile {new} {'would replace' if dry_run else 'replaced'} {old}")
    if change.groups is None:
        bullet(f"The old profile cannot be read for comparison. See: {command('verify', *flags)}")
        return
    if change.zones:
        bullet(f"The settings of {listed(change.zones)} changed.")
    kinds: dict[tuple[int, str], list[str]] = defaultdict(list)
    for group in change.groups:
        for kind in _kinds(group):
            names = (group.agent_id, group.task_type, group.agent_version)
            kinds[kind].append(" / ".join(filter(None, names)))
    for (_, words), groups in sorted(kinds.items()):
        bullet(f"{words} for {listed(groups)}.")
    if not kinds:
        bullet("No group's floors, trust or weights changed.")
    elif not dry_run:
        compare = command("changes", "--from", old, "--to", new, *flags)
        bullet(f"For the effect on decisions: {compare}")


def show_waiting(approved: Approved | None, flags: Sequence[str]) -> None:
    """Print one line if the latest profile has anything that the approved one has not."""
    if approved and (hint := approved.hint(flags)):
        bullet(hint)


def _kinds(group: ChangedGroup) -> Iterator[tuple[int, str]]:
    """Yield the words for each of a group's changes, after a rank that puts the gravest first."""
    before, after = group.before, group.after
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
