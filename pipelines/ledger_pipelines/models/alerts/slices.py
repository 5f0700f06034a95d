"""`bad_slice`: one kind of work is wrong far more often than the rest, at the same scores."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

import polars as pl

from ledger_pipelines.models.alerts.alert import Alert
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.text import command, counted, rate

INPUTS = ("slice_errors",)

#: A group has alerts for this many of its slices, the worst first.
_MOST = 10
_HIDDEN = re.compile(r"\(hidden( \d+)?\)")


def check(inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert for each flagged slice."""
    flagged = inputs.frame("slice_errors").filter("flagged")
    worst = pl.col("excess_errors").rank("ordinal", descending=True).over(GROUP) <= _MOST
    hidden = Counter[tuple[str, str, str]]()
    rows = flagged.filter(worst).sort("excess_errors", descending=True, maintain_order=True)
    for row in rows.iter_rows(named=True):
        agent, task, field = key = row["agent_id"], row["task_type"], row["field"]
        value = row["value"][:200]
        where, how_to_see = f"Where {field} is “{value}”", ""
        if field not in inputs.config.report.show_slices:
            # Hidden values are numbered, worst first. A hash would let a reader confirm a guess.
            hidden[key] += 1
            value, where = f"(hidden {hidden[key]})", f"For one value of `{field}`"
            if (lake := inputs.day.lake_flags) is not None:
                flags = [f"--task={task}", f"--by={field}", *lake]
                how_to_see = f" To see which: {command('audit', name=agent, flags=flags)}"
        effect = (
            f"The profile holds it for review, and any call with no {field} in `slices=`."
            if row["held"]
            else "It is not held back."
        )
        yield Alert(
            kind="bad_slice",
            agent_id=row["agent_id"],
            task_type=row["task_type"],
            subject=f"{field}={value}",
            severity="critical" if row["held"] else "warning",
            first_raised_on=inputs.as_of,
            message=f"{where}, it is wrong {rate(row['error_rate'])} of the time on "
            f"{counted(row['graded_count'], 'graded decision')}. Its other work is wrong "
            f"{rate(row['expected_error_rate'])} of the time at the same scores. {effect}{how_to_see}",
        )


def shown_subject(kind: str, subject: str | None, show_slices: Collection[str]) -> str | None:
    """Return an earlier alert's subject, without a slice's value that may no longer be named."""
    field, _, value = (subject or "").partition("=")
    if kind != "bad_slice" or field in show_slices or _HIDDEN.fullmatch(value):
        return subject
    return f"{field}=(hidden)"
