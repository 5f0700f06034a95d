"""`confidence-ledger run`."""

from datetime import date
from typing import Any

import click

from ledger_pipelines.cli.job_flags import JobFlags, job_options, run_job
from ledger_pipelines.cli.options import Day, tolerance_option

_EXAMPLES = """\b
Examples:
  confidence-ledger run
  confidence-ledger run --decisions 'logs/decisions/*.jsonl' --outcomes logs/outcomes
  confidence-ledger run --decisions eval.csv --set agent_id=reader --column claimed_confidence=p
"""


@click.command("run", epilog=_EXAMPLES)
@job_options
@click.option("--as-of", type=Day(), help="The day to build. Default: today, in UTC.")
@click.option(
    "--dry-run",
    is_flag=True,
    help="Say what would change in the profile, and keep and send nothing.",
)
@tolerance_option
def command(as_of: date | None, **flags: Any) -> None:
    """Ingest what is new, build one day and publish it.

    With no --decisions, --outcomes or --sqlite it reads the config's sources; with none there, it
    just rebuilds.
    """
    from ledger_pipelines.clock import today

    day = as_of or today()
    run_job(JobFlags(**flags), [day], ingest_day=day, notify=True)
