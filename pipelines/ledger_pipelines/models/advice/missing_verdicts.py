"""For a graded file in which every verdict is “right”, and the other rows have none."""

from collections.abc import Iterator

import polars as pl

from ledger_pipelines.models.advice.item import Advice
from ledger_pipelines.models.inputs import GROUP, Inputs

INPUTS = ("groups", "resolution_lag", "matched_outcomes", "source_tallies")

#: Fewer verdicts than this are all right by chance too often.
_LEAST_VERDICTS = 10


def advise(inputs: Inputs) -> Iterator[Advice]:
    """Yield a hint for each group whose exporter may have left out `false`."""
    untimed = inputs.frame("resolution_lag").filter(timed_count=0)
    suspect = inputs.frame("groups").filter(
        pl.col("correct_count") == pl.col("attempts"),
        pl.col("attempts") >= _LEAST_VERDICTS,
        pl.col("pending_count") > 0,
    )
    suspect = suspect.join(untimed, on=GROUP, how="semi").join(_graded_in_place(inputs), on=GROUP)
    # Decisions that the graded files cannot hold come from a log that nobody meant to grade.
    suspect = suspect.filter(pl.col("attempts") + pl.col("pending_count") <= pl.col("stored_count"))
    for row in suspect.iter_rows(named=True):
        right, blank = row["attempts"], row["pending_count"]
        yield Advice(
            agent_id=row["agent_id"],
            task_type=row["task_type"],
            kind="unblock",
            subject="missing verdicts",
            action="collect",
            impact=blank,
            title="Check whether its wrong answers were left blank",
            reason=f"All {right:,} verdicts say right, and the other {blank:,} rows have none. If the "
            f"exporter leaves out `false`, then `--set correct=false` gives {right:,} of {right + blank:,}.",
        )


def _graded_in_place(inputs: Inputs) -> pl.DataFrame:
    """Return the groups whose verdicts all stand in files of decisions, with those files' rows.

    A sheet or a file of outcomes says nothing of the decisions that it does not list.
    """
    sources = inputs.frame("matched_outcomes").filter(pl.col("matched_count") > 0)
    return (
        sources.select(*GROUP, "source")
        .unique()
        .join(inputs.frame("source_tallies"), on="source", how="left")
        .group_by(GROUP)
        .agg(pl.sum("stored_count"), in_place=pl.col("kind").eq_missing("decisions").all())
        .filter("in_place")
    )
