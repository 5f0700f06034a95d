"""A risk-adjusted CUSUM chart for each group, from its first day.

It follows Steiner et al. (2000), Biostatistics 1, 441-452.
With e errors among the n outcomes of a stratum whose reference error rate is p, each day adds

    sum(e ln R - n ln(1 + (R - 1) p)) / (d + tau^2 sum(n p (1 - p)))

to the statistic, where R is the odds ratio sought, d the dispersion of shared items, and tau^2
the reference's excess variance from day to day.
An alert opens above the threshold and closes at zero.

The reference is the first half of a stream's decision days, within the policy's limits, less
any days of an alert. Each day is judged against the reference as it stood then, so a later
night redraws the chart only where earlier verdicts were replaced or reported late.

With `formulas`, each has references of its own, and a `Bridge` watches while they form.
"""

from dataclasses import fields

import numpy as np

from ledger_calibration.arrays.segments import Bools
from ledger_calibration.drift.bridge import Bridge
from ledger_calibration.drift.chart import Chart, Day, DriftPolicy, DriftSeries
from ledger_calibration.drift.outcomes import Columns, Formulas, Outcomes, narrowed, select, totals
from ledger_calibration.drift.reference import Reference
from ledger_calibration.drift.schedule import Schedule


def chart_drift(
    outcomes: Outcomes, policy: DriftPolicy, formulas: Formulas | None = None
) -> DriftSeries:
    """Return every group's chart, on each day on which some of its outcomes counted."""
    watch = _Watch(outcomes, policy, formulas)
    schedule = watch.schedule
    testing = {"wait": schedule.wait, "warming": schedule.per_cell(schedule.warming)}
    arriving = schedule.by_day(watch.columns | testing)
    dated = {"reference": schedule.cell_reference, "day": schedule.day}
    joining = schedule.by_day(watch.columns | dated, schedule.join_delay)
    growing = schedule.by_day(dated, schedule.grow_delay) if formulas else {}

    days: list[DriftSeries] = []
    for day in sorted({*arriving, *joining, *growing}):
        if len(days) == len(arriving):
            break
        if day in joining:
            watch.join(joining[day], watch.outside_alerts(joining[day]))
        if watch.bridge and day in growing:
            watch.bridge.grow(growing[day]["cell"][watch.outside_alerts(growing[day])])
        if day in arriving:
            days.append(watch.step(day, arriving[day]))
    return _concatenate(days)


class _Watch:
    """The references, charts and bridge of all groups, as the days go by."""

    def __init__(self, outcomes: Outcomes, policy: DriftPolicy, formulas: Formulas | None) -> None:
        """Start with empty references, and every chart at rest."""
        self._policy, self._n_groups = policy, outcomes.n_groups
        self.schedule = schedule = Schedule(outcomes, formulas, policy)
        count, errors = narrowed(outcomes.count), narrowed(outcomes.errors)
        #: What a reference takes of each cell.
        self.columns: Columns = {
            "reference": schedule.cell_reference,
            "band": narrowed(outcomes.band),
            "lag_band": schedule.lag_band,
            "count": count,
            "errors": errors,
        }
        self._joined = np.zeros(len(count), dtype=np.bool_)
        largest = np.min_scalar_type(int(schedule.stream_count.max(initial=0)))
        dispersion = np.ones(self._n_groups) if outcomes.dispersion is None else outcomes.dispersion
        self._reference = Reference(
            dispersion[schedule.reference_group],
            outcomes.band_score,
            np.result_type(count, errors, largest),
        )
        self._chart = Chart(dispersion, policy)
        self.bridge = Bridge(outcomes, formulas, schedule, policy) if formulas else None

    def outside_alerts(self, due: Columns) -> Bools:
        """Return which of the cells counted before or after their group's alerts."""
        group = self.schedule.reference_group.take(due["reference"])
        return self._chart.outside_alerts(group, due["day"])

    def join(self, cells: Columns, wanted: Bools | bool = True) -> None:
        """Add the wanted cells to their references, unless they are there already."""
        wanted = wanted & ~self._joined.take(cells["cell"])
        if not wanted.all():
            cells = select(cells, np.flatnonzero(wanted))
        self._joined[cells["cell"]] = True
        if self.bridge:
            self.bridge.note_joined(self.schedule.row.take(cells["cell"]))
        self._reference.add(cells["reference"].astype(np.int64), cells)

    def step(self, day: int, cells: Columns) -> DriftSeries:
        """Move the charts by the cells that count on `day`, and return where they then stand."""
        schedule, reference = self.schedule, self._reference
        number = cells["reference"].astype(np.int64)
        rate, blind_rate, familiar = reference.expect(number, cells)
        large = reference.size >= self._policy.min_reference_outcomes
        today = Day(
            day,
            schedule.reference_group.take(number),
            cells["count"].astype(np.float64, copy=False),
            cells["errors"].astype(np.float64, copy=False),
            cells["wait"],
            rate,
            blind_rate,
            tested=large.take(number) & ~cells["warming"],
            familiar=familiar,
        )
        if self.bridge:
            today = self.bridge.span(today, cells["cell"], number)
        sizes = totals(schedule.reference_group, reference.size, self._n_groups)
        series = self._chart.step(today, sizes)
        judged = today.tested if today.bridging is None else today.tested | today.bridging.bridged
        self.join(select(cells, np.flatnonzero(~judged)))
        if self.bridge:
            cleared = self.bridge.cleared(self._chart)
            self.join({"cell": cleared} | select(self.columns, cleared))
        return series


def _concatenate(days: list[DriftSeries]) -> DriftSeries:
    """Return the days' series end to end."""
    return DriftSeries(
        *(
            np.concatenate([getattr(day, field.name) for day in days] or [np.zeros(0, np.int64)])
            for field in fields(DriftSeries)
        )
    )
