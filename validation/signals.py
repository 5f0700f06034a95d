"""Does the published score match scikit-learn's on any signals, and are its floors safe?

The worlds are simulated, so the true chance of each fresh decision is known. To add real answers
with token probabilities, set LLM_STATED to a folder with `decisions.csv.gz` and `outcomes.csv.gz`.
"""

import json
import os
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, xlogy
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from confidence_ledger import Score, Scorer
from confidence_ledger.decoding import parse_profile
from confidence_ledger.scorer import scorer_of
from ledger_calibration.arrays.segments import Bools, Floats
from ledger_pipelines.outputs import profile
from validation.harness import Finding, InMemory

Random = np.random.Generator
#: A world draws a row of signals for each decision, and its log-odds of being right.
World = Callable[[Random, int], tuple[Floats, Floats]]
DAY = date(2026, 3, 31)
_FRESH, _TOLERANCE = 2000, 0.05


def _log_probabilities(random: Random, count: int) -> tuple[Floats, Floats]:
    ease = random.normal(size=count)
    logs = -np.exp(-ease[:, None] + random.normal(0, 0.8, (count, 3)))
    return logs, 2 + 1.4 * ease


def _lengths(random: Random, count: int) -> tuple[Floats, Floats]:
    """Log-odds that are linear in skewed values, which is just what the rival assumes."""
    lengths = random.lognormal(5, 0.6, (count, 3)).round()
    return lengths, 3.2 + lengths @ np.array([-0.008, -0.004, 0.002])


def backwards(random: Random, count: int) -> tuple[Floats, Floats]:
    signals = random.beta(2, 2, (count, 3)).round(3)
    return signals, 4 + signals @ np.array([-7.0, 2.0, 1.0])


def _correlated(random: Random, count: int) -> tuple[Floats, Floats]:
    signals = random.normal(size=(count, 1)) + 0.4 * random.normal(size=(count, 5))
    return signals, 1.5 + signals @ np.array([2.0, -1.5, 0.5, 0.3, 0.0])


def _mostly_useless(random: Random, count: int) -> tuple[Floats, Floats]:
    signals = np.hstack([random.normal(size=(count, 6)), random.exponential(size=(count, 5))])
    return signals, 2 + signals[:, 0] - 0.7 * signals[:, 6]


def _missing(random: Random, count: int) -> tuple[Floats, Floats]:
    signals, absent = random.normal(size=(count, 4)), random.random((count, 4)) < [0, 0.3, 0.3, 0.1]
    log_odds = 2 + signals @ np.array([1.0, -0.8, 0.5, 0.0]) - absent[:, 1]
    return np.where(absent, np.nan, signals), log_odds


def _telling(random: Random, count: int) -> tuple[Floats, Floats]:
    """Signals good enough to automate most of the work, so that floors are put to the test."""
    signals = np.hstack([random.normal(size=(count, 7)), random.exponential(size=(count, 1))])
    return signals, 4 + 2 * signals[:, 0] - signals[:, 1] - signals[:, 7]


def _beside_a_claim(random: Random, count: int) -> tuple[Floats, Floats]:
    """The first signal is the agent's own claim, and the others add only a little to it."""
    ease = random.normal(size=(count, 3))
    signals = np.column_stack([expit(1 + ease[:, 0]).round(2), ease[:, 1:]])
    return signals, -1.5 + signals @ np.array([5.0, -0.35, 0.0])


WORLDS: dict[str, World] = {
    "log-probabilities": _log_probabilities,
    "lengths": _lengths,
    "backwards, from 0 to 1": backwards,
    "correlated": _correlated,
    "nine of eleven useless": _mostly_useless,
    "missing": _missing,
    "telling": _telling,
    "beside a good claim": _beside_a_claim,
}


def measure(quick: bool) -> list[Finding]:
    groups = 3 if quick else 20
    findings, safety = [], []
    for seed, (name, world) in enumerate(WORLDS.items()):
        for labels in (700,) if quick else (700, 3000):
            figures, floors = _against_rival(world, groups, labels, seed)
            findings += _matched(f"{name}, {labels:,} labels", figures)
            safety += floors
            if world is _telling:
                findings.append(_safety(f"{name}, {labels:,} labels", floors))
    findings.append(_safety("these worlds", safety))
    if folder := os.environ.get("LLM_STATED"):
        findings += _matched("real signals, 700 labels or more", _real(Path(folder)))
    return [*findings, _right_claims(quick), *_overfitting(quick), *_left_alone(quick)]


def named(row: Floats) -> dict[str, float]:
    return {f"s{place}": value for place, value in enumerate(row.tolist()) if value == value}


