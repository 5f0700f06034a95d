"""`agent_silent`, `stale_source` and `data_quality`: the logs have stopped, or cannot be read."""

from collections.abc import Iterator
from datetime import timedelta

from ledger_pipelines.models.finding import Alert
from ledger_pipelines.models.inputs import Inputs, Row
from ledger_pipelines.text import counted, rate

INPUTS = ("data_quality", "daily_accuracy", "source_tallies")

MISDATED = (
    "set aside, for being timed over a day before the decision. Check the time zones and the order "
    "of day and month, and whether ids are reused."
)
#: Logs that are not watched for staleness, and all ended longer ago than this, are an archive.
_ARCHIVE_AGE = timedelta(days=30)
#: A group that has logged on five days is silent once it has paused twice as long as it ever did,
#: and for four days, which is longer than a weekend.
_SILENT_GROUPS = """
select
    agent_id,
    task_type,
    sum(decisions)::bigint as decisions,
    count(*) as days,
    max(day) as last_day,
    last_day + greatest(2 * max(pause), 4)::integer as since
from (select *, day - lag(day) over (partition by agent_id, task_type order by day) as pause from daily_accuracy)
where day is not null
group by agent_id, task_type
having days >= 5 and since <= $today
"""


def check(inputs: Inputs) -> Iterator[Alert]:
    """Yield the alerts on groups and sources that have gone quiet, and on unreadable sources."""
    yield from _silent_groups(inputs)
    for source in inputs.frame("data_quality").to_dicts():
        for rule in (_stale, _unreadable, _misdated):
            yield from rule(source, inputs)


def _silent_groups(inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert for each group whose pause is far longer than any before."""
    today, newest = inputs.as_of, inputs.day.window_end
    configured = inputs.frame("source_tallies")["configured"].any()
    if today - newest > _ARCHIVE_AGE and not (
        configured and inputs.config.alerts.stale_source_hours
    ):
        today = newest
    for row in inputs.query(_SILENT_GROUPS, today=today).to_dicts():
        message = (
            f"It has logged nothing since {row['last_day']}, after "
            f"{counted(row['decisions'], 'decision')} on {row['days']} days. Mend its feed. If it was "
            "renamed or retired, say so with `formerly` or `retired` under [[groups]]."
        )
        yield Alert("agent_silent", row, row["since"], message)


def _stale(source: Row, inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert if a configured source's newest record is too old."""
    # A file read once from the command line is no feed, and one that never began has not stopped.
    patience = timedelta(hours=inputs.config.alerts.stale_source_hours)
    name, last = source["source"], source["last_record_at"]
    if patience and source["configured"] and last and inputs.day.cutoff - last > patience:
        hours = (inputs.day.cutoff - last) // timedelta(hours=1)
        silence = counted(hours, "hour") if hours < 48 else counted(hours // 24, "day")
        message = (
            f"{name} has stopped: the newest of its {counted(source['stored_count'], 'record')} is "
            f"from {last:%Y-%m-%d %H:%M} UTC, {silence} before the end of {inputs.as_of}."
        )
        yield Alert("stale_source", source, (last + patience).date(), message, name)


def _misdated(source: Row, inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert if too many of the source's outcomes come long before their decisions."""
    name, count = source["source"], source["misdated_outcomes"]
    if count > inputs.config.alerts.max_quarantined_share * source["stored_count"]:
        since = min(source["first_read_on"] or inputs.as_of, inputs.as_of)
        message = f"From {name}, {counted(count, 'outcome')} had to be {MISDATED}"
        yield Alert("data_quality", source, since, message, f"{name} times")


def _unreadable(source: Row, inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert if the source has refused files or too many quarantined records."""
    limit = inputs.config.alerts.max_quarantined_share
    findings = []
    if (source["quarantined_share"] or 0) > limit:
        findings.append(
            f"{source['quarantined_count']:,} of its {counted(source['rows_read'], 'row')} "
            f"({rate(source['quarantined_share'])}) are quarantined"
        )
    elif (source["latest_quarantined_share"] or 0) > limit:
        findings.append(
            f"{rate(source['latest_quarantined_share'])} of the rows in its newest files are "
            f"quarantined ({source['quarantined_count']:,} in all)"
        )
    if source["refused_files"]:
        findings.append(f"{counted(source['refused_files'], 'file')} could not be read")
    if findings:
        since = min(source["problem_since"] or inputs.as_of, inputs.as_of)
        message = (
            f"Records from {source['source']} have been missed since {since}: "
            f"{' and '.join(findings)}. {source['problem_place'] or ''}"
        )
        yield Alert("data_quality", source, since, message.strip(), source["source"])
