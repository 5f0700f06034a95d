"""`check`: an audit of files, with no lake."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ledger_pipelines.cli.log_flags import mapping_options, read_files
from ledger_pipelines.cli.options import (
    as_of_option,
    config_option,
    json_option,
    share,
    tolerance_option,
)
from ledger_pipelines.cli.terminal import Row, bullet, print_json, say, section, table
from ledger_pipelines.errors import GateError, UsageError
from ledger_pipelines.text import apart

if TYPE_CHECKING:
    from ledger_pipelines.operations.check.answer import Answer, Tables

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
@as_of_option
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="OUT.html",
    help="Also write the full report to this file.",
)
@click.option(
    "--fail-under",
    type=lambda text: share(text, also=(0, 1)),
    metavar="SHARE",
    help="Exit with 3 if less than this share, such as 50%, can go unreviewed.",
)
@json_option
def check_command(
    config_file: str | None, report: Path | None, fail_under: float | None, **flags: Any
) -> None:
    """Audit files by themselves. It needs no lake, and leaves none."""
    from ledger_pipelines.config import load_config

    if report and (report.suffix.lower() not in (".html", ".htm") or not report.parent.is_dir()):
        # The ending also keeps a slip of the hand from overwriting a log.
        raise UsageError(f"--report {report} must end in .html, and be in a folder that exists.")
    logs = read_files(load_config(config_file), flags)

    from ledger_pipelines.operations.check.answer import INPUTS, TABLES, Tables, answer
    from ledger_pipelines.outputs.answer import fleet_answer

    more = ("alerts", "recommendations", "actions") * flags["as_json"]
    tables, wanted = Tables(logs), [*TABLES, *more]
    # One build serves everything that is asked for.
    if report:
        from ledger_pipelines.outputs import report as page

        report.write_bytes(page.render(tables.build(wanted, [*INPUTS, *page.INPUTS])).encode())
    else:
        tables.build(wanted, INPUTS)
    if flags["as_json"]:
        print_json(_as_json(tables, answer(tables)) | {"report": report})
    else:
        _show(answer(tables), report)
    if fail_under is not None:
        # Rounded, so that a share which equals the limit is not a float's last digit short of it.
        safe = round(fleet_answer(tables.get).safe_share or 0.0, 12)
        if safe < fail_under:
            found, least = apart(safe, fail_under)
            raise GateError(f"{found} of the work can go unreviewed, and --fail-under is {least}.")


def _show(found: "Answer", report: Path | None) -> None:
    """Print the answer."""
    say(found.headline, "bold")
    for sentence in found.details:
        bullet(sentence)
    for sentence in found.left_out:
        bullet(sentence, "red")
    for columns, rows, numeric in found.grids:
        say()
        table(columns, rows, numeric)
    for title, sentences in found.sections.items():
        section(title, sentences)
    say()
    say(f"Report: {report}" if report else "For alerts and advice, add --report OUT.html.")
    say("Nothing was stored. `run` keeps a lake, for review sheets and a scorer's profile.")


def _as_json(tables: "Tables", found: "Answer") -> Row:
    """Return the findings under the keys that `run --json` gives them, with the zones."""
    from ledger_pipelines.outputs.findings import most_pressing_first

    def rows(name: str) -> Any:
        return tables.get(name).drop("as_of")

    groups, alerts, advice, actions = most_pressing_first(rows)
    return {
        "as_of": tables.logs.day,
        "answer": " ".join([found.headline, *found.details]),
        "automation_by_tolerance": rows("automation_by_tolerance").to_dicts(),
        "versions": rows("version_summary").to_dicts(),
        "files": tables.logs.report.files,
        "notes": [*found.left_out, *found.notes],
        "groups": groups,
        "zones": rows("zone_thresholds").to_dicts(),
        "alerts": alerts,
        "recommendations": advice,
        "actions": actions,
        "rejected": tables.get("rejected").to_dicts(),
    }