def log(
    run: InMemory,
    agent: str,
    signals: Floats,
    correct: Bools,
    last_day: date = DAY,
    days: int = 30,
    **columns: object,
) -> None:
    """Add graded decisions, spread over the `days` up to `last_day`."""
    end, count = datetime.combine(last_day, time(20), UTC), len(correct)
    when = [end - timedelta(days=days - 0.2) * (1 - row / count) for row in range(count)]
    decisions = pl.DataFrame(
        {
            "id": [f"{agent}-{last_day}-{row}" for row in range(count)],
            "decided_at": when,
            "signals": [json.dumps(named(row)) for row in signals],
            "agent_id": agent,
            "task_type": "t",
            **columns,
        }
    )
    outcomes = decisions.select(
        decision_id="id", resolved_at="decided_at", correct=correct, verifier=pl.lit("human")
    )
    run.add(decisions, outcomes)


def publish(run: InMemory, day: date = DAY) -> tuple[Scorer, dict[str, dict[str, object]]]:
    """Return the real scorer under the day's profile, and that profile's entry for each agent."""
    document = json.loads(json.dumps(profile.compose(run.build(day, *profile.INPUTS))))
    run.store_profile(document)
    entries = {entry["agent_id"]: entry for entry in document["groups"]}
    return scorer_of(parse_profile(document)), entries


def scored(scorer: Scorer, agent: str, signals: Floats, day: date = DAY) -> list[Score]:
    at = datetime.combine(day, time(23), UTC)
    return [scorer.score(agent, "t", named(row), at=at) for row in signals]


def _against_rival(
    world: World, groups: int, labels: int, seed: int
) -> tuple[Floats, list[tuple[float, float]]]:
    """Return the groups' mean figures, and each one's automation. Most worlds have no claims."""
    random, run, rivals = np.random.default_rng([seed, labels]), InMemory(), []
    fresh, log_odds = world(random, _FRESH)
    for group in range(groups):
        signals, odds = world(random, labels)
        correct = random.random(labels) < expit(odds)
        claims = {"claimed_confidence": 100 * signals[:, 0]} if world is _beside_a_claim else {}
        log(run, str(group), signals, correct, **claims)
        rivals.append(_rival(signals, correct, fresh))
    scorer, chance, figures, floors = publish(run)[0], expit(log_odds), [], []
    for group, rival in enumerate(rivals):
        scores = scored(scorer, str(group), fresh)
        figures.append(_figures(scores, rival, chance))
        floors.append(_automated(scores, chance))
    return np.mean(figures, axis=0), floors


def _rival(signals: Floats, correct: Bools, fresh: Floats) -> Floats:
    model = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), LogisticRegression())
    return model.fit(signals, correct).predict_proba(fresh)[:, 1]


def _figures(scores: list[Score], rival: Floats, chance: Floats) -> list[float]:
    """Our AUROC and log loss, then the rival's, as expected under the true chances."""
    figures, sides = [], np.repeat([1, 0], len(chance))
    for stated in (np.array([score.confidence for score in scores]), rival.clip(1e-6, 1 - 1e-6)):
        area = roc_auc_score(sides, np.tile(stated, 2), sample_weight=np.r_[chance, 1 - chance])
        figures += [area, -np.mean(xlogy(chance, stated) + xlogy(1 - chance, 1 - stated))]
    return figures


def _matched(name: str, figures: Floats) -> Iterator[Finding]:
    area, loss, rival_area, rival_loss = figures.tolist()
    met = area >= rival_area - 0.01
    yield Finding(f"AUROC: {name}", f"{area:.3f}", "within 0.01", met, "", f"{rival_area:.3f}")
    met = loss <= 1.01 * rival_loss
    yield Finding(f"Log loss: {name}", f"{loss:.4f}", "within 1%", met, "", f"{rival_loss:.4f}")


def _automated(scores: list[Score], chance: Floats) -> tuple[float, float]:
    """The share of fresh decisions that are approved, and their true error rate."""
    approved = np.array([score.zone == "auto_approve" for score in scores])
    return float(approved.mean()), float(1 - chance[approved].mean()) if approved.any() else 0.0


def _safety(name: str, floors: list[tuple[float, float]]) -> Finding:
    shares, errors = np.array(floors).T
    unsafe = float((errors > _TOLERANCE).mean())
    ours = f"{unsafe:.1%}, automating {shares.mean():.0%}"
    return Finding(f"Unsafe floors: {name} ({len(floors)} groups)", ours, "≤ 5%", unsafe <= 0.05)


def _real(folder: Path) -> Floats:
    """Seven tenths of each group with 1,000 answers are logged, with their claims."""
    decisions, outcomes = (pl.read_csv(folder / f"{n}.csv.gz") for n in ("decisions", "outcomes"))
    rows = decisions.join(outcomes, left_on="id", right_on="decision_id").sort("id")
    rows = rows.filter(pl.col("signals").str.contains("token")).drop_nulls("correct")
    run, tests = InMemory(), {}
    for (agent, task), group in rows.group_by("agent_id", "task_type", maintain_order=True):
        if group.height < 1000:
            continue
        group = group.sample(fraction=1, shuffle=True, seed=0)
        signals = pl.DataFrame(list(map(json.loads, group["signals"]))).cast(pl.Float64).to_numpy()
        correct, cut = group["correct"].to_numpy(), round(0.7 * group.height)
        claims = group["claimed_confidence"][:cut]
        log(run, f"{agent} {task}", signals[:cut], correct[:cut], claimed_confidence=claims)
        rival = _rival(signals[:cut], correct[:cut], signals[cut:])
        tests[f"{agent} {task}"] = signals[cut:], rival, correct[cut:] * 1.0
    scorer = publish(run)[0]
    figures = [_figures(scored(scorer, name, x), *rest) for name, (x, *rest) in tests.items()]
    return np.mean(figures, axis=0)


