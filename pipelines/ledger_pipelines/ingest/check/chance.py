"""Tells whether two files share more rows than two samples of the same work would.

A file is given as the hashes of its rows, in order. Each test errs about once in a million.
"""

import math

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.uint64]

_BITS = 20
_BASE = 0x9E3779B97F4A7C15


def beyond_chance(first: Rows, second: Rows) -> bool:
    """Say whether one file repeats rows of the other."""
    return _share_rare_rows(first, second) or _share_a_run(first, second)


def _share_rare_rows(first: Rows, second: Rows) -> bool:
    """Say whether the rows that occur just twice are too often one in each file, in any order."""
    values, counts = np.unique(np.append(first, second), return_counts=True)
    pairs, ordered = values[counts == 2], np.sort(first)
    split = int((ordered.searchsorted(pairs, "right") - ordered.searchsorted(pairs) == 1).sum())
    if not split:
        return False
    share, total = split / len(pairs), len(first) + len(second)
    expected = 2 * len(first) * len(second) / (total * (total - 1))
    if share <= expected:
        return False
    # Chernoff's bound on a binomial tail.
    bits = split * math.log2(share / expected)
    if share < 1:
        bits += (len(pairs) - split) * math.log2((1 - share) / (1 - expected))
    return bool(bits > _BITS)


def _share_a_run(first: Rows, second: Rows) -> bool:
    """Say whether both have a run of rows that is too unlikely to occur twice.

    Each row is as likely as it is after the row before it, so sorted files share no such run.
    """
    rows, needed = np.append(first, second), _BITS + math.log2(len(first) * len(second))
    # A step adds at most log2(len(rows)) bits, and most files share no run of the least length.
    shortest = rows
    for step in range(1, int(needed / math.log2(len(rows))) + 1):
        shortest = shortest[:-1] * np.uint64(_BASE) + rows[step:]
    if np.diff(np.sort(shortest)).all():
        return False

    def frequency(values: Rows) -> NDArray[np.intp]:
        _, value, counts = np.unique(values, return_inverse=True, return_counts=True)
        return counts[value]

    def powers(base: int) -> Rows:
        return np.full(len(rows), base, np.uint64).cumprod(dtype=np.uint64)

    steps = rows[:-1] * np.uint64(_BASE) + rows[1:]
    bits = np.append(0, np.cumsum(np.log2(frequency(rows[:-1]) / frequency(steps))))
    # From each row, the shortest run that is unlikely enough, as a rolling hash.
    ends = bits.searchsorted(bits + needed)
    sums = np.append(np.uint64(0), np.cumsum(rows * powers(_BASE)))
    runs = (sums[np.minimum(ends + 1, len(rows))] - sums[:-1]) * powers(pow(_BASE, -1, 2**64))
    in_second = (np.arange(len(rows)) >= len(first)) & (ends < len(rows))
    return bool(np.isin(runs[in_second], runs[ends < len(first)]).any())
