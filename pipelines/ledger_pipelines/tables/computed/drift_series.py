"""The drift chart of every group, day by day."""

from concurrent.futures import ThreadPoolExecutor

import polars as pl

from ledger_calibration.drift import DriftPolicy, watch_drift
from ledger_pipelines import engine
from ledger_pipelines.config.monitoring import Drift
from ledger_pipelines.tables.drift_cells import blocks, unpack, unpack_formulas
from ledger_pipelines.tables.drift_formulas import with_formulas
from ledger_pipelines.tables.inputs import GROUP, Inputs

RECORD = '''
description = """
The drift chart: one row per group and day on which sampled outcomes arrived, over all history
since the group's baseline date. Counts are of the reviewed sample, and are not weighted."""
inputs = ["drift_counts"]
key = ["agent_id", "task_type", "day"]
keep = "latest"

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
    policy = _policy(inputs.config.drift)
    counts = with_formulas(inputs.frame("drift_counts"), inputs.plan.lake)
    # Groups are independent, and numpy releases the interpreter's lock for half of the work.
    with ThreadPoolExecutor(engine.side_by_side(inputs.config.engine)) as pool:
        parts = pool.map(lambda block: _chart(block, policy), blocks(counts))
        return pl.concat(parts, how="vertical_relaxed")


def _chart(counts: pl.DataFrame, policy: DriftPolicy) -> pl.DataFrame:
    stream = pl.struct(*GROUP, "verifier", "versioned").rle_id()
    cells = unpack(counts, stream)
    series = watch_drift(cells, policy, unpack_formulas(counts, cells))
    names = counts.select(GROUP).unique(maintain_order=True)
    dates = ("rising_since", "change_began_on", "opened_on")
    return (
        names[series.group]
        .with_columns(
            group=series.group,
            day=series.day,
            outcome_count=series.count,
            error_count=series.errors,
            reference_count=series.reference_count,
            tested_count=series.tested_count,
            tested_error_count=series.tested_errors,
            expected_errors=series.expected_errors,
            statistic=series.statistic,
            sensitivity=series.sensitivity,
            drift_open=series.is_open,
            rising_since=series.rising_since,
            change_began_on=series.began_on,
            opened_on=series.opened_on,
        )
        .with_columns(
            pl.col("drift_open").cast(pl.Boolean),
            *(pl.when(pl.col("drift_open").cast(pl.Boolean)).then(name) for name in dates),
            pl.when(pl.col("tested_count") > 0).then("expected_errors"),
            pl.when(pl.col("tested_count").cum_sum().over("group") > 0).then("statistic"),
        )
    )


def _policy(drift: Drift) -> DriftPolicy:
    return DriftPolicy(
        odds_ratio=drift.odds_ratio,
        threshold=drift.threshold,
        min_reference_days=drift.min_reference_days,
        max_reference_days=drift.max_reference_days,
        min_reference_outcomes=drift.min_reference_outcomes,
        full_reference_outcomes=drift.full_reference_outcomes,
        min_daily_sd=drift.min_daily_sd,
    )
