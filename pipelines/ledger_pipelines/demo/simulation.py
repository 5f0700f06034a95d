"""Simulates the decisions of one group, and the verifiers that grade them."""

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
