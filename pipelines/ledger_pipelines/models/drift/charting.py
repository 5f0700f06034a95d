"""Runs the drift chart on the sampled verdicts, going on from the groups' summaries."""

import msgspec
import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Ints, summable
from ledger_calibration.drift import (
    DriftPolicy,
    DriftSeries,
    Formulas,
    Outcomes,
    chart_drift,
)
from ledger_pipelines.models.cells import order_by
from ledger_pipelines.models.drift.drift_formulas import formula_numbers
from ledger_pipelines.models.drift.sampled_verdicts import chart_dispersion
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.verdicts.decision_verdicts import VERIFIER

# The middle of each score band. They are 0.4 wide on the logit, from a score of 0.08 to one of
# 0.9993, so that the odds of an error can differ by no more than half within a band.
_BAND_SCORE = 1 / (1 + np.exp(-0.4 * (np.arange(24) - 5.5)))
#: A group has a stream for each verifier's verdicts with a version, and one for those without.
_STREAMS = 2 * len(VERIFIER.categories)


def _cells(inputs: Inputs) -> pl.DataFrame:
    """Return what the chart needs of each sampled verdict that no checkpoint covers."""
    odds = pl.col("score") / (1.0000001 - pl.col("score"))
    return inputs.frame("sampled_verdicts").select(
        *("group", "day", "lag_days", "wrong", "draw_weight"),
        stream=(pl.col("verifier").to_physical() * 2 + pl.col("versioned")).cast(pl.UInt8),
        band=((odds.clip(0.1, 1000).log() / 0.4).floor() + 6).cast(pl.Int8),
        formula=formula_numbers(inputs),
    )


def chart(inputs: Inputs) -> DriftSeries:
    """Return the chart of these cells. With `stop_on`, it ends on that day with a checkpoint."""
    cells = _with_stream_numbers(_cells(inputs))
    bridging = (cells["formula"] > 0).any()
    keys = [*cells.select("stream", "day", "lag_days", "band", "wrong", "formula")]
    if bridging:
        keys.append(cells["draw_weight"].unique().sort().search_sorted(cells["draw_weight"]))
    # Rows that tie in all of these are alike, so the order of arrival in the ledger cannot matter.
    order = order_by(*keys)

    def column(name: str) -> Ints:
        """Return a column of the cells in that order, in its own narrow type."""
        return cells[name].to_physical().to_numpy().take(order)

    names = inputs.frame("group_names")
    outcomes = Outcomes(
        np.arange(names.height).repeat(_STREAMS),
        _BAND_SCORE,
        stream=column("stream"),
        decided_on=column("day"),
        lag_days=column("lag_days"),
        band=column("band"),
        count=np.ones(cells.height, dtype=np.uint8),
        errors=column("wrong").view(np.uint8),
        dispersion=inputs.numbered(chart_dispersion(inputs), "dispersion")
        .to_series()
        .fill_null(1)
        .to_numpy(),
    )
    formulas = None
    if bridging:
        weight = summable(cells["draw_weight"].to_numpy().take(order))
        formulas = Formulas(column("formula"), weight, summable(weight * weight))
    settings = msgspec.structs.asdict(inputs.config.drift)
    policy = DriftPolicy(**{name: settings[name] for name in DriftPolicy.__dataclass_fields__})
    return chart_drift(outcomes, policy, formulas)


def _with_stream_numbers(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the rows with any `stream` numbered across all groups, not within its own."""
    if "stream" not in rows.columns:
        return rows
    return rows.with_columns(stream=(pl.col("group") * _STREAMS + pl.col("stream")).cast(pl.Int32))
