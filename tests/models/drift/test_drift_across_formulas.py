"""Simulated agents whose profile changes their formula. Only signal A says who is right."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from confidence_ledger.zones import DEFAULT_ZONES
from ledger_calibration.drift.chart import DriftPolicy
from ledger_calibration.drift.cusum import chart_drift
from ledger_calibration.drift.outcomes import Formulas, Outcomes
from validation.harness import InMemory

FIRST_DAY, DAYS, CHANGE, PER_DAY = date(2026, 1, 1), 60, 25, 150
SHARP = {"A": 0.99, "B": 0.01}
# For each kind of agent: its new weights, or else its historical accuracy, and the day of its drop.
KINDS = {
    "reweighed": (SHARP, None),
    "history": (0.89, None),
    "reweighed, drops at once": (SHARP, CHANGE),
    "history, drops at once": (0.89, CHANGE),
    "reweighed, drops soon": (SHARP, CHANGE + 7),
    "reweighed, drops later": (SHARP, CHANGE + 22),
}


def publish(run, agents, day):
    """Stores a night's profile. The historical accuracy wavers, as a measured one does."""
    groups = [
        {
            "agent_id": agent,
            "task_type": "t",
            "trust_basis": "EARNED",
            "graded_count": 3000,
            "labels_needed": 0,
            "last_outcome_at": None,
            "historical_accuracy": (0.89 if new is SHARP else new) + day % 3 / 1000,
            "weights": new if new is SHARP else None,
            "calibrator": None,
            "floors": {},
            "earned_ranges": [],
        }
        for agent, (new, _) in agents.items()
    ]
    document = {
        "format": 1,
        "as_of": str(FIRST_DAY + timedelta(days=day - 1)),
        "policy": {"history_weight": 0.7, "stale_after_days": 30},
        "zones": [zone._asdict() for zone in DEFAULT_ZONES],
        "weights": [],
        "groups": groups,
        "lessons": {},
    }
    return run.store_profile(document)


def fleet(copies, seed):
    random = np.random.default_rng(seed)
    agents = {f"{kind}/{n}": setting for kind, setting in KINDS.items() for n in range(copies)}
    day = np.repeat(np.arange(DAYS), PER_DAY)
    run = InMemory()
    versions = [publish(run, agents, d) if d >= CHANGE else None for d in range(DAYS)]
    days = pl.DataFrame(
        {
            "profile_version": versions,
            "decided_at": [datetime(2026, 1, 1, 9, tzinfo=UTC) + timedelta(d) for d in range(DAYS)],
        }
    )[day]
    logs = []
    for agent, (new, drop) in agents.items():
        a, b = random.beta(8, 1, len(day)), random.random(len(day))
        adopted = 0.99 * a + 0.01 * b if new is SHARP else 0.7 * new + 0.15 * (a + b)
        score = np.where(day < CHANGE, (a + b) / 2, adopted)
        rate = np.select([day < CHANGE, score > 0.91, score > 0.6], [1, 0.1, 0.3], 1)
        # From an accuracy of 0.89 to one of 0.74.
        chance = a * np.where(day >= (drop or DAYS), 0.83, 1)
        log = days.with_columns(
            agent_id=pl.lit(agent),
            task_type=pl.lit("t"),
            claimed_confidence=score * 100,
            review_probability=rate,
            review_drawn=random.random(len(day)) < rate,
            correct=random.random(len(day)) < chance,
        )
        logs.append(log.filter("review_drawn"))
    rows = pl.concat(logs).with_row_index("id").cast({"id": pl.String})
    outcomes = rows.select(
        "correct", decision_id="id", resolved_at="decided_at", verifier=pl.lit("human")
    )
    run.add(rows.drop("correct"), outcomes)
    return run


def chart(copies, seed):
    series = fleet(copies, seed).table("drift_series", FIRST_DAY + timedelta(days=DAYS - 1))
    return series.with_columns(
        kind=pl.col("agent_id").str.split("/").list.first(),
        night=(pl.col("day") - FIRST_DAY).dt.total_days(),
    )


@pytest.fixture(scope="module")
def series():
    return chart(copies=5, seed=0)


@pytest.mark.parametrize("kind", [kind for kind, (_, drop) in KINDS.items() if not drop])
def test_a_new_formula_is_not_drift(series, kind):
    steady = series.filter(kind=kind)
    assert not steady["drift_open"].any()
    watched = steady.filter(pl.col("night") >= CHANGE)
    assert (watched["tested_count"] == watched["outcome_count"]).all()
    assert watched["expected_errors"].sum() == pytest.approx(watched["error_count"].sum(), rel=0.15)


@pytest.mark.parametrize("kind", [kind for kind, (_, drop) in KINDS.items() if drop])
def test_a_drop_under_a_new_formula_is_found_and_stays_open(series, kind):
    dropped = series.filter(kind=kind)
    opened = dropped.filter("drift_open").group_by("agent_id").agg(pl.min("night"))["night"]
    nights = opened - KINDS[kind][1] + 1
    assert nights.min() >= 1
    assert nights.median() <= 9
    assert dropped.filter(night=DAYS - 1)["drift_open"].to_list() == [True] * 5


def test_decisions_before_the_window_keep_their_formulas_apart():
    run, last_day = fleet(copies=1, seed=1), FIRST_DAY + timedelta(days=DAYS - 1)
    whole = run.table("drift_series", last_day)
    run.configure(window_days=14)
    recent = run.table("drift_series", last_day)
    assert recent["drift_open"].any()
    days = pl.col("day") >= recent["day"].min()
    assert_frame_equal(recent, whole.filter(days), check_exact=True)


def bare_chart(rows):
    """The first group's chart. A row is group, day, lag, count, errors, formula and weight."""
    group, day, lag, count, errors, formula, weight = np.array(rows).T
    cells = Outcomes(np.unique(group), np.array([0.9]), group, day, lag, 0 * day, count, errors)
    policy = DriftPolicy(2.0, 7.0, 14, 53, 50, 500, 0.15)
    series = chart_drift(cells, policy, Formulas(formula, 1.0 * weight, 1.0 * weight**2))
    return series.expected_errors[series.group == 0], series.statistic[series.group == 0]


def test_a_chart_does_not_depend_on_the_neighbours():
    own = [(0, d, 0, 50, 5 if d < 34 else 15, d >= 28, 1 if d < 34 else 5) for d in range(20, 40)]
    neighbour = [(1, d, 0, 50, 5, d >= 20, 1) for d in range(40)]
    np.testing.assert_array_equal(bare_chart(own), bare_chart(own + neighbour))


def test_late_outcomes_do_not_redraw_a_new_formula():
    rows = [
        (0, day, lag, 50, 5 if day < 30 else 2, day >= 30, 1) for day in range(60) for lag in (5, 0)
    ]
    # By day 46, the late outcomes are in for no decision after day 41.
    early = np.array(bare_chart([row for row in rows if row[1] + row[2] <= 46]))
    np.testing.assert_array_equal(early, np.array(bare_chart(rows))[:, :47])


def test_a_lucky_start_is_outgrown_though_the_formula_never_settles():
    expected, _ = bare_chart([(0, d, 0, 30, 2 + (d >= 14), d // 7, 1) for d in range(100)])
    assert expected[14] < 2.4
    assert expected[-1] == pytest.approx(3, abs=0.2)
