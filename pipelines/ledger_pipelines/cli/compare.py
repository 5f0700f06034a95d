"""`confidence-ledger compare`."""

from dataclasses import replace
from datetime import date
from typing import Any

import click

from ledger_pipelines.cli.check import read_files
from ledger_pipelines.cli.job_flags import JobFlags, mapping_options
from ledger_pipelines.cli.options import (
    Day,
    json_option,
    lake_flags,
    lake_options,
    open_as_built,
    tolerance_option,
)
from ledger_pipelines.errors import UsageError

_EXAMPLES = """\b
Examples:
  confidence-ledger compare old-reader new-reader --tolerance 2%
  confidence-ledger compare invoice-reader@v1 invoice-reader@v2 --task totals
  confidence-ledger compare old-prompt new-prompt --file eval.csv --exact --fail-if-worse
"""


@click.command("compare", epilog=_EXAMPLES)
@click.argument("a")
@click.argument("b")
@click.option("--task", metavar="TASK", help="One task type. Default: all that both have.")
@click.option(
    "--fail-if-worse", is_flag=True, help="Exit with 3 if B is shown to be less accurate on a task."
)
@tolerance_option
@json_option
@lake_options
@click.option(
    "--file",
    "decisions",
    metavar="FILE",
    multiple=True,
    help="Read this in place of a lake, as `check` does with the flags below. Repeatable.",
)
@mapping_options
@click.option("--as-of", type=Day(), help="The day to build. Default: today, in UTC.")
def command(
    a: str, b: str, task: str | None, fail_if_worse: bool, as_of: date | None, **options: Any
) -> None:
    """Compare two agents' accuracy, calibration and automation.

    A and B are agents, or versions written as AGENT@VERSION. Differences are B's less A's.
    """
    from ledger_pipelines.cli import compare_text, terminal
    from ledger_pipelines.operations.check.answer import left_out
    from ledger_pipelines.operations.check.tables import Tables
    from ledger_pipelines.operations.compare import compare, lake_comparison, require_no_worse

    flags, notes = JobFlags(**options), []
    place = flags.config_file, flags.lake_dir
    if flags.decisions:
        if flags.lake_dir:
            raise UsageError("Give --file or --lake, and not both.")
        tables = Tables(logs := read_files(flags, as_of))
        tables.build(["data_quality"])
        notes = [*left_out(tables), *logs.report.notes]
        found = compare(logs.ledger, logs.config, logs.day, a, b, task, has_lake=False)
    elif as_of or replace(flags, tolerance=None, as_json=False) != JobFlags(*place):
        raise UsageError("--as-of and the flags that say how to read a file need --file FILE.")
    else:
        config, lake = open_as_built(*place)
        if flags.tolerance is not None:
            config = config.with_tolerance(flags.tolerance)
        found = lake_comparison(lake, config, a, b, task)
    if flags.as_json:
        terminal.print_json(vars(found) | {"notes": notes})
    else:
        compare_text.show(found, () if flags.decisions else lake_flags(*place))
        for note in notes:
            terminal.say(note)
    if fail_if_worse:
        require_no_worse(found)
