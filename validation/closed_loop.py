"""Sixty simulated nights of score, review, log, build and reload, with faults from halfway.

Some agents' inputs change domain, which shows only in their errors, and some agents' feeds stop.

Agents use the real `Scorer` and `Recorder`, and only decisions drawn for review get an outcome.
Nobody reads the advice or edits the config.
"""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

import msgspec
import numpy as np
import polars as pl
from scipy.special import expit
from scipy.stats import poisson

from confidence_ledger import Recorder, Score, Scorer
from ledger_calibration.arrays.segments import Floats
from ledger_pipelines.config.sources import Source
from ledger_pipelines.ingest import ingest
from validation.drift import FIRST_TESTED_DAY
from validation.harness import Finding, Pipeline, pipeline, require_accepted
from validation.signal_worlds import SIGNALS, SMOOTH

_FIRST_DAY, _NIGHTS, _SWAP = date(2026, 1, 1), 60, 30
#: What the swap takes off the log odds of being right. Signals look as before.
_SWAP_SHIFT = 1.3
_TOLERANCE = 0.05


@dataclass(frozen=True)
class _Agent:
    name: str
    per_day: int
    #: The weights that predict its outcomes. It scores with the scorer's default until told more.
    truth: tuple[float, ...]
    swapped: bool
    #: It passes `raw=`, the plain mean of its signals, instead of the signals.
    raw: bool = False
    #: The feed that stops halfway: its `outcomes`, its `spot checks` only, or all its `logs`.
    stops: str = ""

    def chance(self, signals: Floats, night: int) -> Floats:
        shift = _SWAP_SHIFT if self.swapped and night >= _SWAP else 0.0
        return expit(2.4 + 11 * (signals @ np.array(self.truth) - 0.72) - shift)

    def score(self, scorer: Scorer, signals: list[float], day: float) -> Score:
        at = datetime.combine(_FIRST_DAY, time(), UTC) + timedelta(days=day)
        if self.raw:
            return scorer.score(self.name, raw=sum(signals) / len(signals), at=at)
        return scorer.score(self.name, signals=dict(zip(SIGNALS, signals, strict=True)), at=at)


_KINDS = (
    ("misweighted", 400, (0.7, 0.2, 0.05, 0.05), False),
    ("small", 150, (0.6, 0.3, 0.05, 0.05), False),
    ("even", 300, (0.25,) * 4, False),
    ("raw", 300, (0.25,) * 4, True),
)
_FLEET = tuple(
    _Agent(f"{name}-{number}", per_day, truth, swapped, raw)
    for name, per_day, truth, raw in _KINDS
    for number, swapped in enumerate((False, True, False, False))
) + tuple(
    _Agent(f"without-{feed}", 300, (0.25,) * 4, False, stops=feed)
    for feed in ("outcomes", "spot checks", "logs")
)


def measure(quick: bool) -> list[Finding]:
    if quick:
        return _findings(simulate(_FLEET[4:6], seed=0, builds=(9, 20, 33, 46, 47, 48)))
    return _findings(simulate(_FLEET, seed=0, builds=tuple(range(_NIGHTS))))


def simulate(fleet: tuple[_Agent, ...], seed: int, builds: tuple[int, ...]) -> pl.DataFrame:
    """One row per agent and day, with its true figures. `builds` are the nights with a run."""
    random = np.random.default_rng(seed)
    # The same decisions are scored under every profile, so the figures move only when it does.
    probes = SMOOTH.draw(random, 1000)
    days = []
    # The fleet names a looser middle band, so that two zones open and close.
    with pipeline(groups=[{"tolerance": {"log_and_proceed": 0.25}}]) as lake:
        scorer = Scorer(draw=random.random)
        alerted: set[str] = set()
        for night in range(_NIGHTS):
            day = _FIRST_DAY + timedelta(days=night)
            with Recorder(lake.folder / "logs") as log:
                for agent in fleet:
                    _work(agent, night, scorer, log, random)
            if night == 0 or night - 1 in builds:
                scores = [[a.score(scorer, row, night) for row in probes.tolist()] for a in fleet]
            figures = [
                _figures(scored, agent.chance(probes, night))
                for agent, scored in zip(fleet, scores, strict=True)
            ]
            advised: set[str] = set()
            if night in builds:
                alerted, advised = _build(lake, day)
                if scorer.profile_version is None:
                    scorer = Scorer.load(lake.lake.latest / "profile.json", draw=random.random)
                elif not scorer.reload():
                    raise RuntimeError(f"the profile of {day} did not load")
            days += [
                {"night": night, "agent": agent.name, "swapped": agent.swapped, **row}
                | {"stops": agent.stops, "after_two_runs": {night - 2, night - 1} <= {*builds}}
                | {"alerted": agent.name in alerted, "reweighed": agent.name in advised}
                for agent, row in zip(fleet, figures, strict=True)
            ]
    return pl.DataFrame(days)


