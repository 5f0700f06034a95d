"""How sentences write figures and lists of names, and keep users' text harmless."""

import math
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import Any

_MOST_NAMES = 3
# Control characters and the marks that reorder text could rewrite what a reader sees.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def rate(share: float | None, *, tenths: bool = False, unknown: str = "null") -> str:
    """Return a measured share as a percentage that never rounds to 0% or 100%.

    It has a decimal where whole points would hide a difference, and with `tenths` always.
    """
    if share is None:
        return unknown
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if tenths or 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def exact_rate(share: float) -> str:
    """Return a share that someone chose, such as a tolerance, as a percentage with no rounding."""
    return f"{100 * share:.10g}%"


def at_tolerance(tolerances: Collection[float]) -> str:
    """Return a phrase that names the tolerance, or the range of several."""
    low, high = exact_rate(min(tolerances)), exact_rate(max(tolerances))
    return (
        f"at a tolerance of {low} wrong"
        if low == high
        else f"at tolerances of {low} to {high} wrong"
    )


def per_1000(errors: float) -> str:
    """Return an expected count of errors, with a decimal while it is small."""
    return f"{errors:.0f}" if errors >= 9.95 or not errors else f"{max(errors, 0.1):.1f}"


def wrong_in_1000(errors: float) -> str:
    """Return a phrase for the wrong answers that go out in 1,000 decisions."""
    if errors < 0.95:
        return "under 1 wrong answer in 1,000"
    return f"about {counted(round(errors), 'wrong answer')} in 1,000"


def interval(low: float, high: float) -> str:
    """Return an interval as text, rounded outwards so that it never looks narrower."""
    start, end = math.floor(100 * low + 1e-9), math.ceil(100 * high - 1e-9)
    return f"{min(start, 99)}–{max(end, 1)}%"


def apart(*shares: float) -> list[str]:
    """Return the shares as percentages, with the decimals that it takes to tell them apart."""
    for places in (None, 1, 2):
        texts = [rate(each) if places is None else f"{each:.{places}%}" for each in shares]
        if len({float(text.strip("<>%")) for text in texts}) == len(set(shares)):
            break
    return texts


def floor_text(floor: float | None) -> str:
    """Return a floor as text, or "closed" where there is none."""
    return "closed" if floor is None else f"{floor:.12g}"


def command(*words: object, name: str | None = None, flags: Sequence[object] = ()) -> str:
    """Return a call of this program that a shell reads as these words, a user's name, and flags."""
    named = [] if name is None else [name]
    # After `--`, a name such as -rf is not taken for a flag.
    rest = [*flags, "--", name] if name and name.startswith("-") else [*named, *flags]
    return shlex.join(["confidence-ledger", *map(str, [*words, *rest])])


def on_lake(call: str, lake_flags: Sequence[str]) -> str:
    """Return a `command` with these flags for finding its lake, in place of any that it had."""
    words = shlex.split(call)
    end = words.index("--") if "--" in words else len(words)
    start = next((at for at in range(end) if words[at] in ("--config", "--lake")), end)
    return shlex.join([*words[:start], *lake_flags, *words[end:]])


def group_name(row: Mapping[str, Any]) -> str:
    """Return a row's agent and task as "agent / task", without one that is null."""
    return " / ".join(filter(None, [row["agent_id"], row["task_type"]]))


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 label" or "1,200 labels"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def rounded_up(count: int) -> int:
    """Return an estimate of what is needed, rounded up to two significant figures."""
    step: int = 10 ** max(len(str(count)) - 2, 0)
    return math.ceil(count / step) * step


def listed(names: Sequence[str], most: int | None = _MOST_NAMES) -> str:
    """Return the names as "a, b and c", with a count in place of the rest of a long list."""
    if most and len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def first_few(names: Sequence[str], most: int) -> str:
    """Return the first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def printable(text: str, *, keep_lines: bool = False) -> str:
    """Return the text with each character that cannot be printed written as its escape."""
    return _UNPRINTABLE.sub(
        lambda found: "\n" if keep_lines and found[0] == "\n" else ascii(found[0])[1:-1], text
    )
