"""What the drift chart takes: counts of outcomes, and how they were scored and drawn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ledger_calibration.arrays.segments import Floats, Ints

#: Arrays of one length, by name.
Columns = dict[str, NDArray[Any]]

#: A day that never comes. Two of them still add up within 32 bits.
NEVER = 2**29

# Where each lag band begins, in days. The later ones serve slow tasks.
LAG_BAND_EDGES = (0, 1, 2, 4, 7, 14, 28, 56, 112)
N_LAG_BANDS = len(LAG_BAND_EDGES)
_BAND_OF_LAG = (
    np.searchsorted(LAG_BAND_EDGES, np.arange(LAG_BAND_EDGES[-1] + 1), "right") - 1
).astype(np.int8)


@dataclass(frozen=True)
class Outcomes:
    """Counts of outcomes, one element per cell, sorted by stream and then by decision day.

    A stream is one verifier's verdicts on one group. Each is only ever compared with its own
    past, so a stricter judge is not mistaken for a worse agent. Equal cells need not be merged,
    and the arrays of cells may have narrower types than those named here.
    """

    stream_group: Ints  # the group of each stream; it never falls
    band_score: Floats  # the score in the middle of each score band
    stream: Ints
    decided_on: Ints  # days since 1970, or since any origin as near
    lag_days: Ints
    band: Ints
    count: Floats
    errors: Floats
    #: For each group, how many of its outcomes count as one because they share items.
    dispersion: Floats | None = None

    @property
    def n_groups(self) -> int:
        """Return how many groups the streams belong to."""
        return int(self.stream_group.max(initial=-1)) + 1


@dataclass(frozen=True)
class Formulas:
    """For each cell of an `Outcomes`, how it was scored and drawn."""

    number: Ints  # from 0; cells of a stream share one where their scores mean the same
    weight: Floats  # 1 / the chance of review; 0 outside the drawn sample
    square_weight: Floats


def lag_bands(lag_days: Ints) -> Ints:
    """Return the lag band of each lag, in eight bits."""
    bands: Ints = _BAND_OF_LAG.take(lag_days, mode="clip")  # type: ignore[assignment]
    return bands


def select(table: Columns, rows: Ints | slice) -> Columns:
    """Return the given rows of each column."""
    return {name: values[rows] for name, values in table.items()}


def totals(index: Ints, values: Floats, size: int) -> Floats:
    """Return the sum of the values at each index from 0 to `size` - 1."""
    return np.bincount(index, values, size).astype(np.float64, copy=False)


def narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """Return the same values in a narrow type, if one holds them exactly.

    The chart reads cells out of order, so its speed depends on how many fit in the cache.
    """
    narrow = values.astype(np.min_scalar_type(int(values.max(initial=0))), copy=False)
    return narrow if np.array_equal(narrow, values) else values


def distinct(values: Ints) -> Ints:
    """Return the distinct values in order, quickly where equal ones mostly stand together."""
    differs = np.ones(len(values), dtype=np.bool_)
    np.not_equal(values[1:], values[:-1], out=differs[1:])
    values = np.sort(values[differs])
    return values.compress(np.diff(values, prepend=values[:1] - 1) != 0)
