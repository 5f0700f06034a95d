"""Signals on any scale: their audit, the score learned from them, and its life once adopted."""

import json
import subprocess
import sys
from dataclasses import asdict
from datetime import UTC, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from confidence_ledger import Scorer
from confidence_ledger.decoding import parse_profile
from confidence_ledger.scorer import scorer_of
from confidence_ledger.weighting import read_learned
from ledger_calibration.weights.learning import learn
from ledger_calibration.weights.proposals import Labelled
from ledger_calibration.weights.screening import Logistic, aurocs
from ledger_pipelines.config import Config
from ledger_pipelines.models import catalog
from ledger_pipelines.models.drift.profile_formulas import numbered_formulas
from ledger_pipelines.models.scoring.reweighing import weight_policy
from ledger_pipelines.outputs import profile
from ledger_pipelines.outputs.approved import limited
from validation.harness import InMemory
from validation.signals import DAY, adopt, backwards, log, named, publish, scored

NOW = datetime.combine(DAY, time(23), UTC)


def draw(random, count):
    """A log-probability, an entropy that is sometimes missing, and a useless length."""
    ease, doubt = random.normal(size=(2, count))
    entropy = np.where(random.random(count) < 0.2, np.nan, np.exp(doubt))
    signals = np.column_stack([-np.exp(-ease), entropy, random.integers(5, 900, count)])
    return signals, expit(2.5 + 2 * ease - doubt)


class World:
    def __init__(self):
        random, self.run = np.random.default_rng(3), InMemory()
        self.signals, chance = draw(random, 2000)
        self.correct = random.random(2000) < chance
        log(self.run, "silent", self.signals, self.correct)
        log(self.run, "thin", self.signals[:100], self.correct[:100])
        log(self.run, "right", self.signals, self.correct, claimed_confidence=100 * chance)
        leaky = np.column_stack([self.correct * 3.0, self.signals[:, 0]])
        log(self.run, "leaky", leaky, self.correct)
        log(self.run, "in time", leaky, self.correct, calibrated_confidence=np.full(2000, 0.5))
        both = np.column_stack([self.correct * 1.0, chance.round(2)])
        log(
            self.run,
            "leaky beside a claim",
            both,
            self.correct,
            claimed_confidence=100 * both[:, 1],
        )
        log(self.run, "twins", self.signals[:, [0, 0]], self.correct)
        signals, odds = backwards(random, 700)
        right = random.random(700) < expit(odds)
        log(self.run, "backwards", signals, right, claimed_confidence=100 * signals.mean(axis=1))
        self.tables = self.run.build(DAY, *catalog.tables())
        self.document = json.loads(json.dumps(profile.compose(self.tables)))
        self.scorer = scorer_of(parse_profile(self.document))
        self.entries = {entry["agent_id"]: entry for entry in self.document["groups"]}

    def rows(self, table, agent, **where):
        return self.tables.frame(table).filter(agent_id=agent, **where).to_dicts()

    def advice(self, agent, subject):
        (only,) = self.rows("recommendations", agent, subject=subject)
        return only["reason"]


@pytest.fixture(scope="module")
def world():
    return World()


def test_the_audit_agrees_with_scikit_learn(world):
    rows = world.rows("signal_audit", "silent")
    for row, values in zip(rows, world.signals.T, strict=True):
        seen = ~np.isnan(values)
        assert row["coverage"] == pytest.approx(seen.mean())
        assert row["auroc"] == pytest.approx(roc_auc_score(world.correct[seen], values[seen]))
    assert [row["direction"] for row in rows[:2]] == ["higher", "lower"]
    assert [row["earns_keep"] for row in rows] == [True, True, False]

    def area(columns):
        logs = np.nan_to_num(np.log(np.abs(world.signals[:, columns])))
        model = LogisticRegression().fit(logs, world.correct)
        return roc_auc_score(world.correct, model.decision_function(logs))

    added = [area([0, 1, 2]) - area(others) for others in ([1, 2], [0, 2], [0, 1])]
    assert [row["auroc_added"] for row in rows] == pytest.approx(added, abs=0.01)


