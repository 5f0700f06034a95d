"""The drift chart of every group, day by day."""

import msgspec
import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import summable
from ledger_calibration.drift.chart import DriftPolicy, DriftSeries
from ledger_calibration.drift.cusum import chart_drift
from ledger_calibration.drift.outcomes import Formulas, Outcomes
from ledger_pipelines.models.drift.profile_formulas import numbered_formulas
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.queries import stored_query

SPEC = '''
description = """
The drift chart: one row per group and day on which sampled outcomes arrived, over all history
since the group's baseline date. Counts are of the reviewed sample, and are not weighted."""
inputs = ["sampled_verdicts", "group_names", "profile_formulas", "group_items"]
key = ["agent_id", "task_type", "day"]
keep = "latest"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
day = ["date", "The day on which the outcomes counted."]
outcome_count = ["count", "Outcomes that counted on the day."]
error_count = ["count", "The outcomes that counted on the day and were wrong."]
reference_count = ["count", "Outcomes in the group's reference on the day."]
tested_count = ["count", "Outcomes that were compared with the reference; none while it forms."]
tested_error_count = ["count", "The tested outcomes that were wrong."]
expected_errors = ["number", "The errors that the reference predicts for the tested outcomes' scores and lags; under a new formula, their errors less the weighted excess."]
statistic = ["number", "The evidence that errors have risen. Null until an outcome is tested."]
sensitivity = ["number", "The day's mean step in the statistic under the drift sought."]
drift_open = ["boolean", "The statistic has passed the threshold and not yet returned to 0."]
rising_since = ["date", "While open: the day on which the statistic left 0."]
change_began_on = ["date", "While open: the estimated first day of the worse decisions."]
opened_on = ["date", "While open: the day on which the statistic passed the threshold."]
'''

#: The middle of each score band of `drift_cells.sql`, from a score of 0.08 to one of 0.9993.
_BAND_SCORE = 1 / (1 + np.exp(-0.4 * (np.arange(24) - 5.5)))
_STREAMS_PER_GROUP = 6
# The dispersion is taken in coarse steps, so that a group's chart holds still from night to night.
_DISPERSIONS = """
select coalesce(1.4 ** round(ln(daily_dispersion) / ln(1.4)), 1) as dispersion
from group_names
left join group_items using (agent_id, task_type)
order by group_key
"""


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each group's drift chart, from its first sampled verdict."""
    series = _chart(inputs)
    dates = ("rising_since", "change_began_on", "opened_on")
    days = pl.DataFrame(
        {
            "group_key": series.group,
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
    days = days.sort("group_key", maintain_order=True)
    tested = pl.col("tested_count").cum_sum().over("group_key") > 0
    days = days.with_columns(pl.when(tested).then("statistic"), pl.col("group_key").cast(pl.UInt32))
    return days.join(inputs.frame("group_names"), on="group_key")


def _chart(inputs: Inputs) -> DriftSeries:
    """Return the chart of the sampled verdicts."""
    counts = inputs.query(stored_query("drift_cells"), formulas=numbered_formulas(inputs))
    cells = {column.name: column.to_numpy() for column in counts}
    number, weight = cells.pop("formula"), summable(cells.pop("draw_weight"))
    dispersion = inputs.query(_DISPERSIONS).to_series().to_numpy()
    stream_group = np.arange(len(dispersion)).repeat(_STREAMS_PER_GROUP)
    settings = msgspec.structs.asdict(inputs.config.drift)
    return chart_drift(
        Outcomes(stream_group, _BAND_SCORE, **cells, dispersion=dispersion),
        DriftPolicy(**{name: settings[name] for name in DriftPolicy.__dataclass_fields__}),
        Formulas(number, weight, summable(weight * weight)) if number.any() else None,
    )
