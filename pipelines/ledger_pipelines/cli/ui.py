"""`confidence-ledger ui`."""

import click

_EXAMPLES = """\b
Example:
  confidence-ledger ui --config my-project/ledger.toml
"""


@click.command("ui", epilog=_EXAMPLES)
@click.option(
    "--config",
    "config_file",
    metavar="FILE",
    help="The config. Else $CONFIDENCE_LEDGER_CONFIG, else ./ledger.toml, else the demo's.",
)
@click.option("--port", type=click.IntRange(1, 65_535), default=3000, show_default=True)
def command(config_file: str | None, port: int) -> None:
    """Start Dagster on 127.0.0.1, to build every night and to backfill from a browser.

    It keeps its run history in .dagster beside the config, and sends no telemetry, whatever
    DAGSTER_HOME says.
    """
    from ledger_pipelines.operations.dagster_home import serve

    starting = f"Dagster is starting at http://127.0.0.1:{port}. Ctrl-C stops it."
    serve(config_file, port, lambda: click.echo(starting))