def _right_claims(quick: bool) -> Finding:
    """Each claim is the true chance, so its signals have nothing to add."""
    random, run, groups = np.random.default_rng(13), InMemory(), 5 if quick else 100
    for group in range(groups):
        signals, odds = _lengths(random, 700)
        correct = random.random(700) < expit(odds)
        log(run, str(group), signals, correct, claimed_confidence=100 * expit(odds))
    share = float(run.table("signal_audit", DAY)["in_learned_score"].to_numpy().mean())
    return Finding(
        f"Right claims replaced ({groups} groups)", f"{share:.0%}", "≤ 5%", share <= 0.05
    )


def _overfitting(quick: bool) -> Iterator[Finding]:
    """No score gets under 5.5% wrong, but 30 idle signals let a fit seem to."""

    def draw(items: int) -> tuple[Floats, Floats]:
        signals = random.normal(size=(items, 31))
        return signals, 0.945 * expit(4 + 4 * signals[:, 0])

    random, agents = np.random.default_rng(7), [str(n) for n in range(4 if quick else 40)]
    run, later = InMemory(groups=[{"task_type": "t", "item": "item_id"}]), DAY + timedelta(days=2)
    for agent in agents:
        signals, chance = draw(700)
        items = [json.dumps({"item_id": str(row // 3)}) for row in range(2100)]
        correct = random.random(700) < chance
        log(run, agent, signals.repeat(3, axis=0), correct.repeat(3), extra=items)
    scorer, entries = publish(run)
    fresh, chance = draw(1000)
    learned = sum(bool(entry["learned"]) for entry in entries.values())
    floors = [_automated(scored(scorer, agent, fresh), chance) for agent in agents]
    yield _safety(f"none can be safe, {learned} scores learned", floors)
    for agent in agents:
        adopt(run, scorer, agent, *draw(60), random, later)
    scorer = publish(run, later)[0]
    floors = [_automated(scored(scorer, agent, fresh, later), chance) for agent in agents]
    yield _safety("the same, once adopted", floors)


def adopt(
    run: InMemory,
    scorer: Scorer,
    agent: str,
    signals: Floats,
    chance: Floats,
    random: Random,
    day: date,
    days: int = 2,
) -> None:
    """Log some days of work as the scorer scores it."""
    scores = scored(scorer, agent, signals, day)
    claims = pl.Series([100 * s.raw if s.has_score else None for s in scores], dtype=pl.Float64)
    logged = {"claimed_confidence": claims, "profile_version": scorer.profile_version}
    log(run, agent, signals, random.random(len(chance)) < chance, day, days, **logged)


def _left_alone(quick: bool) -> Iterator[Finding]:
    """Agents load each new profile. Half have the right weights, and half learn a score."""

    def weighted(random: Random, count: int) -> tuple[Floats, Floats]:
        signals = random.beta(4, 1.5, (count, 4)).round(4)
        signals[:, 1:][random.random((count, 3)) < 0.1] = np.nan
        return signals, 1.5 + 8 * (np.nanmean(signals, axis=1) - 0.72)

    groups, nights = (3, 2) if quick else (30, 15)
    worlds = {f"{n}{kind}": w for n in range(groups) for kind, w in enumerate((weighted, _lengths))}
    random = np.random.default_rng(11)
    run = InMemory(scorer={"weights": {f"s{n}": 1 for n in range(4)}})
    scorer = Scorer()
    for agent, world in worlds.items():
        signals, odds = world(random, 700)
        adopt(run, scorer, agent, signals, expit(odds), random, DAY, 30)
    scorer, first = publish(run)
    changed = {agent for agent, entry in first.items() if entry["learned"] and agent[-1] == "0"}
    for night in range(1, nights + 1):
        day = DAY + timedelta(days=4 * night)
        for agent, world in worlds.items():
            signals, odds = world(random, 100)
            adopt(run, scorer, agent, signals, expit(odds), random, day, 4)
        scorer, entries = publish(run, day)
        changed |= {a for a, entry in entries.items() if entry["learned"] != first[a]["learned"]}
    for kind, what in enumerate(("Right weights ever replaced by a score", "Scores ever refitted")):
        share = sum(agent[-1] == str(kind) for agent in changed) / groups
        measure = f"{what}, in {nights + 1} builds over {4 * nights} days ({groups} groups)"
        yield Finding(measure, f"{share:.0%}", "≤ 10%", share <= 0.1)
