"""`drift` and `bad_slice`: errors have risen over time, or gather in one kind of work."""

from collections.abc import Iterator
from datetime import timedelta

from ledger_pipelines.models.finding import Alert
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.queries import stored_query
from ledger_pipelines.text import command, counted, rate

INPUTS = ("drift_status", "drift_windows", "daily_accuracy", "historical_accuracy", "slice_errors")

#: Each group's ten worst flagged slices, numbered within their field.
_WORST_SLICES = """
select *, row_number() over (partition by agent_id, task_type, field order by excess_errors desc, value) as place
from slice_errors
where flagged
qualify row_number() over (partition by agent_id, task_type order by excess_errors desc, field, value) <= 10
"""


def check(inputs: Inputs) -> Iterator[Alert]:
    """Yield the alerts on drift and slices and, if the config asks, on weekly drops."""
    yield from _drifts(inputs)
    yield from _bad_slices(inputs)
    if inputs.config.alerts.weekly_drop:
        yield from _weekly_drops(inputs)


def _drifts(inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert for each open drift."""
    for row in inputs.frame("drift_status").filter("drift_open").to_dicts():
        outcomes, errors = row["outcomes_since_change"], row["errors_since_change"]
        message = (
            f"Errors have risen since about {row['change_began_on']}: {errors:,} of "
            f"{counted(outcomes, 'outcome')} were wrong ({rate(errors / outcomes)}), where the "
            f"earlier record predicts {rate(row['expected_errors_since_change'] / outcomes)}. If the "
            "model, prompt or workflow changed on purpose, set a baseline date."
        )
        yield Alert("drift", row, row["opened_on"], message, critical=True)


def _weekly_drops(inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert for each fall in recent accuracy that the drift test does not confirm."""
    audit = inputs.config.audit
    first_day = inputs.day.window_end - timedelta(days=audit.recent_days - 1)
    for row in inputs.query(stored_query("weekly_drops")).to_dicts():
        message = (
            f"The plain rate is {rate(row['recent_accuracy'])} on "
            f"{counted(row['recent_count'], 'outcome')} since {first_day}, down from "
            f"{rate(row['baseline_accuracy'])} on {row['baseline_count']:,} in the "
            f"{counted(audit.baseline_days, 'day')} before. The drift test does not confirm it."
        )
        yield Alert("drift", row, row["since"], message, "weekly_drop")


def _bad_slices(inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert for each slice that is wrong far more often than the rest, at the same scores."""
    for row in inputs.query(_WORST_SLICES).to_dicts():
        field, value = row["field"], row["value"][:200]
        where, how_to_see = f"Where {field} is “{value}”", ""
        if field not in inputs.config.report.show_slices:
            # Hidden values are numbered, worst first. A hash would let a reader confirm a guess.
            value, where = f"(hidden {row['place']})", f"For one value of `{field}`"
            if (lake := inputs.day.lake_flags) is not None:
                flags = [f"--task={row['task_type']}", f"--by={field}", *lake]
                how_to_see = f" To see which: {command('audit', name=row['agent_id'], flags=flags)}"
        held = f"The profile holds it for review, and any call with no {field} in `slices=`."
        message = (
            f"{where}, it is wrong {rate(row['error_rate'])} of the time on "
            f"{counted(row['graded_count'], 'graded decision')}. Its other work is wrong "
            f"{rate(row['expected_error_rate'])} of the time at the same scores. "
            f"{held if row['held'] else 'It is not held back.'}{how_to_see}"
        )
        yield Alert("bad_slice", row, inputs.as_of, message, f"{field}={value}", row["held"])
