"""The error rate that a stream's first weeks predict for an outcome of a given score and lag."""

import numpy as np
from numpy.typing import DTypeLike

from ledger_calibration.arrays.segments import Bools, Floats, Ints
from ledger_calibration.drift.outcomes import N_LAG_BANDS, Columns

# How many outcomes a smoother estimate is worth, against a stratum's own.
_SCORE_PRIOR_COUNT = 10.0
LAG_PRIOR_COUNT = 2.0
_STRATUM_PRIOR_COUNT = 20.0
# The prior on how fast real errors rise with claimed errors; 1 for a calibrated agent.
_SLOPE_MEAN = 0.5
_SLOPE_SD = 0.75
_HIGHEST_RATE = 0.99
# Most false alerts come from references that were lucky, so every rate is raised by this many
# standard errors of the reference's overall log odds.
_LUCK_ALLOWANCE = 0.7
# A lag band with fewer reference outcomes says more about itself than about daily variation.
_SETTLED_LAG_COUNT = 30
# The counts of this many references stay in the processor's cache.
_REFIT_AT_ONCE = 1024


class Reference:
    """The counts of every reference by score band and lag band, and the rates that they imply.

    A stratum with many outcomes has its own rate. A thin or empty one borrows from a line through
    the stream's score bands, moved one standard error towards more errors: traffic that shifts
    to unfamiliar low scores is expected to err more, while traffic that shifts to unfamiliar high
    scores is still held to the old rate.
    """

    def __init__(self, dispersion: Floats, band_score: Floats, count_type: DTypeLike) -> None:
        """Start with empty references. A narrow `count_type` that holds every sum is quickest."""
        self._dispersion, n_references = dispersion, len(dispersion)
        # The reference is the last axis, so that every loop of a refit is a long one.
        by_band, by_lag = (len(band_score), n_references), (N_LAG_BANDS, n_references)
        self._claimed_error = 1 - band_score[:, None]
        self._count, self._errors = np.zeros((2, len(band_score), *by_lag), count_type)
        self._band_rate = np.full(by_band, 0.5)
        self._lag_odds_ratio, self._lag_rate = np.ones(by_lag), np.full(by_lag, 0.5)
        self._lag_settled = np.zeros(by_lag, dtype=np.bool_)
        self._allowance = np.ones(n_references)
        self._grown = np.zeros(n_references, dtype=np.bool_)
        self.size = np.zeros(n_references)

    def add(self, number: Ints, cells: Columns) -> None:
        """Take cells with a band, lag band, count and errors into the references of `number`."""
        band = cells["band"].astype(np.int64)
        stratum = (band * N_LAG_BANDS + cells["lag_band"]) * len(self.size) + number
        for sums, name in ((self._count, "count"), (self._errors, "errors")):
            np.add.at(sums.reshape(-1), stratum, cells[name].astype(sums.dtype, copy=False))
        added = np.bincount(number, cells["count"], len(self.size))
        self.size += added
        self._grown |= added > 0

    def expect(self, number: Ints, cells: Columns) -> tuple[Floats, Floats, Bools]:
        """Return each cell's chance of an error if nothing has changed, and two things more.

        They are that chance from the lag alone, and whether the reference knows the lag well.
        """
        asked = np.zeros_like(self._grown)
        asked[number] = True
        grown = np.flatnonzero(self._grown & asked)
        for first in range(0, len(grown), _REFIT_AT_ONCE):
            self._refit(grown[first : first + _REFIT_AT_ONCE])
        band = cells["band"].astype(np.int64) * len(self.size)
        lag = cells["lag_band"].astype(np.int64) * len(self.size) + number
        stratum = band * N_LAG_BANDS + lag
        prior = scale_odds(self._band_rate.take(band + number), self._lag_odds_ratio.take(lag))
        rate = _shrink(
            self._errors.take(stratum), self._count.take(stratum), prior, _STRATUM_PRIOR_COUNT
        )
        rate = scale_odds(rate, self._allowance.take(number))
        return rate, self._lag_rate.take(lag), self._lag_settled.take(lag)

    def _refit(self, grown: Ints) -> None:
        """Work out the smooth rates of these references from their counts."""
        self._grown[grown] = False
        # With one column, NumPy would add in another order, and round differently.
        grown = grown.repeat(2) if len(grown) == 1 else grown
        count, errors = self._count.take(grown, axis=2), self._errors.take(grown, axis=2)
        lag_count, band_count, lag_errors, band_errors = (
            sums.sum(axis, sums.dtype).astype(np.float64)
            for sums in (count, errors)
            for axis in (0, 1)
        )
        size = self.size[grown]
        overall = (lag_errors.sum(axis=0) + 1) / (size + 2)

        line = self._line(band_count, band_errors, size, overall)
        band_rate = _shrink(band_errors, band_count, line, _SCORE_PRIOR_COUNT)
        # Lag and score go together where doubtful cases are reviewed first, so the lag only
        # accounts for what the scores leave unexplained.
        by_score = np.zeros_like(lag_count)
        for lag in np.flatnonzero(lag_count.any(axis=1)):
            by_score[lag] = (count[:, lag] * band_rate).sum(axis=0)
        lag_rate = _shrink(lag_errors, lag_count, overall, LAG_PRIOR_COUNT)
        explained = _shrink(by_score, lag_count, overall, LAG_PRIOR_COUNT)

        self._band_rate[:, grown] = band_rate
        self._lag_odds_ratio[:, grown] = odds(lag_rate) / odds(explained)
        self._allowance[grown] = luck_allowance(size / self._dispersion[grown], overall)
        self._lag_rate[:, grown] = lag_rate
        self._lag_settled[:, grown] = lag_count >= _SETTLED_LAG_COUNT

    def _line(self, count: Floats, errors: Floats, size: Floats, overall: Floats) -> Floats:
        """Return each band's error rate, by ridge regression of real errors on claimed errors."""
        mean_claimed = (count * self._claimed_error).sum(axis=0) / size
        offset = self._claimed_error - mean_claimed
        variance = overall * (1 - overall)
        precision = (count * offset**2).sum(axis=0) / variance + _SLOPE_SD**-2
        pull = (errors * offset).sum(axis=0) / variance + _SLOPE_MEAN / _SLOPE_SD**2
        slope, error = pull / precision, 1 / np.sqrt(precision)
        below, above = (np.maximum(slope + side * error, 0) for side in (-1, 1))
        line = overall + np.where(offset > 0, above, below) * offset
        in_proportion = np.minimum(self._claimed_error * (overall / mean_claimed), overall)
        rate: Floats = np.minimum(np.maximum(line, in_proportion), _HIGHEST_RATE)
        return rate


def luck_allowance(size: Floats, rate: Floats) -> Floats:
    """Return the factor on the odds of an error, for a reference of this size and error rate."""
    factor: Floats = np.exp(_LUCK_ALLOWANCE / np.sqrt((size + 2) * rate * (1 - rate)))
    return factor


def odds(rate: Floats) -> Floats:
    """Return the odds of each chance."""
    return rate / (1 - rate)


def scale_odds(rate: Floats, factor: Floats | float) -> Floats:
    """Return the chance whose odds are `factor` times those of `rate`."""
    return rate * factor / (1 + rate * (factor - 1))


def _shrink(errors: Floats, count: Floats, prior: Floats, prior_count: float) -> Floats:
    """Return the error rate with `prior_count` more outcomes at the rate `prior`."""
    return (errors + prior_count * prior) / (count + prior_count)
