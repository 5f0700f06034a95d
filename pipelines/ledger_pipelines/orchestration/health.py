"""Checks on what `latest` holds now, so that backfilling an old day changes none of them.

They read the `alerts` table: a check and an alert cannot disagree, and one config key tunes both.
A check with nothing to look at gives no result, which Dagster shows as skipped.
"""

from collections.abc import Iterator
from datetime import date, timedelta

import dagster as dg

from ledger_pipelines import clock
from ledger_pipelines.orchestration.facts import Facts, markdown_findings
from ledger_pipelines.orchestration.lineage import PUBLISHED, Project
from ledger_pipelines.orchestration.steps import failing_plainly
from ledger_pipelines.outputs.findings import read_findings, read_table
from ledger_pipelines.store import Lake
from ledger_pipelines.store.builds import require_latest
from ledger_pipelines.text import counted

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


def health_checks(project: Project) -> dg.AssetChecksDefinition:
    """Return the checks on the latest build's alerts and age."""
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
            results = check_latest(Lake(project.config().lake), clock.today())
            yield from (result for result in results if result.check_name in selected)

    return step


def check_latest(lake: Lake, today: date) -> Iterator[dg.AssetCheckResult]:
    """Yield the result of each health check on the latest build."""
    latest = require_latest(lake)
    alerts = read_findings(latest).alerts
    states = read_table(latest, "drift_status")["drift_state"]
    watched = int(states.is_in(["open", "steady"]).sum())
    for check, (kind, _) in CHECKS.items():
        found = [alert for alert in alerts if alert["kind"] == kind]
        if check == "drift" and not (watched or found):
            continue
        facts: Facts = {"as_of": str(latest.as_of), "open_alerts": len(found)}
        if found:
            facts["alerts"] = markdown_findings(found)
        # Users' text goes in the facts, where it is escaped, and never in the summary.
        summary = f"{counted(len(found), f'open {kind} alert')} on {latest.as_of}."
        if check == "drift":
            summary += f" A rise could show in {watched:,} of {counted(len(states), 'group')}."
        behind = check == "freshness" and latest.as_of < today - timedelta(days=1)
        if behind:
            summary = f"The latest build is {(today - latest.as_of).days:,} days old. {summary}"
        yield dg.AssetCheckResult(
            check_name=check,
            passed=not (found or behind),
            severity=dg.AssetCheckSeverity.WARN,
            description=summary,
            metadata=facts,
        )
