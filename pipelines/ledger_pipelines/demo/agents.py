"""The simulation of one group's three months, and how each agent of the demo behaves in it."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Bools, Floats
from ledger_pipelines.config.scoring import DEFAULT_ZONES

DAYS = 90
_DAY_SECONDS = 86_400
#: With one tolerance the middle band stays closed, so the agents send its work to review.
_ZONES = [zone for zone in DEFAULT_ZONES if zone.name != "log_and_proceed"]


@dataclass
class Simulation:
    """One group's logs in the making. Times are in days before the end of `last_day`."""

    agent_id: str
    task_type: str
    last_day: date
    random: np.random.Generator
    age: Floats = field(init=False)
    correct: Bools = field(init=False)
    drawn: Bools = field(init=False)
    decisions: pl.DataFrame = field(init=False)
    outcomes: list[pl.DataFrame] = field(init=False, default_factory=list)

    def traffic(self, per_day: int, days: int = DAYS) -> int:
        """Spread decisions evenly over the days, oldest first, and return their number."""
        self.age = np.sort(self.random.uniform(0.001, days, per_day * days))[::-1]
        return len(self.age)

    def decide(self, score: Floats, chance_right: Floats, **logged: pl.Series) -> None:
        """Make the decisions, route them by the default floors and draw the review sample."""
        claim = np.round(100 * score, 1)
        zone = np.searchsorted([each.floor for each in _ZONES], claim / 100, "right") - 1
        review_probability = np.array([each.review_rate for each in _ZONES])[zone]
        self.correct = self.share(chance_right)
        self.drawn = self.share(review_probability)
        self.decisions = pl.DataFrame({"number": np.arange(len(claim)) + 1}).select(
            id=pl.lit(f"{self.agent_id}-{self.task_type}-") + pl.col("number").cast(pl.String),
            agent_id=pl.lit(self.agent_id),
            task_type=pl.lit(self.task_type),
            decided_at=self.moments(self.age),
            claimed_confidence=claim,
            zone=pl.Series([each.name for each in _ZONES])[zone],
            review_probability=review_probability,
            review_drawn=self.drawn,
            **logged,
        )

    def grade(
        self,
        verifier: str,
        lag_days: Floats,
        reached: Bools | bool = True,
        verdict: Bools | None = None,
        **logged: pl.Series,
    ) -> None:
        """Add the verdicts that have come by the end. Left out, `verdict` is the truth."""
        outcomes = self.decisions.select(
            decision_id="id",
            correct=self.correct if verdict is None else verdict,
            verifier=pl.lit(verifier),
            resolved_at=self.moments(self.age - lag_days),
            **logged,
        )
        self.outcomes.append(outcomes.filter(reached & (self.age - lag_days > 0.001)))

    def share(self, chance: Floats | float) -> Bools:
        """Return a mask that picks each decision with this chance."""
        return self.random.random(len(self.age)) < chance

    def lags(self, mean_days: Floats | float) -> Floats:
        """Return a random wait in days for each decision."""
        return self.random.gamma(2, np.divide(mean_days, 2), len(self.age))

    def moments(self, age: Floats) -> pl.Series:
        """Return the ISO times that lie `age` days before the end of the last day."""
        end = datetime.combine(self.last_day + timedelta(days=1), time(), UTC)
        seconds = int(end.timestamp()) - np.round(age * _DAY_SECONDS).astype(np.int64)
        return pl.from_epoch(pl.Series(seconds), "s").dt.to_string("%Y-%m-%dT%H:%M:%SZ")


def shifted(score: Floats, shift: Floats | float, slope: float = 1.0) -> Floats:
    """Return the chance whose log odds are `slope` times those of `score`, plus `shift`."""
    inside = np.clip(score, 0.001, 0.999)
    chance: Floats = 1 / (1 + np.exp(-slope * np.log(inside / (1 - inside)) - shift))
    return chance


def healthy(run: Simulation) -> None:
    """Play an agent whose claims are true, and all graded downstream within hours."""
    score = _scores(run, 45, 5.5, 0.6)
    run.decide(score, score, abstained=pl.Series(run.share(0.01)))
    run.grade("downstream", run.lags(0.2))


