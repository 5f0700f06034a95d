"""What `run`, `backfill` and `demo` print at the end."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from datetime import date
from pathlib import Path

import polars as pl

from ledger_pipelines.cli.changes import show_change, show_waiting
from ledger_pipelines.cli.terminal import bullet, heading, line, say, show_action, table
from ledger_pipelines.clock import today
from ledger_pipelines.ingest import IngestReport
from ledger_pipelines.models.alerts.sources import MISDATED
from ledger_pipelines.night import BuiltDay
from ledger_pipelines.outputs.answer import (
    GROUP_COLUMNS,
    about_versions,
    escaped_errors,
    fleet_answer,
    group_lines,
    profile_summary,
)
from ledger_pipelines.outputs.findings import Findings, Row, read_table
from ledger_pipelines.store import Lake
from ledger_pipelines.text import command, counted, first_few, group_name, listed

_MOST_FILES, _MOST_GROUPS, _MOST_ACTIONS, _MOST_FURTHER = 3, 4, 2, 3


def as_json(lake: Lake, read: IngestReport, built: BuiltDay, found: Findings) -> dict[str, object]:
    """Return the document that `--json` prints."""
    manifest = found.manifest
    return {
        "as_of": manifest.as_of,
        "lake": str(lake.root),
        "is_latest": built.is_latest,
        "profile_version": manifest.profile_version,
        "approved": built.approved,
        "window_start": manifest.window_start,
        "window_end": manifest.window_end,
        "decisions_before_window": manifest.decisions_before_window,
        "decisions_after_day": manifest.decisions_after_day,
        "files": read.files,
        "notes": [*read.notes, *built.unmatched_entries],
        "answer": asdict(fleet_answer(lambda name: read_table(built.build, name))),
        "actions": found.actions,
        "groups": found.groups,
        "alerts": found.alerts,
        "recommendations": found.recommendations,
        "seconds": {stage: round(seconds, 3) for stage, seconds in built.seconds.items()},
    }


def show(
    lake: Lake,
    read: IngestReport,
    built: BuiltDay,
    found: Findings,
    days: Sequence[date],
    change: Row | None,
    dry_run: bool,
) -> None:
    """Print one screen: what was read, the answer, what to do, and where the rest is."""
    flags = built.lake_flags
    if dry_run:
        say("Dry run: this is what a run would do. None of it is kept.", "bold")
    _show_reading(read, flags)
    _show_window(found, days)
    _show_stray_outcomes(built)
    for sentence in built.unmatched_entries:
        bullet(sentence, "red")
    answer = fleet_answer(lambda name: read_table(built.build, name))
    heading(answer.headline)
    escaped = escaped_errors(read_table(built.build, "savings"))
    versions = read_table(built.build, "version_summary")
    notes = about_versions(versions), answer.meaning, answer.last_week, escaped, answer.in_the_way
    for sentence in filter(None, notes):
        bullet(sentence)
    _show_groups(found, versions)
    _show_actions(found, flags)
    if changes := list(profile_summary(lambda name: read_table(built.build, name))):
        loaded = "" if answer.loading_count else " No agent loads it yet."
        say()
        say(f"By itself, the profile {listed(changes, None)}.{loaded}")
    if change and (change["previous_version"] or dry_run):
        show_change(change, flags, dry_run=dry_run)
    show_waiting(built.approved, flags)
    stays = "`latest` stays on a later day."
    if days[-1] > today():
        stays = "That day has not come, so `latest` stays as it is."
    if dry_run:
        unchanged = "" if built.is_latest else f" {stays}"
        heading(f"Nothing was stored, published or sent.{unchanged}")
    elif built.is_latest:
        heading(f"Report: {_short(lake.latest / 'report.html')}")
        say(f"Profile: {_short(lake.latest / 'profile.json')} ({found.manifest.profile_version})")
    else:
        heading(f"Tables: {_short(lake.history)}/<table>/{days[-1]}/. {stays}")
    if built.delivery:
        say(f"Webhook: {built.delivery}", "red" if built.delivery.error else "")


def _show_reading(read: IngestReport, flags: Sequence[str]) -> None:
    """Print how many rows were stored, repeated and quarantined, and any refusal."""
    changed = [file for file in read.files if not file.unchanged and not file.refusal]
    unchanged = sum(file.unchanged and not file.refusal for file in read.files)
    skipped = f"; skipped {unchanged:,} unchanged" if unchanged else ""
    batches = sorted({file.batch for file in changed if file.batch})
    stored = counted(sum(file.stored for file in changed), "row")
    say(
        f"Read {counted(len(changed), 'file')}{skipped}: {stored} stored"
        f"{f' (batch {first_few(batches, 2)})' * bool(batches)}, "
        f"{sum(file.duplicates for file in changed):,} seen before, "
        f"{sum(file.quarantined for file in changed):,} quarantined."
    )
    faulty = sorted((file for file in changed if file.quarantined), key=lambda f: -f.quarantined)
    for file in faulty[:_MOST_FILES]:
        bullet(f"{_short(file.path)}: {file.quarantined:,} of {file.rows:,} quarantined")
    if faulty:
        rejected = command("query", "from rejected", *flags)
        bullet(f"For each quarantined row and its reason: {rejected}")
    for note in read.notes:
        bullet(note)
    for file in read.files:
        if file.refusal:
            cause, *keys = file.refusal.split("\n")
            bullet(f"Refused: {cause}", "red")
            for key in keys:
                line(f"    {key}")


def _show_window(found: Findings, days: Sequence[date]) -> None:
    """Print the days that were built, and which decisions lie outside the window."""
    manifest = found.manifest
    decisions, attempts, abstained = (
        sum(group[name] for group in found.groups)
        for name in ("decision_count", "attempts", "abstained_count")
    )
    undated, start = manifest.undated_decisions, manifest.window_start
    end = manifest.window_end
    span = (
        f" in the {counted((end - start).days + 1, 'day')} to {end}" if start else f" up to {end}"
    )
    built = f"{len(days)} days, the last {days[-1]}" if len(days) > 1 else str(days[0])
    dated = not undated or undated < decisions + abstained
    say(
        f"Built{f' {built}' * dated}: {counted(decisions, 'decision')}{span * dated}, {attempts:,} "
        f"graded{f', and {abstained:,} abstained' * bool(abstained)}."
    )
    if undated and dated:
        bullet(f"{counted(undated, 'decision')} with no date: in every window, and in no trend.")
    if before := manifest.decisions_before_window:
        origin = manifest.config_origin
        setting = "`window_days = 0` in the config" if origin and origin.file else "--window-days 0"
        bullet(f"{counted(before, 'older decision')} left out; {setting} takes all.")
    if after := manifest.decisions_after_day:
        bullet(f"{counted(after, 'decision')} timed after {manifest.as_of} left for a later day.")


def _show_stray_outcomes(built: BuiltDay) -> None:
    """Print how many outcomes have no decision, or are timed before theirs."""
    sources = read_table(built.build, "data_quality")
    if waiting := int(sources["waiting_outcomes"].sum()):
        bullet(
            f"{counted(waiting, 'outcome')} waiting for a decision: the decision_id is no "
            "decision's id yet, or is that of several graded rows."
        )
    if early := int(sources["early_outcomes"].sum()):
        bullet(f"{counted(early, 'outcome')} timed before the decision: counted, with a null lag.")
    if misdated := int(sources["misdated_outcomes"].sum()):
        bullet(f"{counted(misdated, 'outcome')} {MISDATED}")


def _show_groups(found: Findings, versions: pl.DataFrame) -> None:
    """Print a small fleet group by group, and what a reader should know of any fleet's figures."""
    if 0 < len(found.groups) <= _MOST_GROUPS:
        say()
        table(
            GROUP_COLUMNS,
            group_lines(found.groups, versions),
            right=range(2, 6),
            spare=("Graded", "Can skip review"),
        )
    elif found.groups:
        counts = Counter(group["assessment"] for group in found.groups).most_common()
        claims = ", ".join(f"{count:,} {name}" for name, count in counts)
        bullet(f"{len(found.groups):,} groups (an agent on a task): {claims}.")
    for column, count in Counter(group["item_column"] for group in found.groups).items():
        if column and column != "item_id":
            bullet(
                f"{counted(count, 'group')} with “{column}” taken as the item. "
                "To overrule that, set `item` under [[groups]]."
            )


