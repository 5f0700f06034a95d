"""Builds the table `savings` for any dates, from all the verdicts that the ledger has now."""

from datetime import date, timedelta
from pathlib import Path

import msgspec
import polars as pl

from ledger_pipelines.build.builder import Builder, plan_day, survey
from ledger_pipelines.clock import now, today
from ledger_pipelines.config import Config
from ledger_pipelines.errors import UsageError
from ledger_pipelines.frames import Ledger
from ledger_pipelines.models.accuracy.savings import fleet_savings
from ledger_pipelines.outputs.findings import Row


def savings_between(
    rows: Ledger,
    config: Config,
    built_on: date,
    first: date | None,
    last: date | None,
    scratch: Path | None = None,
) -> Row:
    """Return the fleet's and each group's savings from `first` to `last`, or in the window."""
    days = survey(rows)
    newest = days.filter(pl.col("day") <= today()).select(pl.max("day")).item()
    as_of = max(built_on, newest or built_on)
    day, whole_window = plan_day(days, config, as_of, None), first is None and last is None
    oldest, span = day.first_decision_on or as_of, timedelta(max(config.window_days - 1, 0))
    last = last or max(day.window_end, first or day.window_end)
    if first is None:
        start = day.window_start.date()
        first = min(max(start if start <= last else last - span, oldest), last)
    if first > last:
        raise UsageError(f"--from {first} is after --to {last}. Swap them.")
    if config.window_days and first < day.window_start.date():
        # Judges, reviewers and gaps show only over time, so a short period gets a whole window.
        end = min(max(last, first + span), day.window_end)
        rows = rows.without(f"not undated and utc_day(decided_at) > date '{end}'")
        config = msgspec.structs.replace(config, window_days=max(end - first, span).days + 1)
    built = Builder(rows, config, scratch, now=now()).build(
        as_of, ["savings"], period=None if whole_window else (first, last)
    )
    groups = built.frame("savings")
    totals = {"from": first, "to": last, "as_of": as_of} | fleet_savings(groups)
    return totals | {"currency": config.costs.currency, "groups": groups.to_dicts()}
