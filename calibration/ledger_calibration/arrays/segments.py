"""Ragged arrays: every group's values end to end in one flat array.

`starts` has one entry more than there are groups, and group g owns `starts[g]:starts[g + 1]`.
A group may be empty.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def starts_of(group: Ints, n_groups: int) -> Ints:
    """Return where each group begins in a sorted array of group numbers, and then the end."""
    return np.searchsorted(group, np.arange(n_groups + 1)).astype(np.int64)


def spread(per_group: Floats, starts: Ints) -> Floats:
    """Return each group's value once for each of its elements."""
    return np.repeat(per_group, np.diff(starts))


def group_numbers(starts: Ints) -> Ints:
    """Return the group of each element."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def reduce_groups(operation: np.ufunc, values: Floats, starts: Ints, empty: float) -> Floats:
    """Return each group's values reduced along the last axis, or `empty` if it has none."""
    result = np.full((*values.shape[:-1], len(starts) - 1), empty, np.float64)
    # reduceat reads an empty segment as its next element, so it only sees the others.
    filled = starts[1:] > starts[:-1]
    if filled.any():
        result[..., filled] = operation.reduceat(values, starts[:-1][filled], axis=-1)
    return result


def sum_groups(values: Floats, starts: Ints) -> Floats:
    """Return each group's sum along the last axis."""
    return reduce_groups(np.add, values, starts, 0.0)


def running_sums(values: Floats, starts: Ints) -> Floats:
    """Return cumulative sums that begin again in each group."""
    total = np.cumsum(values)
    before = np.zeros(len(starts) - 1)
    later = starts[:-1] > 0
    before[later] = total[starts[:-1][later] - 1]
    total -= spread(before, starts)
    return total


def run_starts(key: Floats | Ints, starts: Ints) -> Ints:
    """Return where each run of equal keys begins. No run crosses into another group."""
    begins = np.ones(len(key) + 1, dtype=np.bool_)
    np.not_equal(key[1:], key[:-1], out=begins[1:-1])
    begins[starts] = True
    return np.flatnonzero(begins[:-1])


def ratio(numerator: Floats, denominator: Floats, empty: float = np.nan) -> Floats:
    """Return the quotients, with `empty` wherever the denominator is not above 0."""
    result = np.full(np.broadcast(numerator, denominator).shape, empty, np.float64)
    np.divide(numerator, denominator, out=result, where=denominator > 0)
    return result


def summable(values: Floats) -> Floats:
    """Return the nearest multiples of 2^-24, whose sum is the same in any order."""
    return np.rint(values * 2.0**24) / 2.0**24
