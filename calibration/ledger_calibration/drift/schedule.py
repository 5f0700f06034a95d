"""Decides on which day each outcome counts, and on which it may join a reference."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ledger_calibration.arrays.segments import Floats, Ints, ratio, run_starts
from ledger_calibration.drift.chart import DriftPolicy
from ledger_calibration.drift.outcomes import (
    N_LAG_BANDS,
    NEVER,
    Columns,
    Formulas,
    Outcomes,
    lag_bands,
    narrowed,
    select,
    totals,
)

# Outcomes are held back once their lag explains this share of the variance of the verdict.
_TELLING_LAG_SHARE = 0.5
# They then wait until these shares of a day's errors and successes are in.
_ERRORS_AWAITED = 0.5
_SUCCESSES_AWAITED = 0.95

# How many streams, formulas and days one key tells apart. The days span the years 1 to 9999.
_KEY_SHAPE = (2**23, 2**17, 2**22)
_DAYS_BEFORE_ORIGIN = 2**20


class Schedule:
    """The timing of all cells, worked out once for each stream, formula and decision day.

    Each such day is a row. Rows are sorted by those three, and the rows of one stream and formula
    share a reference.
    """

    def __init__(self, outcomes: Outcomes, formulas: Formulas | None, policy: DriftPolicy) -> None:
        """Time the outcomes."""
        first = _runs(outcomes, formulas)
        self._run_lengths = np.diff(first, append=len(outcomes.stream))
        number = formulas.number[first] if formulas else np.zeros_like(first)
        keys, self._run_rows = np.unique(
            _key(outcomes.stream[first], number, outcomes.decided_on[first]), return_inverse=True
        )
        stream, formula, day = np.unravel_index(keys, _KEY_SHAPE)
        decided_on = day - _DAYS_BEFORE_ORIGIN
        n_streams = len(outcomes.stream_group)
        self.group = outcomes.stream_group[stream].astype(np.int64)
        _, self.reference_row, self.reference = np.unique(
            _key(stream, formula), return_index=True, return_inverse=True
        )
        self.reference_group = self.group[self.reference_row]
        #: The row of each cell.
        self.row = self.per_cell(np.arange(len(keys), dtype=np.int32))
        #: The reference of each cell.
        self.cell_reference = self.per_cell(narrowed(self.reference))

        count = totals(self.row, outcomes.count, len(keys))
        self.stream_count = totals(stream, count, n_streams)
        age, self.join_delay = _ages_and_delays(self.reference, count, policy)
        # The bridge goes by the whole stream, as if its formula had never changed.
        _, day_row, stream_day = np.unique(
            _key(stream, 0, decided_on), return_index=True, return_inverse=True
        )
        whole_age, whole_delay = _ages_and_delays(
            stream[day_row], totals(stream_day, count, len(day_row)), policy
        )
        self.grow_delay = whole_delay[stream_day]
        self.warming = age < policy.min_reference_days
        early = whole_age[stream_day] < policy.min_reference_days
        self.after_change = (age < whole_age[stream_day]) & ~early

        horizon = _horizons(outcomes, np.flatnonzero(self.per_cell(early)))
        #: The days from each cell's decisions until it counts.
        self.wait = narrowed(np.maximum(outcomes.lag_days, horizon.take(outcomes.stream)))
        self.lag_band = lag_bands(self.wait)
        #: The day on which each cell counts; NEVER while it is held back.
        self.day = (outcomes.decided_on + self.wait).astype(np.int32)
        if horizon.any():
            # The newest day of a feed may be incomplete, with a held day's successes still to come.
            newest = np.full(n_streams, -NEVER)
            np.maximum.at(newest, outcomes.stream, outcomes.decided_on + outcomes.lag_days)
            self.day[self.day >= np.where(horizon > 0, newest, NEVER).take(outcomes.stream)] = NEVER

    def per_cell(self, per_row: NDArray[Any]) -> NDArray[Any]:
        """Return the value of each cell's row."""
        return np.repeat(per_row[self._run_rows], self._run_lengths)

    def groups_of(self, cells: Ints) -> Ints:
        """Return the group of each of these cells."""
        return self.reference_group.take(self.cell_reference.take(cells))

    def by_day(self, columns: Columns, delay: Ints | None = None) -> dict[int, Columns]:
        """Return the cells' columns by the day on which they count, plus their row's `delay`.

        Each day's cells keep their order, and have their positions in a further column `cell`.
        """
        day = self.day if delay is None else self.day + self.per_cell(delay)
        first = int(day.min(initial=NEVER))
        if first >= NEVER:
            return {}
        span = int(day.max(initial=first, where=day < NEVER)) - first + 1
        # Keys of eight or sixteen bits get a radix sort.
        offset = np.minimum(day - first, span).astype(np.min_scalar_type(span))
        order = np.argsort(offset, kind="stable")
        ends = offset.searchsorted(np.arange(span + 1, dtype=offset.dtype), sorter=order)
        # Reordering a whole column is five times quicker than picking out each day when it comes.
        order = order[: ends[-1]]
        ordered = {"cell": order} | {name: values.take(order) for name, values in columns.items()}
        return {
            first + int(at): select(ordered, slice(ends[at], ends[at + 1]))
            for at in np.flatnonzero(np.diff(ends))
        }


