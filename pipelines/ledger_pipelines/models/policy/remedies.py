"""Says in a sentence why each block stands, and what would lift it."""

from math import ceil

from ledger_calibration.floors.planner import FIRST_LABELS
from ledger_pipelines.config.hints import Form
from ledger_pipelines.models.inputs import Row
from ledger_pipelines.text import counted, rounded_up

#: The labels that a floor really takes mostly lie within this factor of the estimate.
SPREAD = 4


def remedy(reasons: list[str], row: Row) -> str | None:
    """Return the sentences for a zone's blocks. `row` has its figures and its group's facts."""
    sentences = (_change(each, row) if each in CHANGES else _DOUBTS[each](row) for each in reasons)
    return " ".join(sentences) or None


def labels_wanted(row: Row, noun: str) -> str:
    """Return how many more labels a floor needs, with a range that a team can budget from."""
    if not (likely := row.get("labels_needed")):
        return f"at least {counted(FIRST_LABELS, noun.removeprefix('more '))} in all, from which the rest can be estimated"
    low, high = rounded_up(ceil(likely / SPREAD)), rounded_up(likely * SPREAD)
    return f"about {counted(rounded_up(likely), noun)} ({low:,} to {high:,})"


def shortage(labels: int, ungraded: int, decisions: int | None = None) -> str:
    """Return a sentence if too few decisions are left to grade, else "".

    `decisions` is how many more it takes, where only some scores will do.
    """
    more = (
        f"about {counted(rounded_up(decisions), 'more decision')}"
        if decisions
        else "more decisions"
    )
    if not ungraded:
        return f"No decision is left to grade, so it first needs {more}."
    if labels > ungraded or decisions:
        return f"With {counted(ungraded, 'decision')} left to grade, it needs {more} too."
    return ""


def _unchecked_judge(row: Row) -> str:
    """Return what lifts `unchecked_judge`."""
    noun = "more verdict" if row["checked_count"] else "verdict"
    amount = labels_wanted(row, noun) if row.get("labels_needed") else "some verdicts"
    ask = f"Have people check the judge on {amount}, picked at random"
    if row["contradicted"]:
        return f"{ask}: it is declared exact, but people overturn it too often for that."
    if row["corrects_judge"]:
        return f"{ask}."
    return f"{ask}. {_declaring_verdicts(row['form'])}"


def _declaring_verdicts(form: Form | None) -> str:
    """Return how to say that verdicts need no check. With no `form`, it suits any kind of source."""
    if form is None:
        exact, people = Form.TOML.spell(exact=True), Form.TOML.spell(set={"verifier": "human"})
        return f"{_declaring_verdicts(Form.FLAGS)} In the config, the source takes `{exact}` or `{people}`."
    exact, people = form.spell(exact=True), form.spell(set={"verifier": "human"})
    return f"If the verdicts come from an answer key, pass `{exact}`; if from people, `{people}`."


def _sample_unknown(row: Row) -> str:
    """Return what lifts `sample_unknown`."""
    gap = "Only part of the work is graded, and nothing says that the part was random"
    if blanks := row["blank_count"]:
        gap = f"The verdict is missing on {counted(blanks, 'decision')} that should have one, and each counts as an error"
    return (
        f"{gap}. Grade the rest on a sheet, or set `random_sample = true` under [[groups]] if the "
        "graded work was picked at random and no draw is logged."
    )


def _hidden_errors(row: Row) -> str:
    """Return what lifts `hidden_errors`."""
    return (
        f"Errors may be hidden in {counted(row['hidden_count'], 'decision')} that someone "
        "voided, or called wrong before another called it right, so each counts as one. Have an "
        "adjudicator rule on them, or set `harmless_voids = true` under [[groups]] if voids hide no errors."
    )


def _reviews_stopped(row: Row) -> str:
    """Return what lifts `reviews_stopped`."""
    if since := row["since"].get("reviews_stopped"):
        return f"The work since {since} has gone ungraded. Grade it, or mend the feed of outcomes."
    return f"No decision has been logged since {row['last_day']}. Mend the feed, and grade the new work."


def _lost_verdicts(row: Row) -> str:
    """Return what lifts `lost_verdicts`."""
    return (
        f"About {counted(max(round(row['lost_count']), 1), 'verdict')} may be quarantined, refused or "
        "unmatched, and could be errors. Mend the log: `data_quality` and `rejected` say where."
    )


def _change(reason: str, row: Row) -> str:
    """Return what lifts one of the `CHANGES`, with the day on which its rule acted."""
    return _BY_THE_RULES[reason].format(row["since"].get(reason, "the first reading"))


_BY_THE_RULES = {
    "recent_errors": "By {} its errors had risen sharply, so only later verdicts count. Mend the "
    "agent, and keep grading its new work until that earns a floor.",
    "rising_errors": "Its latest verdicts show more errors than its earlier ones, too many for the "
    "floor that it had earned. Mend the agent and keep grading: the floor returns as they fall.",
    "reported_errors": "By {} the errors that were reported outside the spot checks had put it "
    "over the tolerance. More reviews cannot lift this: mend the agent, and log a new `agent_version` "
    "or add a date under [[baselines]].",
    "harder_work": "Since {} more of its work has scores near the floor, where it errs most. The "
    "floor returns when the work does, or when more verdicts show that it can.",
    "inflated_scores": "Since {} far more of its work has reached the floor than the verdicts "
    "vouch for, so it may take only its usual share. Mend the score, or if the agent has changed, log "
    "a new `agent_version` or add a date under [[baselines]].",
}
_DOUBTS = {
    "unchecked_judge": _unchecked_judge,
    "sample_unknown": _sample_unknown,
    "hidden_errors": _hidden_errors,
    "reviews_stopped": _reviews_stopped,
    "lost_verdicts": _lost_verdicts,
}
#: The reasons that say that the agent or its work has changed.
CHANGES = tuple(_BY_THE_RULES)
