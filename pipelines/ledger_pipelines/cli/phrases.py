"""How the terminal writes figures. Unknown is `null`, never zero."""

from collections.abc import Sequence
from functools import partial

from ledger_pipelines.cli.terminal import bullet, line
from ledger_pipelines.outputs.findings import Row
from ledger_pipelines.text import interval, on_lake, rate

share = partial(rate, tenths=True)


def accuracy(row: Row) -> str:
    """Return a row's accuracy with its interval."""
    if row["accuracy"] is None:
        return "null"
    return f"{share(row['accuracy'])} ({interval(row['accuracy_low'], row['accuracy_high'])})"


def graded(count: int, decisions: int) -> str:
    """Return the words that say how many of the decisions are graded."""
    return f"graded {count:,}/{decisions:,}"


def show_action(action: Row, flags: Sequence[str] = (), *, named: bool = True) -> None:
    """Print one row of `actions`: what to do, why, and its command. `flags` find the lake."""
    name = " / ".join(filter(None, [action["agent_id"], action["task_type"]])) * named
    critical = action["severity"] == "critical"
    title = f"{name}: {action['title']}" if name else action["title"]
    bullet(title, "bold red" if critical else "bold", "!" if critical else "-")
    if action["detail"]:
        bullet(action["detail"], mark=" ")
    if action["command"]:
        # It is printed whole, so that it can be copied.
        line(f"    $ {on_lake(action['command'], flags)}")