def _work(
    agent: _Agent, night: int, scorer: Scorer, log: Recorder, random: np.random.Generator
) -> None:
    signals = SMOOTH.draw(random, agent.per_day)
    correct = random.random(agent.per_day) < agent.chance(signals, night)
    for number, (row, right) in enumerate(zip(signals.tolist(), correct.tolist(), strict=True)):
        scored = agent.score(scorer, row, night + 0.8 * number / agent.per_day)
        stopped = agent.stops if night >= _SWAP else ""
        if stopped == "logs":
            return
        decision = log.decision(scored, id=f"{agent.name}-{night}-{number}")
        skipped = stopped == "outcomes" or (stopped and scored.review_probability < 1)
        if scored.review and not skipped:
            log.outcome(decision, right, "human", resolved_at=scored.scored_at + timedelta(hours=2))


def _figures(scores: list[Score], truth: Floats) -> dict[str, float]:
    confidence = np.array([each.confidence for each in scores])
    bucket = np.minimum(confidence * 10, 9).astype(int)
    approved = np.array([each.zone == "auto_approve" for each in scores])
    return {
        "ece": float(np.abs(np.bincount(bucket, confidence - truth)).sum() / len(scores)),
        "reviewed": float(np.mean([each.review_probability for each in scores])),
        "approved": float(approved.mean()),
        "approved_errors": float((approved * (1 - truth)).mean()),
    }


def _build(lake: Pipeline, day: date) -> tuple[set[str], set[str]]:
    """The nightly job. Returns the agents with a drift alert, and those given new weights."""
    sources = [
        msgspec.convert({"kind": kind, "path": str(lake.folder / "logs" / kind)}, Source)
        for kind in ("decisions", "outcomes")
    ]
    require_accepted(ingest(lake.lake, lake.config, sources, day))
    build = lake.publish(day).build
    alerts = pl.read_parquet(build.files("alerts")).filter(kind="drift")
    weights = pl.read_parquet(build.files("signal_weights")).filter("published")
    return set(alerts["agent_id"]), set(weights["agent_id"])


def _false_alerts(quiet: pl.DataFrame) -> Finding:
    alerted = pl.col("alerted")
    count = quiet.select((alerted & ~alerted.shift(fill_value=False).over("agent")).sum()).item()
    nights = quiet.filter(pl.col("night") >= FIRST_TESTED_DAY).height
    allowed = 0.1 / 200 * nights
    return Finding(
        "Drift alerts with no swap (too few nights to show the target met)",
        f"{count} in {nights:,} tested agent-nights",
        f"0.1 a night per 200: {allowed:.2f}",
        # It is missed when a rate on target would give so many less than one time in twenty.
        False if poisson.sf(count - 1, allowed) < 0.05 else None,
    )


