"""`judge_disagrees`, `reviewer_outlier` and `review_backlog`: the verdicts themselves are in doubt."""

from collections.abc import Iterator

import polars as pl
from scipy.special import betainc

from ledger_pipelines.models.alerts.alert import Alert
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.text import counted, rate

INPUTS = ("verdict_sources", "reviewer_audit", "review_gaps")

#: A judge disagrees when it is shown, at this level, to miss more than this share of the errors,
_LEVEL, _MISSED_SHARE = 0.01, 0.15
#: or to fail more than this share of the right answers.
_FALSE_ALARM_SHARE = 0.1
#: A backlog has at least this many decisions, and this share of all that were to be graded.
_LEAST_BACKLOG, _BACKLOG_SHARE = 20, 0.05


def check(inputs: Inputs) -> Iterator[Alert]:
    """Yield the alerts on judges, reviewers and queues."""
    yield from _judges(inputs)
    yield from _reviewers(inputs)
    yield from _backlogs(inputs)


def _judges(inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert for each group whose machine verdicts people often overturn."""
    for row in (
        inputs.frame("verdict_sources").filter(pl.col("disagreed_count") > 0).iter_rows(named=True)
    ):
        missed, errors = row["missed_count"], row["error_count"]
        failed, right = row["false_alarm_count"], row["checked_count"] - errors
        lenient = _shown_over(missed, errors, _MISSED_SHARE)
        if lenient:
            finding = f"The judge passed {missed:,} of the {counted(errors, 'error')} that people found ({rate(missed / errors)})."
        elif _shown_over(failed, right, _FALSE_ALARM_SHARE):
            finding = f"The judge failed {failed:,} of the {counted(right, 'answer')} that people found right ({rate(failed / right)})."
        elif row["contradicted"]:
            finding = f"People overturned {row['disagreed_count']:,} of the {row['compared_count']:,} machine verdicts that they checked."
        else:
            continue
        if row["contradicted"]:
            finding += " It is declared exact, and no longer counts as such."
        effect = (
            "Corrected figures and floors take the truth from the people."
            if row["rests_on"] == "people"
            else "Until people have checked more, the figures rest on its word and no floor is certified."
        )
        yield Alert(
            kind="judge_disagrees",
            agent_id=row["agent_id"],
            task_type=row["task_type"],
            severity="critical" if lenient and row["rests_on"] != "people" else "warning",
            first_raised_on=row["first_disagreement_on"],
            message=f"{finding} {effect}",
        )


def _shown_over(part: int, whole: int, share: float) -> bool:
    """Return whether `part` of `whole` shows the true share to be over `share`."""
    return part > 0 and bool(betainc(part, whole - part + 1, share) < _LEVEL)


def _reviewers(inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert for each reviewer whom the test, and not the config, has flagged."""
    for row in (
        inputs.frame("reviewer_audit").filter("flagged", ~pl.col("overruled")).iter_rows(named=True)
    ):
        yield Alert(
            kind="reviewer_outlier",
            subject=row["reviewer_id"],
            severity="warning",
            first_raised_on=row["first_day"],
            message=(
                f"Reviewer {row['reviewer_id']} found {counted(row['errors_found'], 'error')} in "
                f"{counted(row['comparable_count'], 'decision')}, where the others would find about "
                f"{row['errors_expected']:,.0f} in the same kind of work. Their "
                f"{counted(row['graded_count'], 'verdict')} are set aside. If they are given the easy "
                "cases on purpose, list them under `trusted_reviewers` in [verifiers]."
            ),
        )


def _backlogs(inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert for each group whose reviewers have fallen behind."""
    backlog = pl.col("backlog_count")
    behind = (backlog >= _LEAST_BACKLOG) & (
        backlog > _BACKLOG_SHARE * (backlog + pl.col("sampled_count"))
    )
    for row in inputs.frame("review_gaps").filter(behind).iter_rows(named=True):
        oldest = "" if row["all_undated"] else f", the oldest from {row['backlog_since']}"
        graded = row["sampled_count"]
        doubt = f" Nothing shows that they are like the {graded:,} that were." * bool(graded)
        yield Alert(
            kind="review_backlog",
            agent_id=row["agent_id"],
            task_type=row["task_type"],
            severity="warning",
            first_raised_on=row["backlog_since"],
            message=(
                f"{counted(row['backlog_count'], 'decision')} should have been reviewed by now and "
                f"still wait{oldest}.{doubt} If people cannot keep up, set `reviews_per_day` under "
                "[[groups]], and grade on the page of `review serve`, which picks what proves the most."
            ),
        )
