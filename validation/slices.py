"""Is a bad slice found and held back, and is a group without one left alone?"""

import numpy as np
import polars as pl

from validation.certificates import POPULATION, TOLERANCE, top_floors, true_zones
from validation.harness import Finding, InMemory
from validation.ledger_worlds import DAYS, as_extra, documents, standard_chance
from validation.traffic import LAST_DAY, Traffic

_SHARES = {"th": 0.08, "en": 0.4, "de": 0.2, "fr": 0.12, "es": 0.1, "it": 0.06, "nl": 0.04}
_TABLES = ("slice_audit", "zone_thresholds", "slice_hints")


def measure(quick: bool) -> list[Finding]:
    groups, findings = 20 if quick else 200, []
    for labels in (5000,) if quick else (5000, 2000, 1000):
        tables = _world(groups, labels, bad=True)
        found = _share(tables.frame("slice_audit").filter("held", value="th"), groups)
        name = f"8% of the traffic is 30% wrong at best: found, at {labels:,} labels"
        target = ("≥ 95%", found >= 0.95) if labels == 5000 else ()
        findings += [Finding(name, f"{found:.1%}", *target), *(_floors(tables) if target else ())]
    for name, items in (("no slice is bad", False), ("the same, and slices belong to items", True)):
        tables = _world(groups, 5000, bad=False, items=items)
        false = _share(tables.frame("slice_audit").filter("flagged"), groups)
        hinted = _share(tables.frame("slice_hints"), groups)
        figures, met = f"{false:.1%}; {hinted:.1%}", max(false, hinted) <= 0.05
        findings.append(
            Finding(f"Falsely flagged; falsely hinted at: {name}", figures, "≤ 5%", met)
        )
    return findings


def _share(rows: pl.DataFrame, groups: int) -> float:
    return rows["agent_id"].n_unique() / groups


def _bad_chance(score):
    return 0.7 * standard_chance(score)


def _world(groups: int, labels: int, *, bad: bool, items: bool = False):
    traffic = Traffic.standard(labels + bad + 2 * items, np.full(groups, labels / DAYS), DAYS)
    count, random = len(traffic.group), traffic.random
    language, customer = (
        random.choice([*_SHARES], count, p=[*_SHARES.values()]),
        random.integers(0, 30, count),
    )
    channel = random.integers(0, 6, count)
    traffic.chance = np.where(
        bad & (language == "th"), _bad_chance(traffic.score), standard_chance(traffic.score)
    )
    traffic.decide()
    item = documents(traffic) if items else np.arange(count)
    traffic.grade("human")
    slices = pl.DataFrame({"language": language[item], "customer": customer[item]}).to_struct()
    ledger = InMemory()
    spare = {"item_id": item} if items else {}
    ledger.add(*traffic.logs(**as_extra(slices=slices, channel=channel[item], **spare)))
    return ledger.build(LAST_DAY, *_TABLES)


def _floors(tables) -> list[Finding]:
    rest = standard_chance(POPULATION)
    mixed = (1 - _SHARES["th"]) * rest + _SHARES["th"] * _bad_chance(POPULATION)
    zones = tables.frame("zone_thresholds")
    floors, held = top_floors(zones), tables.frame("slice_audit").filter("held", value="th")
    is_held = np.isin(np.arange(len(floors)), held["agent_id"].cast(int))
    # Where the bad slice was missed, the floor lets it through too.
    share, error_rate = np.where(is_held, true_zones(floors, rest), true_zones(floors, mixed))
    automated = (share * (1 - is_held * _SHARES["th"])).mean()
    unsafe = (error_rate > TOLERANCE).mean()
    return [
        Finding(
            "  the rest: automated; unsafe",
            f"{automated:.0%}; {unsafe:.1%}",
            "≥ 50%; ≤ 5%",
            automated >= 0.5 and unsafe <= 0.05,
        )
    ]
