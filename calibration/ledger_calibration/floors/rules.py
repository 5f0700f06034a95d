"""The four rules that turn a record into a floor: `prove`, `watch`, `check_mix` and `cap`.

Each takes the tolerance as an entry per rung. docs/methods.md explains them, and says which parts
are proved and which are measured.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import log

import numpy as np

from ledger_calibration.arrays.segments import Bools, Floats, Ints, ratio, summable
from ledger_calibration.evidence.tallies import FAILED, UNJUDGED
from ledger_calibration.floors.record import (
    NOT_YET,
    REPORTED,
    RIGHT,
    RUNGS,
    UNDRAWN,
    WRONG,
    Ladder,
    even_weights,
    is_graded,
    latest_days,
)

#: Evidence is the wealth of two bettors, who stake these parts of it on each verdict being right,
BETS = np.array([0.7, 0.25])
#: or these where the planner picks the verdicts, which is where the agent errs least,
PLANNED_BETS = np.array([0.8, 0.42])
#: and who begin with these parts of one unit.
STAKES = np.array([0.5, 0.5])
#: The 5% chance of a false certificate, as it is handed out among the rungs.
LEVELS = 0.05 * np.bincount([3, 7, 11, 19, 39], [0.2, 0.4, 0.2, 0.1, 0.1])
#: This rung is watched while none is proved.
FIRST_RUNG = 3

#: A step's verdicts are set against a judge's only if the judge saw this share of its decisions.
_JUDGED_SHARE = 0.95
#: An alarm rings at these odds that errors have doubled: in the drawn work, and among reports.
_ALARM_ODDS, _REPORT_ODDS = 100, 10_000
#: The estimate for recent work must lie this many standard errors under the tolerance.
_MARGIN = 1.5
#: A slow rise is sought in the latest days that hold this many verdicts, and in at least 28.
_TREND_LABELS, _TREND_DAYS = 800, 28
#: Those days lag behind a rise that goes on, so it is carried half as far again.
_TREND_AHEAD = 1.5
#: A rise of fewer standard errors than this is not put to the user as one.
_CLEAR_RISE = 2.5
#: A rung may take this much more of the recent work than is usual.
_SHARE_SLACK = 0.10


@dataclass(frozen=True)
class Proof:
    """What the verdicts prove about each rung."""

    proved: Bools
    #: The highest evidence that it had at the end of any step.
    peak: Floats
    #: Each bettor's log wealth, by step and rung.
    wealth: Floats


def prove(ladder: Ladder, tolerance: Floats, lost: float = 0.0) -> Proof:
    """Return the rungs that are shown to err less than the tolerance, however often one looks.

    Bets on a rung that errs more lose on average, so its evidence ever reaches 1 / level with at
    most that chance (Ville's inequality). The level is carried down the ladder until a rung fails.
    A verdict that is pending counts as wrong, and so do `lost` more that never reached the record.
    """
    least, steps = ladder.least_chance, np.arange(len(ladder.in_queue))
    bets = BETS[:, None]
    if ladder.planned.any():
        bets = np.where(ladder.planned, PLANNED_BETS[:, None], bets).take(ladder.step, axis=1)
    gains, left = np.zeros((len(BETS), *least.shape)), ladder.queue_reached & (least > 0)
    while left.any():
        # Rungs with the same least chance and tolerance in a step pay alike, and share one pass.
        rung = left.argmax(axis=1)
        chance, rate = least[steps, rung], tolerance[rung]
        alike = left & (least == chance[:, None]) & (tolerance == rate[:, None])
        for gain, won in zip(gains, np.log1p(bets * _payoff(ladder, chance, rate)), strict=True):
            np.copyto(gain, ladder.by_step(summable(won)).cumsum(axis=1), where=alike)
        left ^= alike
    wealth = (gains.cumsum(axis=1) + lost * np.log1p(-BETS)[:, None, None]) / ladder.dispersion
    # Single precision is ample for comparing with a level, and several times quicker.
    evidence = np.exp(wealth.clip(-50, 50), dtype=np.float32)
    peak = (STAKES @ evidence.reshape(len(BETS), -1)).reshape(least.shape).max(axis=0)

    proved, carried = [], 0.0
    for level, most in zip(levels(ladder).tolist(), peak.tolist(), strict=True):
        carried += level
        proved.append(most * carried >= 1)
        carried *= proved[-1]
    return Proof(np.array(proved), peak, wealth)


def levels(ladder: Ladder) -> Floats:
    """Return the level that is added at each rung. Rungs that ties make equal pool theirs."""
    first_equal = (-ladder.cuts).searchsorted(-ladder.cuts)
    return np.bincount(first_equal, LEVELS, RUNGS).astype(np.float64)


def bet_scale(tolerance: Floats) -> Floats:
    """Return what an error costs before scaling, so that it costs at most the whole stake.

    Under a loose tolerance errors are common, and smaller stakes grow faster.
    """
    return np.maximum(1 - tolerance, 0.85)


def _payoff(ladder: Ladder, least: Floats, tolerance: Floats) -> Floats:
    """Return what a unit stake wins on each decision, given each step's least chance and tolerance.

    Where a judge saw the step, every decision pays by the judge's guess, and a drawn one also pays
    for how far that guess was out. The guess only lowers the noise, so it may be wrong.
    """
    record, step = ladder.record, ladder.step
    rate, wrong = tolerance.take(step), record.state != RIGHT
    weight = even_weights(least.take(step), ladder.chance) * ladder.drawn
    plain: Floats = weight * (rate - wrong) / bet_scale(rate)
    if not record.judged.any():
        return plain

    def count(decisions: Bools) -> Ints:
        return np.bincount(step[decisions], None, len(least))

    due, failed = record.state != NOT_YET, record.judged == FAILED
    seen = count(due & (record.judged != UNJUDGED)) >= _JUDGED_SHARE * count(due)
    errors, checks = (
        count(failed & (record.state == WRONG)),
        count(failed & is_graded(record.state)),
    )
    guess = failed * ((errors.cumsum() - errors + 1) / (checks.cumsum() - checks + 2)).take(step)
    judged = least.take(step) * (rate - guess) * due - weight * (wrong - guess)
    return np.where((seen & (least < 1)).take(step), judged, plain)


@dataclass(frozen=True)
class Alarms:
    """The days on which the alarms rang."""

    #: For the drawn work, each day with the verdicts since the last. Each starts the sum again.
    drawn: list[tuple[int, float]]
    #: For the reported errors, the first.
    reported: int | None


def watch(ladder: Ladder, rung: int, tolerance: Floats, clustered: bool = True) -> Alarms:
    """Return when the rung's errors looked more like twice the tolerance than like it.

    One running sum (a CUSUM) follows the drawn decisions. Another follows the undrawn ones, with
    silence taken as right. `clustered` is false where a day's errors go together only by the day.
    """
    rate, scale = min(tolerance[rung], 0.4), ladder.dispersion[rung] if clustered else 1
    up, down = np.log(2), np.log((1 - 2 * rate) / (1 - rate))
    daily = ladder.daily_states(rung) * (ladder.days > 0) / scale

    def rings(wrong: Floats, right: Floats, odds: float) -> Iterator[tuple[int, float]]:
        total, verdicts, limit = 0.0, 0.0, log(odds)
        if wrong.sum() * up < limit:
            return
        moves, counts = (wrong * up + right * down).tolist(), (wrong + right).tolist()
        for day, move, count in zip(ladder.days.tolist(), moves, counts, strict=True):
            total, verdicts = max(total + move, 0), verdicts + count
            if total >= limit:
                yield day, verdicts
                total = verdicts = 0

    reported = rings(daily[REPORTED], daily[UNDRAWN], _REPORT_ODDS)
    return Alarms([*rings(daily[WRONG], daily[RIGHT], _ALARM_ODDS)], next(reported, (None,))[0])


@dataclass(frozen=True)
class MixCheck:
    """How each rung does on recent work. It passes if all three estimates are within tolerance."""

    #: Its error rate on the recent mix of scores, at the record's rate in each band.
    error_rate: Floats
    #: That rate with a margin is within the tolerance,
    within: Bools
    #: also if errors have risen as the latest verdicts show,
    within_trend: Bools
    #: and the errors that were reported in its latest undrawn work are too.
    within_reports: Bools
    #: The rise in errors is more than chance. A smaller one only adds to the margin.
    has_risen: bool


def check_mix(ladder: Ladder, rung: int, tolerance: Floats, mix: Floats) -> MixCheck:
    """Return which rungs keep to the tolerance on work that has `mix` decisions in each band.

    The proof is about the record's average. This catches work that has become harder, which needs
    no new verdict, and a slow rise in the errors of the widest proved `rung`.
    """
    daily_errors, daily_labels = ladder.verdicts
    errors, size = daily_errors.sum(axis=0), daily_labels.sum(axis=0) + 1
    total = np.maximum(mix.cumsum(), 1e-9)
    # Each band has one made-up verdict: at the tolerance for the check, else at the rung's rate.
    seen, unseen = (mix * errors / size).cumsum() / total, (mix / size).cumsum() / total
    rate, pooled = seen + tolerance * unseen, ratio(errors.cumsum(), (size - 1).cumsum(), 0.0)
    variance = tolerance * (1 - tolerance) * ladder.dispersion * (mix**2 / size).cumsum()
    margin = _MARGIN * np.sqrt(variance) / total

    labels = daily_labels[:, : rung + 1]
    lately = latest_days(labels.sum(axis=1), _TREND_LABELS * ladder.dispersion[rung])
    lately |= ladder.days > ladder.days[-1] - _TREND_DAYS
    expected = labels[lately].sum(axis=0) @ (errors / np.maximum(size - 1, 1e-9))[: rung + 1]
    # One error is added to each side, so that a handful shows no trend.
    found = daily_errors[lately, : rung + 1].sum()
    trend = ((found + 1) / (expected + 1)) ** _TREND_AHEAD
    noise = expected * (1 - expected / max(errors[: rung + 1].sum(), 1)) * ladder.dispersion[rung]
    has_risen = bool(found - expected > _CLEAR_RISE * np.sqrt(max(noise, 1)))

    reported = np.zeros(RUNGS)
    if (reports := ladder.record.state == REPORTED).any():
        undrawn = ladder.by_day(reports | (ladder.record.state == UNDRAWN))
        lately = latest_days(undrawn[:, : rung + 1].sum(axis=1), _TREND_LABELS)
        known, among = (
            each[lately].sum(axis=0).cumsum() for each in (ladder.by_day(reports), undrawn)
        )
        # A handful of undrawn decisions says nothing of the rung.
        reported = ratio(known, np.maximum(among, ladder.labels), 0.0)
    within = (rate + margin <= tolerance, trend * rate + margin <= tolerance, reported <= tolerance)
    return MixCheck(seen + pooled * unseen, *within, has_risen)


def cap(ladder: Ladder, rung: int) -> float:
    """Return the rung's cut, raised if it takes far more of the recent work than is usual.

    Scores that inflate move work into a rung that it never earned. The result is infinite where
    ties leave no floor that takes at most the usual share.
    """
    inside, recent = ladder.decisions[:, : rung + 1].sum(axis=1), ladder.recent_days
    weekday = ladder.days % 7
    alike = ~recent & (np.bincount(weekday[recent], minlength=7) > 0)[weekday]
    usual = max(ladder.shares[rung], inside[alike].sum() / max(ladder.daily[alike].sum(), 1))
    if inside[recent].sum() <= (usual + _SHARE_SLACK) * ladder.daily[recent].sum():
        return float(ladder.cuts[rung])
    scores = np.sort(ladder.record.score[recent.take(ladder.day)])[::-1]
    too_low = scores[int(usual * len(scores))]
    return float(scores[scores > too_low].min(initial=np.inf))
