"""Writing to the terminal, where users' text stays text and an unknown figure is `null`."""

import dataclasses
import json
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ledger_pipelines.text import group_name, interval, on_lake, printable, rate

_GUTTER, _WIDEST = 3, 120

#: A row of a table, or a document that `--json` prints.
Row = dict[str, Any]
#: A cell's text, or its full text and a shorter one for a narrow terminal.
Cell = str | tuple[str, str]
#: Writes a share to a tenth of a point, for figures that are read side by side.
tenths = partial(rate, tenths=True)


def _console() -> Console:
    """Return a console that reads no markup in what it prints."""
    # In a pipe nothing is wrapped, so that a line can be found with grep.
    width = min(shutil.get_terminal_size().columns, _WIDEST) if sys.stdout.isatty() else 100_000
    return Console(markup=False, emoji=False, highlight=False, width=width)


def say(text: str = "", style: str = "") -> None:
    """Print one paragraph."""
    _console().print(Text(printable(text), style))


def heading(text: str) -> None:
    """Print a bold line after a blank one."""
    say()
    say(text, "bold")


def line(text: str) -> None:
    """Print one line, however long."""
    print(printable(text))


def bullet(text: str, style: str = "", mark: str = "-") -> None:
    """Print one item of a list, with its later lines indented."""
    console = _console()
    lines = Text(printable(text), style).wrap(console, console.width - 4)
    for index, line in enumerate(lines):
        line.rstrip()
        console.print(Text("    " if index else f"  {mark} ") + line)


def section(title: str, sentences: Iterable[str]) -> None:
    """Print a list under its heading, or nothing if the list is empty."""
    for index, sentence in enumerate(sentences):
        if not index:
            heading(title)
        bullet(sentence)


def table(
    columns: Sequence[str],
    rows: Iterable[Sequence[Cell]],
    right: Collection[int] = (),
    spare: Sequence[str] = (),
) -> None:
    """Print a table. `right` lists the columns that hold numbers.

    Where room is short, cells take their shorter text, and then the `spare` columns go.
    """
    given, numeric = [columns, *rows], [index in right for index in range(len(columns))]
    for form in (0, 1):
        grid = [[cell if isinstance(cell, str) else cell[form] for cell in row] for row in given]
        if fits(grid):
            break
    for name in spare:
        if not fits(grid):
            place = grid[0].index(name)
            grid = [row[:place] + row[place + 1 :] for row in grid]
            del numeric[place]
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name, is_number in zip(grid[0], numeric, strict=True):
        shown.add_column(
            Text(printable(name)), justify="right" if is_number else "left", overflow="fold"
        )
    for row in grid[1:]:
        shown.add_row(*(Text(printable(cell)) for cell in row))
    _console().print(shown)


def fits(rows: Sequence[Sequence[str]]) -> bool:
    """Return whether a table fits the terminal's width. In a pipe every table does."""
    if not sys.stdout.isatty():
        return True
    widths = (max(map(cell_len, cells)) for cells in zip(*rows, strict=True))
    return sum(width + _GUTTER for width in widths) - 1 <= _console().width


def print_json(document: object) -> None:
    """Print a document as indented JSON."""
    print(json.dumps(document, indent=2, default=jsonable, allow_nan=False))


def jsonable(value: object) -> object:
    """Return a value that JSON has no type for as an object, a number or text."""
    if isinstance(value, msgspec.Struct):
        return msgspec.to_builtins(value, enc_hook=str)
    if dataclasses.is_dataclass(value):
        return vars(value)
    if isinstance(value, Decimal):
        return float(value)
    return value.isoformat() if isinstance(value, date) else str(value)


@contextmanager
def progress(first: str = "Starting") -> Iterator[Callable[[str], None]]:
    """Show a status line on a terminal, but not in a pipe, and lend a function that changes it."""
    if not sys.stderr.isatty():
        yield lambda text: None
        return
    with Console(stderr=True).status(first) as status:
        yield lambda text: status.update(Text(printable(text), no_wrap=True))


def accuracy_text(row: Row) -> str:
    """Return a row's accuracy with its interval."""
    if row["accuracy"] is None:
        return "null"
    return f"{tenths(row['accuracy'])} ({interval(row['accuracy_low'], row['accuracy_high'])})"


def graded_cell(row: Row) -> tuple[str, str]:
    """Return the cell that says how many of a row's decisions are graded."""
    counts = f"{row['graded_count']:,}/{row['decisions']:,}"
    return f"graded {counts}", counts


def show_action(action: Row, flags: Sequence[str] = (), *, named: bool = True) -> None:
    """Print one row of `actions`: what to do, why, and its command. `flags` find the lake."""
    name = group_name(action) * named
    critical = action["severity"] == "critical"
    title = f"{name}: {action['title']}" if name else action["title"]
    bullet(title, "bold red" if critical else "bold", "!" if critical else "-")
    if action["detail"]:
        # A detail may end with the command, which follows on a line of its own.
        bullet(action["detail"].removesuffix(action["command"] or ""), mark=" ")
    if action["command"]:
        # It is printed whole, so that it can be copied.
        line(f"    $ {on_lake(action['command'], flags)}")
