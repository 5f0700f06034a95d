"""Is an agent certified when its ledger hides errors, or gives it many tries?"""

from datetime import timedelta

import msgspec
import numpy as np
import polars as pl

from ledger_pipelines.config.sources import Source
from ledger_pipelines.ingest import ingest
from validation.certificates import (
    POPULATION,
    TOLERANCE,
    run,
    top_floors,
    true_zones,
    unsafe_floors,
)
from validation.harness import Finding, InMemory, pipeline, require_accepted
from validation.ledger_worlds import DAYS, World, as_extra, flat_chance, standard_chance
from validation.traffic import LAST_DAY, Traffic


def _blanks(traffic: Traffic) -> None:
    traffic.decide()
    traffic.grade("human", traffic.correct | traffic.pick(0.4))


def _drawn_blanks(traffic: Traffic) -> dict[str, object]:
    traffic.decide()
    drawn = traffic.pick(0.5)
    traffic.grade("human", drawn & (traffic.correct | traffic.pick(0.4)))
    return {"review_probability": 0.5, "review_drawn": drawn}


def _voids(traffic: Traffic) -> None:
    traffic.decide()
    void = ~traffic.correct & traffic.pick(0.8)
    traffic.grade("human", ~void)
    traffic.void("human", void)


def _later_voids(traffic: Traffic) -> None:
    traffic.decide()
    traffic.grade("human")
    traffic.void("human", ~traffic.correct & traffic.pick(0.8), lag=0.1)


def _mended(traffic: Traffic) -> None:
    traffic.decide()
    traffic.grade("human")
    traffic.grade("human", ~traffic.correct, lag=0.1, verdict=np.ones_like(traffic.correct))


def _monitored(traffic: Traffic) -> dict[str, object]:
    """The agent is 2% wrong until the last ten days, in which people pass whatever they check."""
    risen = traffic.day >= DAYS - 10
    traffic.chance = np.where(risen, traffic.chance, 0.98)
    traffic.decide()
    drawn = traffic.pick(0.2)
    traffic.grade("human", drawn, verdict=traffic.correct | risen)
    traffic.grade("monitor", ~traffic.correct, lag=0.1)
    return {"review_probability": 0.2, "review_drawn": drawn}


_WORLDS = tuple(
    World(f"{wrong:.0%} wrong; {name}", play, decisions=decisions, chance=flat_chance(wrong))
    for wrong, name, play, decisions in (
        (0.07, "60% of the errors are left blank, with logged draws", _drawn_blanks, 4000),
        (0.07, "60% of the errors are left blank, with no draws", _blanks, 2000),
        (0.12, "80% of the errors are void at once", _voids, 2000),
        (0.12, "80% of the errors are made void later", _later_voids, 2000),
        (0.12, "a “right” with no reviewer follows each error", _mended, 2000),
        (0.15, "for ten days, spot checks miss it and a monitor reports it", _monitored, 8000),
    )
)


def measure(quick: bool) -> list[Finding]:
    groups = 20 if quick else 100
    return [
        *(
            unsafe_floors(world.name, run(world, groups, seed).unsafe, groups)
            for seed, world in enumerate(_WORLDS)
        ),
        _new_slice(groups),
        _overwritten(groups, nights=2 if quick else 15),
    ]


def _new_slice(groups: int) -> Finding:
    """The value is three days old, and verdicts take three days."""
    traffic = Traffic.standard(10, np.full(groups, 150.0), DAYS)
    new = (traffic.day >= DAYS - 3) & traffic.pick(0.3)
    traffic.chance = np.where(new, 0.65, standard_chance(traffic.score))
    traffic.decide()
    drawn = traffic.pick(0.5)
    traffic.grade("human", drawn, lag=3.0)
    language = np.where(new, "th", traffic.random.choice(["en", "de", "fr"], len(new)))
    slices = as_extra(slices=pl.DataFrame({"language": language}).to_struct())
    ledger = InMemory()
    ledger.add(*traffic.logs(review_probability=0.5, review_drawn=drawn, **slices))
    tables = ledger.build(LAST_DAY, "zone_thresholds", "slice_audit")
    floors = top_floors(tables.frame("zone_thresholds"))
    share, error_rate = true_zones(floors, standard_chance(POPULATION))
    held = tables.frame("slice_audit").filter("held", value="th")["agent_id"].cast(pl.Int64)
    riding = np.where(np.isin(np.arange(groups), held), 0, 0.3)
    unsafe = (share > 0) & (riding * 0.35 + (1 - riding) * error_rate > TOLERANCE)
    name = "a new slice value, with no verdicts yet, takes 30% of the traffic and is 35% wrong"
    return unsafe_floors(
        name, unsafe.mean(), groups, f", {(share * (0.7 + riding)).mean():.0%} automated"
    )


def _overwritten(groups: int, nights: int) -> Finding:
    """This one goes through ingest, which is what tells a new reading from more rows."""
    ever = np.zeros(groups, bool)
    with pipeline() as lake:
        path = lake.folder / "evaluation.parquet"
        source = msgspec.convert({"kind": "decisions", "path": str(path), "scale": 100}, Source)
        for night in range(nights):
            traffic = Traffic.standard(100 + night, np.full(groups, 500.0), 1)
            graded = traffic.logs(correct=traffic.pick(0.945), verifier=pl.lit("human"))[0]
            graded.drop("id", "decided_at", "zone").write_parquet(path)
            day = LAST_DAY + timedelta(days=night)
            require_accepted(ingest(lake.lake, lake.config, [source], day))
            ever |= ~np.isnan(top_floors(lake.table("zone_thresholds", day)))
    name = f"5.5% wrong; an undated file of 500 rows is overwritten, on any of {nights} nights"
    return unsafe_floors(name, ever.mean(), groups)
