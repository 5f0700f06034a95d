"""Does a certificate hold when the job looks every night, and does it go when the evidence does?"""

from collections.abc import Iterable
from datetime import date, timedelta

import numpy as np
import polars as pl
from scipy.stats import binom

from ledger_calibration.arrays.segments import Floats, Ints
from validation.certificates import POPULATION, TOLERANCE, top_floors, true_zones, unsafe_floors
from validation.harness import Finding, InMemory
from validation.ledger_worlds import as_extra, documents, standard_chance
from validation.sheets import one_zone
from validation.traffic import LAST_DAY, Traffic

_NUMBER = pl.col("agent_id").cast(pl.Int64)


def measure(quick: bool) -> list[Finding]:
    if quick:
        return [*_recent_errors(4), _unwatched(10)]
    return [
        _ever_unsafe(200),
        *_first_certificates(),
        *_recent_errors(40),
        _unwatched(100),
        _document_drift(),
    ]


def _ledger(traffic: Traffic, graded: np.ndarray | bool = True, **config: object) -> InMemory:
    traffic.decide()
    traffic.grade("human", graded)
    ledger = InMemory(**config)
    ledger.add(*traffic.logs())
    return ledger


def _day(traffic: Traffic, night: int) -> date:
    return LAST_DAY - timedelta(days=traffic.days - night)


def _floors(ledger: InMemory, traffic: Traffic, nights: Iterable[int]) -> Floats:
    """Return the top zone's floors, with a row for each night and a column for each group."""
    return np.array([top_floors(ledger.table("zone_thresholds", _day(traffic, n))) for n in nights])


def _ever_unsafe(groups: int, nights: int = 360) -> Finding:
    """Build each agent's luckiest nights as groups of their own, moved to end on one day.

    To build every night would take a quarter of an hour. A certificate that stood only on a night
    with weaker evidence than a neighbour's goes unseen, so the figure is a lower bound.
    """
    certified = 0
    for seed in range(0, groups, 50):
        traffic = Traffic.standard(1000 + seed, np.full(min(50, groups - seed), 20.0), nights)
        traffic.chance = np.full(len(traffic.group), 0.949)
        traffic.decide()
        agent, night = _luckiest_nights(traffic)
        parts = [
            np.flatnonzero((traffic.group == one) & (traffic.day < last + 1))
            for one, last in zip(agent, night, strict=True)
        ]
        rows, copy = np.concatenate(parts), np.repeat(range(len(parts)), [*map(len, parts)])
        day = traffic.day[rows] + (nights - 1 - night)[copy]
        copies = Traffic(
            traffic.random, nights, copy, day, traffic.score[rows], traffic.chance[rows]
        )
        copies.correct = traffic.correct[rows]
        copies.grade("human")
        ledger = InMemory()
        ledger.add(*copies.logs())
        floors = top_floors(ledger.table("zone_thresholds", LAST_DAY))
        certified += len(set(agent[~np.isnan(floors)]))
    name = f"5.1% wrong, 20 a day, ever in {nights} nights; built on the luckiest night of each 20"
    return unsafe_floors(name, certified / groups, groups)


def _luckiest_nights(traffic: Traffic) -> tuple[Ints, Ints]:
    """Return agents and nights on which a plain binomial test at 2% would pass some floor.

    It tries twenty floors, on the whole record and on its last 90 days. Of each 20 nights, only
    the one with the least p-value is returned.
    """
    band = np.searchsorted(np.quantile(POPULATION, np.arange(1, 20) / 20), traffic.score)
    counts = np.zeros((2, traffic.group[-1] + 1, traffic.days, 20))
    np.add.at(
        counts, (traffic.correct.astype(int), traffic.group, traffic.day.astype(int), 19 - band), 1
    )
    whole = counts.cumsum(axis=2).cumsum(axis=3)
    lately = whole.copy()
    lately[:, :, 90:] -= whole[:, :, :-90]
    p_values = [binom.cdf(wrong, wrong + right, TOLERANCE) for wrong, right in (whole, lately)]
    least = np.min(p_values, axis=(0, 3)).reshape(counts.shape[1], -1, 20)
    agent, stretch = np.nonzero(least.min(axis=2) < 0.02)
    return agent, 20 * stretch + least.argmin(axis=2)[agent, stretch]


