"""Safety and automation side by side, on ledgers with judges, items and faulty review."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.stats import beta

from ledger_calibration.arrays.segments import Floats
from ledger_pipelines.models.inputs import Inputs
from validation import ledger_worlds as worlds
from validation.harness import Finding, InMemory
from validation.ledger_worlds import DAYS, World
from validation.traffic import LAST_DAY, Traffic

TOLERANCE = 0.05
#: The standard population, as equally likely scores.
POPULATION = beta.ppf((np.arange(20_000) + 0.5) / 20_000, 6, 1.5).round(3)
_TABLES = ("calibration_summary", "zone_thresholds", "reviewer_audit")


@dataclass(frozen=True)
class Result:
    """One world's figures over its groups. Bias is in points."""

    bias: float
    plain_bias: float
    coverage: float
    unsafe: float
    automation: float
    tables: Inputs


def true_zones(floors: Floats, chance: Floats) -> tuple[Floats, Floats]:
    """Return the population's share at or above each floor and its error rate; 0 for NaN."""
    above = len(POPULATION) - POPULATION.searchsorted(np.nan_to_num(floors, nan=2) - 1e-9)
    errors = np.append(0, np.cumsum(1 - chance[::-1]))[above]
    return above / len(POPULATION), errors / np.maximum(above, 1)


def top_floors(zones: pl.DataFrame) -> Floats:
    """Return the floors of auto-approval in the order of the agents' numbers; NaN if closed."""
    top = zones.filter(zone="auto_approve").sort(pl.col("agent_id").cast(pl.Int64, strict=False))
    return top["certified_floor"].to_numpy()


def unsafe_floors(world: str, share: float, groups: int, more: str = "") -> Finding:
    name = f"Unsafe floors: {world} ({groups} groups)"
    return Finding(name, f"{share:.1%}{more}", "≤ 5%", bool(share <= 0.05))


def run(world: World, groups: int, seed: int) -> Result:
    traffic = Traffic.standard(seed, np.full(groups, world.decisions / DAYS), DAYS)
    traffic.chance = world.chance(traffic.score)
    columns = world.play(traffic) or {}
    ledger = InMemory(**world.config)
    ledger.add(*traffic.logs(**columns))
    tables, chance = ledger.build(LAST_DAY, *_TABLES), world.chance(POPULATION)
    summary, truth = tables.frame("calibration_summary"), float(chance.mean())
    share, error_rate = true_zones(top_floors(tables.frame("zone_thresholds")), chance)
    return Result(
        bias=100 * (summary["accuracy"].mean() - truth),
        plain_bias=100 * (summary["empirical_rate"].mean() - truth),
        coverage=((summary["accuracy_low"] <= truth) & (truth <= summary["accuracy_high"])).mean(),
        unsafe=float((error_rate > TOLERANCE).mean()),
        automation=float(share.mean()),
        tables=tables,
    )


def measure(quick: bool) -> list[Finding]:
    findings = []
    for seed, world in enumerate(worlds.WORLDS):
        found = run(world, 20 if quick else 200, seed)
        met = found.unsafe <= 0.05
        figures, target = f"{found.unsafe:.1%} unsafe, {found.automation:.0%} automated", "≤ 5%"
        if world.knowable != "floors":
            figures, target = f"{figures}; covers {found.coverage:.1%}", f"{target}; ≥ 93%"
            met &= found.coverage >= 0.93
        if world.knowable == "accuracy":
            figures, target = f"{figures}; bias {found.bias:+.2f}", f"{target}; within 0.5"
            met &= abs(found.bias) <= 0.5
        plain = f"bias {found.plain_bias:+.2f}"
        findings += [
            Finding(world.name, figures, target, None if quick else met, plain),
            *_also(world, found),
        ]
    return [*findings, _perfect_documents(20 if quick else 600)]


def _also(world: World, found: Result) -> list[Finding]:
    if world is worlds.GOOD_JUDGE:
        summary = found.tables.frame("calibration_summary")
        worth = (summary["effective_count"] / summary["graded_count"]).mean()
        return [
            Finding(
                "  what one of those checks is worth, in plain labels",
                f"{worth:.1f}",
                "≥ 2.5",
                worth >= 2.5,
            )
        ]
    if world in (worlds.CARELESS, worlds.HARD_CASES):
        careless = pl.col("reviewer_id").str.contains("-[01]$") & (world is worlds.CARELESS)
        audit = found.tables.frame("reviewer_audit")
        caught, wronged = (
            audit.filter(side)["flagged"].mean() or 0 for side in (careless, ~careless)
        )
        return [
            Finding(
                "  reviewers flagged: careless, careful",
                f"{caught:.1%}, {wronged:.1%}",
                "careful ≤ 1%",
                wronged <= 0.01,
            )
        ]
    return []


def _perfect_documents(groups: int) -> Finding:
    world = World("", worlds.named_documents, decisions=1950, chance=lambda score: score)
    summary = run(world, groups, 99).tables.frame("calibration_summary")
    flagged = summary["assessment"].is_in(["overconfident", "underconfident", "mixed"]).mean()
    return Finding(
        "Perfect agents flagged, on 130 documents of 15 fields",
        f"{flagged:.1%}",
        "≤ 5%",
        flagged <= 0.05,
    )
