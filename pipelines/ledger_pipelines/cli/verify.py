"""`confidence-ledger verify`."""

import click

from ledger_pipelines.cli.options import json_option, lake_options, open_project


@click.command("verify", epilog="\b\nExample:\n  confidence-ledger verify --lake lake")
@lake_options
@json_option
def command(config_file: str | None, lake_dir: str | None, as_json: bool) -> None:
    """Check the lake against its manifests.

    It names each missing, cut or altered file, and exits with 1 if there is any.
    """
    from ledger_pipelines.cli import terminal
    from ledger_pipelines.store.verify import verify

    _, lake = open_project(config_file, lake_dir)
    with terminal.progress() as progress:
        progress("Checking every file")
        problems = verify(lake)
    if as_json:
        terminal.print_json({"ok": not problems, "problems": problems})
    else:
        terminal.say(f"{lake.root} {'is damaged:' if problems else 'matches its manifests.'}")
        for problem in problems:
            terminal.bullet(problem)
    if problems:
        raise click.exceptions.Exit(1)
