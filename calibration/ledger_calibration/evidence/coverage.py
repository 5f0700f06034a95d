"""Finds the scores and the days whose decisions were reviewed at another rate than the rest."""

import numpy as np
from scipy.special import gammaincc

from ledger_calibration.arrays.segments import Bools, Floats, Ints, ratio, run_starts, spread

#: Neighbouring scores are told apart when their review rates differ by this many standard errors.
_STANDARD_ERRORS = 3.0
#: A day is thin when it has at most this share of the labels that its review rates promise,
_THIN_SHARE = 0.25
#: and a run of thin days is unwatched when chance would give so few this seldom.
_UNWATCHED_LEVEL = 1e-4
#: Reviews have stopped after this many unwatched days in a row.
STOPPED_DAYS = 7
#: A stray label must not hide that, so they have also stopped when the latest days that promise
#: this many labels have at most this share of them.
_TELLING_PROMISE, _STRAY_SHARE = 10, 0.1


def stretches(decisions: Floats, labels: Floats) -> Ints:
    """Return, for each row and band of scores, the first band of its stretch of even review.

    Each row is cut where the review rates on the two sides differ most, until none differ.

    >>> stretches(np.full((1, 4), 200.0), np.array([[200.0, 21, 19, 20]])).tolist()
    [[0, 1, 1, 1]]
    """
    bands = np.arange(decisions.shape[1] + 1)
    cut = np.zeros((len(decisions), len(bands)), dtype=np.bool_)
    cut[:, [0, -1]] = True
    size, graded = np.zeros((2, *cut.shape))
    size[:, 1:], graded[:, 1:] = decisions.cumsum(axis=1), labels.cumsum(axis=1)
    rows = np.flatnonzero((graded[:, -1] > 0) & (graded[:, -1] < size[:, -1]))
    while len(rows):
        low = np.maximum.accumulate(np.where(cut[rows], bands, 0), axis=1)
        high = np.minimum.accumulate(np.where(cut[rows], bands, bands[-1])[:, ::-1], axis=1)[
            :, ::-1
        ]
        row = rows[:, None]
        below, graded_below = size[rows] - size[row, low], graded[rows] - graded[row, low]
        whole, graded_whole = size[row, high] - size[row, low], graded[row, high] - graded[row, low]
        rate = ratio(graded_whole, whole, 0.0)
        variance = rate * (1 - rate) * ratio(below * (whole - below), whole, 0.0)
        # Half a label is allowed for, or one ungraded decision among many graded would be cut off.
        z = ratio(np.abs(graded_below - rate * below) - 0.5, np.sqrt(variance), 0.0)
        differ = z.max(axis=1) > _STANDARD_ERRORS
        rows = rows[differ]
        cut[rows, z.argmax(axis=1)[differ]] = True
    first: Ints = np.maximum.accumulate(np.where(cut, bands, 0), axis=1)[:, :-1]
    return first


def unwatched_days(
    starts: Ints, day: Ints, promised: Floats, labels: Floats
) -> tuple[Bools, Bools]:
    """Return which days went unwatched, and which of them belong to a stop that still lasts.

    Series s owns the days `starts[s]:starts[s + 1]`, in rising order, and none is empty. A series
    that never keeps its promise is held only to the share that it keeps on average.
    """
    if not len(day):
        return np.zeros(0, np.bool_), np.zeros(0, np.bool_)
    totals = [np.add.reduceat(each, starts[:-1]) for each in (labels, promised)]
    promised = promised * spread(np.minimum(ratio(totals[0], totals[1], 0.0), 1), starts)
    thin = labels <= _THIN_SHARE * promised
    first = run_starts(thin.astype(np.int64), starts)
    run = np.repeat(np.arange(len(first)), np.diff(first, append=len(day)))
    found, expected = (np.add.reduceat(each, first) for each in (labels, promised))
    unwatched = thin & (gammaincc(found + 1, expected) < _UNWATCHED_LEVEL)[run]

    last = np.repeat(starts[1:] - 1, np.diff(starts))
    long_enough = day[last] - day + 1 >= STOPPED_DAYS
    stopped = unwatched & (run == run[last]) & long_enough[first][run]
    found, expected = (
        np.cumsum(each)[last] - np.cumsum(each) + each for each in (labels, promised)
    )
    telling = long_enough & (expected.round(6) >= _TELLING_PROMISE)
    position = np.arange(len(day))
    since = np.repeat(
        np.maximum.reduceat(np.where(telling, position, -1), starts[:-1]), np.diff(starts)
    )
    stopped |= (since >= 0) & (position >= since) & (found <= _STRAY_SHARE * expected)[since] & thin
    return unwatched | stopped, stopped
