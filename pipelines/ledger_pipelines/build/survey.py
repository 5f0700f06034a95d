"""Counts the ledger's rows by source and day, which tells a day's window without joining them."""

from datetime import date, datetime

import polars as pl

from ledger_pipelines.config import Config
from ledger_pipelines.frames import Ledger
from ledger_pipelines.models.day import Day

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


def survey(ledger: Ledger) -> pl.DataFrame:
    """Return the input `source_days`: each source's rows of each kind and day, and the newest."""
    return ledger.query(_SOURCE_DAYS)


def plan_day(source_days: pl.DataFrame, config: Config, as_of: date, now: datetime | None) -> Day:
    """Return the day `as_of`, with the window that the ledger's dated decisions give it."""
    dated = source_days.filter(pl.col("day") <= as_of, kind="decisions", undated=False)
    oldest, newest = dated.select(oldest=pl.min("day"), newest=pl.max("day")).row(0)
    return Day(config, as_of, newest or as_of, oldest, now if now and now.date() == as_of else None)
