"""What a build found, in the one order that the report, the terminal and Dagster all show."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

from ledger_calibration.assessment.faults import MISCALIBRATED
from ledger_pipelines.store.builds import BuildManifest, PublishedBuild

Row = dict[str, Any]

#: Gives a day's tables by name.
Tables = Callable[[str], pl.DataFrame]

_GROUP = ("agent_id", "task_type")


@dataclass(frozen=True)
class Findings:
    manifest: BuildManifest
    #: Each list is in the order of `actions`.
    groups: list[Row]
    alerts: list[Row]
    recommendations: list[Row]
    actions: list[Row]


def read_table(build: PublishedBuild, table: str) -> pl.DataFrame:
    """Return one of a build's tables without `as_of`, which is the same in every row.

    What the release which built it did not have is null, or empty.
    """
    from ledger_pipelines.models import catalog

    empty = catalog.tables()[table].schema.to_frame()
    if not (build.path / table).is_dir():
        return empty
    return pl.concat([empty, build.table(table).drop("as_of")], how="diagonal_relaxed")


def read_findings(build: PublishedBuild) -> Findings:
    """Return a build's findings."""
    return Findings(build.manifest(), *most_pressing_first(lambda name: read_table(build, name)))


def group_figures(table: Tables) -> pl.DataFrame:
    """Return each group's figures: its calibration, its record and its share of unreviewed work."""
    record = table("historical_accuracy").select(
        *_GROUP,
        "decision_count",
        "abstained_count",
        "labels_needed",
        "thinly_graded",
        "record_since",
        "agent_version",
        "item_column",
        "item_count",
        pl.col("graded_count").alias("settled_count"),
        pl.col(
            "^(errors_only|hand_picked|other_judge|judge_only|careless|unwatched|too_recent)_count$"
        ),
    )
    shares = table("automation").drop("decisions", "trust_basis", "as_of", strict=False)
    return table("calibration_summary").join(record, on=_GROUP).join(shares, on=_GROUP, how="left")


def ranked_groups(table: Tables) -> pl.DataFrame:
    """Return the groups' figures in the order of each one's first action for a person.

    The groups that need nobody follow, the miscalibrated first.
    """
    first = table("actions").filter(done_by="person").sort("priority").unique(_GROUP, keep="first")
    first = first.select(*_GROUP, "priority", "severity", next_step="title")
    miscalibrated, excess = (
        pl.col("assessment").is_in(MISCALIBRATED),
        pl.col("ece") - pl.col("ece_noise_floor"),
    )
    groups = group_figures(table).join(first, on=_GROUP, how="left")
    return groups.sort("priority", ~miscalibrated, -excess, *_GROUP, nulls_last=True)


def ranked_alerts(table: Tables, groups: pl.DataFrame) -> pl.DataFrame:
    """Return the alerts with the critical ones first, and then in the order of the `groups`."""
    places = groups.select(_GROUP).with_row_index("place")
    alerts = table("alerts").join(places, on=_GROUP, how="left")
    order = pl.col("severity") != "critical", "place", "kind", *_GROUP, "subject"
    return alerts.sort(order, nulls_last=True).drop("place")


def most_pressing_first(table: Tables) -> list[list[Row]]:
    """Return the groups, alerts, advice and actions, each with the most pressing first."""
    groups = ranked_groups(table)
    advice, actions = (table(name).sort("priority") for name in ("recommendations", "actions"))
    return [rows.to_dicts() for rows in (groups, ranked_alerts(table, groups), advice, actions)]
