"""A build: a function from the ledger, the config and a day to tables."""

import threading
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

import polars as pl

from ledger_pipelines.build.joining import with_twins
from ledger_pipelines.build.runner import Receiver, Runner
from ledger_pipelines.config import Config
from ledger_pipelines.config.hints import Form
from ledger_pipelines.frames import Ledger
from ledger_pipelines.models import catalog
from ledger_pipelines.models.inputs import Day, Inputs

#: The one table that has rows for every version, and so takes a part from each version's build.
VERSIONS = "version_summary"


#: The ledger's rows by source and day, which tell a day's window without joining them.
_SOURCE_DAYS = """
select
    'decisions' as kind, source, utc_day(decided_at) as day, undated,
    count(*) as row_count, 0 as wrong_count, max(decided_at) as last_record_at
from decisions
group by all
union all
select
    'outcomes', source, utc_day(known_at), known_at is null,
    count(*), how_many(not correct), max(known_at)
from logged_outcomes
group by all
"""


def all_versions(newest: Inputs, others: Iterable[Inputs]) -> pl.DataFrame:
    """Return `version_summary` as it is published, from the builds of all versions."""
    rows = pl.concat(each.frame(VERSIONS) for each in (newest, *others))
    return rows.sort(catalog.tables()[VERSIONS].key).select(
        pl.lit(newest.as_of).alias("as_of"), pl.all()
    )


class Builder:
    """Builds any number of days from one ledger, whose rows it joins only once."""

    def __init__(
        self,
        ledger: Ledger,
        config: Config,
        scratch: Path | None = None,
        now: datetime | None = None,
        lake_flags: tuple[str, ...] | None = (),
        form: Form | None = None,
    ) -> None:
        """Join nothing yet. Only with a `scratch` folder can a large ledger be cut into shards.

        `now` keeps a claim that falls due later on the day from counting as due already.
        `lake_flags` go into each suggested command. With None there is no lake, and no command.
        """
        renamed = replace(ledger, settings=config.engine).renamed(config)
        self._ledger, self._config, self._scratch = with_twins(renamed, config), config, scratch
        self._now, self._lake_flags, self._form = now, lake_flags, form
        #: Each source's rows by kind and day.
        self.source_days = survey(self._ledger)
        self._joining = threading.Lock()
        self._runner: Runner | None = None

    def join(self) -> Runner:
        """Return the joined rows, which are joined now unless they already are."""
        with self._joining:
            if self._runner is None:
                self._runner = Runner(self._ledger, self.source_days, self._config, self._scratch)
            return self._runner

    def day(self, as_of: date) -> Day:
        """Return the day `as_of` with its window."""
        day = plan_day(self.source_days, self._config, as_of, self._now)
        return replace(day, lake_flags=self._lake_flags, form=self._form)

    def build(
        self,
        as_of: date,
        kept: Collection[str],
        also: Collection[str] = (),
        receiver: Receiver = lambda table, parts, seconds: None,
        *,
        version_rank: int = 0,
        period: tuple[date, date] | None = None,
    ) -> Inputs:
        """Return the tables named in `kept`. Those in `also` are only handed to `receiver`."""
        day = replace(self.day(as_of), version_rank=version_rank, period=period)
        return self.join().tables(day, kept, also, receiver)

    def other_versions(self, built: Inputs, kept: Collection[str]) -> list[Inputs]:
        """Return the same day's tables for each further version that runs beside the newest."""
        ranks = built.frame("agent_versions")["rank"].drop_nulls().unique().sort()
        return [self.build(built.as_of, kept, version_rank=rank) for rank in ranks if rank]


def survey(ledger: Ledger) -> pl.DataFrame:
    """Return the input `source_days`: each source's rows of each kind and day, and the newest."""
    return ledger.query(_SOURCE_DAYS)


def plan_day(source_days: pl.DataFrame, config: Config, as_of: date, now: datetime | None) -> Day:
    """Return the day `as_of`, with the window that the ledger's dated decisions give it."""
    dated = source_days.filter(pl.col("day") <= as_of, kind="decisions", undated=False)
    oldest, newest = dated.select(oldest=pl.min("day"), newest=pl.max("day")).row(0)
    return Day(config, as_of, newest or as_of, oldest, now if now and now.date() == as_of else None)
