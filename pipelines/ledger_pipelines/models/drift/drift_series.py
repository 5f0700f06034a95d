"""The drift chart of every group, day by day."""

import polars as pl

from ledger_pipelines.models.drift.charting import chart
from ledger_pipelines.models.inputs import Inputs

SPEC = '''
description = """
The drift chart: one row per group and day on which sampled outcomes arrived, over all history
since the group's baseline date. Counts are of the reviewed sample, and are not weighted."""
inputs = ["sampled_verdicts", "group_names", "groups", "drift_formulas", "group_items"]
key = ["agent_id", "task_type", "day"]
keep = "latest"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
day = ["date", "The day on which the outcomes counted."]
outcome_count = ["count", "Outcomes that counted on the day."]
error_count = ["count", "Those that were wrong."]
reference_count = ["count", "Outcomes in the group's reference on the day."]
tested_count = ["count", "Outcomes that were compared with the reference; none while it forms."]
tested_error_count = ["count", "Those that were wrong."]
expected_errors = ["number", "The errors that the reference predicts for their scores and lags; under a new formula, their errors less the weighted excess."]
statistic = ["number", "The evidence that errors have risen. Null until an outcome is tested."]
sensitivity = ["number", "The day's mean step in the statistic under the drift sought."]
drift_open = ["boolean", "The statistic has passed the threshold and not yet returned to 0."]
rising_since = ["date", "While open: the day on which the statistic left 0."]
change_began_on = ["date", "While open: the estimated first day of the worse decisions."]
opened_on = ["date", "While open: the day on which the statistic passed the threshold."]
'''


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each group's drift chart, from its first sampled verdict."""
    series = chart(inputs)
    dates = ("rising_since", "change_began_on", "opened_on")
    days = pl.DataFrame(
        {
            "group": series.group,
            "day": series.day,
            "outcome_count": series.count,
            "error_count": series.errors,
            "reference_count": series.reference_count,
            "tested_count": series.tested_count,
            "tested_error_count": series.tested_errors,
            "expected_errors": series.expected_errors,
            "statistic": series.statistic,
            "sensitivity": series.sensitivity,
            "drift_open": series.is_open.astype(bool),
            "rising_since": series.rising_since,
            "change_began_on": series.began_on,
            "opened_on": series.opened_on,
        }
    ).with_columns(
        *(pl.when("drift_open").then(name) for name in dates),
        pl.when(pl.col("tested_count") > 0).then("expected_errors"),
    )
    days = days.sort("group", maintain_order=True)
    tested = pl.col("tested_count").cum_sum().over("group") > 0
    return inputs.named(days.with_columns(pl.when(tested).then("statistic")))
