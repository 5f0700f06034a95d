"""The two steps of a Dagster run, each of which calls the night's driver and describes the result.

A day's tables and its publishing are one step, under the lake's lock and on one snapshot. So no run
can publish an older ledger over a newer one, or mix two configs.
"""

from collections.abc import Collection, Iterable
from datetime import date
from logging import Logger

import polars as pl

from ledger_pipelines import night
from ledger_pipelines.config import Config
from ledger_pipelines.errors import UsageError
from ledger_pipelines.ingest import IngestReport
from ledger_pipelines.ingest.guards import is_blank
from ledger_pipelines.models.spec import Table
from ledger_pipelines.orchestration import facts
from ledger_pipelines.orchestration.lineage import LEDGER, PUBLISHED
from ledger_pipelines.store import Lake
from ledger_pipelines.store.builds import ConfigOrigin
from ledger_pipelines.store.frames import count_rows
from ledger_pipelines.store.ledger import snapshot

_ONLY_CHECKED = "Only checked: nothing was stored. To store this day, materialise `published`."


def read_logs(
    config: Config, day: date, log: Logger, origin: ConfigOrigin | None = None
) -> tuple[IngestReport, dict[str, facts.Facts]]:
    """Ingest the sources, and return the report and each asset's facts. Undated rows get `day`."""
    lake = Lake(config.lake)
    with night.locked(lake, config, config.sources, origin, log.debug):
        read = night.read_logs(lake, config, config.sources, day, log.debug)
    for note in read.notes:
        log.info(note)
    for refusal in night.refusals(read):
        log.warning("Refused: %s", refusal)
    rows = count_rows(lake, snapshot(lake))
    return read, {name: facts.ledger_facts(name, rows[name], lake, read) for name in LEDGER}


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
    if is_blank(lake):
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
