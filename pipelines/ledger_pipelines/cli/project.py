"""`init`, `ui` and `serve`: setting a project up, and starting its servers."""

import shlex
from pathlib import Path

import click

from ledger_pipelines.cli.terminal import heading, say
from ledger_pipelines.clock import today
from ledger_pipelines.errors import UsageError

_INIT = """\b
Example:
  confidence-ledger init audits
  cd audits && confidence-ledger ui
"""
_UI = """\b
Example:
  confidence-ledger ui --config my-project/ledger.toml
"""
_SERVE = """\b
Examples:
  confidence-ledger serve --profile lake/approved/profile.json --records records
  curl 127.0.0.1:8751/score -d '{"agent_id": "invoice-reader", "raw": 0.97}'
"""


@click.command("init", epilog=_INIT)
@click.argument("folder", metavar="[DIR]", required=False, type=Path)
@click.option("--config", metavar="FILE", type=Path, help="The config to write. Else ledger.toml.")
@click.option("--lake", metavar="DIR", help="The lake that it names. Else lake, beside it.")
def init_command(folder: Path | None, config: Path | None, lake: str | None) -> None:
    """Write a commented ledger.toml, and what `dagster dev` needs.

    The files go in DIR, by default the working folder. None is overwritten.
    """
    from ledger_pipelines.config.load import CONFIG_NAME, CONFIG_VARIABLE
    from ledger_pipelines.operations.starter import RECORDS, write_project
    from ledger_pipelines.store import Lake

    if folder and config and config.parent.resolve() != folder.resolve():
        raise UsageError(f"--config {config} is not in {folder}. Give one or the other.")
    config = config or (folder or Path()) / CONFIG_NAME
    folder = config.parent
    written = write_project(config, Lake(lake).root if lake else None, today())
    for path, is_new in written.items():
        say(f"Wrote {path}" if is_new else f"Kept  {path}, which was there")
    if not written[folder / "dagster.yaml"]:
        say("Dagster sends telemetry unless that dagster.yaml has `telemetry: {enabled: false}`.")

    heading("Next")
    if folder != Path():
        say(f"  cd {shlex.quote(str(folder))}")
    if config.name != CONFIG_NAME:
        say(f"  export {CONFIG_VARIABLE}={shlex.quote(config.name)}")
    recorder = (
        f'Log with Recorder("{RECORDS}"), or name'
        if folder / RECORDS / "decisions" in written
        else "Name"
    )
    say(f"  {recorder} your own logs under [[sources]] in {config.name}.")
    say("  confidence-ledger run    builds today")
    say("  confidence-ledger ui     builds every night, with Dagster at http://127.0.0.1:3000")


@click.command("ui", epilog=_UI)
@click.option(
    "--config",
    "config_file",
    metavar="FILE",
    help="The config. Else $CONFIDENCE_LEDGER_CONFIG, else ./ledger.toml, else the demo's.",
)
@click.option("--port", type=click.IntRange(1, 65_535), default=3000, show_default=True)
def ui_command(config_file: str | None, port: int) -> None:
    """Start Dagster on 127.0.0.1, to build every night and to backfill from a browser.

    It keeps its run history in .dagster beside the config, and sends no telemetry, whatever
    DAGSTER_HOME says.
    """
    from ledger_pipelines.operations.starter import serve

    starting = f"Dagster is starting at http://127.0.0.1:{port}. Ctrl-C stops it."
    serve(config_file, port, lambda: click.echo(starting))


@click.command("serve", epilog=_SERVE)
@click.option(
    "--profile",
    metavar="PATH_OR_ADDRESS",
    help="Read again every second. With none, no agent is trusted.",
)
@click.option(
    "--records",
    required=True,
    type=click.Path(file_okay=False),
    metavar="DIR",
    help="The folder in which decisions and outcomes are logged.",
)
@click.option(
    "--port", type=click.IntRange(0, 65_535), default=8751, metavar="N", help="Default: 8751."
)
def serve_command(profile: str | None, records: str, port: int) -> None:
    """Score and log over HTTP on 127.0.0.1, for agents in any language.

    POST JSON to /score, /outcome and /abstention. GET /health describes the profile.
    """
    from confidence_ledger import Recorder
    from ledger_pipelines.operations import local_server
    from ledger_pipelines.operations.service import LiveScorer, make_app

    live = LiveScorer(profile)
    with local_server.listen(port, port) as listener, Recorder(records) as recorder:
        local_server.serve(
            make_app(live, recorder),
            listener,
            lambda address: click.echo(f"Scoring at {address} until Ctrl-C."),
        )