def healthy_and_small(run: Simulation) -> None:
    """Play an agent whose claims are true, but too few for drift to show."""
    score = _scores(run, 4, 8, 1.2)
    run.decide(score, score)
    run.grade("human", run.lags(0.5))


def overconfident(run: Simulation) -> None:
    """Play an agent that is right less often than it claims."""
    score = _scores(run, 35, 10, 1.2)
    run.decide(score, shifted(score, -0.5, slope=0.7))
    run.grade("downstream", run.lags(0.5))


def underconfident(run: Simulation) -> None:
    """Play an agent that is right more often than it claims."""
    score = _scores(run, 45, 7, 2.5)
    run.decide(score, shifted(score, 1.5, slope=1.3))
    run.grade("downstream", run.lags(0.2))


def drifting(run: Simulation) -> None:
    """Play an agent whose model was swapped 16 days ago, which shows only in its errors."""
    score = _scores(run, 45, 6, 0.7)
    run.decide(score, shifted(score, np.where(run.age < 16, -1.5, 0)))
    run.grade("downstream", run.lags(0.3))


def badly_weighted(run: Simulation) -> None:
    """Play an agent that puts most of its weight on a signal that says nothing."""
    count = run.traffic(35)
    signals = {
        "source_presence": run.random.choice([0.0, 0.6, 1.0], count, p=[0.1, 0.15, 0.75]),
        "format_conformance": run.random.choice([0.5, 1.0], count, p=[0.25, 0.75]),
        "method_prior": run.random.choice([0.65, 0.75, 0.9], count),
    }

    def weighted(*weights: float) -> Floats:
        """Return each decision's mean of the three signals under these weights."""
        mean: Floats = np.asarray(weights) @ np.array(list(signals.values()))
        return mean

    chance_right = 1 / (1 + np.exp(2.2 - 6 * weighted(0.75, 0.0, 0.25)))
    run.decide(weighted(0.15, 0.55, 0.3), chance_right, signals=pl.DataFrame(signals).to_struct())
    run.grade("downstream", run.lags(0.3))


def with_a_backwards_signal(run: Simulation) -> None:
    """Play an agent whose claims say less than its entropy, which is low when it is right."""
    count = run.traffic(30)
    ease = run.random.normal(size=count)
    signals = {
        "entropy": np.exp(-0.6 * ease + 0.2 * run.random.normal(size=count)).round(3),
        "log_probability": -np.exp(-0.5 * ease + run.random.normal(size=count)).round(3),
        "answer_length": run.random.lognormal(5, 0.7, count).round(),
    }
    score = shifted(np.full(count, 0.82), 0.15 * ease + 0.25 * run.random.normal(size=count))
    chance_right = shifted(np.full(count, 0.9), 1.8 * ease)
    run.decide(score, chance_right, signals=pl.DataFrame(signals).to_struct())
    run.grade("downstream", run.lags(0.3))


def slow_to_resolve(run: Simulation) -> None:
    """Play an agent whose errors surface in days and successes in weeks, some of them overdue."""
    score = _scores(run, 25, 4.5, 0.65)
    run.decide(score, score, due_at=run.moments(run.age - 28))
    run.grade("downstream", run.lags(np.where(run.correct, 11, 3)))


def brand_new(run: Simulation) -> None:
    """Play an agent that began three days ago."""
    score = _scores(run, 12, 8, 1.5, days=3)
    run.decide(score, score)
    run.grade("human", run.lags(0.5), run.drawn)


def under_a_new_judge(run: Simulation) -> None:
    """Play an agent whose old judge passed half its errors. People grade the drawn sample."""
    score = _scores(run, 30, 4.5, 0.6)
    run.decide(score, score)
    lag = run.lags(0.02)
    old = run.age - lag > 30
    verdict = run.correct | (old & run.share(0.5))
    version = pl.Series(np.where(old, "rubric-v1", "rubric-v2"))
    run.grade("downstream", lag, verdict=verdict, judge_version=version)
    run.grade("human", run.lags(0.5), run.drawn)