def test_the_screen_agrees_with_scikit_learn_under_weights_and_ties():
    random = np.random.default_rng(0)
    values, weight = random.integers(0, 5, (3, 300)) * 1.0, random.uniform(0.2, 3, 300)
    correct = (random.random(300) < expit(values[0] - 1)) * 1.0
    expected = [roc_auc_score(correct, row, sample_weight=weight) for row in values]
    assert aurocs(values, correct, weight) == pytest.approx(expected)
    model = LogisticRegression(tol=1e-8).fit(values.T, correct, weight)
    found = Logistic.fit(values, correct, weight).coefficients
    assert found == pytest.approx([*model.coef_[0], *model.intercept_], abs=0.002)


def test_the_advice_says_what_to_keep_and_drop(world):
    assert world.advice("silent", "signals") == (
        "What its signals are worth. "
        "Keep s0 and s1 (lower is better): each helps to tell right from wrong. "
        "You could drop s2, which adds nothing that shows in 2,000 verdicts."
    )
    assert sum(row["earns_keep"] for row in world.rows("signal_audit", "twins")) == 1
    assert "Check that s0 is known" in world.advice("leaky", "giveaway")
    assert not world.rows("recommendations", "silent", subject="giveaway")
    assert "200 more labels" in world.advice("thin", "learned score")


def test_a_score_is_learned_only_where_it_wins(world):
    learned = {agent for agent, entry in world.entries.items() if entry["learned"]}
    assert learned == {"silent", "twins", "backwards", "leaky", "in time"}
    part = world.entries["backwards"]["learned"]["parts"]["s0"]["knots_y"]
    assert part == sorted(part, reverse=True)


def test_a_giveaway_is_used_only_if_it_is_shown_to_come_in_time(world):
    assert [*world.entries["leaky"]["learned"]["parts"]] == ["s1"]
    assert not world.entries["leaky beside a claim"]["weights"].get("s0")
    assert "s0" in world.entries["in time"]["learned"]["parts"]


def test_a_log_with_no_claims_earns_a_safe_floor(world):
    fresh, chance = draw(np.random.default_rng(9), 2000)
    approved = np.array([s.zone == "auto_approve" for s in scored(world.scorer, "silent", fresh)])
    assert approved.mean() > 0.4
    assert 1 - chance[approved].mean() < 0.05
    assert world.scorer.score("silent", "t", raw=0.99, at=NOW).zone == "human_review"


def test_no_claim_is_invented(world):
    (summary,) = world.rows("calibration_summary", "silent")
    assert (summary["accuracy"], summary["graded_count"]) == (world.correct.mean(), 2000)
    assert summary["assessment"] == "undecided"
    assert {summary[name] for name in ("gap", "ece", "mean_confidence", "auroc")} == {None}
    for table in ("alerts", "calibration_buckets", "reliability_curves"):
        assert world.rows(table, "silent") == []
    assert {row["mean_confidence"] for row in world.rows("daily_accuracy", "silent")} == {None}
    assert {row["score"] for row in world.rows("verdicts", "silent")} == {None}


def test_what_the_record_has_not_seen_is_held(world):
    usual = {"s0": -0.05, "s1": 0.3, "s2": 100}
    score = world.scorer.score("silent", "t", usual, at=NOW)
    assert (score.zone, score.hold) == ("auto_approve", None)
    assert "s1  0.3 adds +" in score.explain()
    assert world.scorer.score("silent", "t", usual | {"s1": None}, at=NOW).hold is None
    for change in ({"s0": 40.0}, {"s2": 1e6}, {"s0": None}, {"s9": 1.0}):
        assert world.scorer.score("silent", "t", usual | change, at=NOW).hold == "unfamiliar"


def test_until_a_score_is_learned_work_is_held_and_never_rejected(world):
    for scorer in (Scorer(), world.scorer):
        score = scorer.score("thin", "t", {"s0": -7.5, "s1": 0.0}, at=NOW)
        assert (score.zone, score.hold, score.review) == ("human_review", "unlearned", True)
        assert str(score).startswith("unknown")
        assert world.scorer.score("right", "t", raw=score.confidence, at=NOW).hold == "forced"


