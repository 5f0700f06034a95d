"""What does a daily budget of verdicts buy, and what does a new version cost?

The agents use the real scorer, and each night's profile.
"""

import json
from collections import defaultdict, deque
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import polars as pl
from scipy.special import expit, logit

from confidence_ledger import Score, Scorer
from confidence_ledger.decoding import parse_profile
from confidence_ledger.scorer import scorer_of
from ledger_calibration.arrays.segments import Floats
from ledger_pipelines.outputs import profile
from validation.certificates import POPULATION, TOLERANCE, true_zones
from validation.harness import Finding, InMemory
from validation.ledger_worlds import standard_chance

_FIRST_DAY, _PER_DAY, _BUDGET = date(2026, 1, 1), 400, 50


class _Fleet:
    def __init__(self, seed: int, agents: int, **config: object) -> None:
        self.random, self.ledger = np.random.default_rng(seed), InMemory(**config)
        self.scorer, self.agents = Scorer(draw=self.random.random), [*map(str, range(agents))]
        self.truth: dict[str, bool] = {}
        self.night, self._rows, self._verdicts = 0, [], []

    @property
    def now(self) -> datetime:
        return datetime.combine(_FIRST_DAY, time(12), UTC) + timedelta(days=self.night)

    def work(self) -> tuple[Floats, np.ndarray]:
        raw = self.random.beta(6, 1.5, _PER_DAY).round(3).clip(0.001, 0.999)
        return raw, self.random.random(_PER_DAY) < standard_chance(raw)

    def decide(self, agent: str, raw: float, right: bool, **extra: str) -> tuple[str, Score]:
        name = str(len(self.truth))
        at = self.now + timedelta(seconds=len(self._rows) % _PER_DAY)
        score = self.scorer.score(agent, raw=raw, agent_version=extra.get("agent_version"), at=at)
        self.truth[name] = bool(right)
        drawn = score.review_probability, score.review, score.profile_version
        self._rows.append(
            (name, agent, 100 * raw, at, score.zone, *drawn, json.dumps(extra, separators=",:"))
        )
        return name, score

    def grade(self, name: str) -> None:
        self._verdicts.append((name, self.truth[name], "human", self.now + timedelta(hours=2)))

    def flush(self) -> None:
        names = ["id", "agent_id", "claimed_confidence", "decided_at", "zone", "review_probability"]
        names += ["review_drawn", "profile_version", "extra"]
        decisions = pl.DataFrame(self._rows, names, orient="row", infer_schema_length=None)
        verdicts = pl.DataFrame(
            self._verdicts, ["decision_id", "correct", "verifier", "resolved_at"], orient="row"
        )
        self.ledger.add(decisions.with_columns(task_type=pl.lit("default")), verdicts)
        self._rows, self._verdicts = [], []

    def publish(self) -> None:
        self.flush()
        newest, *others = self.ledger.versions(self.now.date(), *profile.INPUTS)
        document = profile.compose(newest, others)
        self.ledger.store_profile(document)
        self.scorer = scorer_of(parse_profile(document), self.random.random)

    def zones(self, version: str | None = None) -> tuple[Floats, Floats]:
        """Each agent's true share in auto_approve tomorrow, and its true error rate."""
        records = (self.scorer._profile.group(each, "default", version) for each in self.agents)
        floors = [
            next((z.floor for z in each.as_logged.ladder if z.tolerance and each.earned), np.nan)
            for each in records
        ]
        return true_zones(np.array(floors), standard_chance(POPULATION))


def measure(quick: bool) -> list[Finding]:
    if quick:
        return _budget(3, judged=False)
    return [*_budget(60), _side_by_side(8), _replayed(30)]


def _budget(agents: int, judged: bool = True) -> list[Finding]:
    """People grade what is drawn, oldest first and 50 a day. They leave the first day's rest."""
    fleet, waiting = _Fleet(0, agents, groups=[{"reviews_per_day": _BUDGET}]), defaultdict(deque)
    shares, asked = [], []
    for fleet.night in range(16):
        for agent in fleet.agents:
            scored = [fleet.decide(agent, *each) for each in zip(*fleet.work(), strict=True)]
            drawn = [name for name, score in scored if score.review]
            waiting[agent] += drawn if fleet.night else drawn[:_BUDGET]
            asked += [len(drawn)] * bool(fleet.night)
            for _ in range(min(_BUDGET, len(waiting[agent]))):
                fleet.grade(waiting[agent].popleft())
        fleet.publish()
        shares.append(fleet.zones())
    share, wrong = np.moveaxis(np.array(shares), 1, 0)
    first = np.median(np.where(share.any(axis=0), (share > 0).argmax(axis=0) + 1, np.inf))
    unsafe = (wrong > TOLERANCE).any(axis=0).mean()
    return [
        Finding(
            f"{agents} agents, 400 a day, a budget of 50: day of the first floor; share on day 16",
            f"{first:g}; {share[-1].mean():.0%} ({unsafe:.0%} ever unsafe)",
            "8; 35%",
            bool(first <= 8 and share[-1].mean() >= 0.35 and unsafe <= 0.05) if judged else None,
        ),
        Finding(
            "  verdicts asked for a day",
            f"{np.mean(asked):.1f}",
            "45 to 55",
            45 <= np.mean(asked) <= 55,
        ),
    ]


