"""`run`, `backfill` and `demo`: the commands that do the nightly job."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import date, timedelta
from typing import Any

import click

from ledger_pipelines.cli.log_flags import mapping_options, repeatable, sources_of, with_overrides
from ledger_pipelines.cli.options import (
    Project,
    as_of_option,
    day_option,
    json_option,
    lake_options,
    together,
    tolerance_option,
)
from ledger_pipelines.cli.terminal import Row, print_json, progress, say
from ledger_pipelines.clock import today
from ledger_pipelines.errors import UsageError

_ALERTS_OPEN, _FILE_REFUSED = 3, 4

_RUN = """\b
Examples:
  confidence-ledger run
  confidence-ledger run --decisions 'logs/decisions/*.jsonl' --outcomes logs/outcomes
  confidence-ledger run --decisions eval.csv --set agent_id=reader --column claimed_confidence=p
"""
_BACKFILL = """\b
Example:
  confidence-ledger backfill --from 2026-01-01 --to 2026-01-31
"""
_DEMO = """\b
Example:
  confidence-ledger demo
  confidence-ledger query 'from alerts'
"""


_job_options = together(
    lake_options,
    repeatable("--decisions", "PATH", "A file, folder or glob of decisions."),
    repeatable("--sqlite", "FILE", "A ledger kept in SQLite."),
    mapping_options,
    click.option(
        "--scheduler",
        metavar="ADDRESS",
        help="A Dask scheduler whose workers share the lake's storage.",
    ),
    json_option,
    click.option("--fail-on-alert", is_flag=True, help="Exit with 3 when alerts are open."),
)


@click.command("run", epilog=_RUN)
@_job_options
@as_of_option
@click.option(
    "--dry-run",
    is_flag=True,
    help="Say what would change in the profile, and keep and send nothing.",
)
@tolerance_option
def run_command(project: Project, as_of: date | None, **flags: Any) -> None:
    """Ingest what is new, build one day and publish it.

    With no --decisions, --outcomes or --sqlite it reads the config's sources; with none there, it
    just rebuilds.
    """
    day = as_of or today()
    _run_job(project, flags, [day], ingest_day=day, notify=True)


@click.command("backfill", epilog=_BACKFILL)
@day_option("--from", "first", required=True, help="The first day to build.")
@day_option("--to", "last", required=True, help="The last day to build.")
@_job_options
def backfill_command(project: Project, first: date, last: date, **flags: Any) -> None:
    """Ingest what is new, and build a range of days.

    Each day sees only what was timed before its end. A backfill sends no alerts, and does not move
    `latest` back.
    """
    if last < first:
        raise UsageError(f"--to {last} is before --from {first}. Swap them.")
    days = [first + timedelta(days=offset) for offset in range((last - first).days + 1)]
    _run_job(project, flags, days, ingest_day=today())


@click.command("demo", epilog=_DEMO)
@lake_options
@json_option
def demo_command(project: Project, as_json: bool) -> None:
    """Simulate a fleet's logs, and run the job on them.

    The fleet has known faults beside healthy agents. Its logs and config are written to demo/ in
    the lake. A lake that holds other records is refused.
    """
    from ledger_pipelines.demo.fleet import prepare_demo

    config_file, day = prepare_demo(project.lake, today())
    if not as_json:
        say(f"The logs are simulated. Their config is {config_file}.")
    demo = Project(str(config_file), str(project.lake.root))
    _run_job(demo, {"as_json": as_json}, [day], ingest_day=day)


def _run_job(
    project: Project, flags: Row, days: Sequence[date], ingest_day: date, notify: bool = False
) -> None:
    """Ingest, build `days`, print the findings and exit with the job's status."""
    from ledger_pipelines import night
    from ledger_pipelines.store.own_config import require_own_settings

    lake, origin, dry_run = project.lake, project.origin, flags.get("dry_run", False)
    sources, config = sources_of(flags, project.config), with_overrides(project.config, flags)
    if origin.file and not dry_run:
        require_own_settings(lake, project.config, sources, flags.get("window_days"), days[-1])
    if flags.get("tolerance") and not dry_run:
        raise UsageError(
            "--tolerance only tries a value, so add --dry-run. A run that publishes follows "
            f"the config: to adopt it, put `tolerance = {flags['tolerance']:g}` at the top of "
            "ledger.toml."
        )
    with night.rehearsal(lake, config, sources, origin) if dry_run else nullcontext(lake) as target:
        with progress() as status:
            read, built = night.run(
                target,
                config,
                sources,
                days,
                origin=None if dry_run else origin,
                ingest_day=ingest_day,
                notify=notify and not dry_run,
                progress=status,
                lake_flags=project.flags,
            )

        from ledger_pipelines.cli import summary
        from ledger_pipelines.operations.profile_diff import production_change
        from ledger_pipelines.outputs.findings import read_findings

        findings, delivery = read_findings(built.build), built.delivery
        change = production_change(target, config, built)
        fails = flags.get("fail_on_alert") and findings.alerts
        if flags["as_json"]:
            document = summary.as_json(lake, read, built, findings)
            print_json(document | {"dry_run": dry_run, "production": change, "delivery": delivery})
        else:
            summary.show(lake, read, built, findings, days, change, dry_run)
            if fails:
                summary.show_failure(findings, _ALERTS_OPEN, built.lake_flags)
    if delivery and delivery.error and not sys.stdout.isatty():
        # A scheduler that discards the output still mails what is written here.
        click.echo(f"Warning: {delivery}", err=True)
    if fails:
        raise click.exceptions.Exit(_ALERTS_OPEN)
    if read.refusals:
        raise click.exceptions.Exit(_FILE_REFUSED)