def _show_actions(found: Findings, flags: Sequence[str]) -> None:
    """Print the first things for a person to do, each with its reason and its command."""
    actions = [action for action in found.actions if action["done_by"] == "person"]
    critical = sum(action["severity"] == "critical" for action in actions)
    urgent = f", {critical:,} critical" if critical else ""
    if actions:
        heading(f"To do ({len(actions):,}{urgent})")
    elif found.alerts:
        # A mild miscalibration has no action, but it is an alert, and fails `--fail-on-alert`.
        heading(f"To look at: {counted(len(found.alerts), 'open alert')}")
        for alert in found.alerts[:_MOST_ACTIONS]:
            bullet(f"{_alert_name(alert)}. {alert['message']}")
    else:
        heading("Nothing needs a person today.")
    for action in actions[:_MOST_ACTIONS]:
        show_action(action, flags)
    # A further critical one gets a line, since it should not wait for the report.
    further = [each for each in actions[_MOST_ACTIONS:] if each["severity"] == "critical"]
    for action in further[:_MOST_FURTHER]:
        show_action(action | {"detail": None, "command": None})
    if (more := len(actions) - _MOST_ACTIONS - len(further[:_MOST_FURTHER])) > 0:
        everything = command("query", "from actions", *flags)
        say(f"  The report has {more:,} more, and so has: {everything}")


def show_failure(found: Findings, status: int, flags: Sequence[str]) -> None:
    """Print which alerts give the run its exit status."""
    names = list(dict.fromkeys(map(_alert_name, found.alerts)))
    alerts = counted(len(found.alerts), "open alert")
    heading(f"Exit status {status}, for {alerts}: {first_few(names, _MOST_FURTHER)}.")
    if len(names) > _MOST_FURTHER:
        say(f"  To see them all: {command('query', 'from alerts', *flags)}")


def _alert_name(alert: Row) -> str:
    """Return an alert's kind and whom it is about."""
    return f"{alert['kind']} of {group_name(alert) or alert['subject']}"


def _short(path: str | Path) -> str:
    """Return a path relative to the working folder, if it lies below it."""
    return str(path).removeprefix(f"{Path.cwd()}{os.sep}")
