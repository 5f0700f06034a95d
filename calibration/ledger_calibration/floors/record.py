"""One group's record: its decisions by score, day and verdict, cut into rungs.

The **ladder** is 40 falling cuts of the score. **Rung** k is all work at or above cut k, and
**band** k is the work that it adds to the rung before it. A **step** is a set of decisions whose
verdicts are weighed together: a day, ten rows of the review queue, or all undated rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ledger_calibration.arrays.segments import Bools, Floats, Ints, summable
from ledger_calibration.evidence.coverage import stretches
from ledger_calibration.evidence.tallies import FAILED

RUNGS = 40
_BANDS, _STATES = RUNGS + 1, 6
#: A drawn decision is RIGHT, WRONG or PENDING. An undrawn one is REPORTED if it is known to be
#: wrong, and else UNDRAWN. One that is NOT_YET due or mature only shows where the traffic lies.
UNDRAWN, RIGHT, WRONG, PENDING, REPORTED, NOT_YET = range(_STATES)

#: The first days that hold this many decisions fix the ladder, and the latest are the recent work.
_LADDER_DECISIONS, _RECENT_DECISIONS = 500, 200
#: An unlogged chance of review is estimated afresh for each period of this many days.
_PERIOD_DAYS = 14
_QUEUE_STEPS = 2**24
#: More blanks than this at the end of a draw, in one band, are rows that people have not reached.
_STRAY_BLANKS = 2
#: A step of the queue is dated a week before its draw, and a skipped row is overdue a week after.
_SKIPPED_DAYS = 14


@dataclass(frozen=True)
class Record:
    """Arrays with an entry for each decision, in the order of their days."""

    score: Floats
    #: Days since 1970, or 0 if undated.
    day: Ints
    #: The day on which its step is weighed, and its step of the review queue, or 0 outside it.
    step_day: Ints
    queue_step: Ints
    #: Its chance of being drawn for review; NaN if it was drawn at random at an unlogged rate.
    chance: Floats
    state: Ints
    #: What a judge, that is a machine that may be mistaken, said of it.
    judged: Ints
    #: For a decision with a verdict: the pairs that it forms with such decisions about the same
    #: item at higher scores, times the correlation within an item.
    pairs: Floats

    def after(self, day: int) -> "Record":
        """Return the decisions of later days."""
        first = self.day.searchsorted(day, "right")
        return Record(*(values[first:] for values in vars(self).values()))


def is_graded(state: Ints) -> Bools:
    """Return which states are verdicts that a certificate counts."""
    graded: Bools = (state == RIGHT) | (state == WRONG)
    return graded


def latest_days(daily: Floats | Ints, enough: float) -> Bools:
    """Return the latest whole days that hold `enough` of a daily count."""
    within: Bools = daily[::-1].cumsum()[::-1] - daily < enough
    return within


class Ladder:
    """A record in bands. Arrays by band or rung have 40 entries, from the highest scores down.

    Every alarm cuts a new ladder, so whatever only the last one needs is worked out on first use.
    """

    def __init__(self, record: Record, lowest: float = 0.0) -> None:
        """Cut a record that is not empty. No cut lies under the score `lowest`."""
        self.record, self.lowest, size = record, lowest, len(record.day)
        bounds = np.concatenate([[True], record.day[1:] != record.day[:-1], [True]]).nonzero()[0]
        #: The distinct days, the decisions of each, and each decision's place among the days.
        self.days, self.daily = record.day[bounds[:-1]], bounds[1:] - bounds[:-1]
        self.day = np.arange(len(self.days)).repeat(self.daily)
        first = bounds[bounds.searchsorted(min(_LADDER_DECISIONS, size))]
        places = first * np.arange(RUNGS - 1, -1, -1) // RUNGS
        self.cuts = np.maximum(np.sort(record.score[:first])[places], lowest)
        under = (record.score < self.cuts[:, None]).view(np.uint8)  # Quicker than a binary search.
        #: Band 40 lies under the ladder, and is in no rung.
        self.band = under.sum(axis=0, dtype=np.uint8).astype(np.int64)
        tally = np.bincount(self.band * _STATES + record.state, minlength=_BANDS * _STATES)
        #: The decisions by state and band.
        self.tally = tally.reshape(_BANDS, _STATES)[:RUNGS].T
        #: Each rung's share of the record's decisions, and its number of verdicts.
        self.shares: Floats = self.tally.sum(axis=0).cumsum() / size
        self.labels = (self.tally[RIGHT] + self.tally[WRONG]).cumsum(dtype=np.float64)
        #: How many of each rung's verdicts count as one, because they share items.
        self.dispersion: Floats = np.ones(RUNGS)
        if record.pairs.any():
            pairs = np.bincount(self.band, record.pairs, _BANDS)[:RUNGS].cumsum()
            self.dispersion += 2 * pairs.round(6) / np.maximum(self.labels, 1)

        self.in_queue = np.zeros(len(self.days), dtype=np.bool_)
        self.step, self._step_day, self.has_queue = self.day, self.days, record.queue_step.any()
        if self.has_queue:
            keys, self.step = np.unique(
                record.step_day * _QUEUE_STEPS + record.queue_step, return_inverse=True
            )
            self.in_queue, self._step_day = keys % _QUEUE_STEPS > 0, keys // _QUEUE_STEPS
        self._step_cell = self.step * _BANDS + self.band
        self.drawn = (record.state >= RIGHT) & (record.state <= PENDING)
        self.chance = self._estimated_chance() if np.isnan(record.chance).any() else record.chance

        least = np.ones(len(self.in_queue) * _BANDS)
        uneven = ((self.chance < 1) & (record.state != NOT_YET)).nonzero()[0]
        np.minimum.at(least, self._step_cell[uneven], self.chance[uneven])
        #: The least chance of review in each step, by band and by rung; 1 with no decision.
        self._least_in_band = least.reshape(-1, _BANDS)[:, :RUNGS]
        self.least_chance = np.minimum.accumulate(self._least_in_band, axis=1)

    def by_day(self, values: Floats | Bools | None = None) -> Floats:
        """Return the sums of a value for each decision, or else the decisions, by day and band."""
        return _sums(self.day * _BANDS + self.band, len(self.days), values)

    def by_step(self, values: Floats | Bools) -> Floats:
        """Return the sums of a value for each decision, by step and band."""
        return _sums(self._step_cell, len(self.in_queue), values)

    @cached_property
    def decisions(self) -> Floats:
        """Return the decisions by day and band."""
        return self.by_day()

    @cached_property
    def recent_days(self) -> Bools:
        """Return which days hold the recent work."""
        return latest_days(self.daily, _RECENT_DECISIONS)

    @cached_property
    def recent_shares(self) -> Floats:
        """Return each rung's share of the recent work."""
        recent = self.recent_days
        shares: Floats = self.decisions[recent].sum(axis=0).cumsum() / self.daily[recent].sum()
        return shares

    @cached_property
    def planned(self) -> Bools:
        """Return the steps whose draw favours high scores, as the queue and a daily budget do."""
        part, parts = 2 * self.step + (self.band >= RUNGS // 5), 2 * len(self.in_queue)
        total = np.bincount(part, summable(self.chance), parts)
        top, rest = (total / np.maximum(np.bincount(part, None, parts), 1)).reshape(-1, 2).T
        planned: Bools = self.in_queue | ((top > 1.5 * rest) & (rest > 0))
        return planned

    def daily_states(self, rung: int) -> Floats:
        """Return a rung's decisions by state and day, with the drawn ones as an even sample.

        No band is thinned to match a lower one, or a backlog under the floor would hide the zone.
        """
        rows, days = (self.band <= rung).nonzero()[0], len(self.days)
        least = self.least_chance[self.step[rows], self.band[rows]]
        weight = summable(np.where(self.drawn[rows], even_weights(least, self.chance[rows]), 1))
        cell = self.day[rows] * _STATES + self._state_once_overdue[rows]
        return np.bincount(cell, weight, _STATES * days).reshape(days, -1).T.astype(np.float64)

    @cached_property
    def verdicts(self) -> Floats:
        """Return the errors and the verdicts by day and band, as even samples of each band."""
        weight = summable(even_weights(self._of_decisions(self._least_in_band), self.chance))
        state = self._state_once_overdue
        return np.array([self.by_day(weight * each) for each in (state == WRONG, is_graded(state))])

    @cached_property
    def verdicts_from_each_day(self) -> Floats:
        """Return the errors and the verdicts of each rung, from each day to the last."""
        return self.verdicts[:, ::-1].cumsum(axis=1).cumsum(axis=2)

    @property
    def last_settled_step(self) -> int:
        """Return the last step in which no dated verdict is still awaited."""
        waiting = np.bincount(self.step, self.record.state == PENDING) > 0
        return int(np.flatnonzero(~waiting | self.in_queue).max(initial=0))

    @cached_property
    def skipped(self) -> Bools:
        """Return which decisions are blank rows of the queue that people passed over."""
        return self._blank_in(self._worked) if self.has_queue else np.zeros_like(self.drawn)

    @property
    def gaps(self) -> Bools:
        """Return the queue's blank rows that are skipped, or will be once later ones are filled."""
        return self._blank_in(self._nearly_filled) if self.has_queue else self.skipped

    @property
    def queue_depth(self) -> Floats:
        """Return how many rows of the queue people have worked through, for each rung."""
        rows = np.bincount(self.step) * self.in_queue
        depth: Floats = rows.astype(np.float64) @ self.queue_reached
        return depth

    @cached_property
    def queue_reached(self) -> Bools:
        """Return by step and rung whether people have come that far. Outside the queue they have.

        A rung ends at the first blank row in any of its bands that was not skipped.
        """
        reached = np.ones((len(self.in_queue), RUNGS), dtype=np.bool_)
        if self.has_queue:
            waits = ((self._blanks > 0) & ~self._worked)[self.in_queue]
            ended = np.logical_or.accumulate(np.logical_or.accumulate(waits), axis=1)
            reached[self.in_queue] = ~ended
        return reached

    @property
    def _state_once_overdue(self) -> Ints:
        """Return the states, with the skipped rows that people have had a week to fill as wrong."""
        if not self.has_queue:
            return self.record.state
        overdue = self.skipped & (self.record.step_day <= self.days[-1] - _SKIPPED_DAYS)
        return np.where(overdue, WRONG, self.record.state)

    @cached_property
    def _worked(self) -> Bools:
        """Return by step and band where people have gone on past any blank in the queue."""
        worked = self._nearly_filled.copy()
        worked[self.in_queue] &= _before_lead((self._lead * worked)[self.in_queue])
        return worked

    @cached_property
    def _nearly_filled(self) -> Bools:
        """Return the queue's steps by band, but for each draw's end that nobody has reached."""
        filled = np.zeros((len(self.in_queue), RUNGS), dtype=np.bool_)
        for day in np.unique(self._step_day[self.in_queue]):
            draw = self.in_queue & (self._step_day == day)
            before = _before_lead(self._lead[draw])
            filled[draw] = before | ((self._blanks[draw] * ~before).sum(axis=0) <= _STRAY_BLANKS)
        return filled

    @cached_property
    def _blanks(self) -> Floats:
        """Return the pending decisions by step and band."""
        return self.by_step(self.record.state == PENDING)

    @cached_property
    def _lead(self) -> Floats:
        """Return the verdicts less the blanks, by step and band."""
        return self.by_step(is_graded(self.record.state)) - self._blanks

    def _blank_in(self, cells: Bools) -> Bools:
        """Return the pending decisions in these steps and bands."""
        blank: Bools = (self.record.state == PENDING) & (self.band < RUNGS)
        blank &= self._of_decisions(cells)
        return blank

    def _of_decisions(self, cells: NDArray[Any]) -> NDArray[Any]:
        """Return the value of each decision's step and band."""
        values: NDArray[Any] = cells.take(self.step * RUNGS + np.minimum(self.band, RUNGS - 1))
        return values

    def _estimated_chance(self) -> Floats:
        """Return the chances, with each unlogged one taken from the share that was drawn.

        That share is of one period and one stretch of evenly reviewed bands. A judge's failures
        have a share of their own if people clearly check them at another rate.
        """
        record, unlogged = self.record, np.isnan(self.record.chance)
        counted = unlogged & (record.state != NOT_YET)
        drawn, failed = counted & self.drawn, record.judged == FAILED

        def stretch_of(position: Ints, among: Bools, width: int) -> Ints:
            sums = (np.bincount(position, each & among, width)[None] for each in (counted, drawn))
            found: Ints = stretches(*sums)[0].take(position)  # type: ignore[arg-type]
            return found

        period = np.unique(self.days // _PERIOD_DAYS, return_inverse=True)[1].repeat(self.daily)
        stratum = 1 + period * _BANDS + stretch_of(self.band, ~failed, _BANDS)
        if failed.any():
            stratum *= stretch_of(failed.astype(np.int64), counted, 2) == 0
        share = np.bincount(stratum, drawn) / np.maximum(np.bincount(stratum, counted), 1)
        return np.where(unlogged, share.take(stratum), record.chance)


def even_weights(least: Floats, chance: Floats) -> Floats:
    """Return the weights that make decisions drawn at `chance` an even sample at the `least`."""
    return np.minimum(least / np.maximum(chance, 1e-12), 1)


def _sums(cell: Ints, periods: int, values: Floats | Bools | None) -> Floats:
    """Return the sums of the values in each cell, with a row for each period."""
    sums = np.bincount(cell, values, periods * _BANDS).astype(np.float64, copy=False)
    return sums.reshape(periods, _BANDS)[:, :RUNGS]


def _before_lead(lead: Floats) -> Bools:
    """Return the steps before that in which a band's verdicts lead its blanks most."""
    lead = lead.cumsum(axis=0)
    end = np.where(lead.max(axis=0) > 0, lead.argmax(axis=0), 0)
    before: Bools = np.arange(len(lead))[:, None] < end
    return before
