"""Every group's CUSUM statistic, moved one day at a time."""

from dataclasses import dataclass

import numpy as np

from ledger_calibration.arrays.segments import Bools, Floats, Ints, ratio, starts_of
from ledger_calibration.drift.outcomes import NEVER
from ledger_calibration.drift.reference import odds, scale_odds


@dataclass(frozen=True)
class DriftPolicy:
    """How the chart is tuned."""

    odds_ratio: float  # the rise in the odds of an error that it looks for
    threshold: float  # an alert opens above this, and the statistic stops at twice it
    min_reference_days: int
    max_reference_days: int
    min_reference_outcomes: int
    full_reference_outcomes: int  # a smaller reference goes on growing past its last day
    min_daily_sd: float  # of the log odds of an error, from day to day


@dataclass(frozen=True)
class DriftSeries:
    """One element for each group and day on which outcomes counted, in order of day."""

    group: Ints
    day: Ints
    count: Floats  # outcomes that counted on the day
    errors: Floats
    tested_count: Floats  # those of them that had a reference to be compared with
    tested_errors: Floats
    expected_errors: Floats  # among the tested, had nothing changed
    sensitivity: Floats  # the mean step up that the day would give under the sought drift
    reference_count: Floats
    statistic: Floats
    is_open: Bools
    rising_since: Ints  # where open: the day on which the statistic last left zero
    began_on: Ints  # where open: the day of the decisions behind that rise
    opened_on: Ints  # where open: the day on which the statistic passed the threshold


@dataclass(frozen=True)
class Bridging:
    """How each cell of a day is weighted, on a day when some have no reference."""

    bridged: Bools  # held to the group's corrected rate, for want of a reference
    worth: Floats  # what each outcome counts for as evidence
    share: Floats  # its weight over the mean weight


@dataclass(frozen=True)
class Day:
    """The cells that count on one day, by group, with what the reference expects of them."""

    day: int
    group: Ints
    count: Floats
    errors: Floats
    lag_days: Ints
    rate: Floats
    blind_rate: Floats  # from the lag alone, whatever the score
    tested: Bools
    familiar: Bools  # the reference knows its lag band well
    bridging: Bridging | None = None


