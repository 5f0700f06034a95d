"""How many more verdicts each rung needs, and which rung gives the most work for them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, expit, logit

from ledger_calibration.arrays.segments import Floats, Ints
from ledger_calibration.floors.certificate import Certificate
from ledger_calibration.floors.record import PENDING, RIGHT, RUNGS, WRONG, Ladder, is_graded
from ledger_calibration.floors.rules import FIRST_RUNG, PLANNED_BETS, STAKES, bet_scale, levels

#: A rung's own verdicts count as much as the line through all bands once it has this many.
_LINE_WORTH = 300
#: Before any verdict, the line's height is the tolerance's log odds plus this, and so is its slope,
_PRIOR = 0.5
#: give or take this much.
_PRIOR_SPREAD = np.array([1.5, 0.6])
#: With fewer verdicts than this, a plan is a guess, and gives no count.
FIRST_LABELS = 100
#: After this many, grading stops when a point of share would cost over `_DEAREST` more.
_STOP_FROM, _DEAREST = 300, 200
#: This share of the verdicts is taken at any score, and at least this many.
_EXPLORING, _FIRST_LOOK = 0.1, 10
#: Many verdicts certify a rung whose error rate is this part of the tolerance.
_ATTAINABLE = 0.85


@dataclass(frozen=True)
class Plan:
    """What further verdicts would do for one zone. Arrays have an entry per rung."""

    #: The verdicts that it has in all.
    labels: float
    #: The depth of the queue to which the rung must be graded, and the verdicts that this takes.
    depth: Floats
    cost: Floats
    #: The share of the record that the rung adds to what is certified.
    gain: Floats
    #: The verdicts already show every rung to be over the tolerance.
    refuted: bool
    #: The decisions in the rung that are left to grade.
    supply: Floats

    def aim(self, batch: float = 0, *, ahead: bool = False) -> int | None:
        """Return the rung that adds the most work per verdict, if at least `batch` are given.

        Rungs that today's decisions can prove come first, unless the plan is for work `ahead`.
        """
        worth = self.gain / np.maximum(self.cost, batch)
        if not ahead and (in_hand := worth * (self.cost <= self.supply)).any():
            worth = in_hand
        return int(worth.argmax()) if worth.max() > 0 else None

    @property
    def worthwhile(self) -> bool:
        """Return whether more verdicts are worth people's time."""
        if self.labels < FIRST_LABELS:
            return not self.refuted and bool(self.gain.any())
        least = 0.01 / _DEAREST if self.labels >= _STOP_FROM else 0
        return bool((self.gain / self.cost).max() > least)


def likely_rates(ladder: Ladder, tolerance: float, earlier: Floats | float = 0.0) -> Floats:
    """Return each rung's likely error rate: a line in the rank, bent towards its own verdicts.

    `earlier` adds errors and verdicts by band from before the record began.
    """
    counts = np.array([ladder.tally[WRONG], ladder.tally[RIGHT] + ladder.tally[WRONG]])
    errors, size = (counts + earlier) / ladder.dispersion[-1]
    share = np.diff(ladder.shares, prepend=0)
    terms = np.ones((RUNGS, 2))
    terms[:, 1] = logit(np.clip(ladder.shares - share / 2, 0.01, 0.99))
    prior, pull = np.array([logit(tolerance) + _PRIOR, _PRIOR]), np.diag(_PRIOR_SPREAD**-2)
    line = prior.copy()
    for _ in range(30):
        rate = expit(terms @ line)
        curvature = (terms.T * size * rate * (1 - rate)) @ terms + pull
        step = np.linalg.solve(curvature, (errors - size * rate) @ terms - pull @ (line - prior))
        if np.abs(step).max() < 1e-3:
            break
        line += step.clip(-1, 1)
    on_line = (share * rate).cumsum() / np.maximum(ladder.shares, 1e-9)
    rates: Floats = on_line + (errors - size * rate).cumsum() / (size.cumsum() + _LINE_WORTH)
    # Where errors stop short above some score, no line fits, and the rung's own verdicts say more.
    total = np.maximum(ladder.shares, 1e-9)
    seen = (share * np.where(size > 0, errors / size.clip(1e-9), rate)).cumsum() / total
    doubt = (share**2 / size.clip(0.5)).cumsum() / total**2
    return np.where(rates > tolerance, np.minimum(rates, seen + doubt), rates).clip(0, 1)


