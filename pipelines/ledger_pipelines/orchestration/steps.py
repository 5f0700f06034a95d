"""The steps of a Dagster run: two that call the night's driver, and the checks on `latest`.

A day's tables and its publishing are one step, under the lake's lock and on one snapshot. So no run
can publish an older ledger over a newer one, or mix two configs.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from logging import Logger

import dagster as dg
import polars as pl

from ledger_pipelines import night
from ledger_pipelines.build.schedule import ContractError
from ledger_pipelines.clock import today
from ledger_pipelines.config import Config
from ledger_pipelines.errors import LedgerError, UsageError
from ledger_pipelines.ingest import ingest
from ledger_pipelines.models import catalog
from ledger_pipelines.models.catalog import Table
from ledger_pipelines.orchestration import facts
from ledger_pipelines.orchestration.lineage import LATEST, LEDGER, PUBLISHED, Project
from ledger_pipelines.outputs.findings import read_findings, read_table
from ledger_pipelines.store import Lake
from ledger_pipelines.store.builds import ConfigOrigin, require_latest
from ledger_pipelines.store.frames import look_up
from ledger_pipelines.text import counted, printable

_CONTRACT = "contract"
_FILES_READ = "files_read"
_NOT_BUILT: facts.Facts = {"note": "This table is kept for the latest day only."}
_ONLY_CHECKED = "Only checked: nothing was stored. To store this day, materialise `published`."

_Results = Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]


#: For each check, the kind of alert that fails it, and its description.
CHECKS = {
    "quarantine_share": (
        "data_quality",
        "Fails when a file stands refused, or a source has more than alerts.max_quarantined_share "
        "of its rows in quarantine.",
    ),
    "drift": (
        "drift",
        "Fails when a group's errors have risen above its reference. It is skipped while no group "
        "has enough outcomes for a rise to show.",
    ),
    "freshness": (
        "stale_source",
        "Fails when the latest build is older than yesterday, or a source has been silent for "
        "longer than alerts.stale_source_hours.",
    ),
}


def ledger_assets(project: Project, retries: dg.RetryPolicy) -> dg.AssetsDefinition:
    """Return the assets of the step that ingests the logs, and the check on their files."""
    specs = [project.spec(name) for name in LEDGER]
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
        with failing_plainly():
            config = project.config()
            lake = Lake(config.lake)
            with night.locked(lake, config, config.sources, project.origin(), context.log.debug):
                # Dagster stores all that it shows or logs.
                read = ingest(lake, config, config.sources, day, context.log.debug).without_cells()
                night.require_usable(lake, read)
                rows = {
                    name: look_up(lake, f"select count(*) from {name}").item() for name in LEDGER
                }
        for note in read.notes:
            context.log.info(note)
        for refusal in read.refusals:
            context.log.warning("%s", refusal)
        for name in LEDGER:
            key, files = project.key(name), facts.files_of(name, read)
            refused = sum(bool(file.refusal) for file in files)
            if key in context.selected_asset_keys:
                shown = facts.ledger_facts(name, rows[name], lake, files)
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


def day_assets(
    project: Project, days: dg.DailyPartitionsDefinition, retries: dg.RetryPolicy
) -> dg.AssetsDefinition:
    """Return the assets and checks of the step that builds and publishes a day."""
    tables = [project.spec(table.name) for table in catalog.build_order() if table.published]
    published = project.spec(PUBLISHED)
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
    def step(context: dg.AssetExecutionContext) -> _Results:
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

        with failing_plainly():
            try:
                notify, origin = not _in_backfill(context), project.origin()
                made = build_day(
                    project.config(), day, assets | checks, context.log, origin, notify=notify
                )
            except ContractError as error:
                if error.table in checks:
                    yield checked(error.table, str(error))
                raise
        if made.get(PUBLISHED, {}).get("is_latest"):
            context.log_event(
                dg.AssetMaterialization(project.key(LATEST), metadata={"as_of": str(day)})
            )
        for spec in (*tables, published):
            name = spec.key.path[-1]
            if name in assets:
                yield dg.MaterializeResult(asset_key=spec.key, metadata=made.get(name, _NOT_BUILT))
            if name in checks and name in made:
                yield checked(name, None)

    return step


def build_day(
    config: Config,
    day: date,
    selected: Collection[str],
    log: Logger,
    origin: ConfigOrigin | None = None,
    *,
    notify: bool,
) -> dict[str, facts.Facts]:
    """Build the selected tables, or with `published` the whole day, and return their facts.

    A table that was not built is left out: a day that only joins the history has none of those
    that `latest/` alone holds.
    """
    lake, made = Lake(config.lake), {}
    if night.is_blank(lake):
        raise UsageError(f"The lake at {lake.root} holds no record. Materialise `decisions` first.")

    def describe(table: Table, parts: Iterable[pl.LazyFrame], seconds: float) -> None:
        if table.name in selected:
            made[table.name] = facts.table_facts(table.name, pl.concat(parts), seconds)

    if PUBLISHED in selected:
        with night.locked(lake, config, (), origin, log.info):
            built = night.build_days(
                lake,
                config,
                [day],
                origin=origin,
                notify=notify,
                progress=log.info,
                receiver=describe,
            )
        for sentence in built.unmatched_entries:
            log.warning("%s", sentence)
        if built.approval_hint:
            log.warning("%s", built.approval_hint)
        if built.delivery and built.delivery.error:
            log.warning(str(built.delivery))
        if "alerts" in made:
            made["alerts"] |= facts.alert_facts(built.build)
        made[PUBLISHED] = facts.build_facts(lake, built)
    else:
        night.try_tables(lake, config, day, selected, describe)
        log.warning(_ONLY_CHECKED)
        made = {name: {"note": _ONLY_CHECKED} | shown for name, shown in made.items()}
    return made


def _in_backfill(context: dg.AssetExecutionContext) -> bool:
    """Return whether this run, or the one that it retries, belongs to a backfill."""
    # Executing a finished backfill's run again drops the tag, which the first run still has.
    root = context.run.root_run_id
    first = context.instance.get_run_by_id(root) if root else None
    return any(run and "dagster/backfill" in run.tags for run in (context.run, first))


@contextmanager
def failing_plainly() -> Iterator[None]:
    """Fail the step on one of our errors with its message, and no retry, which mends none."""
    try:
        yield
    except LedgerError as error:
        raise dg.Failure(printable(str(error), keep_lines=True), allow_retries=False) from None


def health_checks(project: Project) -> dg.AssetChecksDefinition:
    """Return the checks on `latest`'s alerts and age, which a backfill therefore cannot change.

    A check and an alert cannot disagree, and one config key tunes both. A check with nothing to
    look at gives no result, which Dagster shows as skipped.
    """
    published = project.key(PUBLISHED)

    @dg.multi_asset_check(
        name=project.name("check_latest"),
        specs=[
            dg.AssetCheckSpec(name, asset=published, description=rule)
            for name, (_, rule) in CHECKS.items()
        ],
        can_subset=True,
    )
    def step(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        selected = {key.name for key in context.selected_asset_check_keys}
        with failing_plainly():
            results = check_latest(Lake(project.config().lake), today())
            yield from (result for result in results if result.check_name in selected)

    return step


def check_latest(lake: Lake, day: date) -> Iterator[dg.AssetCheckResult]:
    """Yield the result of each health check on the latest build."""
    latest = require_latest(lake)
    alerts = read_findings(latest).alerts
    states = read_table(latest, "drift_status")["drift_state"]
    watched = int(states.is_in(["open", "steady"]).sum())
    for check, (kind, _) in CHECKS.items():
        found = [alert for alert in alerts if alert["kind"] == kind]
        if check == "drift" and not (watched or found):
            continue
        shown: facts.Facts = {"as_of": str(latest.as_of), "open_alerts": len(found)}
        if found:
            shown["alerts"] = facts.markdown_findings(found)
        # Users' text goes in the facts, where it is escaped, and never in the summary.
        summary = f"{counted(len(found), f'open {kind} alert')} on {latest.as_of}."
        if check == "drift":
            summary += f" A rise could show in {watched:,} of {counted(len(states), 'group')}."
        behind = check == "freshness" and latest.as_of < day - timedelta(days=1)
        if behind:
            summary = f"The latest build is {(day - latest.as_of).days:,} days old. {summary}"
        yield dg.AssetCheckResult(
            check_name=check,
            passed=not (found or behind),
            severity=dg.AssetCheckSeverity.WARN,
            description=summary,
            metadata=shown,
        )
