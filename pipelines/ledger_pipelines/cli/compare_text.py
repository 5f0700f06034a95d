"""A comparison in words and figures."""

import shlex
from collections.abc import Sequence

from ledger_pipelines.cli.phrases import share
from ledger_pipelines.cli.terminal import bullet, heading, line, say
from ledger_pipelines.operations.compare import Comparison
from ledger_pipelines.outputs.findings import Row
from ledger_pipelines.text import counted, listed


def show(found: Comparison, flags: Sequence[str] = ()) -> None:
    """Print each task's winners, with the figures behind them. `flags` find the lake."""
    say(f"A is {found.a} and B is {found.b}, as of {found.as_of}.")
    for row in found.tasks:
        heading(f"{row['task_type']}: {_basis(row)}")
        if row["difference"] is not None:
            bullet(_line(row, row, "more accurate", "Right"))
            if row["calibration"]["difference"] is None:
                bullet("Calibration is not compared, as some graded decisions made no claim.")
            else:
                bullet(_line(row["calibration"], row, "better calibrated", "Claims are off by"))
        if row["reason"]:
            bullet(row["reason"])
        if row["commands"]:
            bullet("Have people grade a sample, store it with `review import`, and compare again:")
        for typed in row["commands"]:
            line(" ".join(["    $", typed, *map(shlex.quote, flags)]))
        for place, zone in enumerate(row["automation"]):
            bullet(_automation(zone, " or above" if place else ""))
    say()
    for name, tasks in ((found.a, found.only_a), (found.b, found.only_b)):
        if tasks:
            say(f"Only {name} has {listed(tasks)}.")
    say("Differences are B less A, corrected for selective review, with 95% intervals.")
    if len(found.tasks) > 1:
        say(f"A winner is named only after allowing for the {len(found.tasks):,} tasks compared.")
    if not all(row["paired"] for row in found.tasks):
        say(
            "Unpaired, an agent with easier work looks better. To pair them, run both on the same "
            "items and log an `item_id`."
        )


def _basis(row: Row) -> str:
    """Return what a task's figures rest on."""
    items, graded = counted(row["shared_items"], "item"), f"{row['graded_a']:,} of A's graded"
    if row["paired"]:
        basis = f"paired on {items} by “{row['item_column']}”"
    else:
        basis = f"unpaired, as they share {f'only {items}' if row['shared_items'] else 'no item'}"
    return f"{basis} ({graded}, and {row['graded_b']:,} of B's)"


def _line(figure: Row, task: Row, better: str, measure: str) -> str:
    """Return the sentences on one figure."""
    if figure["winner"]:
        verdict = f"{figure['winner']} is {better}"
    elif task["reason"] or figure["low"] <= 0 <= figure["high"]:
        verdict = f"Neither is shown to be {better}"
    else:
        verdict = f"Neither is shown to be {better}, as chance could do this in one of the tasks"
    gap, low, high = (f"{100 * figure[key]:+.1f}" for key in ("difference", "low", "high"))
    return (
        f"{verdict}. {measure}: A {share(figure['a'])}, B {share(figure['b'])}, a difference of "
        f"{gap} points ({low} to {high})."
    )


def _automation(zone: Row, above: str) -> str:
    """Return the sentences on how much of each agent's work a zone could take."""
    more = zone["more_certified"]
    verdict = f"{more} is certified for more" if more else "Neither is certified for more"
    certified, face_value = (
        ", ".join(f"{x.upper()} {share(zone[f'{kind}_{x}'])}" for x in "ab")
        for kind in ("certified", "face_value")
    )
    a, b = zone["blocked_by_a"], zone["blocked_by_b"]
    blocked = {"Both are": a} if a == b else {"A is": a, "B is": b}
    blocks = "".join(f" {who} blocked by {listed(why)}." for who, why in blocked.items() if why)
    return f"{verdict} in {zone['zone']}{above}: {certified}. At face value: {face_value}.{blocks}"
