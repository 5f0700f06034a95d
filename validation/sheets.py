"""Review sheets for a fleet, and a tolerance of all decisions."""

from datetime import timedelta

import numpy as np
from scipy.special import expit, logit

from ledger_calibration.arrays.segments import Floats
from validation.certificates import POPULATION, TOLERANCE, true_zones
from validation.harness import Finding, InMemory
from validation.ledger_worlds import standard_chance
from validation.traffic import LAST_DAY, Traffic

_WEEKS = 6


def one_zone(**settings: object) -> list[dict[str, object]]:
    top = {"name": "auto_approve", "floor": 0.85, "tolerance": TOLERANCE} | settings
    return [{"name": "human_review", "floor": 0}, top]


def measure(quick: bool) -> list[Finding]:
    automation, unsafe, covered, best = np.mean(
        [_fleet(seed) for seed in range(1 if quick else 4)], axis=0
    )
    name = f"40 groups, {_WEEKS} weekly sheets of 4,000 rows: automation (best possible {best:.0%})"
    return [
        Finding(name, f"{automation:.1%}", "≥ 12%", automation >= 0.12),
        Finding("  unsafe floors", f"{unsafe:.1%}", "≤ 5%", unsafe <= 0.05),
        Finding(
            "  intervals that cover the accuracy",
            f"{covered:.1%}",
            "≥ 93%",
            None if quick else covered >= 0.93,
        ),
        *(_end_to_end(20 if quick else 300, graded) for graded in (1.0, 0.2)),
    ]


def _fleet(seed: int) -> tuple[float, float, float, float]:
    """Return the automation, the unsafe floors, the coverage and the best possible automation."""
    groups, random = 40, np.random.default_rng(seed)
    skill, volume = random.uniform(-1.0, 1.3, groups), np.full(groups, 100.0)
    traffic = Traffic.standard(seed, volume, 7 * _WEEKS)
    traffic.chance = expit(1.2 * logit(traffic.score) + skill[traffic.group])
    traffic.decide()
    ledger = InMemory(zones=one_zone())
    ledger.add(traffic.logs()[0].drop("zone"))
    for week in reversed(range(_WEEKS)):
        day = LAST_DAY - timedelta(weeks=week)
        ids = ledger.export_sheet(day, 4000)
        ledger.import_sheet(day, ids, traffic.correct[np.array(ids, dtype=int)])
    tables = ledger.build(LAST_DAY, "zone_thresholds", "calibration_summary")
    zones, summary = tables.frame("zone_thresholds"), tables.frame("calibration_summary")
    found = []
    for agent, floor, low, high in zip(
        *zones["agent_id", "certified_floor"],
        *summary["accuracy_low", "accuracy_high"],
        strict=True,
    ):
        chance = expit(1.2 * logit(POPULATION) + skill[int(agent)])
        share, error_rate = true_zones(np.array([floor], dtype=float), chance)
        found.append(
            (
                share[0],
                error_rate[0] > TOLERANCE,
                np.nan if low is None else low <= chance.mean() <= high,
                _best(chance, False),
            )
        )
    # A group that was given no label has no interval.
    return tuple(np.nanmean(found, axis=0))


def _best(chance: Floats, of_all: bool, tolerance: float = TOLERANCE) -> float:
    share, error_rate = true_zones(POPULATION, chance)
    return float(share[error_rate * (share if of_all else 1) <= tolerance].max(initial=0))


def _end_to_end(groups: int, graded: float) -> Finding:
    traffic = Traffic.standard(7, np.full(groups, 125.0), 40)
    traffic.chance, chance = standard_chance(traffic.score), standard_chance(POPULATION)
    traffic.decide()
    traffic.grade("human", traffic.pick(graded))
    ledger = InMemory(
        zones=one_zone(tolerance=0.02, tolerance_of="all"), groups=[{"random_sample": True}]
    )
    ledger.add(traffic.logs()[0].drop("zone"), traffic.logs()[1])
    share, error_rate = true_zones(
        ledger.table("zone_thresholds", LAST_DAY)["certified_floor"].to_numpy(), chance
    )
    unsafe = (share * error_rate > 0.02).mean()
    best = _best(chance, True, 0.02)
    name = f"98% right end to end, {graded:.0%} of 5,000 graded (best possible {best:.0%})"
    return Finding(
        name, f"{unsafe:.1%} unsafe, {share.mean():.0%} automated", "≤ 5%", unsafe <= 0.05
    )
