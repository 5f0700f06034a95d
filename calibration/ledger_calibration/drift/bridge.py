"""Watches a group while a new scoring formula has no reference of its own.

A formula moves scores and with them who is reviewed, but not the group's corrected error rate. So
its first outcomes are weighted by their chance of review and held to that rate, whatever their
score. They become its reference only once the chart has found nothing wrong with them.
"""

from dataclasses import replace

import numpy as np

from ledger_calibration.arrays.segments import Floats, Ints, ratio
from ledger_calibration.drift.chart import Bridging, Chart, Day, DriftPolicy
from ledger_calibration.drift.outcomes import N_LAG_BANDS, Formulas, Outcomes, distinct, totals
from ledger_calibration.drift.reference import LAG_PRIOR_COUNT, luck_allowance, scale_odds
from ledger_calibration.drift.schedule import Schedule


class Bridge:
    """Every group's recent corrected error rate, which stands in for a missing reference."""

    def __init__(
        self, outcomes: Outcomes, formulas: Formulas, schedule: Schedule, policy: DriftPolicy
    ) -> None:
        """Start with no record of any group."""
        self._outcomes, self._formulas = outcomes, formulas
        self._schedule, self._policy = schedule, policy
        # Whether each cell was held to its group's corrected error rate.
        self._bridged = np.zeros(len(outcomes.stream), dtype=np.bool_)
        # The cells that are kept until their group's chart is at rest.
        self._uncleared = np.zeros(0, dtype=np.int64)
        self._row_joined = np.zeros(len(schedule.group), dtype=np.bool_)
        self._reference_days = np.zeros(len(schedule.reference_row))
        # Sums of outcomes, weights and squared weights, over each reference's bridged sample.
        self._drawn = np.zeros((3, len(schedule.reference_row)))
        # Sums of weights, weighted errors and squared weights, in which old days fade.
        self._recent = np.zeros((3, outcomes.n_groups, N_LAG_BANDS))

    def note_joined(self, rows: Ints) -> None:
        """Count the days that cells in these rows of the schedule add to their references."""
        # A day counts from its first cell to join, so that a late outcome cannot redraw the chart.
        rows = distinct(rows[~self._row_joined.take(rows)])
        np.add.at(self._reference_days, self._schedule.reference[rows], 1.0)
        self._row_joined[rows] = True

    def grow(self, cells: Ints) -> None:
        """Take in cells that an unbroken reference would, lest a lucky start be kept for good."""
        cells = cells[self._bridged.take(cells)]
        self._add(cells, self._schedule.groups_of(cells))

    def span(self, today: Day, cells: Ints, number: Ints) -> Day:
        """Return `today`, with the cells that lack a reference held to the corrected rate.

        `cells` are today's, and `number` is the reference of each.
        """
        self._uncleared = np.concatenate([self._uncleared, cells])
        bridged = self._schedule.after_change.take(self._schedule.row.take(cells))
        if not bridged.any():
            return today
        formed = self._reference_days >= self._policy.min_reference_days
        # Fading sums say nothing of how many outcomes there were, so any record will do.
        known = self._recent[0].any(axis=1)
        bridged &= ~(today.tested & formed.take(number)) & known.take(today.group)
        if not bridged.any():
            return today

        self._bridged[cells] = bridged
        weight = self._formulas.weight.take(cells)
        added = (np.sign(weight), weight, self._formulas.square_weight.take(cells))
        count = today.count * bridged
        for sums, each in zip(self._drawn, added, strict=True):
            np.add.at(sums, number, count * each)
        count, weights, squares = self._drawn
        stratum = today.group * N_LAG_BANDS + self._schedule.lag_band.take(cells)
        rate = np.where(bridged, self._error_rates().take(stratum), today.rate)
        return replace(
            today,
            rate=rate,
            blind_rate=np.where(bridged, rate, today.blind_rate),
            tested=np.where(bridged, weight > 0, today.tested),
            familiar=today.familiar & ~bridged,
            bridging=Bridging(
                bridged,
                # Scaled by all days so far: a day's own weights would favour days with many errors.
                worth=np.where(bridged, weight * ratio(weights, squares, 0.0).take(number), 1.0),
                share=np.where(bridged, weight * ratio(count, weights, 0.0).take(number), 1.0),
            ),
        )

    def cleared(self, chart: Chart) -> Ints:
        """Return the bridged cells that may now join a reference. Those under an alert never do."""
        cells = self._uncleared
        group = self._schedule.groups_of(cells)
        resting, bridged = chart.resting.take(group), self._bridged.take(cells)
        self._uncleared = cells[~(chart.resting | chart.is_open).take(group)]
        # The rate takes no recent days while it is in use, or it would follow a slow slide.
        plain = np.flatnonzero(resting & ~bridged)
        self._fade(cells.take(plain), group.take(plain))
        self._add(cells.take(plain), group.take(plain))
        return cells.compress(resting & bridged)

    def _fade(self, cells: Ints, group: Ints) -> None:
        """Age each group's record by the days on which these cells had a drawn outcome."""
        n_groups = self._recent.shape[1]
        group_day = self._schedule.day.take(cells).astype(np.int64) * n_groups + group
        seen = distinct(group_day[self._formulas.weight.take(cells) > 0])
        days = np.bincount(seen % n_groups, minlength=n_groups)
        fade = 0.5 ** (days / self._policy.min_reference_days)[:, None]
        self._recent *= np.array([fade, fade, fade**2])

    def _add(self, cells: Ints, group: Ints) -> None:
        """Add these cells to their groups' records."""
        weight = self._formulas.weight.take(cells)
        count, errors = self._outcomes.count.take(cells), self._outcomes.errors.take(cells)
        added = (count * weight, errors * weight, count * self._formulas.square_weight.take(cells))
        stratum = group * N_LAG_BANDS + self._schedule.lag_band.take(cells)
        for sums, each in zip(self._recent, added, strict=True):
            sums += totals(stratum, each, sums.size).reshape(sums.shape)

    def _error_rates(self) -> Floats:
        """Return the corrected error rate by group and lag band, on the record's Kish size."""
        weights, errors, squares = self._recent
        worth = ratio(weights.sum(axis=1), squares.sum(axis=1), 0.0)[:, None]
        count, errors = weights * worth, errors * worth
        size = count.sum(axis=1, keepdims=True)
        overall = (errors.sum(axis=1, keepdims=True) + 1) / (size + 2)
        rate = (errors + LAG_PRIOR_COUNT * overall) / (count + LAG_PRIOR_COUNT)
        return scale_odds(rate, luck_allowance(size, overall))
