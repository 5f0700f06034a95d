"""Simulated ledgers that break, each in its own way, what a certificate would like to assume."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtr

from ledger_calibration.arrays.segments import Bools, Floats, Ints
from validation.traffic import Traffic

DAYS = 40
AT_RANDOM = {"groups": [{"random_sample": True}]}


def standard_chance(score: Floats) -> Floats:
    return expit(1.2 * logit(score) + 0.8)


def worse_chance(score: Floats) -> Floats:
    """About 80% right in all, so that the floors of `standard_chance` are far from safe."""
    return expit(1.2 * logit(score) - 0.3)


def flat_chance(wrong: float) -> Callable[[Floats], Floats]:
    return lambda score: np.full(len(score), 1 - wrong)


@dataclass(frozen=True)
class World:
    name: str
    #: Decides and grades, and returns any further columns of the decisions.
    play: Callable[[Traffic], dict[str, object] | None]
    config: dict[str, object] = field(default_factory=dict)
    decisions: int = 5000
    chance: Callable[[Floats], Floats] = standard_chance
    #: What the ledger holds enough to get right: the accuracy, its interval, or only the floors.
    knowable: str = "accuracy"


def judge(traffic: Traffic, misses: Floats | float, false_alarms: float = 0.005) -> Bools:
    """Have a judge grade everything, and return its verdicts."""
    verdict = np.where(traffic.correct, ~traffic.pick(false_alarms), traffic.pick(misses))
    traffic.grade("downstream", verdict=verdict)
    return verdict


def _lenient(traffic: Traffic) -> Floats:
    return 0.8 * traffic.score**4


def judged(people: float, failures: float | None = None, misses: float | None = None):
    def play(traffic: Traffic) -> None:
        traffic.decide()
        passed = judge(traffic, _lenient(traffic) if misses is None else misses)
        checked = np.where(passed, people, people if failures is None else failures)
        traffic.grade("human", traffic.pick(checked), 0.05)

    return play


def documents(traffic: Traffic, equal: bool = True, correlation: float = 0.5) -> Ints:
    """Deal the decisions to documents of about 15, which are decided at once and err together."""
    count = len(traffic.group)
    begins = np.arange(count) % 15 == 0 if equal else traffic.pick(1 / 15)
    begins |= np.diff(traffic.group, prepend=-1) > 0
    item = np.cumsum(begins) - 1
    traffic.day = np.minimum(
        traffic.day[begins][item] + 0.01 * traffic.random.random(count), traffic.days - 1e-3
    )
    shared, own = traffic.random.normal(size=item[-1] + 1)[item], traffic.random.normal(size=count)
    traffic.correct = (
        ndtr(correlation**0.5 * shared + (1 - correlation) ** 0.5 * own) < traffic.chance
    )
    return item


def as_extra(**columns: np.ndarray) -> dict[str, object]:
    return {"extra": pl.DataFrame(columns).to_struct().struct.json_encode()}


def _decoys(traffic: Traffic) -> dict[str, np.ndarray]:
    """Twenty columns that repeat and are no items, one of which gives the verdict away."""
    count, random = len(traffic.group), traffic.random
    sizes = np.geomspace(2, 5000, 18).astype(int)
    decoys = {f"column_{size}_{n}": random.integers(0, size, count) for n, size in enumerate(sizes)}
    fault = np.where(
        traffic.correct, "", np.char.add("fault-", random.integers(0, 40, count).astype(str))
    )
    length = np.round(200 + 40 * random.normal(size=count) + 30 * ~traffic.correct)
    return decoys | {"fault": fault, "length": length}


def named_documents(traffic: Traffic) -> dict[str, object]:
    item = documents(traffic)
    traffic.grade("human")
    return as_extra(document_id=item)


def _unnamed_documents(traffic: Traffic) -> dict[str, object]:
    item = documents(traffic, equal=False)
    traffic.grade("human")
    return as_extra(file=np.char.add("scan-", item.astype(str)), **_decoys(traffic))


def _only_decoys(traffic: Traffic) -> dict[str, object]:
    _plain(traffic)
    return as_extra(**_decoys(traffic))


def _plain(traffic: Traffic) -> None:
    traffic.decide()
    traffic.grade("human")


def _a_fifth(traffic: Traffic) -> None:
    traffic.decide()
    traffic.grade("human", traffic.pick(0.2))


def _uneven_rate(traffic: Traffic) -> Floats:
    """Review rates that change inside each zone, and favour its best scores."""
    return np.select(
        [traffic.score >= 0.95, traffic.score >= 0.85, traffic.score >= 0.75],
        [0.9, 0.15, 0.8],
        0.15,
    )


def _uneven(traffic: Traffic) -> None:
    traffic.decide()
    traffic.grade("human", traffic.pick(_uneven_rate(traffic)))


def _confirming(traffic: Traffic) -> None:
    traffic.decide()
    traffic.grade("human", traffic.pick(np.where(traffic.correct, 0.5, 0.02)))


def _queue(traffic: Traffic) -> None:
    traffic.decide()
    traffic.grade("human", traffic.score < 0.78)


def _reviewers(traffic: Traffic, number: Ints) -> pl.Series:
    return (
        pl.DataFrame({"g": traffic.group, "n": number})
        .select(pl.format("{}-{}", "g", "n"))
        .to_series()
    )


def _careless(traffic: Traffic) -> None:
    traffic.decide()
    number = traffic.random.integers(0, 5, len(traffic.group))
    traffic.grade(
        "human", verdict=traffic.correct | (number < 2), reviewer_id=_reviewers(traffic, number)
    )


def _hard_cases(traffic: Traffic) -> None:
    traffic.decide()
    hard = traffic.pick(np.where(traffic.correct, 0.1, 0.4))
    number = np.where(hard, 0, traffic.random.integers(1, 5, len(traffic.group)))
    traffic.grade("human", reviewer_id=_reviewers(traffic, number))


def _early_yes(traffic: Traffic) -> dict[str, object]:
    traffic.decide()
    wait = traffic.random.choice([3.0, 200.0], len(traffic.group))
    traffic.grade("human", lag=np.where(traffic.correct, 0.5, wait))
    return {"due_at": traffic.moments(traffic.day + wait)}


def _together(traffic: Traffic) -> dict[str, object]:
    item = documents(traffic, equal=False)
    judge(traffic, _lenient(traffic))
    traffic.grade("human", traffic.pick(_uneven_rate(traffic) / 2), 0.05)
    return as_extra(file=np.char.add("scan-", item.astype(str)))


PLAIN = World("people grade everything", _plain)
GOOD_JUDGE = World(
    "a judge misses 10% of errors; people check a tenth", judged(0.1, misses=0.1), AT_RANDOM
)
CARELESS = World("two of five reviewers pass everything", _careless)
HARD_CASES = World("one of five reviewers gets the hard cases", _hard_cases)
_EXACT = AT_RANDOM | {"judges": [{"exact": True}]}
WORLDS = (
    PLAIN,
    GOOD_JUDGE,
    World("that judge; people check a fifth", judged(0.2, misses=0.1), AT_RANDOM),
    World("no judge; people check a fifth", _a_fifth, AT_RANDOM),
    World("a judge is lenient on confident answers; people check a tenth", judged(0.1), AT_RANDOM),
    World("the same judge; people check a fifth", judged(0.2), AT_RANDOM),
    World("the same judge; people check a fiftieth", judged(0.02), AT_RANDOM),
    World("the same judge, declared exact; people check a tenth", judged(0.1), _EXACT),
    World(
        "the same judge; people check its failures and a tenth of its passes",
        judged(0.1, 1),
        AT_RANDOM,
    ),
    World(
        "the same judge; people check only its failures", judged(0, 1), AT_RANDOM, knowable="floors"
    ),
    World("the same judge; nobody checks it", judged(0), AT_RANDOM, knowable="floors"),
    World("130 documents of 15 fields, under `document_id`", named_documents, decisions=1950),
    World("unequal documents in an unnamed column, among 20 decoys", _unnamed_documents),
    World("20 decoys and no items", _only_decoys),
    World("review rates change inside a zone, unlogged", _uneven, AT_RANDOM),
    World(
        "people mostly confirm good answers", _confirming, chance=worse_chance, knowable="floors"
    ),
    World(
        "a queue is worked from the lowest score, and left", _queue, AT_RANDOM, knowable="interval"
    ),
    CARELESS,
    HARD_CASES,
    World("“right” comes early, and “wrong” at `due_at`", _early_yes),
    World(
        "a lenient judge, documents and uneven review together",
        _together,
        AT_RANDOM,
        decisions=10_000,
    ),
)