def _first_certificates() -> list[Finding]:
    findings = []
    for per_day, step in ((20, 4), (100, 1)):
        traffic = Traffic.standard(per_day, np.full(60, float(per_day)), 90)
        traffic.chance = standard_chance(traffic.score)
        ledger, nights = _ledger(traffic), range(step, 20 * step + 1, step)
        opened = ~np.isnan(_floors(ledger, traffic, nights))
        first = np.median(
            np.where(opened.any(axis=0), np.array(nights)[opened.argmax(axis=0)], np.inf)
        )
        shares = true_zones(_floors(ledger, traffic, (30, 90)), standard_chance(POPULATION))[
            0
        ].mean(axis=1)
        name = f"{per_day} a day: median night of the first floor; automation on nights 30, 90"
        findings.append(Finding(name, f"{first:.0f}; {shares[0]:.0%}, {shares[1]:.0%}"))
    return findings


def _recent_errors(groups: int) -> list[Finding]:
    findings, before, after = [], 60, 14
    for per_day, tolerance, old, new in (
        (50, 0.25, 0.195, 0.35),
        (100, 0.05, 0.035, 0.1),
        (20, 0.05, 0.02, 0.1),
    ):
        traffic = Traffic.standard(per_day, np.full(groups, float(per_day)), before + after)
        traffic.chance = 1 - np.where(traffic.day < before, old, new)
        ledger = _ledger(traffic, zones=one_zone(tolerance=tolerance))
        closed = np.isnan(_floors(ledger, traffic, range(before, before + after + 1)))
        closed = closed[1:, ~closed[0]]
        nights = np.median(np.where(closed.any(axis=0), closed.argmax(axis=0) + 1, np.inf))
        name = f"{old:.1%} → {new:.0%} wrong against {tolerance:.0%}, {per_day} labels a day"
        name += ": median nights to close; closed on night 14"
        findings.append(
            Finding(
                name,
                f"{nights:g}; {closed[-1].sum()} of {closed.shape[1]}",
                "under 14",
                nights < after,
            )
        )
    return findings


def _unwatched(groups: int) -> Finding:
    traffic = Traffic.standard(5, np.full(groups, 100.0), 81)
    watched = traffic.day < 60
    traffic.chance = np.where(watched, standard_chance(traffic.score), 0.6)
    tables = _ledger(traffic, watched).build(LAST_DAY, "zone_audit", "zone_thresholds")
    audit = tables.frame("zone_audit").filter(zone="auto_approve").sort(_NUMBER)
    errors = np.bincount(traffic.group, ~traffic.correct & (traffic.band == 2))
    covered = (
        (audit["expected_errors_low"] <= errors) & (audit["expected_errors_high"] >= errors)
    ).mean()
    zones = tables.frame("zone_thresholds").filter(zone="auto_approve")
    stopped = zones["blocked_by"].list.contains("reviews_stopped").mean()
    name = (
        "Reviews stop for 21 days and errors rise: zones blocked; intervals that cover the errors"
    )
    return Finding(
        name, f"{stopped:.0%}; {covered:.0%}", "100%; ≥ 93%", stopped == 1 and covered >= 0.93
    )


def _document_drift() -> Finding:
    groups, days = 300, 130
    traffic = Traffic.standard(6, np.full(groups, 45.0), days)
    traffic.chance = standard_chance(traffic.score)
    item = documents(traffic)
    traffic.grade("human")
    ledger = InMemory()
    ledger.add(*traffic.logs(**as_extra(document_id=item)))
    series = ledger.table("drift_series", LAST_DAY)
    alerts = series.select("agent_id", "opened_on").drop_nulls().n_unique()
    rate = 200 * alerts / (groups * (days - 14))
    return Finding(
        "False drift alerts a night per 200 groups, on documents of 15 fields",
        f"{rate:.3f}",
        "≤ 0.1",
        rate <= 0.1,
    )
