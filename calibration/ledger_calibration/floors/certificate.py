"""Applies the four rules to one zone of one group, and says which of them set the floor."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ledger_calibration.arrays.segments import Bools, Floats
from ledger_calibration.floors import rules
from ledger_calibration.floors.record import RUNGS, Ladder, latest_days

#: A record needs over this many verdicts, divided by the tolerance, to prove its first rung.
_SHORTEST_PROOF = 7
#: This many of the verdicts before an alarm still guide the plan for the next record.
_REMEMBERED = 200
#: A rule that takes less of the work than this from an open zone is not named.
_NOTICEABLE = 0.06


@dataclass(frozen=True)
class Question:
    """What a floor is sought for."""

    tolerance: float
    #: Where the tolerance is a share of all the group's decisions: the part of them in the record.
    of_all: float | None = None
    #: The share of verdicts that were lost on their way into the ledger.
    lost_share: float = 0.0
    #: Decisions about one item err together, beyond sharing a day.
    clustered: bool = True
    #: The day on which the test for drift found a change, which starts the record again.
    change_day: int | None = None

    def tolerances(self, shares: Floats) -> Floats:
        """Return the highest error rate within rungs that take these shares of the record."""
        if self.of_all is None:
            return np.full(RUNGS, self.tolerance)
        return np.minimum(self.tolerance / np.maximum(self.of_all * shares, 1e-9), 0.4)


@dataclass(frozen=True)
class Certificate:
    """A zone's floor, and what it rests on."""

    #: Infinite if the zone is closed.
    floor: float = np.inf
    #: The rung that passed the first three rules, and the error rate to expect of it.
    rung: int | None = None
    error_rate: float = np.nan
    #: The rules that closed or narrowed the zone, each with the day from which it has.
    limits: dict[str, int] = field(default_factory=dict)
    #: The present record and its proof, unless nothing is left of it.
    ladder: Ladder | None = None
    proof: rules.Proof | None = None
    #: The record that the latest alarm ended, and the day on which it did.
    ended: tuple[Ladder, int] | None = None

    def earlier_verdicts(self) -> Floats:
        """Return the errors and the verdicts by band, on the last days before the latest alarm."""
        if self.ended is None:
            return np.zeros((2, RUNGS))
        ladder, day = self.ended
        daily = ladder.verdicts[:, ladder.days <= day]
        sums: Floats = daily[:, latest_days(daily[1].sum(axis=1), _REMEMBERED)].sum(axis=1)
        return sums * min(_REMEMBERED / max(sums[1].sum(), 1), 1)


def certify(whole: Ladder, question: Question) -> Certificate:
    """Return the floor of the widest rung that passes all four rules.

    Each alarm starts the record again on the next day. None is stored, so a late verdict can
    undo one.
    """
    ladder, limits, ended, cut_before = whole, {}, None, np.inf
    while True:
        tolerance = question.tolerances(ladder.shares)
        proof = rules.prove(ladder, tolerance, question.lost_share * ladder.labels[-1])
        proved = proof.proved.nonzero()[0].tolist()
        widest = max([rules.FIRST_RUNG, *proved])
        rang = rules.watch(ladder, widest, tolerance, question.clustered)
        if rang.reported is not None:
            return Certificate(limits={"reported_errors": rang.reported})
        alarms = [day for day, _ in rang.drawn[:1]]
        if not proved:
            alarms += _hopeless(ladder, rang.drawn[1:], tolerance[widest])
        if question.change_day and question.change_day > ladder.days[0]:
            alarms.append(question.change_day - 1)
        if not alarms:
            break
        if proved:
            limits, cut_before = {"recent_errors": max(alarms)}, ladder.cuts[widest]
        if max(alarms) >= ladder.days[-1]:
            return Certificate(limits=limits)
        ended, ladder = (
            (ladder, max(alarms)),
            Ladder(ladder.record.after(max(alarms)), whole.lowest),
        )

    found = Certificate(limits=limits, ladder=ladder, proof=proof, ended=ended)
    if proved:
        found = _on_recent_work(found, widest, question)
    # A record that has won back nearly all that it had needs no explanation.
    lost = ladder.shares[ladder.cuts >= cut_before].max(initial=0)
    if found.rung is not None and ladder.shares[found.rung] >= lost - 0.1:
        found.limits.pop("recent_errors", None)
    return found


