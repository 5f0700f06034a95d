"""`reliability_curves` as the arrays that the core reads."""

import numpy as np
import polars as pl

from ledger_calibration.arrays.curves import Curves
from ledger_pipelines.models.inputs import GROUP, Inputs

_SUMS = ("count", "weight_sum", "weighted_correct", "weight_sq_sum")
_SAMPLES = {
    "window": ("graded_count", *_SUMS[1:]),
    "train": tuple(f"train_{name}" for name in _SUMS),
    "holdout": tuple(f"holdout_{name}" for name in _SUMS),
}


def read_curves(inputs: Inputs, groups: pl.DataFrame, *samples: str) -> list[Curves]:
    """Return the curves of each sample (`window`, `train` or `holdout`), on the same levels.

    They are numbered as `groups`, which must hold every group, in key order.
    """
    return as_curves(inputs.frame("reliability_curves"), groups, *samples)


def as_curves(levels: pl.DataFrame, groups: pl.DataFrame, *samples: str) -> list[Curves]:
    """Return each sample's curves from a table with the columns and key of `reliability_curves`."""
    sizes = groups.join(levels.group_by(GROUP).len(), on=GROUP, how="left", maintain_order="left")
    starts = np.append(0, sizes["len"].fill_null(0).cast(pl.Int64).cum_sum())
    columns = [name for sample in samples for name in _SAMPLES[sample]]
    levels = levels.select(pl.col("score", *columns).cast(pl.Float64))
    score = levels["score"].to_numpy()
    return [
        Curves(starts, score, *(levels[name].to_numpy() for name in _SAMPLES[sample]))
        for sample in samples
    ]
