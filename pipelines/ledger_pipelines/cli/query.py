"""`query`: SQL on the lake, printed as a table, CSV or JSON."""

import csv
import json
import math
import sys
from collections.abc import Iterable, Sequence
from itertools import islice

import click

from ledger_pipelines.cli.options import Project, json_option, lake_options
from ledger_pipelines.cli.terminal import fits, jsonable, line, say, table
from ledger_pipelines.text import printable

_EXAMPLES = """\b
Examples:
  confidence-ledger query "show tables"
  confidence-ledger query "from calibration_buckets where conf_bucket = 80"
  confidence-ledger query "select as_of, ece from history.calibration_summary" --format csv
"""

_MOST_TABLE_ROWS = 1000


@click.command("query", epilog=_EXAMPLES)
@click.argument("sql")
@click.option("--format", "layout", type=click.Choice(["table", "csv", "json"]), default="table")
@json_option
@lake_options
def query_command(sql: str, layout: str, as_json: bool, project: Project) -> None:
    """Run read-only SQL on the lake.

    Every table of the latest day is there by name, as are `decisions`, `outcomes` and `rejected`;
    `history.TABLE` has every day built.
    """
    from ledger_pipelines.operations.query import read_only_query

    with read_only_query(project.lake, project.config, sql) as (columns, rows):
        printers = {"table": _print_table, "csv": _print_csv, "json": _print_json}
        printers["json" if as_json else layout](columns, rows)


def _print_table(columns: list[str], rows: Iterable[Sequence[object]]) -> None:
    """Print the first rows as a table, or as blocks where the terminal is too narrow."""
    shown = list(islice(rows, _MOST_TABLE_ROWS + 1))
    numeric = {i for row in shown for i, cell in enumerate(row) if type(cell) in (int, float)}
    cells = [[_shown(cell) for cell in row] for row in shown[:_MOST_TABLE_ROWS]]
    if fits([columns, *cells]):
        table(columns, cells, numeric)
    elif cells:
        width = max(map(len, columns))
        for row in cells:
            for name, cell in zip(columns, row, strict=True):
                line(f"{name:<{width}}  {cell}")
            print()
    else:
        say(f"No rows. The columns are {', '.join(columns)}.")
    if len(shown) > _MOST_TABLE_ROWS:
        say(f"The first {_MOST_TABLE_ROWS:,} rows. --format csv or json prints them all.")


def _shown(cell: object) -> str:
    """Return one cell as the table shows it."""
    if cell is None or isinstance(cell, bool):
        return json.dumps(cell)
    if isinstance(cell, list):
        return f"[{', '.join(map(_shown, cell))}]"
    if isinstance(cell, float):
        return str(round(cell, 6)) if abs(cell) >= 1e-3 else f"{cell:.4g}"
    return str(cell)


def _print_csv(columns: list[str], rows: Iterable[Sequence[object]]) -> None:
    """Print all rows as CSV."""
    on_terminal = sys.stdout.isatty()

    def cell(value: object) -> object:
        """Return a value as CSV holds it, with text that no spreadsheet would run."""
        if isinstance(value, bool | list | dict):
            return json.dumps(value, default=str, ensure_ascii=False)
        if not isinstance(value, str):
            return value
        # A spreadsheet would run text that starts like a formula.
        if value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r")):
            value = "'" + value
        return printable(value) if on_terminal else value

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(cell, columns))
    writer.writerows(map(cell, row) for row in rows)


def _print_json(columns: list[str], rows: Iterable[Sequence[object]]) -> None:
    """Print all rows as a JSON list of objects."""
    opening, keys = "[", _distinct(columns)
    for row in rows:
        record = _finite(dict(zip(keys, row, strict=True)))
        print(opening, json.dumps(record, default=jsonable), end="")
        opening = ",\n "
    print("[]" if opening == "[" else " ]")


def _distinct(columns: list[str]) -> list[str]:
    """Return the names with repeats numbered, since an object keeps one value for a name."""
    keys: list[str] = []
    for name in columns:
        key, number = name, 0
        while key in keys or (number and key in columns):
            number += 1
            key = f"{name}_{number}"
        keys.append(key)
    return keys


def _finite(value: object) -> object:
    """Return a value with None for each NaN or infinity, which JSON does not have."""
    if isinstance(value, dict):
        return {str(key): _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
