"""`confidence-ledger demo`."""

import click

from ledger_pipelines.cli.job_flags import JobFlags, run_job
from ledger_pipelines.cli.options import json_option, lake_options

_EXAMPLES = """\b
Example:
  confidence-ledger demo
  confidence-ledger query 'from alerts'
"""


@click.command("demo", epilog=_EXAMPLES)
@lake_options
@json_option
def command(config_file: str | None, lake_dir: str | None, as_json: bool) -> None:
    """Simulate a fleet's logs, and run the job on them.

    The fleet has known faults beside healthy agents. Its logs and config are written to demo/ in
    the lake. A lake that holds other records is refused.
    """
    from ledger_pipelines.cli import terminal
    from ledger_pipelines.cli.options import open_project
    from ledger_pipelines.clock import today
    from ledger_pipelines.demo.setup import prepare_demo

    _, lake = open_project(config_file, lake_dir)
    demo_config, day = prepare_demo(lake, today())
    if not as_json:
        terminal.say(f"The logs are simulated. Their config is {demo_config}.")
    flags = JobFlags(str(demo_config), str(lake.root), as_json=as_json)
    run_job(flags, [day], ingest_day=day, notify=False)
