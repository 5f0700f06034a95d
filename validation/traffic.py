"""Simulated decisions with known truth, for many groups at once, and their logs."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Bools, Floats, Ints

LAST_DAY = date(2026, 6, 30)
_END = datetime.combine(LAST_DAY + timedelta(days=1), time(), UTC)
_ZONES = pl.Series(["human_review", "log_and_proceed", "auto_approve"])
_BAND_EDGES = (0.60, 0.85)
_BAND_REVIEW_RATES = np.array([1.0, 0.30, 0.05])


@dataclass
class Traffic:
    """One element per decision. Change `score` and `chance` at will before calling `decide`."""

    random: np.random.Generator
    days: int
    group: Ints
    day: Floats  # since the first day began
    score: Floats
    chance: Floats  # of being right
    correct: Bools = field(init=False)
    verdicts: list[pl.DataFrame] = field(default_factory=list)

    @classmethod
    def standard(cls, seed: int, per_day: Floats, days: int) -> "Traffic":
        """Calibrated groups with these daily volumes, and scores from Beta(6, 1.5)."""
        random = np.random.default_rng(seed)
        group = np.repeat(np.arange(len(per_day)), random.poisson(per_day * days))
        score = np.round(random.beta(6, 1.5, len(group)), 3)
        return cls(random, days, group, random.uniform(0, days, len(group)), score, score)

    @property
    def band(self) -> Ints:
        return np.searchsorted(_BAND_EDGES, self.score, "right")

    @property
    def banded_review_rate(self) -> Floats:
        return _BAND_REVIEW_RATES[self.band]

    def pick(self, chance: Floats | float) -> Bools:
        return self.random.random(len(self.group)) < chance

    def lags(self, errors: float, successes: float) -> Floats:
        """Exponential lags with these means, in days."""
        return self.random.exponential(np.where(self.correct, successes, errors))

    def decide(self) -> None:
        self.correct = self.pick(self.chance)

    def grade(
        self,
        verifier: str,
        reached: Bools | bool = True,
        lag: Floats | float = 0.0,
        verdict: Bools | None = None,
        **columns: pl.Series,
    ) -> None:
        rows = pl.DataFrame({"decision_id": np.arange(len(self.group))}).with_columns(
            correct=self.correct if verdict is None else verdict,
            verifier=pl.lit(verifier),
            resolved_at=self.moments(self.day + lag),
            **columns,
        )
        self.verdicts.append(rows.filter(reached & (self.day + lag < self.days)))

    def void(self, verifier: str, reached: Bools, lag: float = 0.0) -> None:
        self.grade(verifier, reached, lag)
        self.verdicts[-1] = self.verdicts[-1].with_columns(correct=pl.lit(None, pl.Boolean))

    def logs(
        self, one_agent: bool = False, **columns: Floats | Bools
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The decisions and the outcomes. A group's number is its agent, or else its task."""
        number, shared = pl.col("group").cast(pl.String), pl.lit("x")
        decisions = pl.DataFrame({"group": self.group}).select(
            id=pl.int_range(pl.len()),
            agent_id=shared if one_agent else number,
            task_type=number if one_agent else shared,
            decided_at=self.moments(self.day),
            claimed_confidence=100 * self.score,
            zone=_ZONES[self.band],
            **columns,
        )
        return decisions, pl.concat([pl.DataFrame(), *self.verdicts], how="diagonal")

    def moments(self, day: Floats) -> pl.Series:
        micros = np.floor((day - self.days) * 86_400e6).astype(np.int64) + int(
            _END.timestamp() * 1e6
        )
        return pl.Series(micros).cast(pl.Datetime("us", "UTC"))