def _key(stream: Ints, formula: Ints | int, day: Ints | int = 0) -> Ints:
    """Return one number that sorts as the stream, formula and day do."""
    shifted = np.add(day, _DAYS_BEFORE_ORIGIN, dtype=np.int64)
    return np.asarray(np.ravel_multi_index((stream, formula, shifted), _KEY_SHAPE))


def _runs(outcomes: Outcomes, formulas: Formulas | None) -> Ints:
    """Return where each run of cells with one stream, decision day and formula begins."""
    begins = np.zeros(len(outcomes.stream), dtype=np.bool_)
    begins[:1] = True
    for values in (outcomes.stream, outcomes.decided_on, *([formulas.number] if formulas else [])):
        begins[1:] |= values[1:] != values[:-1]
    return np.flatnonzero(begins)


def _ages_and_delays(owner: Ints, count: Floats, policy: DriftPolicy) -> tuple[Ints, Ints]:
    """Return each decision day's age, and how long its outcomes wait to join the reference.

    The days are sorted by `owner` and date, and a day's age is the number of its owner's earlier
    days. Outcomes wait as many days as that age, which keeps the reference to the first half of
    the history. The wait is NEVER for the first days, which join at once, and for days past the
    reference's limits. Whole days join, since a cut could part a day's errors from its successes.
    """
    first = run_starts(owner, np.zeros(1, dtype=np.int64))
    first = first.repeat(np.diff(first, append=len(owner)))
    age = np.arange(len(owner)) - first
    before = np.cumsum(count) - count
    thin = before - before[first] < policy.full_reference_outcomes
    joins = (age >= policy.min_reference_days) & ((age < policy.max_reference_days) | thin)
    return age, np.where(joins, age, NEVER).astype(np.int32)


def _horizons(outcomes: Outcomes, early: Ints) -> Ints:
    """Return how many days each stream's outcomes wait before they count; for most, none.

    Where errors are reported at once and "no complaint in a week" means success, the lag gives
    the verdict away, and the error rate of a lag band can never move. Such a stream's outcomes
    count together, once their day is mostly resolved. `early` has each stream's first cells.
    """
    n_streams = len(outcomes.stream_group)
    stream, lag = outcomes.stream[early].astype(np.int64), outcomes.lag_days[early]
    count, errors = (each[early].astype(np.float64) for each in (outcomes.count, outcomes.errors))

    stratum = stream * N_LAG_BANDS + lag_bands(lag)
    n, e = (
        totals(stratum, weights, n_streams * N_LAG_BANDS).reshape(n_streams, N_LAG_BANDS)
        for weights in (count, errors)
    )
    within = ratio(e * (n - e), n, 0.0).sum(axis=1)
    overall = ratio(e.sum(axis=1) * (n - e).sum(axis=1), n.sum(axis=1), 0.0)
    telling = within < (1 - _TELLING_LAG_SHARE) * overall

    held = np.flatnonzero(telling[stream])
    held = held[np.argsort(stream[held], kind="stable")]
    ends = stream[held].searchsorted(np.flatnonzero(telling), "right")
    horizon = np.zeros(n_streams, dtype=np.int64)
    for cells in np.split(held, ends)[:-1]:
        awaited = {_ERRORS_AWAITED: errors[cells], _SUCCESSES_AWAITED: count[cells] - errors[cells]}
        horizon[stream[cells[0]]] = max(
            np.quantile(lag[cells], share, weights=weights, method="inverted_cdf")
            for share, weights in awaited.items()
        )
    return horizon
