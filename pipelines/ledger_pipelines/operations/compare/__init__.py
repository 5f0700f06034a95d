"""Compares two agents, or two versions of one, task by task."""

from datetime import date
from pathlib import Path

import numpy as np

from ledger_calibration.assessment.contrast import stand_out
from ledger_pipelines.config import Config
from ledger_pipelines.errors import GateError, UsageError
from ledger_pipelines.frames import Ledger
from ledger_pipelines.operations.compare.sides import Side, Sides
from ledger_pipelines.operations.compare.task import compare_task
from ledger_pipelines.outputs.findings import Row
from ledger_pipelines.text import command, listed

_SHEET_PER_CHECK = 4


def compare(
    rows: Ledger,
    config: Config,
    as_of: date,
    a: str,
    b: str,
    task: str | None = None,
    scratch: Path | None = None,
    *,
    has_lake: bool = True,
) -> Row:
    """Return how `b` differs from `a`. Each is an agent, or is written `AGENT@VERSION`."""
    if a.strip() == b.strip():
        raise UsageError(
            f"Both are “{a}”. Name two agents, or two versions as AGENT@OLD and AGENT@NEW."
        )
    sides = Sides(rows, config, as_of, scratch)
    first, second = sides.of(a, task), sides.of(b, task)
    only_a, only_b = sorted(first.keys() - second), sorted(second.keys() - first)
    if not (shared := sorted(first.keys() & second)):
        raise UsageError(
            f"They have no task in common: {a} has {listed(only_a)}, and {b} has {listed(only_b)}. "
            "If two of those are one task, list the old name in `formerly` under [[groups]]."
        )
    zones = [zone.name for zone in reversed(config.zones) if zone.tolerance is not None]
    tasks = [compare_task(first[name], second[name], zones) for name in shared]
    for number, row in enumerate(tasks, 1):
        own = first[row["task_type"]], second[row["task_type"]]
        row["commands"] = _sheets_to_grade(own, number, config) if has_lake else []
    barred = [row["reason"] is not None for row in tasks]
    _name_winners(tasks, barred, if_lower=a, if_higher=b)
    _name_winners([row["calibration"] for row in tasks], barred, if_lower=b, if_higher=a)
    for row in tasks:
        for zone in row["automation"]:
            zone["more_certified"], zone["more_face_value"] = (
                b if lead > 0 else a if lead < 0 else None
                for kind in ("certified", "face_value")
                for lead in [round(zone[f"{kind}_b"] - zone[f"{kind}_a"], 3)]
            )
            if "judge" in (row["rests_on_a"], row["rests_on_b"]):
                zone["more_face_value"] = None
    return {"as_of": as_of, "a": a, "b": b, "tasks": tasks, "only_a": only_a, "only_b": only_b}


def require_no_worse(found: Row) -> None:
    """Fail if B is shown to be less accurate on some task, or if a task could not show it."""
    if worse := [row["task_type"] for row in found["tasks"] if row["winner"] == found["a"]]:
        raise GateError(f"{found['b']} is less accurate than {found['a']} on {listed(worse)}.")
    # A gate that could never close must not look like one that was passed.
    for row in found["tasks"]:
        if row["reason"]:
            raise UsageError(f"--fail-if-worse cannot judge {row['task_type']}. {row['reason']}")


def _sheets_to_grade(sides: tuple[Side, Side], number: int, config: Config) -> list[str]:
    """Return the commands that draw a sheet for each side whose verdicts cannot yet be used."""
    # Only the decisions that the judge passed count towards checking it, so more are drawn.
    limit = _SHEET_PER_CHECK * config.trust.min_outcomes
    agents = {s.group["agent_id"] for s in sides if s.group["rests_on"] in ("judge", None)}
    return [
        command(
            *("review", "export", f"--agent={agent}", f"--task={sides[0].group['task_type']}"),
            *("--limit", limit, "--out", f"sheet-{number}{letter}.xlsx"),
        )
        for letter, agent in zip("ab", sorted(agents), strict=False)
    ]


def _name_winners(figures: list[Row], barred: list[bool], if_lower: str, if_higher: str) -> None:
    """Give each task's figure a `winner` where its difference stands out among all the tasks."""
    for row in figures:
        row["winner"] = None
    tested = [(r, bar) for r, bar in zip(figures, barred, strict=True) if r["p_value"] is not None]
    p_values = np.array([1.0 if bar else row["p_value"] for row, bar in tested])
    for (row, _), real in zip(tested, stand_out(p_values), strict=True):
        if real:
            row["winner"] = if_higher if row["difference"] > 0 else if_lower
