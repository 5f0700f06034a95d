"""One group's record: its decisions counted by score, day and verdict, and cut into rungs.

The **ladder** is 40 falling cuts of the score. **Rung** k is all work at or above cut k, and
**band** k is the work that it adds to the rung before it. A **step** is a set of decisions whose
verdicts are weighed together: a day, ten rows of the review queue, or all undated rows.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ledger_calibration.arrays.segments import Bools, Floats, Ints, ratio, summable
from ledger_calibration.evidence.coverage import stretches
from ledger_calibration.evidence.tallies import FAILED

RUNGS = 40
#: A drawn decision is RIGHT, WRONG or PENDING. An undrawn one is REPORTED if it is known to be
#: wrong, and else UNDRAWN. One that is NOT_YET due or mature only shows where the traffic lies.
UNDRAWN, RIGHT, WRONG, PENDING, REPORTED, NOT_YET = range(6)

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
    """Each entry stands for `count` decisions that are alike in all of these. Days rise."""

    count: Floats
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
    #: For decisions with a verdict: the pairs that they form with such decisions about the same
    #: item at higher scores, times the correlation within an item.
    pairs: Floats

    def after(self, day: int) -> "Record":
        """Return the entries of later days."""
        first = self.day.searchsorted(day, "right")
        return Record(*(getattr(self, field.name)[first:] for field in fields(self)))


class Ladder:
    """A record in bands. Arrays by band or rung have 40 entries, from the highest scores down."""

    def __init__(self, record: Record, lowest: float = 0.0) -> None:
        """Cut a record that is not empty. No cut lies under the score `lowest`."""
        self.record, self.lowest = record, lowest
        new_day = np.diff(record.day, prepend=-1) > 0
        #: The distinct days, and each entry's place among them.
        self.days, self.day = record.day[new_day], new_day.cumsum() - 1
        self.daily = np.bincount(self.day, record.count).astype(np.float64)
        enough = np.minimum(_LADDER_DECISIONS, self.daily.sum())
        first = self.day <= self.daily.cumsum().searchsorted(enough)
        scores, reached = from_the_top(record.score[first], record.count[first])
        places = np.ceil(np.arange(1, RUNGS + 1) * reached[-1] / RUNGS - 1e-9)
        self.cuts = np.maximum(scores[reached.searchsorted(places)], lowest)
        #: Band 40 lies under the ladder, and is in no rung.
        self.band = np.searchsorted(-self.cuts, -record.score)
        self.recent_days = self.latest(self.daily, _RECENT_DECISIONS)

        self.in_queue = np.zeros(len(self.days), dtype=np.bool_)
        self.step, self._step_day = self.day, self.days
        if record.queue_step.any():
            keys, self.step = np.unique(
                record.step_day * _QUEUE_STEPS + record.queue_step, return_inverse=True
            )
            self.in_queue, self._step_day = keys % _QUEUE_STEPS > 0, keys // _QUEUE_STEPS
        self._day_cell = self.day * (RUNGS + 1) + self.band
        self._step_cell = self.step * (RUNGS + 1) + self.band
        self.drawn = (record.state >= RIGHT) & (record.state <= PENDING)
        self._daily_states = dict[int, Floats]()
        self._in_state = dict[tuple[int, ...], Floats]()
        self.chance = record.chance
        if np.isnan(record.chance).any():
            self.chance = self._estimated_chance()

    @staticmethod
    def latest(daily: Floats, enough: float) -> Bools:
        """Return the latest whole days that hold `enough` of a daily count."""
        within: Bools = daily[::-1].cumsum()[::-1] - daily < enough
        return within

    def by_day(self, values: Floats) -> Floats:
        """Return the sums of a value for each entry, by day and band."""
        return self._sums(self._day_cell, len(self.days), values)

    def by_step(self, values: Floats) -> Floats:
        """Return the sums of a value for each entry, by step and band."""
        return self._sums(self._step_cell, len(self.in_queue), values)

    def in_state(self, *states: int) -> Floats:
        """Return each entry's count if it is in one of these states, and else 0."""
        if states not in self._in_state:
            wanted = np.zeros(NOT_YET + 1)
            wanted[[*states]] = 1
            self._in_state[states] = self.record.count * wanted.take(self.record.state)
        return self._in_state[states]

    @cached_property
    def decisions(self) -> Floats:
        """Return the decisions by day and band."""
        return self.by_day(self.record.count)

    @cached_property
    def shares(self) -> Floats:
        """Return each rung's share of the record's decisions."""
        shares: Floats = self.decisions.sum(axis=0).cumsum() / self.daily.sum()
        return shares

    @cached_property
    def recent_shares(self) -> Floats:
        """Return each rung's share of the recent work."""
        recent = self.recent_days
        shares: Floats = self.decisions[recent].sum(axis=0).cumsum() / self.daily[recent].sum()
        return shares

    @cached_property
    def verdicts_from_each_day(self) -> Floats:
        """Return the errors and the verdicts of each rung, from each day to the last."""
        return np.array(self.verdicts)[:, ::-1].cumsum(axis=1).cumsum(axis=2)

    @cached_property
    def least_chance(self) -> Floats:
        """Return the least chance of review by step and band, or 1 where there is no decision."""
        least = np.ones(len(self.in_queue) * (RUNGS + 1))
        uneven = np.flatnonzero((self.chance < 1) & (self.record.state != NOT_YET))
        np.minimum.at(least, self._step_cell[uneven], self.chance[uneven])
        return least.reshape(-1, RUNGS + 1)[:, :RUNGS]

    @cached_property
    def planned(self) -> Bools:
        """Return the steps whose draw favours high scores, as the queue and a daily budget do."""
        if self.chance.min() == self.chance.max():
            return self.in_queue
        count, high = self.record.count, self.band < RUNGS // 5
        sums = [
            np.bincount(self.step, count * part * each).astype(np.float64)
            for part in (high, ~high)
            for each in (self.chance, 1)
        ]
        top, rest = ratio(sums[0], sums[1]), ratio(sums[2], sums[3])
        planned: Bools = self.in_queue | ((top > 1.5 * rest) & (rest > 0))
        return planned

    def weights(self, least: Floats) -> Floats:
        """Return the weights that make the drawn entries an even sample at the chance `least`."""
        return np.minimum(least / np.maximum(self.chance, 1e-12), 1)

    def daily_states(self, rung: int) -> Floats:
        """Return a rung's decisions by state and day, with the drawn ones as an even sample.

        No band is thinned to match a lower one, or a backlog under the floor would hide the zone.
        """
        if rung not in self._daily_states:
            even = self.weights(self._of_entries(np.minimum.accumulate(self.least_chance, axis=1)))
            counts = (
                summable(np.where(self.drawn, even, 1)) * self.record.count * (self.band <= rung)
            )
            days = len(self.days)
            state = np.where(self._overdue, WRONG, self.record.state)
            sums = np.bincount(state * np.int64(days) + self.day, counts, (NOT_YET + 1) * days)
            self._daily_states[rung] = sums.reshape(-1, days).astype(np.float64)
        return self._daily_states[rung]

    @cached_property
    def last_settled_step(self) -> int:
        """Return the last step in which no dated verdict is still awaited."""
        waiting = np.bincount(self.step, self.in_state(PENDING)) > 0
        return int(np.flatnonzero(~waiting | self.in_queue).max(initial=0))

    @cached_property
    def verdicts(self) -> tuple[Floats, Floats]:
        """Return the errors and the verdicts by day and band, as even samples of each band."""
        weight = self.weights(self._of_entries(self.least_chance))
        overdue = self.record.count * self._overdue
        wrong, graded = self.in_state(WRONG) + overdue, self.in_state(RIGHT, WRONG) + overdue
        return self.by_day(weight * wrong), self.by_day(weight * graded)

    @cached_property
    def labels(self) -> Floats:
        """Return the number of verdicts in each rung."""
        graded = self.in_state(RIGHT, WRONG)
        return np.bincount(self.band, graded, RUNGS + 1)[:RUNGS].cumsum().astype(np.float64)

    @cached_property
    def skipped(self) -> Bools:
        """Return which entries are blank rows of the queue that people passed over."""
        return self._blank_in(self._worked)

    @cached_property
    def gaps(self) -> Bools:
        """Return the queue's blank rows that are skipped, or will be once later ones are filled."""
        return self._blank_in(self._nearly_filled)

    @cached_property
    def queue_depth(self) -> Floats:
        """Return how many rows of the queue people have worked through, for each rung."""
        rows = np.bincount(self.step, self.record.count).astype(np.float64) * self.in_queue
        depth: Floats = rows @ self.queue_reached
        return depth

    @cached_property
    def dispersion(self) -> Floats:
        """Return how many of each rung's verdicts count as one, because they share items."""
        pairs = np.bincount(self.band, self.record.pairs, RUNGS + 1)[:RUNGS].cumsum()
        dispersion: Floats = 1 + 2 * pairs.round(6) / np.maximum(self.labels, 1)
        return dispersion

    @cached_property
    def queue_reached(self) -> Bools:
        """Return by step and rung whether people have come that far. Outside the queue they have.

        A rung ends at the first blank row in any of its bands that was not skipped.
        """
        reached = np.ones((len(self.in_queue), RUNGS), dtype=np.bool_)
        if self.in_queue.any():
            waits = ((self.by_step(self.in_state(PENDING)) > 0) & ~self._worked)[self.in_queue]
            ended = np.logical_or.accumulate(np.logical_or.accumulate(waits), axis=1)
            reached[self.in_queue] = ~ended
        return reached

    @cached_property
    def _overdue(self) -> Bools:
        """Return the skipped rows that people have had a week to fill."""
        overdue: Bools = self.skipped & (self.record.step_day <= self.days[-1] - _SKIPPED_DAYS)
        return overdue

    @cached_property
    def _worked(self) -> Bools:
        """Return by step and band where people have gone on past any blank in the queue."""
        worked = self._nearly_filled.copy()
        if self.in_queue.any():
            worked[self.in_queue] &= _before_lead((self._net * worked)[self.in_queue])
        return worked

    @cached_property
    def _nearly_filled(self) -> Bools:
        """Return the queue's steps by band, but for each draw's end that nobody has reached."""
        filled = np.zeros((len(self.in_queue), RUNGS), dtype=np.bool_)
        if self.in_queue.any():
            blanks = self.by_step(self.in_state(PENDING))
            for day in np.unique(self._step_day[self.in_queue]):
                draw = self.in_queue & (self._step_day == day)
                before = _before_lead(self._net[draw])
                filled[draw] = before | ((blanks[draw] * ~before).sum(axis=0) <= _STRAY_BLANKS)
        return filled

    @cached_property
    def _net(self) -> Floats:
        """Return the verdicts less the blanks, by step and band."""
        return self.by_step(self.in_state(RIGHT, WRONG) - self.in_state(PENDING))

    def _blank_in(self, cells: Bools) -> Bools:
        """Return the pending entries in these steps and bands."""
        blank: Bools = (self.record.state == PENDING) & (self.band < RUNGS)
        return blank & self._of_entries(cells) if cells.any() else np.zeros_like(blank)

    def _of_entries(self, cells: NDArray[Any]) -> NDArray[Any]:
        """Return the value of each entry's step and band."""
        values: NDArray[Any] = cells[self.step, self.band.clip(max=RUNGS - 1)]
        return values

    def _sums(self, cell: Ints, periods: int, values: Floats) -> Floats:
        sums = np.bincount(cell, values, periods * (RUNGS + 1)).astype(np.float64, copy=False)
        return sums.reshape(periods, RUNGS + 1)[:, :RUNGS]

    def _estimated_chance(self) -> Floats:
        """Return the chances, with each unlogged one taken from the share that was drawn.

        That share is of one period and one stretch of evenly reviewed bands. A judge's failures
        have a share of their own if people clearly check them at another rate.
        """
        record = self.record
        size = record.count * (np.isnan(record.chance) & (record.state != NOT_YET))
        drawn, failed = size * self.drawn, record.judged == FAILED

        def even(position: Ints, among: Bools, width: int) -> Ints:
            sums = (
                np.bincount(position, each * among, width)[None].astype(np.float64)
                for each in (size, drawn)
            )
            found: Ints = stretches(*sums)[0].take(position)
            return found

        stretch = even(self.band, ~failed, RUNGS + 1)
        stratum = record.day // _PERIOD_DAYS * (RUNGS + 1) + stretch
        if failed.any():
            stratum = np.where(even(failed.astype(np.int64), size > 0, 2) > 0, -1, stratum)
        stratum = np.unique(stratum, return_inverse=True)[1]
        part, whole = (np.bincount(stratum, each).astype(np.float64) for each in (drawn, size))
        share = ratio(part, whole, 0.0)
        return np.where(np.isnan(record.chance), share.take(stratum), record.chance)


def _before_lead(net: Floats) -> Bools:
    """Return the steps before that in which a band's verdicts lead its blanks most."""
    lead = net.cumsum(axis=0)
    end = np.where(lead.max(axis=0) > 0, lead.argmax(axis=0), 0)
    before: Bools = np.arange(len(lead))[:, None] < end
    return before


def from_the_top(score: Floats, count: Floats) -> tuple[Floats, Floats]:
    """Return the scores, highest first, and the running count of decisions down to each."""
    order = np.argsort(-score)
    return score[order], count[order].cumsum()
