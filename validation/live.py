"""Does a floor follow live traffic, and leave a steady agent alone?

Each day's decisions are routed by the last build's floor. People review all of those under it and
a tenth of those above, and the log has the zone, the draw and the profile. Every agent is a group
of one ledger, so one build serves them all.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

import numpy as np
import polars as pl
from scipy.stats import beta

from ledger_calibration.arrays.segments import Floats
from ledger_pipelines.outputs import profile
from validation.certificates import POPULATION, TOLERANCE, top_floors
from validation.harness import Finding, InMemory
from validation.ledger_worlds import standard_chance
from validation.traffic import LAST_DAY, Traffic

_SPOT_CHECKS = 0.1
#: Sudden changes come on this day, and are followed for so many.
_CHANGE, _FOLLOWED = 30, 21
#: A slow decline begins on this day, and lasts so many.
_DECLINE, _DECLINING = 60, 180
_STANDARD = POPULATION, standard_chance(POPULATION)


@dataclass(frozen=True)
class _Kind:
    name: str
    #: A day's work as equally likely decisions: their scores, and their chances of being right.
    work: Callable[[int], tuple[Floats, Floats]]
    per_day: int = 200
    #: The day from which a steady agent should have its zone.
    settled: int = _CHANGE


@dataclass(frozen=True)
class _Days:
    """The truth about one kind's zones, with a row for each day and a column for each agent."""

    share: Floats
    error_rate: Floats


@cache
def _scores_from(a: float, b: float) -> tuple[Floats, Floats]:
    score = beta.ppf((np.arange(len(POPULATION)) + 0.5) / len(POPULATION), a, b).round(3)
    return score, standard_chance(score)


def _becomes(work: tuple[Floats, Floats]) -> Callable[[int], tuple[Floats, Floats]]:
    return lambda day: _STANDARD if day < _CHANGE else work


def _declining(day: int) -> tuple[Floats, Floats]:
    wrong = np.interp(day, (_DECLINE, _DECLINE + _DECLINING), (0.03, 0.08))
    return POPULATION, np.full(len(POPULATION), 1 - wrong)


_INFLATED = _Kind(
    "scores become 0.95 + 0.05 s", _becomes(((0.95 + 0.05 * POPULATION).round(5), _STANDARD[1]))
)
_HARDER = _Kind("work gets harder, to Beta(26, 9)", _becomes(_scores_from(26, 9)))
_STEADY = (
    _Kind("plain", lambda day: _STANDARD),
    _Kind(
        "easier work at weekends, Beta(12, 1.5)",
        lambda day: _scores_from(12, 1.5) if day % 7 >= 5 else _STANDARD,
    ),
    _Kind(
        "scores tied at steps of 0.05", lambda day: ((POPULATION * 20).round() / 20, _STANDARD[1])
    ),
)
_SMALL = _Kind("20 decisions a day", lambda day: _STANDARD, per_day=20, settled=120)
_SLOW = _Kind("3% to 8% wrong over 180 days", _declining)


def measure(quick: bool) -> list[Finding]:
    fleet = dict.fromkeys((_INFLATED, *_STEADY), 3 if quick else 11)
    # Agents differ most in how they take harder work, so that median needs more of them.
    fleet[_HARDER] = 9 if quick else 31
    # The small run builds only up to the change, at it, and once more.
    builds = (9, 19, _CHANGE - 1, _CHANGE, _CHANGE + 1) if quick else range(54)
    days = simulate(fleet, _CHANGE + 3 if quick else 55, builds, seed=0)
    findings = [
        _exposed(_INFLATED, days[_INFLATED], 1),
        _exposed(_HARDER, days[_HARDER], 2),
        *(_closed(kind, days[kind]) for kind in _STEADY),
    ]
    if quick:
        return findings
    length = _DECLINE + _DECLINING
    days = simulate({_SMALL: 30, _SLOW: 11}, length, range(5, length - 1, 6), seed=1)
    return [
        *findings,
        _closed(_SMALL, days[_SMALL], ", built every sixth night"),
        *_slow(days[_SLOW]),
    ]


