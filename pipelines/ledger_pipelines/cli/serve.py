"""`confidence-ledger serve`."""

import click

_EXAMPLES = """\b
Examples:
  confidence-ledger serve --profile lake/approved/profile.json --records records
  curl 127.0.0.1:8751/score -d '{"agent_id": "invoice-reader", "raw": 0.97}'
"""


@click.command("serve", epilog=_EXAMPLES)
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
def command(profile: str | None, records: str, port: int) -> None:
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
