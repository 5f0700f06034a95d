"""`confidence-ledger backfill`."""

from datetime import date, timedelta
from typing import Any

import click

from ledger_pipelines.cli.job_flags import JobFlags, job_options, run_job
from ledger_pipelines.cli.options import Day
from ledger_pipelines.errors import UsageError

_EXAMPLES = """\b
Example:
  confidence-ledger backfill --from 2026-01-01 --to 2026-01-31
"""


@click.command("backfill", epilog=_EXAMPLES)
@click.option("--from", "first", type=Day(), required=True, help="The first day to build.")
@click.option("--to", "last", type=Day(), required=True, help="The last day to build.")
@job_options
def command(first: date, last: date, **flags: Any) -> None:
    """Ingest what is new, and build a range of days.

    Each day sees only what was timed before its end. A backfill sends no alerts, and does not move
    `latest` back.
    """
    from ledger_pipelines.clock import today

    if last < first:
        raise UsageError(f"--to {last} is before --from {first}. Swap them.")
    days = [first + timedelta(days=offset) for offset in range((last - first).days + 1)]
    run_job(JobFlags(**flags), days, ingest_day=today(), notify=False)
