"""`review`: the grading page, and sheets out and back in."""

from datetime import date
from pathlib import Path
from typing import Any

import click

from ledger_pipelines.cli.options import Project, day_option, json_option, lake_options, together
from ledger_pipelines.cli.terminal import bullet, heading, print_json, progress, say, table
from ledger_pipelines.text import command, counted, first_few

_EXAMPLES = """\b
Examples:
  confidence-ledger review serve --reviewer NAME
  confidence-ledger review export --limit 200 --out monday.xlsx
  confidence-ledger review import monday.xlsx --reviewer NAME
  confidence-ledger run
"""
_GROUPS_LISTED = 20

_queue_options = together(
    click.option("--agent", "agent_id", metavar="NAME", help="Only this agent's decisions."),
    click.option("--task", "task_type", metavar="NAME", help="Only this task's decisions."),
    click.option(
        "--only-drawn",
        is_flag=True,
        help="Only decisions that the scorer or an earlier version already drew.",
    ),
)


@click.group("review", epilog=_EXAMPLES)
def review_command() -> None:
    """Get verdicts from people, on a grading page or through a spreadsheet."""


@review_command.command("serve")
@click.option("--reviewer", required=True, metavar="NAME", help="The person who grades.")
@_queue_options
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    metavar="N",
    help="Default: 8750, or any that is free.",
)
@lake_options
def serve(reviewer: str, port: int | None, project: Project, **scope: Any) -> None:
    """Grade one decision at a time in a browser, on 127.0.0.1.

    Each answer is saved as it is given, and the next run counts it. Several reviewers may each
    start a page on one lake.
    """
    from ledger_pipelines.ingest.reviews import take_in_inbox
    from ledger_pipelines.operations import local_server
    from ledger_pipelines.operations.review.importing import reviewer_name
    from ledger_pipelines.operations.review.sitting import USUAL_PORT, Sitting, make_app

    def waiting() -> None:
        click.echo("Waiting for another run on this lake. Ctrl-C loses nothing.", err=True)

    name = reviewer_name(reviewer)
    config, lake = project.config_as_built(), project.lake
    building = command("run", *project.flags)
    with local_server.listen(port, USUAL_PORT) as listener:
        with lake.lock(waiting), progress("Drawing decisions"):
            sitting = Sitting(lake, config, name, **scope)
        local_server.serve(
            make_app(sitting, building),
            listener,
            lambda address: click.echo(f"The grading page is at {address} until you press Ctrl-C."),
        )
    say(f"Saved {counted(sitting.close(), 'answer')} by {name}.")
    say(f"The next build counts them. Run: {building}")
    with lake.lock(waiting):
        take_in_inbox(lake, config)


@review_command.command("export")
@click.option(
    "--limit", type=click.IntRange(min=1), required=True, metavar="N", help="The most rows."
)
@click.option("--out", required=True, metavar="FILE", help="The sheet to write: .xlsx or .csv.")
@_queue_options
@day_option("--as-of", help="The day on which to draw. Default: today, in UTC.")
@click.option("--show-claim", is_flag=True, help="Show the confidence, which may sway a reviewer.")
@json_option
@lake_options
def export(
    limit: int,
    out: str,
    as_of: date | None,
    show_claim: bool,
    as_json: bool,
    project: Project,
    **scope: Any,
) -> None:
    """Draw ungraded decisions, and write them as a sheet for a reviewer.

    Decisions that were drawn before and still have no verdict come first. A file that has been
    changed since it was exported is never overwritten.
    """
    from ledger_pipelines.operations.review.drawing import export_sheet

    config, lake = project.config_as_built(), project.lake
    with progress("Drawing decisions"):
        done = export_sheet(
            lake, config, Path(out), limit, show_claim=show_claim, as_of=as_of, **scope
        )
    if as_json:
        print_json(done)
        return
    if not done["file"]:
        say("No decision is waiting for a review, so no sheet was written.")
        return
    say(
        f"Wrote {counted(done['rows'], 'decision')} to {done['file']}: "
        f"{done['rows'] - done['drawn_before']:,} newly drawn, "
        f"and {done['drawn_before']:,} drawn before."
    )
    groups = [
        (group["agent_id"], group["task_type"], f"{group['count']:,}") for group in done["groups"]
    ]
    say()
    table(("Agent", "Task", "Rows"), groups[:_GROUPS_LISTED], right=[2])
    if more := len(groups[_GROUPS_LISTED:]):
        say(f"--json lists {counted(more, 'more group')}.")
    if not show_claim:
        also = f", and so are the log's {first_few(done['hidden_columns'], 10)}"
        say()
        say(f"The agent's confidence is hidden{also if done['hidden_columns'] else ''}.")
    heading("For the reviewer")
    bullet("Under `correct`, write yes if the agent was right and no if it was wrong.")
    bullet(
        "Fill the sheet from the top and leave no gaps, since skipped rows count as errors. "
        "You may stop at any row."
    )
    bullet("Keep the last column, `row_key`, as it is.")
    heading("Then")
    importing = command(
        "review",
        "import",
        name=out,
        flags=["--reviewer", "NAME", *_day_flags(as_of), *project.flags],
    )
    say(f"  {importing}")


@review_command.command("import")
@click.argument("file")
@click.option("--reviewer", required=True, metavar="NAME", help="The person who filled it.")
@day_option("--as-of", help="The day from which they count. Default: today, in UTC.")
@json_option
@lake_options
def import_(file: str, reviewer: str, as_of: date | None, as_json: bool, project: Project) -> None:
    """Store a sheet's filled rows as one person's verdicts.

    FILE is the sheet, or Label Studio's JSON export of it. Blank rows stay pending, and importing
    again adds only what changed. If any filled row is at fault, nothing is stored.
    """
    from ledger_pipelines.operations.review.importing import import_sheet

    with progress("Reading the sheet"):
        done = import_sheet(project.lake, project.config, Path(file), reviewer, as_of)
    if as_json:
        print_json(done)
        return
    if done["batch"]:
        say(f"Stored {counted(done['stored'], 'verdict')} by {done['reviewer']}.")
    elif done["unchanged"]:
        say(f"Nothing is new: {done['reviewer']}'s verdicts in {file} are stored already.")
    else:
        say(f"Nothing was stored: no row of {file} has a verdict under `correct`.")
    if done["stored"] or done["unchanged"]:
        void = f", {done['void']:,} void" if done["void"] else ""
        bullet(
            f"The sheet has {done['right']:,} right, {done['wrong']:,} wrong{void} and "
            f"{done['blank']:,} still blank."
        )
    if done["batch"] and (done["changed"] or done["unchanged"]):
        bullet(
            f"Since the last import: {done['stored'] - done['changed']:,} new, "
            f"{done['changed']:,} changed and {done['unchanged']:,} the same."
        )
    if done["skipped"]:
        bullet(
            f"The sheet has {counted(done['skipped'], 'blank row')} above a filled one. "
            "Skipped rows count as errors until they are filled and imported.",
            "yellow",
        )
    for note in done["notes"]:
        bullet(note, "yellow")
    if done["batch"]:
        bullet(f"To take it back: {command('withdraw', done['batch'], *project.flags)}")
        say()
        building = command("run", *_day_flags(as_of), *project.flags)
        say(f"The next build counts them. Run: {building}")


def _day_flags(as_of: date | None) -> tuple[str, ...]:
    """Return the flags that keep a further command on the same day."""
    return ("--as-of", str(as_of)) if as_of else ()