def simulate(
    fleet: dict[_Kind, int], days: int, builds: range | tuple[int, ...], seed: int
) -> dict[_Kind, _Days]:
    """Run so many agents of each kind. `builds` are the days that end with a build."""
    random, ledger = np.random.default_rng(seed), InMemory()
    agents = [kind for kind, count in fleet.items() for _ in range(count)]
    group = np.repeat(np.arange(len(agents)), [kind.per_day for kind in agents])
    floors, version = np.full(len(agents), np.nan), None
    share, errors = np.zeros((2, days, len(agents)))
    for day in range(days):
        work, dealt = {kind: np.array(kind.work(day)) for kind in fleet}, []
        for agent, kind in enumerate(agents):
            score, chance = work[kind]
            inside = _approved(score, floors[agent])
            share[day, agent], errors[day, agent] = inside.mean(), (inside * (1 - chance)).mean()
            dealt.append(work[kind][:, random.integers(len(score), size=kind.per_day)])
        traffic = Traffic(random, days, group, day + random.random(len(group)), *np.hstack(dealt))
        _log(ledger, traffic, floors, version, first_id=day * len(group))
        if day in builds:
            night = LAST_DAY - timedelta(days=days - 1 - day)
            tables = ledger.build(night, "zone_thresholds", *profile.INPUTS)
            floors = top_floors(tables.frame("zone_thresholds"))
            version = ledger.store_profile(profile.compose(tables))
    rate = errors / np.maximum(share, 1e-12)
    columns = {kind: [each is kind for each in agents] for kind in fleet}
    return {kind: _Days(share[:, own], rate[:, own]) for kind, own in columns.items()}


def _approved(score: Floats, floor: Floats | float) -> np.ndarray:
    """A closed zone has the floor NaN, which no score reaches."""
    return score >= floor - 1e-9


def _log(
    ledger: InMemory, traffic: Traffic, floors: Floats, version: str | None, first_id: int
) -> None:
    approved = _approved(traffic.score, floors[traffic.group])
    rate = np.where(approved, _SPOT_CHECKS, 1.0)
    drawn = traffic.pick(rate)
    traffic.decide()
    traffic.grade("human", drawn)
    decisions, outcomes = traffic.logs(review_probability=rate, review_drawn=drawn)
    ledger.add(
        decisions.with_columns(
            id=(pl.col("id") + first_id).cast(pl.String),
            zone=pl.Series(["human_review", "auto_approve"])[approved.astype(int)],
            profile_version=pl.lit(version, pl.String),
        ),
        outcomes.with_columns((pl.col("decision_id") + first_id).cast(pl.String)),
    )


def _exposed(kind: _Kind, days: _Days, target: int) -> Finding:
    followed = slice(_CHANGE, _CHANGE + _FOLLOWED)
    # An agent with no zone to lose would flatter the figure.
    had_zone = days.share[_CHANGE] > 0
    over = (days.error_rate[followed, had_zone] > TOLERANCE).sum(axis=0)
    return Finding(
        f"Days over the tolerance, of {len(days.share[followed])} after {kind.name}",
        f"median {np.median(over):g}, mean {over.mean():.1f} ({len(over)} agents)",
        f"median ≤ {target}",
        bool(np.median(over) <= target),
    )


def _closed(kind: _Kind, days: _Days, note: str = "") -> Finding:
    share = days.share[kind.settled :]
    closed, unsafe = (share == 0).mean(), (days.error_rate[kind.settled :] > TOLERANCE).mean()
    return Finding(
        f"Nights closed, of {share.size:,} from day {kind.settled} on: steady, {kind.name}{note}",
        f"{closed:.1%} ({share.mean():.0%} automated, {unsafe:.1%} of days unsafe)",
        "< 1%",
        bool(closed < 0.01),
    )


def _slow(days: _Days) -> list[Finding]:
    """Building only every sixth night can delay a closing by up to five days."""
    had_zone = days.share[_DECLINE] > 0
    closed = days.share[_DECLINE:, had_zone] == 0
    first = np.where(closed.any(axis=0), closed.argmax(axis=0), np.inf)
    over = (days.error_rate[_DECLINE:, had_zone] > TOLERANCE).sum(axis=0)
    name = f"{_SLOW.name} (5% on day 72), built every sixth night"
    return [
        Finding(
            f"{name}: day on which the zone first closes",
            f"median {np.median(first):g}, latest {first.max():g} ({len(first)} agents)",
        ),
        Finding(
            f"{name}: days over the tolerance",
            f"median {np.median(over):g}, mean {over.mean():.1f}",
        ),
    ]