def attainable(rates: Floats, tolerance: Floats) -> int | None:
    """Return the widest rung that many more verdicts would probably certify."""
    return max(np.flatnonzero(rates <= _ATTAINABLE * tolerance).tolist(), default=None)


def plan(certificate: Certificate, rates: Floats, tolerance: Floats, supply: Floats) -> Plan:
    """Return the plan for a record that is not empty, if its rungs err at these `rates`."""
    ladder, proof = certificate.ladder, certificate.proof
    assert ladder is not None and proof is not None
    share, depth = np.maximum(ladder.shares, 1e-9), ladder.queue_depth
    win, loss = np.array([tolerance, tolerance - 1]) / bet_scale(tolerance)
    growth = (1 - rates) * np.log1p(np.outer(PLANNED_BETS, win)) + rates * np.log1p(
        np.outer(PLANNED_BETS, loss)
    )
    rows_per_nat = np.where(growth > 0, ladder.dispersion / share / growth.clip(1e-12), np.inf)

    wanted, added = np.full(RUNGS, np.inf), levels(ladder)
    wealth = proof.wealth[:, ladder.last_settled_step]
    for start in np.flatnonzero(added):
        level = added[start:].cumsum()
        missing = (-np.log(np.outer(STAKES, level)) - wealth[:, start:]).clip(0.5)
        needed = depth[start:] + (missing * rows_per_nat[:, start:]).min(axis=0)
        needed[proof.peak[start:] * level >= 1] = 0
        wanted[start:] = np.minimum(wanted[start:], np.maximum.accumulate(needed))
    # A rung that is proved, but not yet known well enough for the check on the mix.
    again = np.where(rates < tolerance, depth + ladder.labels / share / 2, np.inf)
    wanted = np.where(wanted > 0, wanted, again)

    ahead = np.tril(np.maximum(np.minimum(wanted, 1e15)[:, None] - depth, 0))
    cost = np.where(np.isfinite(wanted), ahead @ np.diff(ladder.shares, prepend=0), np.inf)
    gain = ladder.shares - ladder.shares[ladder.cuts >= certificate.floor].max(initial=0)
    errors = ladder.tally[WRONG].cumsum()
    at_least = betaincinv(errors[-1], ladder.labels[-1] - errors[-1] + 1, 0.05)
    in_view = ladder.labels[FIRST_RUNG] >= _FIRST_LOOK or errors[FIRST_RUNG] >= 2
    refuted = bool(in_view and at_least > tolerance[-1] and (rates > tolerance).all())
    return Plan(ladder.labels[-1], wanted, cost.clip(5), gain.clip(0), refuted, supply)


def next_rows(score: Floats, state: Ints, cut: float, count: int, tolerance: float) -> Ints:
    """Return the places in a queue of the next `count` rows to grade, for a rung with this cut.

    Some are taken at any score, to keep the agent's accuracy known. All are, while the agent
    looks good enough to be certified whole.
    """
    waiting = np.flatnonzero(state == PENDING)
    if not len(waiting):
        return waiting
    first, labels = int(waiting[0]), int(is_graded(state).sum())
    good_so_far = first >= _FIRST_LOOK and (state[:first] == WRONG).sum() <= tolerance * first
    depth = max(_EXPLORING * (labels + count), _FIRST_LOOK)
    explored = count if good_so_far else min(int(waiting.searchsorted(depth)), count)
    rest = waiting[explored:]
    return np.append(waiting[:explored], rest[score[rest] >= cut][: count - explored])


def review_chances(budget: float, share: float) -> tuple[float, float]:
    """Return the chances of review under a rung and in it, given both as shares of the work."""
    above = min(_EXPLORING * budget + (1 - _EXPLORING) * budget / max(share, 1e-9), 1)
    return min(
        max((budget - above * share) / max(1 - share, 1e-9), _EXPLORING * budget), above
    ), above
