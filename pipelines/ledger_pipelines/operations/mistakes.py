"""An agent's most confident wrong answers, with what the logs say about each."""

from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl

from ledger_pipelines.frames import Ledger
from ledger_pipelines.models.day import midnight
from ledger_pipelines.operations.audit import bucket_of, groups_of
from ledger_pipelines.outputs.findings import Row, read_findings
from ledger_pipelines.store import Lake, ledger
from ledger_pipelines.store.builds import require_latest
from ledger_pipelines.store.frames import read_ledger
from ledger_pipelines.store.ledger.extra import parse_extra


@dataclass(frozen=True)
class Mistakes:
    as_of: date
    #: The window's graded decisions that were asked about, and the wrong ones among them.
    graded_count: int
    wrong_count: int
    #: The highest claim first, and then the newest.
    wrong: list[Row]


def lake_mistakes(
    lake: Lake, agent: str, task: str | None, points: int | None, limit: int
) -> Mistakes:
    """Return the latest build's wrong answers, in one task or the bucket of `points` if given."""
    lake.require()
    with lake.lock_if_writable():
        build = require_latest(lake)
        groups = groups_of(read_findings(build).groups, agent, task, build.as_of)
        graded = build.scan("verdicts").filter(
            pl.col("task_type").is_in([group["task_type"] for group in groups]),
            agent_id=groups[0]["agent_id"],
            status="graded",
        )
        if points is not None:
            graded = graded.filter(conf_bucket=bucket_of(points))
        return mistakes(graded, read_ledger(lake, ledger.snapshot(lake)), build.as_of, limit)


def mistakes(graded: pl.LazyFrame, rows: Ledger, as_of: date, limit: int) -> Mistakes:
    """Return the `limit` most confident wrong answers among graded rows of `verdicts`."""
    count, wrong_count = graded.select(pl.len(), (~pl.col("correct")).sum()).collect().row(0)
    worst = (
        graded.filter(~pl.col("correct"))
        .sort("score", "decided_at", "decision_id", descending=[True, True, False], nulls_last=True)
        .head(min(limit, wrong_count))
        .select(
            *("decision_id", "agent_id", "task_type", "claimed_confidence", "zone", "verifier"),
            pl.when(~pl.col("undated")).then("decided_at"),
        )
        .collect()
    )
    ids = worst["decision_id"].implode()
    logged = rows.decisions.filter(pl.col("id").is_in(ids)).select(
        "logged_id", "source_file", "extra", decision_id="id"
    )
    notes = (
        rows.outcomes.filter(
            pl.col("decision_id").is_in(ids),
            pl.col("notes") != "",
            pl.col("known_at") < midnight(as_of + timedelta(days=1)),
        )
        .sort("known_at", "notes")
        .group_by("decision_id")
        .agg(notes=pl.struct("verifier", "reviewer_id", "correct", text="notes"))
    )
    found = (
        worst.join(logged.collect(), on="decision_id", maintain_order="left")
        .join(notes.collect(), on="decision_id", how="left", maintain_order="left")
        .to_dicts()
    )
    for row in found:
        row |= {"extra": parse_extra(row["extra"]), "notes": row["notes"] or []}
    return Mistakes(as_of, count, wrong_count, found)
