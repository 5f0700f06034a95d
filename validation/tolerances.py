"""Is the price in errors right on average, and is each tolerance's row what a run at it gives?"""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Floats
from validation.certificates import POPULATION
from validation.harness import Finding, InMemory
from validation.ledger_worlds import DAYS, standard_chance
from validation.traffic import LAST_DAY, Traffic

Chance = Callable[[Floats], Floats]

#: The share of the top zone that the default spot checks leave unreviewed.
_SPARED = 0.9
_WORLDS: tuple[tuple[str, Chance, int], ...] = (
    ("standard", standard_chance, 1000),
    ("standard", standard_chance, 5000),
    ("3% wrong at every score", lambda score: np.full(len(score), 0.97), 2000),
    ("4% wrong at every score", lambda score: np.full(len(score), 0.96), 2000),
)


def _ledger(chance: Chance, labels: Floats, seed: int) -> InMemory:
    traffic = Traffic.standard(seed, labels / DAYS, DAYS)
    traffic.chance = chance(traffic.score)
    traffic.decide()
    traffic.grade("human")
    ledger = InMemory()
    ledger.add(*traffic.logs())
    return ledger


def bias(name: str, chance: Chance, labels: int, groups: int, seed: int) -> Finding:
    """Compare `errors_per_1000` with what the certified floors let out of the true population."""
    tables = _ledger(chance, np.full(groups, labels), seed).build(
        LAST_DAY, "automation", "zone_thresholds"
    )
    top = tables.frame("zone_thresholds").filter(zone="auto_approve")
    rows = tables.frame("automation").join(top, "agent_id").filter(pl.col("safe_share") > 0)
    measure = f"Bias of errors_per_1000: {name}, {labels:,} labels"
    if rows.height < 2:
        return Finding(measure, f"only {rows.height} of {groups} certified")
    wrong, said = 1 - chance(POPULATION), rows["errors_per_1000"].to_numpy()
    truth = np.array(
        [1000 * _SPARED * wrong[floor <= POPULATION].sum() for floor in rows["certified_floor"]]
    ) / len(POPULATION)
    off = said.mean() / truth.mean() - 1
    margin = 1.96 * (said - truth).std(ddof=1) / len(said) ** 0.5 / truth.mean()
    found = (
        f"{off:+.1%} ± {margin:.1%}: {said.mean():.1f} for a true {truth.mean():.1f}, "
        f"in the {rows.height} of {groups} groups that are certified"
    )
    return Finding(measure, found, "within 5%", bool(abs(off) <= 0.05))


def rows_against_runs(groups: int, seed: int) -> Finding:
    """Compare each row of `automation_by_tolerance` with a build that has that tolerance set."""
    ledger = _ledger(standard_chance, np.geomspace(30, 5000, groups), seed)
    choices, equal, opened = ledger.table("automation_by_tolerance", LAST_DAY), 0, 0
    for (tolerance,), rows in choices.group_by("tolerance"):
        ledger.configure(tolerance=tolerance)
        both = rows.join(ledger.table("automation", LAST_DAY), "agent_id", suffix="_run")
        ours = both.select("certified_share", "unreviewed_share", "errors_per_1000").to_numpy()
        run = both.select("top_zone_share", "safe_share", "errors_per_1000_run").to_numpy()
        equal += int(np.isclose(ours, run, rtol=0, atol=1e-5).all(axis=1).sum())
        opened += int((run[:, 0] > 0).sum())
    found = f"{equal} of {choices.height}, with {opened} certified"
    met = equal == choices.height and opened > 0
    return Finding("Rows that equal a run at their tolerance", found, "all", met)


def measure(quick: bool) -> Iterator[Finding]:
    for seed, (name, chance, labels) in enumerate(_WORLDS):
        yield bias(name, chance, labels, 40 if quick else 300, seed)
    yield rows_against_runs(10 if quick else 60, len(_WORLDS))
