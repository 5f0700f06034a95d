"""Fits signal weights through the scorer's formula, for many groups at once.

With s = Σ w·x / Σ w over the signals present, the model is

    P(correct) = sigmoid(a + b·s + c·logit s),    b, c ≥ 0.

The logit term serves scores that crowd near 1. The objective is the log loss plus
ridge·|w − centre|², over weights that sum to 1. It is minimised by Fisher scoring; each step
solves a small bounded quadratic programme, and is halved until it helps.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np

from ledger_calibration.arrays.segments import Bools, Floats, Ints

_LINK_TERMS = 3
#: Keeps the logit of 0 and 1 finite, without the flat stretch that a clip would have.
_SQUEEZE = 1e-5
#: Keeps the link finite where the labels can be separated.
_LINK_RIDGE = 5e-4
#: A fit ends when its next step promises less than this, in nats over the whole sample.
_ENOUGH = 0.005
_MAX_STEPS = 40
#: Values in a block of groups: few enough to stay in the processor's cache.
_BLOCK_CELLS = 400_000


@dataclass(frozen=True)
class Problem:
    """One fit. Every decision has at least one signal."""

    #: A row per signal, a column per decision; NaN where missing.
    values: Floats
    correct: Floats
    #: Sampling weights, on any scale.
    weight: Floats
    centre: Floats
    start: Floats
    #: Signals that keep their starting weight.
    pinned: Bools
    ridge: float = 0.0
    #: No free weight goes under this.
    lowest: float = 0.0
    #: Where (a, b, c) start.
    link: Floats | None = None


@dataclass(frozen=True)
class Solution:
    """The fitted weights of one problem, and its link (a, b, c)."""

    weights: Floats
    link: Floats
    #: In nats, for a sample of the Kish size.
    objective: float


def link_problem(score: Floats, correct: Floats, weight: Floats) -> Problem:
    """Return the problem of fitting a link alone, to scores that are given."""
    one = np.ones(1)
    return Problem(score[None], correct, weight, one, one, np.ones(1, dtype=np.bool_))


def log_losses(score: Floats, correct: Floats, link: Floats) -> Floats:
    """Return each decision's log loss under a link."""
    odds = link[0] + link[1] * score + link[2] * _logit(score)[0]
    losses: Floats = np.logaddexp(0, np.where(correct > 0, -odds, odds))
    return losses


def solve(problems: Sequence[Problem]) -> list[Solution]:
    """Return each problem's solution. None affects another."""
    solved = {}
    for members in _blocks(problems):
        block, start = _stack([problems[index] for index in members])
        for index, found, objective in zip(members, *_minimise(block, start), strict=True):
            solved[index] = Solution(found[:-_LINK_TERMS], found[-_LINK_TERMS:], objective)
    return [solved[index] for index in range(len(problems))]


@dataclass(frozen=True)
class _Block:
    """Problems with as many signals, padded to one length. The first axis is the problem."""

    values: Floats
    #: Has no columns when nothing is missing.
    present: Floats
    correct: Floats
    weight: Floats
    # The rest have an entry per parameter: the weights, then a, b and c.
    centre: Floats
    ridge: Floats
    lowest: Floats
    pinned: Bools

    def select(self, keep: Bools) -> "_Block":
        """Return the block of the marked problems."""
        return _Block(*(getattr(self, field.name)[keep] for field in fields(self)))