def _old_and_new(fleet: _Fleet, agent: str, versions: tuple[str, ...], live: str) -> list[tuple]:
    """A day's inputs, answered by these versions. People grade what the `live` one draws."""
    raw, right = fleet.work()
    changed = fleet.random.random(_PER_DAY) < 0.1
    # The new version is as good: a changed answer comes with a score and a verdict of its own.
    other_raw, other_right = fleet.work()
    jitter = expit(logit(raw) + fleet.random.normal(0, 0.1, _PER_DAY)).round(3)
    answers = {
        "old": (raw, right, np.full(_PER_DAY, "a")),
        "new": (
            np.where(changed, other_raw, jitter),
            np.where(changed, other_right, right),
            np.where(changed, "b", "a"),
        ),
    }
    inputs = [f"{agent}-{fleet.night}-{number}" for number in range(_PER_DAY)]
    for version in versions:
        for given, score, correct, answer in zip(inputs, *answers[version], strict=True):
            name, scored = fleet.decide(
                agent, score, correct, agent_version=version, input_id=given, answer=answer
            )
            if version == live and scored.review:
                fleet.grade(name)
    return list(zip(inputs, *answers["new"], strict=True))


def _grade_differences(fleet: _Fleet) -> int:
    fleet.flush()
    ids = fleet.ledger.export_sheet(fleet.now.date(), 10**6, only_drawn=True)
    fleet.ledger.import_sheet(fleet.now.date(), ids, [fleet.truth[each] for each in ids])
    return len(ids)


def _side_by_side(agents: int) -> Finding:
    """The new version runs beside the old until it is certified, with a run every five days."""
    fleet, labels, closed, switched = _Fleet(1, agents), 0, 0, {}
    for fleet.night in range(55):
        for agent in fleet.agents:
            versions = ("new",) if agent in switched else ("old", "new")[: 1 + (fleet.night >= 10)]
            _old_and_new(fleet, agent, versions, versions[0])
        if fleet.night % 5 == 4:
            labels += _grade_differences(fleet) if fleet.night >= 10 else 0
            fleet.publish()
            old, new = fleet.zones("old")[0], fleet.zones("new")[0]
            for number, agent in enumerate(fleet.agents if fleet.night >= 10 else ()):
                if new[number] > 0:
                    switched.setdefault(agent, (fleet.night - 9, new[number]))
                closed += 5 * (not (new if agent in switched else old)[number])
    days, share = np.array([*switched.values()]).T
    return Finding(
        f"{agents} upgrades with 90% of the same answers, side by side: days at 0%; extra labels",
        f"{closed / agents:.1f}; {labels / agents:.0f} ({len(days)} switched, after a median of "
        f"{np.median(days):g} days, at {share.mean():.0%})",
        "0; under 200",
        bool(not closed and labels < 200 * agents and len(days) == agents),
    )


def _replayed(agents: int) -> Finding:
    """The new version answers 2,000 inputs that were graded, and is declared untuned."""
    fleet, inputs = _Fleet(2, agents, groups=[{"untuned": True}]), defaultdict(list)
    for fleet.night in range(5):
        for agent in fleet.agents:
            inputs[agent] += _old_and_new(fleet, agent, ("old",), "old")
    fleet.night = 5
    for agent in fleet.agents:
        for given, raw, right, answer in inputs[agent]:
            fleet.decide(agent, raw, right, agent_version="new", input_id=given, answer=answer)
    labels = _grade_differences(fleet) / agents
    fleet.night = 7
    fleet.publish()
    (old, _), (new, wrong) = fleet.zones("old"), fleet.zones("new")
    unsafe = (wrong > TOLERANCE).mean()
    return Finding(
        f"{agents} upgrades replayed on 2,000 graded inputs: extra labels; share, old and new",
        f"{labels:.0f}; {old.mean():.0%} and {new.mean():.0%} ({unsafe:.0%} unsafe)",
        "under 200",
        bool(labels < 200 and unsafe <= 0.05),
    )