class _DailyVariance:
    """Each group's excess variance of the log odds from day to day, by the method of moments."""

    def __init__(self, n_groups: int, policy: DriftPolicy) -> None:
        """Start with no days."""
        self._policy = policy
        self.excess = np.zeros((n_groups, policy.max_reference_days))
        self.scale = np.zeros((n_groups, policy.max_reference_days))
        self.seen = np.zeros(n_groups, dtype=np.int64)

    def note(self, group: Ints, excess: Floats, variance: Floats) -> None:
        """Record each group's unexplained squared surplus of errors on a day, and its variance."""
        slot = self.seen[group]
        self.seen[group] += 1
        fits = slot < self.excess.shape[1]
        self.excess[group[fits], slot[fits]] = excess[fits]
        self.scale[group[fits], slot[fits]] = variance[fits] ** 2

    def estimate(self, group: Ints) -> Floats:
        """Return these groups' tau^2, from the first half of the days that each has recorded."""
        days = np.maximum(self.seen[group] // 2, self._policy.min_reference_days - 1)
        used = (np.arange(self.excess.shape[1]) < days[:, None]).astype(np.float64)
        excess, scale = (np.vecdot(x.take(group, axis=0), used) for x in (self.excess, self.scale))
        return np.maximum(ratio(excess, scale, 0.0), self._policy.min_daily_sd**2)


class Chart:
    """The state of every group's chart."""

    def __init__(self, dispersion: Floats, policy: DriftPolicy) -> None:
        """Start every chart at rest. `dispersion` multiplies each group's binomial variance."""
        self._policy, self._dispersion, n_groups = policy, dispersion, len(dispersion)
        self._variance = _DailyVariance(n_groups, policy)
        self.is_open = np.zeros(n_groups, dtype=np.bool_)
        self._rising_since, self._began_on, self._opened_on = np.zeros((3, n_groups), np.int64)
        self._statistic, self._blind_statistic, self._mix = np.zeros((3, n_groups))
        # Sums over the present rise: outcomes, errors, their lags, expected and blind expected.
        self._rise = np.zeros((n_groups, 5))
        # The days from the rise of the first alert to the last day under any.
        self._alerted_from, self._alerted_until = np.full((2, n_groups), NEVER)

    @property
    def resting(self) -> Bools:
        """Return which groups have no evidence of a rise."""
        resting: Bools = (self._statistic == 0) & ~self.is_open
        return resting

    def outside_alerts(self, group: Ints, day: Ints) -> Bools:
        """Return whether each day is before its group's first alert or after its last."""
        outside: Bools = (day < self._alerted_from[group]) | (day > self._alerted_until[group])
        return outside

    def step(self, today: Day, reference_count: Floats) -> DriftSeries:
        """Move the charts of the groups that had outcomes today, and return where they stand."""
        policy, bridging = self._policy, today.bridging
        starts = starts_of(today.group, len(self.is_open))
        group = np.flatnonzero(np.diff(starts))
        starts = starts[group]

        def total(values: Floats) -> Floats:
            """Return the sum over the cells of each of today's groups."""
            return np.add.reduceat(values, starts)

        count, errors = today.count * today.tested, today.errors * today.tested
        tested_count, tested_errors = total(count), total(errors)
        if bridging:
            # A bridged sample leans to doubtful decisions, so its plain errors overstate a rise.
            lean = errors * (1 - bridging.share)
            plain_expected = np.maximum(total(count * bridging.share * today.rate + lean), 0)
            count, errors = count * bridging.worth, errors * bridging.worth
        predicted, right = count * today.rate, 1 - today.rate
        found, expected = total(errors), total(predicted)
        dispersion = self._dispersion[group]
        damping = dispersion + self._variance.estimate(group) * total(predicted * right)

        resting = group[self.resting[group]]
        self._rising_since[resting] = today.day
        self._rise[resting] = 0
        lags, blind = total(errors * today.lag_days), total(count * today.blind_rate)
        self._rise[group] += np.column_stack([total(count), found, lags, expected, blind])

        ceiling, per_error = 2 * policy.threshold, np.log(policy.odds_ratio)
        inflation = 1 + (policy.odds_ratio - 1) * today.rate
        allowed = total(count * np.log(inflation))
        step = (found * per_error - allowed) / damping
        self._statistic[group] = np.clip(self._statistic[group] + step, 0, ceiling)
        if (was_open := self.is_open[group]).any():
            step = (found * per_error)[was_open] - self._allowed_blindly(today, count)
            self._keep_open(group[was_open], step / damping[was_open])
        self._open(np.flatnonzero(~self.is_open & (self._statistic > policy.threshold)), today.day)
        self._alerted_until[group[self.is_open[group]]] = today.day

        familiar = today.count * today.familiar * today.rate
        residual = total(today.errors * today.familiar - familiar)
        variance = total(familiar * right)
        calm = (variance > 0) & ~self.is_open[group]
        excess = residual**2 - dispersion * variance
        self._variance.note(group[calm], excess[calm], variance[calm])
        drifted = policy.odds_ratio * total(predicted / inflation)
        return DriftSeries(
            group=group,
            day=np.full(len(group), today.day),
            count=total(today.count),
            errors=total(today.errors),
            tested_count=tested_count,
            tested_errors=tested_errors,
            expected_errors=plain_expected if bridging else expected,
            sensitivity=(drifted * per_error - allowed) / damping,
            reference_count=reference_count[group],
            statistic=np.maximum(self._statistic, self._blind_statistic)[group],
            is_open=self.is_open[group],
            rising_since=self._rising_since[group],
            began_on=self._began_on[group],
            opened_on=self._opened_on[group],
        )

    def _allowed_blindly(self, today: Day, count: Floats) -> Floats:
        """Return each open group's sum(n ln(1 + (R - 1) p)) at the rate that it opened against."""
        cells = np.flatnonzero(self.is_open.take(today.group))
        group = today.group[cells]
        mix = self._mix[group]
        if today.bridging:
            mix[today.bridging.bridged[cells]] = 1.0
        rate = scale_odds(today.blind_rate[cells], mix)
        allowed = count[cells] * np.log(1 + (self._policy.odds_ratio - 1) * rate)
        return np.add.reduceat(allowed, np.flatnonzero(np.diff(group, prepend=-1)))

    def _keep_open(self, group: Ints, blind_step: Floats) -> None:
        """Close these groups' alerts, unless either of their two statistics is still above zero.

        A scorer that learns from outcomes lowers its scores after a drop, and errors then look
        expected again. The second statistic is blind to scores, and so is not fooled.
        """
        blind = np.clip(self._blind_statistic[group] + blind_step, 0, 2 * self._policy.threshold)
        self._blind_statistic[group] = blind
        self.is_open[group] = (self._statistic[group] > 0) | (blind > 0)

    def _open(self, group: Ints, day: int) -> None:
        """Open an alert for each of these groups, and date the decisions behind it."""
        count, errors, lag, expected, blind = self._rise[group].T
        self.is_open[group] = True
        self._opened_on[group] = day
        self._began_on[group] = self._rising_since[group] - (lag // errors).astype(np.int64)
        self._blind_statistic[group] = self._statistic[group]
        self._mix[group] = odds(expected / count) / odds(blind / count)
        self._alerted_from[group] = np.minimum(self._alerted_from, self._rising_since)[group]
