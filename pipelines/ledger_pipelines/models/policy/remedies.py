"""Says in a sentence why each block stands, and what would lift it."""

from collections.abc import Callable
from typing import Any

from ledger_pipelines.text import counted, rounded_up

Row = dict[str, Any]

#: A range of labels reaches this many times below the likely count, and its square above.
_SPREAD = 3


def remedy(row: Row) -> str | None:
    """Return the sentences for a zone's reasons. `row` also has the gate's facts of its group."""
    reasons = [*row["blocked_by"], *row["narrowed_by"]]
    return " ".join(_SENTENCES[reason](row) for reason in reasons) or None


def labels_wanted(row: Row, noun: str) -> str:
    """Return how many more labels a floor needs, as a range that a team can budget from."""
    likely = max(row["labels_needed"] or 0, 1)
    # A floor that a few lucky labels would open is no ground for a budget.
    low = rounded_up(int(max(min(row["labels_needed_low"] or likely, likely), likely / _SPREAD, 1)))
    high = row["labels_needed_high"]
    if high is None or high > _SPREAD**2 * likely:
        return (
            f"about {counted(rounded_up(int(likely)), noun)}"
            if low >= likely
            else f"at least {counted(low, noun)}, and perhaps many more"
        )
    high = rounded_up(int(max(high, likely)))
    return f"about {counted(high, noun)}" if low == high else f"{low:,} to {counted(high, noun)}"


def shortage(labels: int, ungraded: int) -> str:
    """Return a sentence if fewer decisions are left to grade than labels are needed, else ""."""
    if not ungraded:
        return "No decision is left to grade, so more decisions are needed first."
    if labels > ungraded:
        return f"With {counted(ungraded, 'decision')} left to grade, more decisions are needed too."
    return ""


def _unchecked_judge(row: Row) -> str:
    """Return what lifts `unchecked_judge`."""
    noun = "more verdict" if row["checked_count"] else "verdict"
    amount = labels_wanted(row, noun) if row["labels_needed"] else "some verdicts"
    ask = f"Have people check the judge on {amount}, picked at random"
    if row["contradicted"]:
        return f"{ask}: it is declared exact, but people overturn it too often for that."
    return (
        f"{ask}."
        if row["corrects_judge"]
        else f"{ask}, or pass `--exact` if they come from an answer key."
    )


def _sample_unknown(row: Row) -> str:
    """Return what lifts `sample_unknown`."""
    return (
        "Only part of the work is graded, and nothing says that the part was random. Grade a "
        "random sample, or set `random_sample = true` under [[groups]] if it was."
    )


def _reviews_stopped(row: Row) -> str:
    """Return what lifts `reviews_stopped`."""
    if row["stopped_since"] is None:
        return f"No decision has been logged since {row['last_day']}. Mend the feed, and grade the new work."
    return f"The work since {row['stopped_since']} has gone ungraded. Grade it, or mend the feed of outcomes."


def _recent_errors(row: Row) -> str:
    """Return what lifts `recent_errors`."""
    return (
        f"Verdicts from {row['errors_since']} showed the zone over its tolerance, so only those since "
        "then count. Mend the agent, and keep grading its work."
    )


def _lost_verdicts(row: Row) -> str:
    """Return what lifts `lost_verdicts`."""
    return (
        f"About {counted(max(round(row['lost_count']), 1), 'verdict')} may be quarantined, refused or "
        "unmatched, and could be errors. Mend the log: `data_quality` and `rejected` say where."
    )


def _broken_score(row: Row) -> str:
    """Return what lifts `broken_score`."""
    return f"The score used to vary, and has stuck since {row['since']}. Mend whatever makes it."


_SENTENCES: dict[str, Callable[[Row], str]] = {
    "unchecked_judge": _unchecked_judge,
    "sample_unknown": _sample_unknown,
    "reviews_stopped": _reviews_stopped,
    "recent_errors": _recent_errors,
    "lost_verdicts": _lost_verdicts,
    "broken_score": _broken_score,
}