@pytest.mark.slow
def test_an_adopted_score_stays_and_is_still_judged_blind():
    random, run, later = np.random.default_rng(5), InMemory(), DAY + timedelta(days=2)
    adopt(run, Scorer(), "a", *draw(random, 1500), random, DAY, 30)
    scorer, first = publish(run)
    before = run.table("scored_decisions", DAY).sort("decided_at")
    adopt(run, scorer, "a", *draw(random, 100), random, later)
    entry = publish(run, later)[1]["a"]
    assert entry["learned"] == first["a"]["learned"]
    assert entry["as_logged"] is None
    assert entry["floors"]["auto_approve"] is not None
    after = run.table("scored_decisions", later).sort("decided_at")
    assert after["score"][:1500].equals(before["score"])
    uses = numbered_formulas(run.build(later, *catalog.tables()["drift_series"].inputs))
    assert uses["formula"].unique().to_list() == [0, 1]
    assert run.table("alerts", later).is_empty()
    assert run.table("reliability_curves", later)["decisions"].sum() == 100


def test_a_learned_score_waits_for_approval_and_then_stands(world):
    def approved(allowed, tonight, agent, signals):
        scorer = scorer_of(parse_profile(profile.sealed(limited(allowed, tonight), ())))
        return scorer.score(agent, "t", signals, at=NOW)

    def edited(agent, **fields):
        return world.document | {"groups": [world.entries[agent] | fields]}

    usual, tonight = {"s0": -0.05, "s1": 0.3, "s2": 100}, world.document
    assert approved(tonight, tonight, "silent", usual).zone == "auto_approve"
    unlearned = edited("silent", learned=None, signal_ranges=None, scored_from="raw")
    assert approved(unlearned, tonight, "silent", usual).hold == "unlearned"
    other = edited("silent", learned=world.entries["silent"]["learned"] | {"intercept": 0.0})
    held = approved(other, tonight, "silent", usual)
    assert held.zone == "human_review"
    assert held.raw < world.scorer.score("silent", "t", usual, at=NOW).raw
    narrower = edited("silent", signal_ranges={"s2": [0, 50]})
    assert approved(narrower, tonight, "silent", usual).hold == "unfamiliar"

    old = world.entries["backwards"]["as_logged"]
    weighted = edited("backwards", **old, as_logged=None, signal_ranges=None, signals=[*usual])
    score = approved(weighted, tonight, "backwards", {"s0": 0.3, "s1": 0.6, "s2": 0.9})
    assert score.raw == pytest.approx(0.6, abs=0.01)
    assert score.hold != "unapproved"


NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.floats(-5, 5) | st.just(np.nan)


@settings(max_examples=25, deadline=None)
@given(scale=st.sampled_from([1e-200, 1e-9, 1, 1e300]), rows=st.lists(st.tuples(*[NUMBERS] * 3)))
def test_the_scorer_agrees_with_the_fit(scale, rows):
    random, names = np.random.default_rng(1), ("s0", "s1", "s2")
    signals, chance = draw(random, 300)
    signals[:, 1] *= scale
    none, correct = np.full(300, np.nan), (random.random(300) < chance) * 1.0
    labels = Labelled(signals.T, correct, np.ones(300), np.arange(300) % 5, none)
    fitted = learn(names, labels, none, weight_policy(Config())).score
    shipped = read_learned(json.loads(json.dumps(asdict(fitted))))
    values = np.vstack([signals[:20], *rows])
    ours = [shipped.score(named(row)) for row in values]
    assert ours == pytest.approx(fitted.scores(names, values.T), abs=1e-12)


@pytest.mark.slow
def test_importing_every_table_leaves_scikit_learn_out():
    program = (
        "import sys; from ledger_pipelines.models import catalog; catalog.tables(); "
        "sys.exit('sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_fractions_that_a_mean_serves_are_not_fitted(monkeypatch):
    monkeypatch.setattr("ledger_pipelines.models.scoring.learning.learn", pytest.fail)
    random, run = np.random.default_rng(2), InMemory()
    signals = random.beta(4, 1.5, (600, 4)).round(2)
    correct = random.random(600) < expit(9 * signals @ [0.2, 0.6, 0.2, 0] - 5)
    log(run, "a", signals, correct, claimed_confidence=100 * signals.mean(axis=1))
    assert run.table("signal_weights", DAY).select(pl.col("published").all()).item()


@pytest.mark.slow
def test_a_signal_that_is_the_claim_gets_a_calibrator_and_no_new_score(ledger):
    for claim, right in ((50, 200), (70, 205), (90, 210), (95, 300), (100, 390)):
        ledger.decide(claim, 400, right=right, signals={"stated": claim / 100})
    assert not ledger.rows("recommendations", subject="learned score")
    assert ledger.row("shipped_scoring")["method"] != "identity"
