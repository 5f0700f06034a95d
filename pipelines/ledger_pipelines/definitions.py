"""The Dagster definitions. `defs` is a code location; `build_definitions` merges into another."""

import hashlib
import sys
from datetime import UTC, date, timedelta
from pathlib import Path

import dagster as dg

from ledger_pipelines.clock import now, today
from ledger_pipelines.config import Config
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.ingest.find.discovery import list_files
from ledger_pipelines.ingest.rows import Refusal
from ledger_pipelines.orchestration import steps
from ledger_pipelines.orchestration.lineage import LATEST, Project
from ledger_pipelines.store import Lake
from ledger_pipelines.store.builds import builds_by_day, latest_build

__all__ = ["build_definitions", "defs"]

_RETRY_DELAY_SEC = 30
# Dagster's own watch on `latest`, which also notices that no run starts at all.
_NIGHTS_MISSED = dg.FreshnessPolicy.time_window(
    warn_window=timedelta(hours=30), fail_window=timedelta(hours=54)
)


#: A longer gap is left to a backfill.
_MOST_MISSED_NIGHTS = 14
# A run whose process died stays "started", so an older one than this is taken for dead.
_LONGEST_RUN = timedelta(hours=6)
_UNDER_WAY = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]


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
        asset_checks=[steps.health_checks(project)],
        jobs=[job],
        schedules=[nightly_schedule(project, settings, job.name)],
        sensors=[log_sensor(project, settings, job.name)],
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


def nightly_schedule(project: Project, settings: Config, job_name: str) -> dg.ScheduleDefinition:
    """Return the schedule that runs the job each night."""

    @dg.schedule(
        name=project.name("nightly_schedule"),
        job_name=job_name,
        cron_schedule=f"0 {settings.schedule.hour} * * *",
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def nightly(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        """Builds yesterday and any missed nights, and today too where that is already published."""
        tonight = context.scheduled_execution_time.astimezone(UTC).date()
        try:
            days = _scheduled_days(project.config(), tonight)
        except LedgerError:
            # The run then fails with the message. A skipped night would be noticed by nobody.
            days = [tonight - timedelta(days=1)]
        runs = [dg.RunRequest(run_key=str(day), partition_key=str(day)) for day in days]
        return runs or dg.SkipReason("Yesterday is before the config's first_day.")

    return nightly


def log_sensor(project: Project, settings: Config, job_name: str) -> dg.SensorDefinition:
    """Return the sensor that runs the job when a log file comes or changes."""
    status = dg.DefaultSensorStatus

    @dg.sensor(
        name=project.name("new_logs"),
        job_name=job_name,
        minimum_interval_seconds=settings.schedule.watch_minutes * 60,
        default_status=status.RUNNING if settings.schedule.watch_logs else status.STOPPED,
    )
    def new_logs(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Builds today when a log file is new or has changed."""
        try:
            config = project.config()
            stamp = _stamp_logs(config)
        except LedgerError as error:
            return dg.SkipReason(str(error))
        if stamp in (None, context.cursor):
            return dg.SkipReason("No log file is new or has changed.")
        if today() < config.first_day:
            return dg.SkipReason("Today is before the config's first_day.")
        alive = dg.RunsFilter(
            job_name=job_name, statuses=_UNDER_WAY, created_after=now() - _LONGEST_RUN
        )
        if context.instance.get_runs_count(alive):
            return dg.SkipReason("A run is under way. The logs wait for the next look.")
        context.update_cursor(stamp)
        return dg.RunRequest(partition_key=str(today()))

    return new_logs


def _scheduled_days(config: Config, tonight: date) -> list[date]:
    """Return the days to build: yesterday, which is the newest complete day, and missed nights.

    Where `run` or the sensor has already published today, yesterday reaches only `history/`. Today
    is then built too, so that `latest` and the alerts still take in the night's logs.
    """
    lake = Lake(config.lake)
    latest, built = latest_build(lake), builds_by_day(lake)
    earlier = (tonight - timedelta(days=ago) for ago in range(_MOST_MISSED_NIGHTS + 1, 1, -1))
    missed = [day for day in earlier if built and min(built) < day and day not in built]
    days = [*missed, tonight - timedelta(days=1)]
    if latest and latest.as_of == tonight:
        days.append(tonight)
    return [day for day in days if day >= config.first_day]


def _stamp_logs(config: Config) -> str | None:
    """Return a digest that changes when a log file comes or changes, or None with no file."""
    lake = Lake(config.lake)
    files = []
    for source in config.sources:
        try:
            files += [(log.name, log.version) for log in list_files(lake, source).files]
        except Refusal:
            # One missing source must not blind the sensor to the rest. The run reports it.
            continue
    return hashlib.sha256(ascii(sorted(files)).encode()).hexdigest()[:16] if files else None
