"""Weighted isotonic regression, for all groups at once."""

from dataclasses import dataclass

import numpy as np

from ledger_calibration.arrays.curves import Curves
from ledger_calibration.arrays.knots import Knots
from ledger_calibration.arrays.segments import Floats, Ints

#: Rates closer than this differ only by rounding, and are one block.
_TIE = 1e-12


@dataclass(frozen=True)
class Blocks:
    """The steps of an isotonic fit. Group g owns the blocks `starts[g]:starts[g + 1]`."""

    starts: Ints
    #: The level at which each block begins.
    first: Ints
    weight: Floats
    rate: Floats


def pool_violators(curves: Curves) -> Blocks:
    """Return the blocks left by pooling adjacent levels until accuracy rises with the score.

    Every level must have weight.

    The result does not depend on the order in which violators are pooled, so each pass pools
    every falling run of every group.
    """
    starts, weight, correct = curves.starts, curves.weight, curves.correct
    first = np.arange(len(weight))
    while True:
        rate = correct / weight
        begins = np.ones(len(rate) + 1, dtype=np.bool_)
        np.greater(rate[1:], rate[:-1] + _TIE, out=begins[1:-1])
        begins[starts] = True
        if begins.all():
            return Blocks(starts, first, weight, np.clip(rate, 0, 1))
        kept = np.flatnonzero(begins[:-1])
        starts, first = np.searchsorted(kept, starts), first[kept]
        weight, correct = np.add.reduceat(weight, kept), np.add.reduceat(correct, kept)


def fit_isotonic(curves: Curves) -> Knots:
    """Return each group's rising map of least weighted squared error, with knots at its steps.

    >>> count, right = np.array([3.0, 1]), np.array([2.0, 0])
    >>> curves = Curves(np.array([0, 2]), np.array([0.6, 0.9]), count, count, right, count)
    >>> knots = fit_isotonic(curves)
    >>> knots.x.tolist(), knots.y.tolist()
    ([0.6, 0.9], [0.5, 0.5])
    """
    curves = curves.graded()
    blocks = pool_violators(curves)
    last = np.append(blocks.first, len(curves.score))[1:] - 1
    ends = np.column_stack([blocks.first, last]).ravel()
    knots = Knots(2 * blocks.starts, curves.score[ends], np.repeat(blocks.rate, 2))
    return knots.select(np.diff(ends, prepend=-1) > 0)


def fit_centred_isotonic(curves: Curves) -> Knots:
    """Return isotonic maps with one knot at each step's mean score (Oron and Flournoy, 2017).

    It climbs where the plain fit jumps, which suits a true curve that is smooth.
    """
    curves = curves.graded()
    blocks = pool_violators(curves)
    centre = np.add.reduceat(curves.weight * curves.score, blocks.first) / blocks.weight
    return Knots(blocks.starts, centre, blocks.rate)
