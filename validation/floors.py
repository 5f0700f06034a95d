"""Do certified floors keep their tolerance, and how much automation do they give up for it?"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Bools, Floats
from validation.certificates import POPULATION, unsafe_floors
from validation.harness import Finding, InMemory
from validation.ledger_worlds import flat_chance, standard_chance
from validation.signal_worlds import SIGNALS, SMOOTH, as_json, mean_of
from validation.traffic import LAST_DAY, Traffic

_DAYS = 50
#: A looser middle band is named, so that the floors of two zones are measured.
_TOLERANCES = {"auto_approve": 0.05, "log_and_proceed": 0.25}


@dataclass(frozen=True)
class _World:
    name: str
    chance: Callable[[Floats], Floats]
    labels: tuple[int, ...]
    groups: int
    banded: bool = False
    #: The least share that should be auto-approved.
    automation: float | None = None


_WORLDS = (
    _World("standard, 5,000 random labels", standard_chance, (5000,), 600, automation=0.61),
    _World("calibrated, 300 to 3,000 labels", lambda score: score, (300, 1000, 3000), 300),
    _World("underconfident, banded review", standard_chance, (1500, 6000), 200, banded=True),
    # No floor keeps the tolerance, and every one nearly does: the hardest case for a test.
    _World("5.1% wrong at every score", flat_chance(0.051), (500, 2000), 400),
    _World("standard, 1,000 random labels", standard_chance, (1000,), 600, automation=0.26),
)


@dataclass
class _Tally:
    """Per group and zone, whether the true error rate is over the tolerance."""

    broken: dict[str, list[bool]] = field(default_factory=lambda: {z: [] for z in _TOLERANCES})
    automated: list[float] = field(default_factory=list)

    def add(self, floors: dict[str, float | None], score: Floats, chance: Floats) -> None:
        ceiling = 2.0
        for zone, tolerance in _TOLERANCES.items():
            floor = ceiling if (found := floors[zone]) is None else found
            inside = (score >= floor) & (score < ceiling)
            self.broken[zone].append(inside.any() and 1 - chance[inside].mean() > tolerance)
            if zone == "auto_approve":
                self.automated.append(float(inside.mean()))
            ceiling = min(floor, ceiling)

    @property
    def worst(self) -> float:
        return max(float(np.mean(broken)) for broken in self.broken.values())


def measure(quick: bool) -> list[Finding]:
    findings = []
    for seed, world in enumerate(_WORLDS[:1] if quick else _WORLDS):
        ours, textbook = _run(world, 20 if quick else world.groups, seed)
        findings.append(_kept(world.name, ours, textbook))
        if world.automation:
            findings += _automation(world, ours, textbook, quick)
    if not quick:
        findings.append(_kept("on new weights, 1,500 labels", *_reweighed(200)))
    return findings


def _automation(world: _World, ours: _Tally, textbook: _Tally, quick: bool) -> list[Finding]:
    share, groups = np.mean(ours.automated), len(ours.automated)
    error = np.std(ours.automated, ddof=1) / groups**0.5
    return [
        Finding(
            f"Auto-approved, where 75% is possible: {world.name}",
            f"{share:.1%} (standard error {100 * error:.1f})",
            f"≥ {world.automation:.0%}",
            # A few groups can show only a clear miss.
            bool(share + (2 * error if quick else 0) >= world.automation),
            f"{np.mean(textbook.automated):.1%}",
        ),
        unsafe_floors(world.name, np.mean(ours.broken["auto_approve"]), groups),
    ]


def _kept(name: str, ours: _Tally, textbook: _Tally) -> Finding:
    return Finding(
        f"Tolerance broken, in the worse zone: {name} ({len(ours.automated)} groups)",
        f"{ours.worst:.1%}",
        "≤ 5%",
        ours.worst <= 0.05,
        f"{textbook.worst:.1%}",
    )


def _run(world: _World, groups: int, seed: int) -> tuple[_Tally, _Tally]:
    # Banded review grades about a quarter of the standard population.
    volumes = np.resize(world.labels, groups) * (4 if world.banded else 1)
    traffic = Traffic.standard(100 + seed, volumes / _DAYS, _DAYS)
    traffic.chance = world.chance(traffic.score)
    traffic.decide()
    graded = traffic.pick(traffic.banded_review_rate if world.banded else 1.0)
    traffic.grade("human", graded)
    run = InMemory(groups=[{"random_sample": True, "tolerance": _TOLERANCES}])
    run.add(*traffic.logs(one_agent=seed % 2 == 1))
    floors = _floors(run.table("zone_thresholds", LAST_DAY), seed % 2 == 1)

    ours, textbook = _Tally(), _Tally()
    chance = world.chance(POPULATION)
    starts = np.searchsorted(traffic.group, np.arange(groups + 1))
    for group in range(groups):
        rows = starts[group] + np.flatnonzero(graded[starts[group] : starts[group + 1]])
        ours.add(floors[group], POPULATION, chance)
        textbook.add(_observed(traffic.score[rows], traffic.correct[rows]), POPULATION, chance)
    return ours, textbook


def _reweighed(groups: int) -> tuple[_Tally, _Tally]:
    """Floors on the score of weights that were fitted on the same labels."""
    random = np.random.default_rng(7)
    truth, equal = np.array([0.7, 0.2, 0.05, 0.05]), np.full(4, 0.25)
    traffic = Traffic.standard(7, np.full(groups, 1500 / _DAYS), _DAYS)
    signals = SMOOTH.draw(random, len(traffic.group))
    traffic.score = mean_of(signals, equal)
    traffic.chance = SMOOTH.link(mean_of(signals, truth) + 0.08)
    traffic.decide()
    traffic.grade("human")
    decisions, outcomes = traffic.logs()
    run = InMemory(groups=[{"tolerance": _TOLERANCES}])
    run.add(decisions.with_columns(signals=as_json(signals)), outcomes)
    floors = _floors(run.table("zone_thresholds", LAST_DAY), False)
    shipped = run.table("signal_weights", LAST_DAY).rows_by_key(["agent_id", "signal"], named=True)

    ours, textbook = _Tally(), _Tally()
    fresh = SMOOTH.draw(random, 100_000)
    chance = SMOOTH.link(mean_of(fresh, truth) + 0.08)
    for group in range(groups):
        weights = np.array([shipped[str(group), name][0]["proposed_weight"] for name in SIGNALS])
        rows, score = traffic.group == group, fresh @ weights
        ours.add(floors[group], score, chance)
        textbook.add(_observed(signals[rows] @ weights, traffic.correct[rows]), score, chance)
    return ours, textbook


def _floors(table: pl.DataFrame, one_agent: bool) -> dict[int, dict[str, float | None]]:
    floors: dict[int, dict[str, float | None]] = {}
    columns = "task_type" if one_agent else "agent_id", "zone", "certified_floor"
    for group, zone, floor in table.select(columns).iter_rows():
        floors.setdefault(int(group), {})[zone] = floor
    return floors


def _observed(score: Floats, correct: Bools) -> dict[str, float | None]:
    """The textbook's floors: the lowest at which the observed error rate meets the tolerance."""
    floors: dict[str, float | None] = {}
    ceiling = 2.0
    for zone, tolerance in _TOLERANCES.items():
        inside = (score >= 0.3) & (score < ceiling)
        levels, level = np.unique(-score[inside], return_inverse=True)
        errors, count = np.bincount(level, ~correct[inside]).cumsum(), np.bincount(level).cumsum()
        passing = -levels[errors <= tolerance * count]
        floors[zone] = float(passing[-1]) if len(passing) else None
        ceiling = floors[zone] or ceiling
    return floors
