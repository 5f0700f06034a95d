"""Two simulated agents: coverage of their true difference, and false winners."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from ledger_pipelines.operations.compare import compare
from validation.harness import Finding, InMemory
from validation.ledger_worlds import as_extra, judge
from validation.traffic import LAST_DAY, Traffic

DAYS, ITEMS = 20, 300
#: Items are Beta(6, 1.5) easy, and each agent claims its own chance of being right.
MEAN_CHANCE = 0.8
#: For the gate: A's accuracy, and the share of all items on which only B is right.
RIGHT, MENDED = 0.9, 0.02
WORLDS = ("all graded", "uneven review", "a lenient judge", "documents", "few shared", "unpaired")


def simulate(world: str, tasks: int, seed: int, loss: float = 0.0) -> list[dict]:
    """Return the tasks of a comparison in which B's chances are lower by the share `loss`."""
    random, count = np.random.default_rng(seed), tasks * ITEMS
    item, is_b = np.tile(np.arange(count), 2), np.repeat([False, True], count)
    score = np.round(random.beta(6, 1.5, count), 3)[item]
    # Both stumble on the same items, which is what pairing gains from.
    luck = 0.8**0.5 * random.normal(size=count)[item]
    own = random.normal(size=2 * count)
    columns = {"item_id": item}
    if world == "documents":
        document = np.arange(2 * count) // 10
        luck = 0.4**0.5 * (random.normal(size=count)[item] + random.normal(size=count)[document])
        columns["document_id"] = item // 10
    if world in ("few shared", "unpaired"):
        apart = is_b & (item % ITEMS >= (15 if world == "few shared" else 0))
        columns["item_id"] = item + count * apart
        luck = np.where(apart, 0.8**0.5 * random.normal(size=2 * count), luck)
        score = np.where(apart, np.round(random.beta(6, 1.5, 2 * count), 3), score)
    day = random.uniform(0, DAYS - 3, 2 * count)
    both = Traffic(random, DAYS, item // ITEMS, day, score, score * (1 - loss * is_b))
    both.correct = ndtr(luck + 0.2**0.5 * own) < both.chance
    rate = np.ones(2 * count)
    if world == "uneven review":
        rate = np.where(is_b, both.banded_review_rate, 0.7)
    if world == "a lenient judge":
        judge(both, np.where(is_b, 0.7, 0.1))
        rate = np.full(2 * count, 0.3)
    drawn = both.pick(rate)
    both.grade("human", drawn, 0.05)
    decisions, outcomes = both.logs(
        one_agent=True, review_probability=rate, review_drawn=drawn, **as_extra(**columns)
    )
    return _compared(decisions, outcomes, is_b)


def _compared(decisions: pl.DataFrame, outcomes: pl.DataFrame, is_b: np.ndarray) -> list[dict]:
    run = InMemory()
    run.add(decisions.with_columns(agent_id=pl.Series(np.where(is_b, "b", "a"))), outcomes)
    return compare(run.frames(), run.config, LAST_DAY, "a", "b")["tasks"]


def _covered(figures: list[dict], truth: float) -> float:
    return float(np.mean([row["low"] <= truth <= row["high"] for row in figures]))


def measure(quick: bool) -> Iterator[Finding]:
    tasks, loss = 40 if quick else 150, 0.08
    for seed, world in enumerate(WORLDS):
        equal, worse = simulate(world, tasks, seed), simulate(world, tasks, 10 + seed, loss)
        # A is calibrated, and B's claims are too high by just what it loses.
        truth = loss * MEAN_CHANCE
        for name, sign, pick in (
            ("accuracy", -1, lambda row: row),
            ("calibration", 1, lambda row: row["calibration"]),
        ):
            same, apart = [*map(pick, equal)], [*map(pick, worse)]
            covered = (_covered(same, 0) + _covered(apart, sign * truth)) / 2
            width = np.mean([row["high"] - row["low"] for row in apart])
            seen = 1 - _covered(apart, 0)
            found = f"{covered:.1%} of {2 * tasks}; {100 * width:.1f} points wide; sees {seen:.0%}"
            yield Finding(f"{world}: coverage, {name}", found, "at least 93%", covered >= 0.93)
        false = sum(bool(row["winner"] or row["calibration"]["winner"]) for row in equal)
        alone = sum(not row["low"] <= 0 <= row["high"] for row in equal)
        yield Finding(
            f"{world}: false winners among {tasks} equal tasks",
            str(false),
            "at most 1",
            false <= 1,
            textbook=f"{alone}, uncorrected",
        )
    for paired in (True, False):
        for items in (300,) if quick else (100, 300, 1000):
            fall, tries = detectable_fall(items, paired), 40 if quick else 200
            seen, false = (_gate_closes(items, paired, each, tries) for each in (fall, 0))
            # Two standard errors of the simulation are allowed for.
            yield Finding(
                f"gate, {items} {'un' * (not paired)}paired: sees {100 * fall:.1f} points",
                f"{seen:.1%} of {tries}; with no fall, {false:.1%}",
                "about 80%; 2.5%",
                seen >= 0.8 - 0.8 / tries**0.5 and false <= 0.025 + 0.31 / tries**0.5,
            )


def detectable_fall(items: int, paired: bool) -> float:
    """Return the fall that a two-sided test at 5% sees four times in five, by the normal law."""

    def variance(fall: float) -> float:
        unpaired = RIGHT * (1 - RIGHT) + (RIGHT - fall) * (1 - RIGHT + fall)
        return 2 * MENDED + fall - fall**2 if paired else unpaired

    z = ndtri(0.975) + ndtri(0.8)
    return float(brentq(lambda fall: fall - z * (variance(fall) / items) ** 0.5, 0, RIGHT))


def _gate_closes(items: int, paired: bool, fall: float, tries: int) -> float:
    """Return how often B is shown to be worse, with each task judged as if it were alone."""
    random, count = np.random.default_rng([items, paired, fall > 0]), tries * items
    item, is_b = np.tile(np.arange(count), 2), np.repeat([False, True], count)
    score, day = np.full(2 * count, RIGHT), random.uniform(0, DAYS - 3, 2 * count)
    both = Traffic(random, DAYS, item // items, day, score, score - fall * is_b)
    named = item if paired else np.arange(2 * count)
    luck = random.random(2 * count)[named]
    both.correct = np.where(is_b, (MENDED + fall <= luck) & (luck < RIGHT + MENDED), luck < RIGHT)
    both.grade("human", np.ones(2 * count, bool), 0.05)
    tasks = _compared(*both.logs(one_agent=True, **as_extra(item_id=named)), is_b)
    return float(np.mean([row["p_value"] < 0.05 and row["difference"] < 0 for row in tasks]))
