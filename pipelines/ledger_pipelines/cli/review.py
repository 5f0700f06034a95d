"""`confidence-ledger review`."""

from datetime import date
from pathlib import Path

import click

from ledger_pipelines import text
from ledger_pipelines.cli.options import (
    Day,
    json_option,
    lake_flags,
    lake_options,
    open_as_built,
    open_project,
)

_EXAMPLES = """\b
Examples:
  confidence-ledger review serve --reviewer NAME
  confidence-ledger review export --limit 200 --out monday.xlsx
  confidence-ledger review import monday.xlsx --reviewer NAME
  confidence-ledger run
"""
_GROUPS_LISTED = 20

_agent_option = click.option("--agent", metavar="NAME", help="Only this agent's decisions.")
_task_option = click.option("--task", metavar="NAME", help="Only this task's decisions.")
_only_drawn_option = click.option(
    "--only-drawn",
    is_flag=True,
    help="Only decisions that the scorer or an earlier version already drew.",
)


@click.group("review", epilog=_EXAMPLES)
def command() -> None:
    """Get verdicts from people, on a grading page or through a spreadsheet."""


@command.command("serve")
@click.option("--reviewer", required=True, metavar="NAME", help="The person who grades.")
@_agent_option
@_task_option
@_only_drawn_option
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    metavar="N",
    help="Default: 8750, or any that is free.",
)
@lake_options
def serve(
    reviewer: str,
    agent: str | None,
    task: str | None,
    only_drawn: bool,
    port: int | None,
    config_file: str | None,
    lake_dir: str | None,
) -> None:
    """Grade one decision at a time in a browser, on 127.0.0.1.

    Each answer is saved as it is given, and the next run counts it. Several reviewers may each
    start a page on one lake.
    """
    from ledger_pipelines.cli import terminal
    from ledger_pipelines.ingest.reviews import take_in_inbox
    from ledger_pipelines.operations import local_server
    from ledger_pipelines.operations.review.importing import reviewer_name
    from ledger_pipelines.operations.review.page import USUAL_PORT, make_app
    from ledger_pipelines.operations.review.sitting import Sitting

    def waiting() -> None:
        click.echo("Waiting for another run on this lake. Ctrl-C loses nothing.", err=True)

    name = reviewer_name(reviewer)
    config, lake = open_as_built(config_file, lake_dir)
    building = text.command("run", *lake_flags(config_file, lake_dir))
    with local_server.listen(port, USUAL_PORT) as listener:
        with lake.lock(waiting), terminal.progress() as progress:
            progress("Drawing decisions")
            sitting = Sitting(lake, config, name, agent, task, only_drawn)
        local_server.serve(
            make_app(sitting, building),
            listener,
            lambda address: click.echo(f"The grading page is at {address} until you press Ctrl-C."),
        )
    terminal.say(f"Saved {text.counted(sitting.close(), 'answer')} by {name}.")
    terminal.say(f"The next build counts them. Run: {building}")
    with lake.lock(waiting):
        take_in_inbox(lake, config)