def _blocks(problems: Sequence[Problem]) -> Iterator[list[int]]:
    """Yield the positions of problems to solve together, which have as many signals."""
    by_signals = defaultdict(list)
    for index in sorted(range(len(problems)), key=lambda index: -len(problems[index].correct)):
        by_signals[len(problems[index].values)].append(index)
    for signals, waiting in by_signals.items():
        while waiting:
            longest = len(problems[waiting[0]].correct)
            size = max(1, _BLOCK_CELLS // (longest * (signals + _LINK_TERMS)))
            yield waiting[:size]
            del waiting[:size]


def _stack(problems: list[Problem]) -> tuple[_Block, Floats]:
    """Return the problems as one block, and the parameters from which each starts."""
    count = len(problems)
    signals, longest = problems[0].values.shape
    values = np.full((count, signals, longest), 0.5)
    correct, weight = np.zeros((2, count, longest))
    centre, start = np.zeros((2, count, signals + _LINK_TERMS))
    pinned = np.zeros(start.shape, dtype=np.bool_)
    for row, problem in enumerate(problems):
        size = len(problem.correct)
        values[row, :, :size] = problem.values
        correct[row, :size], weight[row, :size] = problem.correct, problem.weight
        centre[row, :signals], start[row, :signals] = problem.centre, problem.start
        pinned[row, :signals] = problem.pinned
        start[row, signals:] = np.nan if problem.link is None else problem.link
    # Scaled to the Kish size, the loss weighs against the ridge as that many plain labels would.
    weight *= (weight.sum(axis=1) / (weight**2).sum(axis=1))[:, None]
    rate = ((weight * correct).sum(axis=1) + 0.5) / (weight.sum(axis=1) + 1)
    cold = np.isnan(start[:, -1])
    start[cold, signals:] = np.log(rate / (1 - rate))[cold, None] * [1, 0, 0]

    ridge, lowest = np.array([(each.ridge, each.lowest) for each in problems]).T[..., None]
    ridges = np.full(start.shape, _LINK_RIDGE)
    # The ridge acts on the free weights as shares of what the pinned ones leave them.
    free_share = np.where(pinned, 0, start)[:, :signals].sum(axis=1, keepdims=True)
    ridges[:, :signals] = ridge / np.maximum(free_share, 0.01) ** 2 + _LINK_RIDGE
    bounds = np.hstack([lowest.repeat(signals, axis=1), np.tile([-np.inf, 0.0, 0.0], (count, 1))])
    missing = np.isnan(values)
    present = 1.0 - missing if missing.any() else np.empty((count, signals, 0))
    values[missing] = 0.0
    return _Block(values, present, correct, weight, centre, ridges, bounds, pinned), start


def _minimise(block: _Block, start: Floats) -> tuple[Floats, Floats]:
    """Return each problem's best parameters, and its objective there."""
    best, least = start.copy(), np.full(len(start), np.inf)
    running: Ints = np.arange(len(start))
    step, promise = np.zeros_like(start), np.zeros(len(start))
    for _ in range(_MAX_STEPS):
        trial = best[running] + step
        objective, gradient, curvature = _evaluate(block, trial)
        better = objective < least[running]
        best[running[better]], least[running[better]] = trial[better], objective[better]
        onward = _bounded_step(block, trial, gradient, curvature)
        step = np.where(better[:, None], onward, step / 2)
        promise = np.where(better, -(gradient * onward).sum(axis=1) / 2, promise / 2)
        unfinished = promise > _ENOUGH
        if not unfinished.any():
            break
        if not unfinished.all():
            block, running = block.select(unfinished), running[unfinished]
            step, promise = step[unfinished], promise[unfinished]
    return best, least


def _logit(score: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each score's squeezed logit, and the numerator and denominator of its odds."""
    above, below = score + _SQUEEZE, (1 + _SQUEEZE) - score
    return np.log(above / below), above, below


def _evaluate(block: _Block, parameters: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each problem's objective, its gradient and the Fisher information."""
    count, signals, size = block.values.shape
    weights, link = parameters[:, None, :signals], parameters[:, None, signals:]
    slopes = np.empty((count, signals + _LINK_TERMS, size))
    complete = block.present.size == 0
    mass = 1.0 if complete else (weights @ block.present)[:, 0]
    score = (weights @ block.values)[:, 0] / mass
    slopes[:, -3], slopes[:, -2] = 1.0, score
    slopes[:, -1], above, below = _logit(score)
    odds = np.clip((link @ slopes[:, signals:])[:, 0], -300, 300)
    against = np.exp(-odds)
    probability = 1 / (1 + against)
    loss = np.vecdot(block.weight, (1 - block.correct) * odds - np.log(probability))

    if signals == 1:
        slopes[:, 0] = 0.0
    else:
        steepness = (link[..., 1] + link[..., 2] * (1 + 2 * _SQUEEZE) / (above * below)) / mass
        pull = score[:, None] if complete else score[:, None] * block.present
        np.subtract(block.values, pull, out=slopes[:, :signals])
        slopes[:, :signals] *= steepness[:, None]
    gradient = (slopes @ (block.weight * (probability - block.correct))[..., None])[..., 0]
    variance = block.weight * probability * probability * against
    curvature = (slopes * variance[:, None]) @ slopes.mT

    offset = parameters - block.centre
    diagonal = np.arange(signals + _LINK_TERMS)
    curvature[:, diagonal, diagonal] += 2 * block.ridge
    return (
        loss + np.vecdot(block.ridge * offset, offset),
        gradient + 2 * block.ridge * offset,
        curvature,
    )


def _bounded_step(block: _Block, parameters: Floats, gradient: Floats, curvature: Floats) -> Floats:
    """Return the Newton step that keeps the weights' sum and every bound, by an active set."""
    count, size = parameters.shape
    is_weight = np.arange(size) < size - _LINK_TERMS
    system = np.zeros((count, size + 1, size + 1))
    system[:, :size, :size] = curvature
    system[:, :size, size] = system[:, size, :size] = is_weight
    system[:, size, size] = block.pinned[:, is_weight].all(axis=1)
    room = np.where(block.pinned, 0.0, np.minimum(block.lowest - parameters, 0.0))
    identity = np.eye(size + 1)
    held = np.zeros((count, size + 1), dtype=np.bool_)
    held[:, :size] = block.pinned
    step, target = np.zeros((count, size)), np.zeros((count, size + 1))
    rows = np.arange(count)
    for _ in range(3 * size):
        target[:, :size] = np.where(held[:, :size], room, -gradient)
        equations = np.where(held[..., None], identity, system)
        solution = np.linalg.solve(equations, target[..., None])
        # Go towards that solution as far as the first bound in the way, and hold that one.
        move = solution[:, :size, 0] - step
        falling = ~held[:, :size] & (move < -1e-12)
        reach = np.where(falling, (room - step) / np.where(falling, move, -1.0), np.inf)
        first = reach.argmin(axis=1)
        blocked = reach[rows, first] < 1
        step += np.clip(reach[rows, first], 0, 1)[:, None] * move
        # With nothing in the way, let go of the bound that most holds the objective up.
        force = gradient + (system @ solution)[:, :size, 0]
        force = np.where(held[:, :size] & ~block.pinned, force, 0.0)
        release = ~blocked & (force.min(axis=1) < -1e-9)
        if not (blocked.any() or release.any()):
            break
        held[rows[blocked], first[blocked]] = True
        held[rows[release], force.argmin(axis=1)[release]] = False
    return step
