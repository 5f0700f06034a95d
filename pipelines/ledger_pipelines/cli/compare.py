"""`confidence-ledger compare`."""

import click

from ledger_pipelines.cli.options import (
    json_option,
    lake_flags,
    lake_options,
    open_as_built,
    tolerance_option,
)

_EXAMPLES = """\b
Examples:
  confidence-ledger compare old-reader new-reader --tolerance 2%
  confidence-ledger compare invoice-reader@v1 invoice-reader@v2 --task totals
"""


@click.command("compare", epilog=_EXAMPLES)
@click.argument("a")
@click.argument("b")
@click.option("--task", metavar="TASK", help="One task type. Default: all that both have.")
@tolerance_option
@json_option
@lake_options
def command(
    a: str,
    b: str,
    task: str | None,
    tolerance: float | None,
    as_json: bool,
    config_file: str | None,
    lake_dir: str | None,
) -> None:
    """Compare two agents' accuracy, calibration and automation.

    A and B are agents, or versions written as AGENT@VERSION. Differences are B's less A's.
    """
    from ledger_pipelines.cli import compare_text, terminal
    from ledger_pipelines.operations.compare import lake_comparison

    config, lake = open_as_built(config_file, lake_dir)
    if tolerance is not None:
        config = config.with_tolerance(tolerance)
    found = lake_comparison(lake, config, a, b, task)
    if as_json:
        terminal.print_json(vars(found))
    else:
        compare_text.show(found, lake_flags(config_file, lake_dir))
