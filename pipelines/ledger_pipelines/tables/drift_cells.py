"""Reads `drift_counts` as the arrays that the drift chart takes."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from ledger_calibration.drift import Formulas, Outcomes
from ledger_pipelines.tables.inputs import GROUP

# The middle of each of the table's score bands.
_BAND_SCORE = 1 / (1 + np.exp(-0.4 * (np.arange(24) - 5.5)))
# Bounds the memory that unpacked cells take. Each block walks every day, so small ones are slow.
_BLOCK_CELLS = 2_200_000


def blocks(counts: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The rows in even runs of whole groups; at least one run, even if it is empty."""
    sizes = counts["cells"].list.len().cast(pl.Int64).to_numpy()
    firsts = counts.select(pl.struct(GROUP).is_first_distinct()).to_series().arg_true().to_numpy()
    total = max(sizes.sum(), 1)
    block = (np.cumsum(sizes) - sizes)[firsts] * math.ceil(total / _BLOCK_CELLS) // total
    cuts = [0, *firsts[1:][np.diff(block) > 0].tolist(), counts.height]
    for start, stop in pairwise(cuts):
        yield counts[start:stop]


def unpack(counts: pl.DataFrame, stream: pl.Expr) -> Outcomes:
    """The rows' cells. `stream` numbers the rows' streams from 0, in order."""
    rows = counts.select(
        pl.col("decided_on"),
        size=pl.col("cells").list.len(),
        group=pl.struct(GROUP).rle_id(),
        stream=stream,
    ).cast(pl.Int64)
    sizes = rows["size"].to_numpy()
    cells = counts["cells"].explode().cast(pl.Int64).to_numpy()
    count = (cells >> 26).astype(np.float64)
    return Outcomes(
        stream_group=rows.filter(pl.col("stream").is_first_distinct())["group"].to_numpy(),
        band_score=_BAND_SCORE,
        stream=np.repeat(rows["stream"].to_numpy(), sizes),
        decided_on=np.repeat(rows["decided_on"].to_numpy(), sizes),
        lag_days=(cells >> 6) & 0xFFFF,
        band=(cells & 63) >> 1,
        count=count,
        errors=count * (cells & 1),
    )


def unpack_formulas(counts: pl.DataFrame, cells: Outcomes) -> Formulas | None:
    """How the rows' `cells` were scored and drawn. None where no group has a second formula."""
    if not (counts["formula"] > 0).any():
        return None
    sizes = counts["cells"].list.len().cast(pl.Int64).to_numpy()
    number, right, wrong, square = (
        np.repeat(counts[name].to_numpy(), sizes)
        for name in ("formula", "right_weight", "wrong_weight", "square_weight")
    )
    return Formulas(number, np.where(cells.errors > 0, wrong, right), square)
