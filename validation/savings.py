"""Escaped errors: bias, and coverage of the realised count, for groups and for fleets."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ledger_pipelines.models.accuracy.savings import fleet_savings
from validation.harness import Finding, InMemory
from validation.ledger_worlds import as_extra, documents, judge, standard_chance
from validation.traffic import LAST_DAY, Traffic

DAYS, FLEET = 40, 5
STOPPING = "reviews stop, and the agent then gets worse"
WORLDS = ("spot checks", "complaints", "a lenient judge", "documents", STOPPING)


def simulate(world: str, groups: int, seed: int) -> pl.DataFrame:
    """Return the table `savings` of simulated groups, with the `truth` of each."""
    traffic = Traffic.standard(seed, np.resize(np.geomspace(15, 60, FLEET), groups), DAYS)
    stopped = (world == STOPPING) & (traffic.day > DAYS - 12)
    traffic.chance = standard_chance(traffic.score) * np.where(stopped, 0.8, 1)
    traffic.decide()
    columns = as_extra(item_id=documents(traffic)) if world == "documents" else {}
    rate = traffic.banded_review_rate
    drawn = traffic.pick(rate)
    reviewed = drawn & ~stopped
    complaints = (world == "complaints") & ~drawn & ~traffic.correct & traffic.pick(0.3)
    traffic.grade("human", reviewed | complaints)
    if world == "a lenient judge":
        judge(traffic, 0.8 * traffic.score**4)
    run = InMemory()
    run.add(*traffic.logs(review_probability=rate, review_drawn=drawn, **columns))
    escaped = (traffic.band > 0) & ~reviewed & ~traffic.correct
    table = run.table("savings", LAST_DAY).sort(pl.col("agent_id").cast(pl.Int64))
    return table.with_columns(truth=np.bincount(traffic.group, escaped))


def measure(quick: bool) -> Iterator[Finding]:
    for seed, world in enumerate(WORLDS):
        groups = simulate(world, 100 if quick else 1000, seed)
        fleets = pl.DataFrame(
            fleet_savings(fleet) | {"truth": fleet["truth"].sum()}
            for fleet in groups.iter_slices(FLEET)
        )
        for name, rows in (("groups", groups), (f"fleets of {FLEET}", fleets)):
            low, high = rows["errors_escaped_low"], rows["errors_escaped_high"]
            covered = ((low <= rows["truth"]) & (rows["truth"] <= high)).sum() / rows.height
            width = (high - low).sum() / rows["truth"].sum()
            found = f"{covered:.1%} of {rows.height}; width {width:.0%} of the count"
            yield Finding(f"{world}: coverage, {name}", found, "at least 93%", covered >= 0.93)
        bias = groups["errors_escaped"].sum() / groups["truth"].sum() - 1
        # Nothing in the ledger shows how much worse the unwatched days were.
        target = ("", None) if world == STOPPING else ("within 5%", abs(bias) <= 0.05)
        yield Finding(f"{world}: bias", f"{bias:+.1%}", *target)
