"""`confidence-ledger check`."""

import importlib
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ledger_pipelines.cli.job_flags import JobFlags, mapping_options, sources_of
from ledger_pipelines.cli.options import Day, Share, config_option, json_option, tolerance_option
from ledger_pipelines.errors import GateError, UsageError
from ledger_pipelines.text import apart

if TYPE_CHECKING:
    from ledger_pipelines.operations.check.reading import ReadLogs
    from ledger_pipelines.operations.check.tables import Tables

_EXAMPLES = """\b
Examples:
  confidence-ledger check eval.csv --exact --tolerance 2%
  confidence-ledger check eval.csv --set agent_id=reader --column claimed_confidence=p
  confidence-ledger check decisions.jsonl --outcomes outcomes.jsonl --report report.html
"""


@click.command("check", epilog=_EXAMPLES)
@click.argument("decisions", metavar="FILE...", nargs=-1, required=True)
@mapping_options
@tolerance_option
@config_option
@click.option("--as-of", type=Day(), help="The day to build. Default: today, in UTC.")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="OUT.html",
    help="Also write the full report to this file.",
)
@click.option(
    "--fail-under",
    type=Share(also=(0, 1)),
    help="Exit with 3 if less than this share, such as 50%, can go unreviewed.",
)
@json_option
def command(
    as_of: date | None, report: Path | None, fail_under: float | None, **options: Any
) -> None:
    """Audit files by themselves. It needs no lake, and leaves none."""
    flags = JobFlags(**options)
    if report and (report.suffix.lower() not in (".html", ".htm") or not report.parent.is_dir()):
        # The ending also keeps a slip of the hand from overwriting a log.
        raise UsageError(f"--report {report} must end in .html, and be in a folder that exists.")
    logs = read_files(flags, as_of)

    from ledger_pipelines.operations.check.answer import INPUTS, TABLES
    from ledger_pipelines.operations.check.tables import Tables

    more = ("alerts", "recommendations", "actions") * flags.as_json
    tables, wanted = Tables(logs), [*TABLES, *more]
    # One build serves everything that is asked for.
    if report:
        from ledger_pipelines.outputs import report as page

        report.write_bytes(page.render(tables.build(wanted, [*INPUTS, *page.INPUTS])).encode())
    else:
        tables.build(wanted, INPUTS)
    (_print_json if flags.as_json else _print)(tables, report)
    if fail_under is not None:
        _require_share(tables, fail_under)


def read_files(flags: JobFlags, as_of: date | None) -> "ReadLogs":
    """Return the rows of the files that the flags name, under the config that they make."""
    from msgspec.structs import replace

    from ledger_pipelines.clock import today
    from ledger_pipelines.config import load_config
    from ledger_pipelines.operations.check.reading import read_logs

    config = load_config(flags.config_file)
    if flags.window_days is not None:
        config = replace(config, window_days=flags.window_days)
    if flags.tolerance is not None:
        config = config.with_tolerance(flags.tolerance)
    sources = sources_of(flags, config)
    with ThreadPoolExecutor(1) as background:
        # Polars and SciPy load while DuckDB reads the logs.
        background.submit(importlib.import_module, "ledger_pipelines.operations.check.answer")
        return read_logs(config, sources, as_of or today(), Path.cwd(), ["rejected"])


def _require_share(tables: "Tables", least: float) -> None:
    """Fail unless this share of all the work can go unreviewed."""
    from ledger_pipelines.outputs.answer import fleet_answer

    # Rounded, so that a share which equals the limit is not a float's last digit short of it.
    share = round(fleet_answer(tables.get).safe_share or 0.0, 12)
    if share < least:
        found, wanted = apart(share, least)
        raise GateError(f"{found} of the work can go unreviewed, and --fail-under is {wanted}.")


def _print(tables: "Tables", report: Path | None) -> None:
    """Print the answer."""
    from ledger_pipelines.cli import terminal
    from ledger_pipelines.operations.check.answer import answer
    from ledger_pipelines.outputs.answer import CHOICE_COLUMNS, GROUP_COLUMNS

    found = answer(tables)
    terminal.say(found.headline, "bold")
    for sentence in found.details:
        terminal.bullet(sentence)
    for sentence in found.left_out:
        terminal.bullet(sentence, "red")
    if found.choices:
        terminal.say()
        terminal.table(CHOICE_COLUMNS, found.choices, right=(1, 2, 3))
    if found.groups:
        terminal.say()
        terminal.table(GROUP_COLUMNS, found.groups, right=(2, 3, 4, 5))
    for heading, sentences in found.sections.items():
        terminal.heading(heading)
        for sentence in sentences:
            terminal.bullet(sentence)
    terminal.say()
    terminal.say(f"Report: {report}" if report else "For alerts and advice, add --report OUT.html.")
    terminal.say(
        "Nothing was stored. `run` keeps a lake, for review sheets and a scorer's profile."
    )


def _print_json(tables: "Tables", report: Path | None) -> None:
    """Print the findings under the keys that `run --json` gives them, with the zones."""
    import msgspec

    from ledger_pipelines.cli import terminal
    from ledger_pipelines.operations.check.answer import answer
    from ledger_pipelines.outputs.findings import most_pressing_first

    def table(name: str) -> Any:
        return tables.get(name).drop("as_of")

    found, read = answer(tables), tables.logs.report
    groups, alerts, advice, actions = most_pressing_first(table)
    terminal.print_json(
        {
            "as_of": tables.logs.day,
            "answer": " ".join([found.headline, *found.details]),
            "automation_by_tolerance": table("automation_by_tolerance").to_dicts(),
            "versions": table("version_summary").to_dicts(),
            "files": msgspec.to_builtins(read.files),
            "notes": [*found.left_out, *found.notes],
            "groups": groups,
            "zones": table("zone_thresholds").to_dicts(),
            "alerts": alerts,
            "recommendations": advice,
            "actions": actions,
            "rejected": tables.get("rejected").to_dicts(),
            "report": report,
        }
    )