def _hopeless(ladder: Ladder, alarms: list[tuple[int, float]], tolerance: float) -> Iterator[int]:
    """Yield the first of these alarms, while each ends a record too short to have proved anything.

    A bad agent rings hundreds, and cutting a new ladder for each would change nothing unless its
    scores have moved.
    """
    first_rung = np.bincount(ladder.day, ladder.band <= rules.FIRST_RUNG)
    share = first_rung.cumsum() / ladder.daily.cumsum()
    steady = share < max(0.2, 1.5 * share[0])
    for day, verdicts in alarms:
        if verdicts * tolerance >= _SHORTEST_PROOF or not steady[ladder.days.searchsorted(day)]:
            return
        yield day


def could_certify(ladder: Ladder, tolerance: float) -> bool:
    """Return False where no run of the latest days has enough verdicts within the tolerance.

    It takes a small part of the time of `certify`, which would find no floor there either.
    """
    if np.abs(ladder.recent_shares - ladder.shares).max() > 0.2 or ladder.record.judged.any():
        return True
    errors, labels = ladder.verdicts_from_each_day
    return bool(((errors <= tolerance * labels) & (labels * tolerance >= 2)).any())


def _on_recent_work(found: Certificate, widest: int, question: Question) -> Certificate:
    """Return the certificate after the check on the mix, and the cap."""
    ladder, proof, limits = found.ladder, found.proof, found.limits
    assert ladder is not None and proof is not None
    recent, tolerance = ladder.recent_days, question.tolerances(ladder.shares)
    mix, began = ladder.decisions[recent].sum(axis=0), int(ladder.days[recent][0])
    tolerance = np.minimum(tolerance, question.tolerances(ladder.recent_shares))
    check = rules.check_mix(ladder, widest, tolerance, mix)

    def share(rungs: Bools) -> float:
        return float(ladder.shares[rungs].max(initial=0))

    # A rung that would fail on the record's own mix too only lacks verdicts.
    passed = proof.proved
    if share(passed & check.within) < share(passed):
        usual = rules.check_mix(ladder, widest, tolerance, ladder.decisions.sum(axis=0))
        passed = passed & (usual.within | check.within)
    for limit, within in (
        ("harder_work", check.within),
        ("rising_errors", check.within_trend),
        ("reported_errors", check.within_reports),
    ):
        if share(passed & within) < share(passed) - _NOTICEABLE * (passed & within).any():
            limits[limit] = began
        passed = passed & within
    if not share(passed):
        return found
    if not check.has_risen:
        limits.pop("rising_errors", None)
    rung = int(np.flatnonzero(passed)[-1])
    floor = rules.cap(ladder, rung)
    if floor > ladder.cuts[rung]:
        limits["inflated_scores"] = began
    if floor == np.inf:
        return found
    # The widest rung that passes has had more luck than most, unless it passes with ease.
    luck = np.clip(5 - np.log(proof.peak[rung]) / 2, 0, 4) * ladder.dispersion[rung]
    error_rate = min(check.error_rate[rung] + luck / ladder.labels[rung], tolerance[rung])
    return replace(found, floor=_rounded_down(floor, ladder), rung=rung, error_rate=error_rate)


def _rounded_down(floor: float, ladder: Ladder) -> float:
    """Return the floor with as few digits as still leave out the record's next lower score."""
    below = ladder.record.score[ladder.record.score < floor].max(initial=-1)
    for steps in (1e3, 1e4, 1e5):
        short = float(np.floor(floor * steps + 1e-9) / steps)
        if below < short <= floor and short >= ladder.lowest:
            return short
    return floor
