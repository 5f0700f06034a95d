"""The Dagster definitions. `defs` is a code location; `build_definitions` merges into another."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, timedelta
from pathlib import Path

import dagster as dg

from ledger_pipelines.build.contract import ContractError
from ledger_pipelines.clock import now, today
from ledger_pipelines.config import Config
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.orchestration import facts, health, lineage, steps, triggers
from ledger_pipelines.orchestration.lineage import Project
from ledger_pipelines.store import Lake
from ledger_pipelines.text import counted, printable

__all__ = ["build_definitions", "defs"]

_CONTRACT = "contract"
_FILES_READ = "files_read"
_NOT_BUILT: facts.Facts = {"note": "This table is kept for the latest day only."}
_RETRY_DELAY_SEC = 30
# A run whose process died stays "started", so an older one than this is taken for dead.
_LONGEST_RUN = timedelta(hours=6)
_UNDER_WAY = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]

_Results = Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]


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
    assets = [_ledger_assets(project, retries), _day_assets(project, days, retries)]
    job = dg.define_asset_job(
        project.name("nightly"),
        selection=assets,
        description="Reads what is new in the logs, builds one day and publishes it.",
        executor_def=dg.in_process_executor,
    )
    return dg.Definitions(
        assets=[*assets, lineage.latest_spec(project)],
        asset_checks=[_health_checks(project)],
        jobs=[job],
        schedules=[_schedule(project, settings, job.name)],
        sensors=[_sensor(project, settings, job.name)],
    )


def _ledger_assets(project: Project, retries: dg.RetryPolicy) -> dg.AssetsDefinition:
    """Return the assets of the step that ingests the logs, and the check on their files."""
    specs = lineage.ledger_specs(project)
    rule = "Fails when one of its log files stands refused. The other files are read all the same."

    @dg.multi_asset(
        name=project.name("read_logs"),
        specs=specs,
        check_specs=[
            dg.AssetCheckSpec(_FILES_READ, asset=spec.key, description=rule) for spec in specs
        ],
        # It goes first also in a selection that leaves out the assets between the two steps.
        op_tags={"dagster/priority": "1"},
        can_subset=True,
        retry_policy=retries,
    )
    def read_logs(context: dg.AssetExecutionContext) -> _Results:
        # Undated rows get the day that `run --as-of` or `backfill` would give them.
        partition = None if _in_backfill(context) else context.run.tags.get("dagster/partition")
        day = date.fromisoformat(partition) if partition else today()
        with _failing_plainly():
            read, made = steps.read_logs(project.config(), day, context.log, project.origin())
        for name, shown in made.items():
            key, files = project.key(name), facts.files_of(name, read)
            refused = sum(bool(file.refusal) for file in files)
            if key in context.selected_asset_keys:
                yield dg.MaterializeResult(asset_key=key, metadata=shown)
            # With no file there was nothing to look at.
            if files and dg.AssetCheckKey(key, _FILES_READ) in context.selected_asset_check_keys:
                yield dg.AssetCheckResult(
                    asset_key=key,
                    check_name=_FILES_READ,
                    passed=not refused,
                    description=f"{refused:,} of {counted(len(files), 'file')} refused.",
                    metadata=facts.refusal_facts(files),
                )

    return read_logs


def _day_assets(
    project: Project, days: dg.DailyPartitionsDefinition, retries: dg.RetryPolicy
) -> dg.AssetsDefinition:
    """Return the assets and checks of the step that builds and publishes a day."""
    tables, published = lineage.day_specs(project)
    rule = "Fails when a key is null or repeats, or a value is outside its column's range."

    @dg.multi_asset(
        name=project.name("build_day"),
        specs=[spec.replace_attributes(partitions_def=days) for spec in (*tables, published)],
        check_specs=[
            dg.AssetCheckSpec(_CONTRACT, asset=table.key, description=rule, blocking=True)
            for table in tables
        ],
        can_subset=True,
        retry_policy=retries,
    )
    def build_day(context: dg.AssetExecutionContext) -> _Results:
        assets = {key.path[-1] for key in context.selected_asset_keys}
        checks = {key.asset_key.path[-1] for key in context.selected_asset_check_keys}
        if assets and not context.has_partition_key:
            raise dg.Failure(
                "Choose the day to build: this run has no partition.", allow_retries=False
            )
        # Dagster launches checks alone without a partition.
        day = date.fromisoformat(context.partition_key) if context.has_partition_key else today()

        def checked(name: str, breach: str | None) -> dg.AssetCheckResult:
            return dg.AssetCheckResult(
                asset_key=project.key(name),
                check_name=_CONTRACT,
                passed=breach is None,
                description=breach,
                metadata={"as_of": str(day)},
            )

        with _failing_plainly():
            try:
                notify, origin = not _in_backfill(context), project.origin()
                made = steps.build_day(
                    project.config(), day, assets | checks, context.log, origin, notify=notify
                )
            except ContractError as error:
                if error.table in checks:
                    yield checked(error.table, str(error))
                raise
        if made.get(lineage.PUBLISHED, {}).get("is_latest"):
            context.log_event(
                dg.AssetMaterialization(project.key(lineage.LATEST), metadata={"as_of": str(day)})
            )
        for spec in (*tables, published):
            name = spec.key.path[-1]
            if name in assets:
                yield dg.MaterializeResult(asset_key=spec.key, metadata=made.get(name, _NOT_BUILT))
            if name in checks and name in made:
                yield checked(name, None)

    return build_day


def _health_checks(project: Project) -> dg.AssetChecksDefinition:
    """Return the checks on the latest build's alerts and age."""
    published = project.key(lineage.PUBLISHED)

    @dg.multi_asset_check(
        name=project.name("check_latest"),
        specs=[
            dg.AssetCheckSpec(name, asset=published, description=rule)
            for name, (_, rule) in health.CHECKS.items()
        ],
        can_subset=True,
    )
    def check_latest(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        selected = {key.name for key in context.selected_asset_check_keys}
        with _failing_plainly():
            results = health.check_latest(Lake(project.config().lake), today())
            yield from (result for result in results if result.check_name in selected)

    return check_latest


def _schedule(project: Project, settings: Config, job_name: str) -> dg.ScheduleDefinition:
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
            days = triggers.scheduled_days(project.config(), tonight)
        except LedgerError:
            # The run then fails with the message. A skipped night would be noticed by nobody.
            days = [tonight - timedelta(days=1)]
        runs = [dg.RunRequest(run_key=str(day), partition_key=str(day)) for day in days]
        return runs or dg.SkipReason("Yesterday is before the config's first_day.")

    return nightly


def _sensor(project: Project, settings: Config, job_name: str) -> dg.SensorDefinition:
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
            stamp = triggers.stamp_logs(config)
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


def _in_backfill(context: dg.AssetExecutionContext) -> bool:
    """Return whether this run, or the one that it retries, belongs to a backfill."""
    # Executing a finished backfill's run again drops the tag, which the first run still has.
    root = context.run.root_run_id
    first = context.instance.get_run_by_id(root) if root else None
    return any(run and "dagster/backfill" in run.tags for run in (context.run, first))


@contextmanager
def _failing_plainly() -> Iterator[None]:
    """Fail the step on one of our errors with its message, and no retry, which mends none."""
    try:
        yield
    except LedgerError as error:
        raise dg.Failure(printable(str(error), keep_lines=True), allow_retries=False) from None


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
