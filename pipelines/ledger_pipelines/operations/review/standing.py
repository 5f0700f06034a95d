"""Says on the grading page what is proved so far, and what the next step takes."""

from collections.abc import Sequence
from typing import Any

from ledger_pipelines.models.sheets.fleet_queue import Progress
from ledger_pipelines.text import exact_rate, printable, rate, rounded_up

_GROUPS_SHOWN = 5
#: A finish line that is this near would tempt a reviewer to pass answers, so it is not shown.
_NEAR = 50


def describe(groups: Sequence[Progress]) -> dict[str, Any]:
    """Return the groups that are nearest their next step, and how many more there are."""
    nearest = sorted(groups, key=lambda each: (not each.worthwhile, each.labels_needed or 10**9))
    shown = [
        {
            "name": printable(" / ".join(filter(None, (g.agent_id, g.task_type, g.agent_version)))),
            "share": g.certified_share,
            "next_share": g.next_share if g.worthwhile else None,
            "proved": rate(g.certified_share),
            "claim": f"of its work is shown to be at most {exact_rate(g.tolerance)} wrong.",
            "next_step": _next_step(g),
        }
        for g in nearest[:_GROUPS_SHOWN]
    ]
    return {"groups": shown, "more_groups": len(groups) - len(shown)}


def _next_step(group: Progress) -> str:
    """Return a sentence on what more answers may prove."""
    if not group.worthwhile:
        return "More answers would add next to nothing."
    if not group.labels_needed or group.next_share is None:
        return "It is too early to say how many answers the next step takes."
    step = f"If the agent is good enough, {rate(group.next_share)} takes"
    if group.labels_needed < _NEAR:
        return f"{step} probably fewer than {4 * _NEAR} more answers."
    low, about, high = (rounded_up(round(group.labels_needed * n)) for n in (0.25, 1, 4))
    return f"{step} about {about:,} more answers, and perhaps anything from {low:,} to {high:,}."
