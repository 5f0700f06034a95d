"""The difference between two agents' corrected figures, with an interval from their items."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

from ledger_calibration.arrays.segments import Bools, Floats, Ints, ratio
from ledger_calibration.evidence.tallies import PASSED, UNJUDGED


@dataclass(frozen=True)
class Sample:
    """One agent's decisions, at least one of which has a weight. See `estimate_error_rates`."""

    score: Floats
    bucket: Ints
    correct: Floats
    weight: Floats
    stands_for: Floats
    judged: Ints
    #: The share of its work for which no sample stands.
    unsampled_share: float
    #: How many verdicts count as one, because they share an item.
    dispersion: float

    @property
    def step(self) -> float:
        """Return how far one of the heavier verdicts moves a rate."""
        share = self.weight / self.weight.sum()
        return float((share**3).sum() / (share**2).sum()) * self.dispersion


@dataclass(frozen=True)
class Figure:
    """An estimate, and what each decision adds to its error."""

    sample: Sample
    value: float
    influence: Floats
    #: How far the truth may lie below and above it for other reasons than chance.
    below: float
    above: float


@dataclass(frozen=True)
class Difference:
    """The second figure less the first, with its 95% interval."""

    value: float
    low: float
    high: float
    p_value: float


def accuracy(sample: Sample) -> Figure:
    """Return the corrected accuracy, as `estimate_error_rates` makes it."""
    cell = sample.judged
    weight, right = (
        _by_cell(sample, each) for each in (sample.weight, sample.weight * sample.correct)
    )
    unchecked = (weight == 0)[cell]
    rate = np.where(unchecked, cell == PASSED, ratio(right, weight, 0.0)[cell])
    share = sample.stands_for * ~(unchecked & (cell == UNJUDGED))
    share = share / share.sum()
    value = float(share @ rate)
    scale = ratio(_by_cell(sample, share), weight, 0.0)[cell]
    influence = share * (rate - value) + scale * sample.weight * (sample.correct - rate)
    unknown = _unknown_share(sample)
    return Figure(sample, value, influence, unknown * value, unknown * (1 - value))


def calibration_error(sample: Sample) -> Figure:
    """Return the mean gap between accuracy and claim over the buckets.

    Noise alone widens a gap, and more so with fewer verdicts. So the truth may be lower by the
    bias of a folded normal, taken one standard error under each bucket's gap.
    """
    share, miss = sample.weight / sample.weight.sum(), sample.correct - sample.score
    gap, seen, claimed = (
        np.bincount(sample.bucket, each)
        for each in (
            share * miss,
            (share * miss) ** 2,
            share**2 * sample.score * (1 - sample.score),
        )
    )
    value = float(np.abs(gap).sum())
    noise = np.sqrt(np.maximum(seen, claimed) * sample.dispersion)
    least = np.maximum(ratio(np.abs(gap), noise, 0.0) - 1, 0)
    bias = 2 * noise @ (np.exp(-(least**2) / 2) / np.sqrt(2 * np.pi) - least * ndtr(-least))
    influence = share * (np.where(gap < 0, -1, 1)[sample.bucket] * miss - value)
    unknown = _unknown_share(sample)
    return Figure(sample, value, influence, min(bias + unknown, value), unknown)


def difference(first: Figure, second: Figure, groupings: Sequence[tuple[Ints, Ints]]) -> Difference:
    """Return `second` less `first`, with the widest interval that any grouping gives.

    A grouping numbers the item of each of the two agents' decisions. With every decision graded and
    one for each item, this is the paired t interval. Two made-up disagreements are added to its
    variance, as Bonett and Price (2012) do, so that it has a width when no pair differs.
    """
    value, step = second.value - first.value, max(first.sample.step, second.sample.step)

    def spread(grouping: tuple[Ints, Ints]) -> tuple[float, float, float]:
        weights = map(np.bincount, grouping, (first.sample.weight, second.sample.weight))
        freedom = max(min(each.sum() ** 2 / (each @ each) for each in weights) - 1, 0.1)
        gains = np.bincount(np.concatenate(grouping), np.r_[-first.influence, second.influence])
        error = np.sqrt(gains @ gains * (freedom + 1) / freedom + 2 * step**2)
        return float(stdtrit(freedom, 0.975) * error), float(error), float(freedom)

    margin, error, freedom = max(map(spread, groupings))
    least, most = value - second.below - first.above, value + second.above + first.below
    p_value = 2 * stdtr(freedom, -max(least, -most, 0) / error)
    return Difference(value, max(least - margin, -1.0), min(most + margin, 1.0), float(p_value))


def stand_out(p_values: Floats, level: float = 0.05) -> Bools:
    """Return which differences are real, with at most that chance that any is not (Holm, 1979).

    >>> stand_out(np.array([0.03, 0.001, 0.8])).tolist()
    [False, True, False]
    """
    order = np.argsort(p_values)
    passes = p_values[order] * np.arange(len(order), 0, -1) < level
    return np.logical_and.accumulate(passes)[np.argsort(order)]


def _by_cell(sample: Sample, values: Floats) -> Floats:
    """Return the sums for the unjudged, the passed and the failed."""
    return np.bincount(sample.judged, values, 3).astype(np.float64)


def _unknown_share(sample: Sample) -> float:
    """Return the share of the work that is unsampled, or in a judge's cell that nobody checked."""
    unchecked = (_by_cell(sample, sample.weight) == 0)[sample.judged]
    share = sample.stands_for @ unchecked / sample.stands_for.sum()
    return float(sample.unsampled_share + (1 - sample.unsampled_share) * share)