def under_a_lenient_judge(run: Simulation) -> None:
    """Play an agent whose judge passes most confident errors. People grade the drawn sample."""
    score = _scores(run, 150, 8, 1.0)
    run.decide(score, score)
    run.grade("downstream", run.lags(0.02), verdict=run.correct | run.share(0.85 * score**2))
    run.grade("human", run.lags(0.5), run.drawn)


def under_an_unchecked_judge(run: Simulation) -> None:
    """Play an honest agent whose only verdicts are a judge's."""
    score = _scores(run, 25, 5.5, 0.6)
    run.decide(score, score)
    run.grade("downstream", run.lags(0.02), verdict=run.correct | run.share(0.2))


def with_a_careless_reviewer(run: Simulation) -> None:
    """Play an honest agent that four people grade in full. One of them passes everything."""
    score = _scores(run, 40, 5.5, 0.6)
    run.decide(score, score)
    desk = run.random.integers(1, 5, len(score))
    names = "desk-" + pl.Series(desk).cast(pl.String)
    run.grade("human", run.lags(0.3), verdict=run.correct | (desk == 3), reviewer_id=names)


def with_a_contested_lesson(run: Simulation) -> None:
    """Play an agent with three lessons. One is wrong, and a retried job replays its support."""
    score = _scores(run, 20, 5, 0.6)
    run.decide(score, score)
    lessons = pl.Series(["ask-for-order-number", "check-return-window", "waive-fee-under-20"])
    which = run.random.integers(0, 3, len(score))
    used = run.share(0.08) & (run.correct | (which == 2))
    run.decisions = run.decisions.with_columns(
        experience_id=pl.when(pl.Series(used)).then(lessons[which])
    )
    lag, job = run.lags(0.3), run.decisions["id"] + "-check"
    run.grade("downstream", lag, run_id=job)
    run.grade("downstream", lag + 0.1, used & run.correct & (which == 2), run_id=job)


def misled_by_its_evidence(run: Simulation) -> None:
    """Play an agent that is as sure of a web search as of its knowledge base."""
    score = _scores(run, 30, 10, 1.4)
    sources = pl.Series([["knowledge_base"], ["knowledge_base", "user_upload"], ["web_search"]])
    which = run.random.choice(3, len(score), p=[0.45, 0.2, 0.35])
    chance_right = shifted(score, np.where(which == 2, -1.6, 0.2))
    run.decide(score, chance_right, evidence_sources=sources[which])
    run.grade("downstream", run.lags(0.5))


def bad_at_one_language(run: Simulation) -> None:
    """Play an agent that is as sure of itself in Thai as elsewhere, and often wrong there."""
    score = _scores(run, 40, 6, 1.0)
    language = run.random.choice(["en", "de", "es", "th"], len(score), p=[0.55, 0.2, 0.17, 0.08])
    chance_right = np.where(language == "th", 0.65 * score, shifted(score, 0.3))
    run.decide(score, chance_right, slices=pl.DataFrame({"language": language}).to_struct())
    run.grade("human", run.lags(0.3))


def selectively_reviewed(run: Simulation) -> None:
    """Play an honest agent of which people see mostly doubtful cases, and a monitor only errors."""
    score = _scores(run, 65, 4, 0.55)
    run.decide(score, score)
    run.grade("human", run.lags(0.5), run.drawn)
    run.grade("monitor", run.lags(0.05), ~run.correct & run.share(0.5))


def collapsing(run: Simulation) -> None:
    """Play an agent whose input went bad on the last day, as its scores show."""
    score = _scores(run, 40, 5.5, 0.6, days=45)
    score = np.where(run.age <= 1, run.random.beta(8, 20, len(score)), score)
    run.decide(score, score)
    run.grade("downstream", run.lags(0.3))


def _scores(run: Simulation, per_day: int, alpha: float, beta: float, days: int = DAYS) -> Floats:
    """Spread the group's decisions over the days, and return a beta-distributed score for each."""
    return np.minimum(run.random.beta(alpha, beta, run.traffic(per_day, days)), 0.998)
