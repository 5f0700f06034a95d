"""The alerts on verdicts: a judge or a reviewer is in doubt, or verdicts are late."""

from collections.abc import Iterator

import polars as pl
from scipy.special import betainc

from ledger_pipelines.models.finding import Alert
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.text import counted, listed, rate

INPUTS = ("verdict_sources", "reviewer_audit", "review_gaps", "judge_versions", "daily_zones")

#: A judge disagrees when it is shown, at this level, to miss more than this share of the errors,
_LEVEL, _MISSED_SHARE = 0.01, 0.15
#: or to fail more than this share of the right answers.
_FALSE_ALARM_SHARE = 0.1
#: A backlog has at least this many decisions, and this share of all that were to be graded.
_LEAST_BACKLOG, _BACKLOG_SHARE = 20, 0.05
#: A backlog dates from the last day that began with too few decisions overdue for an alert.
_OVERDUE = """
with days as (
    select *, sum(overdue_change) over (partition by agent_id, task_type order by day) - overdue_change as before
    from daily_zones
    where overdue_change is not null
)
select
    agent_id,
    task_type,
    sum(still_overdue)::bigint as count,
    min(day) filter (still_overdue > 0) as oldest,
    max(day) filter (before < $alerts_min_overdue) as since
from days
group by all
having count >= $alerts_min_overdue
"""


def check(inputs: Inputs) -> Iterator[Alert]:
    """Yield the alerts on judges, reviewers, queues and due dates."""
    for rule in (_overturned_judges, _changed_judges, _reviewers, _backlogs, _overdue):
        yield from rule(inputs)


def _overturned_judges(inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert for each group whose machine verdicts people often overturn."""
    for row in inputs.frame("verdict_sources").filter(pl.col("disagreed_count") > 0).to_dicts():
        missed, errors = row["missed_count"], row["error_count"]
        failed, right = row["false_alarm_count"], row["checked_count"] - errors
        if lenient := _shown_over(missed, errors, _MISSED_SHARE):
            message = f"The judge passed {missed:,} of the {counted(errors, 'error')} that people found ({rate(missed / errors)})."
        elif _shown_over(failed, right, _FALSE_ALARM_SHARE):
            message = f"The judge failed {failed:,} of the {counted(right, 'answer')} that people found right ({rate(failed / right)})."
        elif row["contradicted"]:
            message = f"People overturned {row['disagreed_count']:,} of the {row['compared_count']:,} machine verdicts that they checked."
        else:
            continue
        if row["contradicted"]:
            message += " It is declared exact, and no longer counts as such."
        if corrected := row["rests_on"] == "people":
            message += " Corrected figures and floors take the truth from the people."
        else:
            message += " Until people have checked more, the figures rest on its word and no floor is certified."
        since = row["first_disagreement_on"]
        yield Alert("judge_disagrees", row, since, message, critical=lenient and not corrected)


def _shown_over(part: int, whole: int, share: float) -> bool:
    """Return whether `part` of `whole` shows the true share to be over `share`."""
    return part > 0 and bool(betainc(part, whole - part + 1, share) < _LEVEL)


def _changed_judges(inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert for each judge whose versions in the window cannot be compared."""
    in_window = pl.col("last_outcome_at").dt.date() >= inputs.day.window_start.date()
    versions = inputs.frame("judge_versions").filter(in_window)
    for _, judge in versions.sort("first_outcome_at", "judge_version").group_by(
        "task_type", "verifier"
    ):
        left_out = judge.filter(~pl.col("comparable"))
        *earlier, newest = judge.to_dicts()
        name, changed_on = newest["judge_version"], newest["first_outcome_at"].date()
        # Naming the new version in the config shows that the change is known.
        named = any(entry.current == name for entry in inputs.config.judges)
        if left_out.is_empty() or (named and newest["is_current"]):
            continue
        before = f", after {earlier[-1]['judge_version']}" if earlier else ""
        counting = judge.filter("comparable")["judge_version"].to_list()
        message = (
            f"The {newest['verifier']} judge has been {name} since {changed_on}{before}, and has graded "
            f"{counted(newest['outcome_count'], 'decision')} of {listed(newest['agent_ids'])}. "
            f"Corrected figures use {listed(counting) if counting else 'none of its verdicts'} "
            f"and leave out {counted(int(left_out['outcome_count'].sum()), 'outcome')} from "
            f"{listed(left_out['judge_version'].to_list())}. To close this, name the "
            "new version as current under [[judges]], or declare the versions equivalent."
        )
        yield Alert("judge_changed", newest, changed_on, message, f"{newest['verifier']} {name}")


def _reviewers(inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert for each reviewer whom the test, and not the config, has flagged."""
    for row in inputs.frame("reviewer_audit").filter("flagged", ~pl.col("overruled")).to_dicts():
        message = (
            f"Reviewer {row['reviewer_id']} found {counted(row['errors_found'], 'error')} in "
            f"{counted(row['comparable_count'], 'decision')}, where the others would find about "
            f"{row['errors_expected']:,.0f} in the same kind of work. Their "
            f"{counted(row['graded_count'], 'verdict')} are set aside. If they are given the easy "
            "cases on purpose, list them under `trusted_reviewers` in [verifiers]."
        )
        yield Alert("reviewer_outlier", row, row["first_day"], message, row["reviewer_id"])


def _backlogs(inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert for each group whose reviewers have fallen behind."""
    backlog = pl.col("backlog_count")
    behind = backlog > _BACKLOG_SHARE * (backlog + pl.col("sampled_count"))
    for row in inputs.frame("review_gaps").filter(behind, backlog >= _LEAST_BACKLOG).to_dicts():
        oldest = "" if row["all_undated"] else f", the oldest from {row['backlog_since']}"
        graded = row["sampled_count"]
        doubt = f" Nothing shows that they are like the {graded:,} that were." * bool(graded)
        message = (
            f"{counted(row['backlog_count'], 'decision')} should have been reviewed by now and "
            f"still wait{oldest}.{doubt} If people cannot keep up, set `reviews_per_day` under "
            "[[groups]], and grade on the page of `review serve`, which picks what proves the most."
        )
        yield Alert("review_backlog", row, row["backlog_since"], message)


def _overdue(inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert for each group with too many decisions past their `due_at` and no verdict."""
    for row in inputs.query(_OVERDUE).to_dicts():
        message = (
            f"{counted(row['count'], 'decision')} passed the due date with no verdict, the oldest "
            f"on {row['oldest']}. Overdue decisions count as neither right nor wrong."
        )
        yield Alert("overdue", row, row["since"], message)