def _findings(days: pl.DataFrame) -> list[Finding]:
    night = pl.col("night")
    days, stopping = days.filter(stops=""), days.filter(pl.col("stops") != "")
    steady, swapped = days.filter(~pl.col("swapped")), days.filter("swapped")
    settled = steady.filter(night >= 20)

    def mean(rows: pl.DataFrame, column: str, first: int, last: int) -> float:
        return float(rows.filter(night.is_between(first, last)).select(pl.mean(column)).item())

    start, late = mean(days, "ece", 0, 0), mean(settled, "ece", 20, 59)
    worst = float(settled.select(pl.max("ece")).item())
    # A swing is from one night to the next. Across weeks with no run, a rise is mere growth.
    swung = (pl.col("approved").diff().over("agent").abs() > 0.1) & pl.col("after_two_runs")
    swings = settled.select(swung.sum()).item()
    swings /= steady["agent"].n_unique()
    falls = steady.select((pl.col("approved").diff().over("agent") < -0.1).sum()).item()
    falls /= steady["agent"].n_unique()
    reweighed = steady.group_by("agent").agg(pl.sum("reweighed"))["reweighed"].mean()
    before, after = mean(swapped, "reviewed", 25, 29), mean(swapped, "reviewed", 45, 59)
    automated = 1 - mean(steady, "reviewed", 50, 59)
    over = (pl.col("approved_errors") > _TOLERANCE * pl.col("approved")).mean()
    broken = float(steady.filter(night > 0).select(over).item())
    first_alerts = swapped.filter("alerted", night >= _SWAP).group_by("agent").agg(night.min())
    waits = sorted(first_alerts["night"] - _SWAP + 1)
    shocked, mended = mean(swapped, "ece", _SWAP, _SWAP), mean(swapped, "ece", 50, 59)
    is_open = pl.col("approved") > 0
    kept = steady.filter(is_open.cum_max().over("agent")).select(is_open.mean()).item()
    opened = steady.filter(is_open).group_by("agent").agg(night.min())["night"] + 1
    unsafe = pl.col("approved_errors") > _TOLERANCE * pl.col("approved")
    exposed = swapped.filter(night >= _SWAP).group_by("agent").agg(unsafe.sum())["approved_errors"]
    unwatched = (
        stopping.filter(night >= _SWAP)
        .group_by("stops", maintain_order=True)
        .agg((pl.col("approved") > 0).sum())
    )
    return [
        Finding(
            "Steady agents that reach auto-approval, and on which days",
            f"{len(opened)}, from day {opened.min()} to {opened.max()}",
            "all",
            len(opened) == steady["agent"].n_unique(),
        ),
        Finding("Their days with it from then on", f"{kept:.1%}", "≥ 95%", kept >= 0.95),
        Finding(
            "Days of auto-approval over the tolerance, of 30 after the change",
            ", ".join(map(str, sorted(exposed))),
        ),
        Finding(
            "Days of auto-approval, of 30 after a feed stops",
            ", ".join(f"{feed} {count}" for feed, count in unwatched.rows()) or "not run",
        ),
        Finding(
            "Calibration error: first day, then from day 20",
            f"{start:.3f} → {late:.3f}",
            "falls to a quarter",
            late < start / 4,
        ),
        Finding(
            "Worst day of any steady agent from day 20", f"{worst:.3f}", "< 0.05", worst < 0.05
        ),
        Finding(
            "Swings of over 10 points in auto-approval from day 20, per steady agent",
            f"{swings:.2f}",
            "≤ 1",
            swings <= 1,
        ),
        Finding("Falls of over 10 points in all 60 days, per steady agent", f"{falls:.2f}"),
        Finding("Changes of weights per steady agent", f"{reweighed:.2f}"),
        Finding(
            "Decisions that go unreviewed: first day, then the last ten",
            f"{1 - mean(steady, 'reviewed', 0, 0):.0%} → {automated:.0%}",
            "rises above half",
            automated > 0.5,
        ),
        Finding(
            "Days on which a steady agent's auto-approval breaks its tolerance",
            f"{broken:.1%}",
            "≤ 5%",
            broken <= 0.05,
        ),
        Finding(
            "Nights from the swap to a drift alert",
            ", ".join(map(str, waits)) or "none",
            "every swapped agent",
            len(waits) == swapped["agent"].n_unique(),
        ),
        _false_alerts(days.filter(~pl.col("swapped") | (night < _SWAP))),
        Finding(
            "Share reviewed: before the swap, then the last 15 days",
            f"{before:.0%} → {after:.0%}",
            "rises by 10 points",
            after > before + 0.1,
        ),
        Finding(
            "Calibration error: the day of the swap, then the last ten",
            f"{shocked:.3f} → {mended:.3f}",
            "falls by half",
            mended < shocked / 2,
        ),
    ]
