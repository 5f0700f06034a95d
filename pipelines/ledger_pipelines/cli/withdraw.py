"""`confidence-ledger withdraw`."""

import click

from ledger_pipelines import text
from ledger_pipelines.cli.options import json_option, lake_flags, lake_options, open_project

_EXAMPLES = """\b
Example:
  confidence-ledger query "select batch, source_file, count(*) from decisions group by all"
  confidence-ledger withdraw BATCH
"""


@click.command("withdraw", epilog=_EXAMPLES)
@click.argument("batch")
@json_option
@lake_options
def command(batch: str, as_json: bool, config_file: str | None, lake_dir: str | None) -> None:
    """Take a wrongly read batch out of the ledger.

    Its files are kept under withdrawn/ and its ids are freed, so that its logs can be read again.
    `latest` is rebuilt without it, with the settings that it was built with unless you name a
    config.
    """
    from dataclasses import asdict

    from ledger_pipelines.cli import production_text, terminal
    from ledger_pipelines.operations.production import production_change
    from ledger_pipelines.operations.withdraw import withdraw
    from ledger_pipelines.store.own_config import origin_of
    from ledger_pipelines.text import counted, listed

    config, lake = open_project(config_file, lake_dir)
    flags = lake_flags(config_file, lake_dir)
    with terminal.progress() as progress:
        progress("Rebuilding `latest` without the batch")
        gone, replacement = withdraw(lake, config, origin_of(lake, config_file), batch)
    change = production_change(lake, config, replacement.built) if replacement else None
    closed_because = replacement.closed_because if replacement else None
    if as_json:
        production = asdict(change) if change else None
        terminal.print_json(
            asdict(gone) | {"production": production, "closed_because": closed_because}
        )
        return
    terminal.say(
        f"Withdrew {gone.batch}: {counted(gone.decisions, 'decision')} and "
        f"{counted(gone.outcomes, 'outcome')}, now kept in {gone.kept_in}."
    )
    if closed_because:
        terminal.bullet(
            "`latest` could not be rebuilt, so it is empty and approves nothing until the next "
            f"run. The cause: {closed_because}",
            "red",
        )
    elif replacement:
        terminal.bullet(f"`latest` ({replacement.built.build.as_of}) was rebuilt without them.")
    if gone.log_files:
        terminal.bullet(
            f"Correct the scale or mapping first: the next run that names {listed(gone.log_files)} "
            "reads it again."
        )
    if gone.days:
        days = "--from", gone.days[0], "--to", gone.days[-1]
        terminal.bullet(
            f"{counted(len(gone.days), 'built day')} saw these records. Rebuild with: "
            + text.command("backfill", *days, *flags)
        )
    else:
        terminal.bullet("No built day saw these records.")
    if change:
        production_text.show(change, flags)
    production_text.show_waiting(replacement.built.approved if replacement else None, flags)
