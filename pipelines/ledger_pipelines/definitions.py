"""The Dagster definitions. `defs` is a code location; `build_definitions` merges into another."""

import sys
from datetime import timedelta
from pathlib import Path

import dagster as dg

from ledger_pipelines.errors import LedgerError
from ledger_pipelines.orchestration import health, steps, triggers
from ledger_pipelines.orchestration.lineage import LATEST, Project

__all__ = ["build_definitions", "defs"]

_RETRY_DELAY_SEC = 30
# Dagster's own watch on `latest`, which also notices that no run starts at all.
_NIGHTS_MISSED = dg.FreshnessPolicy.time_window(
    warn_window=timedelta(hours=30), fail_window=timedelta(hours=54)
)


def build_definitions(
    config: str | Path | None = None, *, prefix: str | None = None
) -> dg.Definitions:
    """Return the assets, checks, job, schedule and sensor, with no executor or resource.

    Args:
        config: The config file. Else `$CONFIDENCE_LEDGER_CONFIG`, else `./ledger.toml`.
        prefix: Put before every asset key and name, where yours would collide with ours.
    """
    project = Project(config, prefix)
    settings = project.config()
    retries = dg.RetryPolicy(settings.schedule.retries, _RETRY_DELAY_SEC, dg.Backoff.EXPONENTIAL)
    # With the offset, today is a partition too, as it is a day that `run` builds.
    days = dg.DailyPartitionsDefinition(settings.first_day.isoformat(), end_offset=1)
    assets = [steps.ledger_assets(project, retries), steps.day_assets(project, days, retries)]
    job = dg.define_asset_job(
        project.name("nightly"),
        selection=assets,
        description="Reads what is new in the logs, builds one day and publishes it.",
        executor_def=dg.in_process_executor,
    )
    # It is `latest` that counts as fresh. On `published`, backfilling an old day would.
    latest = project.spec(LATEST).replace_attributes(freshness_policy=_NIGHTS_MISSED)
    return dg.Definitions(
        assets=[*assets, latest],
        asset_checks=[health.health_checks(project)],
        jobs=[job],
        schedules=[triggers.nightly_schedule(project, settings, job.name)],
        sensors=[triggers.log_sensor(project, settings, job.name)],
    )


#: The code location. It is made when it is first asked for, so importing this reads no config.
defs: dg.Definitions


def __getattr__(name: str) -> dg.Definitions:
    """Return `defs`."""
    if name != "defs":
        raise AttributeError(name)
    # As the location's executor it also serves backfills of assets, which do not use the job.
    executor = dg.Definitions(executor=dg.in_process_executor)
    try:
        globals()[name] = located = dg.Definitions.merge(build_definitions(), executor)
    except LedgerError:
        # The process that loads a code location, for the server or for a run, has nothing left to
        # do but report this. Dagster would bury the message under its own stack.
        sys.tracebacklimit = 0
        raise
    return located


def __dir__() -> list[str]:
    """Return the module's names with `defs`, which is how Dagster finds it."""
    return sorted({*globals(), "defs"})