@command.command("export")
@click.option(
    "--limit", type=click.IntRange(min=1), required=True, metavar="N", help="The most rows."
)
@click.option("--out", required=True, metavar="FILE", help="The sheet to write: .xlsx or .csv.")
@_agent_option
@_task_option
@_only_drawn_option
@click.option("--as-of", type=Day(), help="The day on which to draw. Default: today, in UTC.")
@click.option("--show-claim", is_flag=True, help="Show the confidence, which may sway a reviewer.")
@json_option
@lake_options
def export(
    limit: int,
    out: str,
    agent: str | None,
    task: str | None,
    only_drawn: bool,
    as_of: date | None,
    show_claim: bool,
    as_json: bool,
    config_file: str | None,
    lake_dir: str | None,
) -> None:
    """Draw ungraded decisions, and write them as a sheet for a reviewer.

    Decisions that were drawn before and still have no verdict come first. A file that has been
    changed since it was exported is never overwritten.
    """
    from dataclasses import asdict

    from ledger_pipelines.cli import terminal
    from ledger_pipelines.operations.review.exporting import export_sheet
    from ledger_pipelines.text import counted, first_few

    config, lake = open_as_built(config_file, lake_dir)
    with terminal.progress() as progress:
        progress("Drawing decisions")
        done = export_sheet(
            lake, config, Path(out), limit, agent, task, show_claim, as_of, only_drawn
        )
    if as_json:
        terminal.print_json(asdict(done))
        return
    if not done.file:
        terminal.say("No decision is waiting for a review, so no sheet was written.")
        return
    terminal.say(
        f"Wrote {counted(done.rows, 'decision')} to {done.file}: "
        f"{done.rows - done.drawn_before:,} newly drawn, and {done.drawn_before:,} drawn before."
    )
    groups = [
        (str(group["agent_id"]), str(group["task_type"]), f"{group['count']:,}")
        for group in done.groups
    ]
    terminal.say()
    terminal.table(("Agent", "Task", "Rows"), groups[:_GROUPS_LISTED], right=[2])
    if more := len(groups[_GROUPS_LISTED:]):
        terminal.say(f"--json lists {counted(more, 'more group')}.")
    if not show_claim:
        also = f", and so are the log's {first_few(done.hidden_columns, 10)}"
        terminal.say()
        terminal.say(f"The agent's confidence is hidden{also if done.hidden_columns else ''}.")
    terminal.heading("For the reviewer")
    terminal.bullet("Under `correct`, write yes if the agent was right and no if it was wrong.")
    terminal.bullet(
        "Fill the sheet from the top and leave no gaps, since skipped rows count as errors. "
        "You may stop at any row."
    )
    terminal.bullet("Keep the last column, `row_key`, as it is.")
    terminal.heading("Then")
    importing = text.command(
        "review",
        "import",
        name=out,
        flags=["--reviewer", "NAME", *_day_flags(as_of), *lake_flags(config_file, lake_dir)],
    )
    terminal.say(f"  {importing}")


@command.command("import")
@click.argument("file")
@click.option("--reviewer", required=True, metavar="NAME", help="The person who filled it.")
@click.option("--as-of", type=Day(), help="The day from which they count. Default: today, in UTC.")
@json_option
@lake_options
def import_(
    file: str,
    reviewer: str,
    as_of: date | None,
    as_json: bool,
    config_file: str | None,
    lake_dir: str | None,
) -> None:
    """Store a sheet's filled rows as one person's verdicts.

    FILE is the sheet, or Label Studio's JSON export of it. Blank rows stay pending, and importing
    again adds only what changed. If any filled row is at fault, nothing is stored.
    """
    from dataclasses import asdict

    from ledger_pipelines.cli import terminal
    from ledger_pipelines.operations.review.importing import import_sheet
    from ledger_pipelines.text import counted

    config, lake = open_project(config_file, lake_dir)
    with terminal.progress() as progress:
        progress("Reading the sheet")
        done = import_sheet(lake, config, Path(file), reviewer, as_of)
    if as_json:
        terminal.print_json(asdict(done))
        return
    if done.batch:
        terminal.say(f"Stored {counted(done.stored, 'verdict')} by {done.reviewer}.")
    elif done.unchanged:
        terminal.say(f"Nothing is new: {done.reviewer}'s verdicts in {file} are stored already.")
    else:
        terminal.say(f"Nothing was stored: no row of {file} has a verdict under `correct`.")
    if done.stored or done.unchanged:
        void = f", {done.void:,} void" if done.void else ""
        terminal.bullet(
            f"The sheet has {done.right:,} right, {done.wrong:,} wrong{void} and "
            f"{done.blank:,} still blank."
        )
    if done.batch and (done.changed or done.unchanged):
        terminal.bullet(
            f"Since the last import: {done.stored - done.changed:,} new, {done.changed:,} changed "
            f"and {done.unchanged:,} the same."
        )
    if done.skipped:
        terminal.bullet(
            f"The sheet has {counted(done.skipped, 'blank row')} above a filled one. Skipped rows "
            "count as errors until they are filled and imported.",
            "yellow",
        )
    for note in done.notes:
        terminal.bullet(note, "yellow")
    if done.batch:
        flags = lake_flags(config_file, lake_dir)
        terminal.bullet(f"To take it back: {text.command('withdraw', done.batch, *flags)}")
        terminal.say()
        building = text.command("run", *_day_flags(as_of), *flags)
        terminal.say(f"The next build counts them. Run: {building}")


def _day_flags(as_of: date | None) -> tuple[str, ...]:
    """Return the flags that keep a further command on the same day."""
    return ("--as-of", str(as_of)) if as_of else ()
