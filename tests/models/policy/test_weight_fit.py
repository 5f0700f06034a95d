from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from ledger_calibration.weights.proposals import Labelled, propose_shared_weights, propose_weights
from ledger_calibration.weights.signal_formula import in_steps, infer_weights, weighted_scores
from ledger_calibration.weights.solver import Problem, link_problem, solve
from ledger_pipelines.config import Config
from ledger_pipelines.models.scoring.reweighing import weight_policy

POLICY = weight_policy(Config())
EQUAL = np.full(3, 1 / 3)


def labelled(rng, n, truth, current=EQUAL, missing=0.0):
    values = rng.beta(4, 1.5, (len(truth), n))
    values[1:][rng.random((len(truth) - 1, n)) < missing] = np.nan
    correct = rng.random(n) < expit(1.5 + 8 * (weighted_scores(values, np.array(truth)) - 0.72))
    baseline = weighted_scores(values, current)
    return Labelled(values, correct * 1.0, np.ones(n), rng.integers(0, 2, n), baseline, current)


@pytest.mark.parametrize("seed", range(6))
def test_the_solver_finds_what_slsqp_finds(seed):
    rng = np.random.default_rng(seed)
    truth = [[0.7, 0.3, 0.0], [1.0, 0.0, 0.0], [0.3, 0.3, 0.4]][seed % 3]
    sample = labelled(rng, 600, truth, missing=0.2 * (seed % 2))
    weight = rng.choice([1.0, 3.0], 600)
    scaled = weight * weight.sum() / (weight**2).sum()
    present, ridge = ~np.isnan(sample.values), 5.0

    def objective(point):
        w, (a, b, c) = point[:3], point[3:]
        score = np.nansum(w[:, None] * sample.values, axis=0) / (w @ present)
        p = expit(a + b * score + c * logit((score + 1e-5) / (1 + 2e-5))).clip(1e-12, 1 - 1e-12)
        loss = -scaled @ np.where(sample.correct > 0, np.log(p), np.log(1 - p))
        return loss + ridge * np.sum((w - EQUAL) ** 2) + 5e-4 * (a * a + b * b + c * c)

    best = minimize(
        objective,
        [*EQUAL, 0, 1, 0.1],
        method="SLSQP",
        bounds=[(0.01, 1)] * 3 + [(None, None), (0, None), (0, None)],
        constraints={"type": "eq", "fun": lambda point: point[:3].sum() - 1},
        options={"ftol": 1e-10, "maxiter": 500},
    )
    problem = Problem(
        sample.values, sample.correct, weight, EQUAL, EQUAL, np.zeros(3, bool), ridge, 0.01
    )
    [ours] = solve([problem])
    assert objective(np.r_[ours.weights, ours.link]) == pytest.approx(best.fun, abs=0.02)
    assert ours.weights == pytest.approx(best.x[:3], abs=0.015)
    assert ours.weights.min() >= 0.01 - 1e-9
    assert ours.weights.sum() == pytest.approx(1)


def test_a_link_alone_is_logistic_regression():
    rng = np.random.default_rng(1)
    score = rng.beta(3, 1, 5000)
    features = np.column_stack([score, logit(score)])
    correct = (rng.random(5000) < expit(features @ [2.0, 0.5] - 1)) * 1.0
    oracle = LogisticRegression(C=1e6, tol=1e-8).fit(features, correct)
    [ours] = solve([link_problem(score, correct, np.ones(5000))])
    assert ours.link == pytest.approx([*oracle.intercept_, *oracle.coef_[0]], abs=0.03)


def test_a_group_gets_the_same_fit_alone_and_in_a_fleet():
    rng = np.random.default_rng(2)
    fleet = [labelled(rng, n, [0.8, 0.1, 0.1], missing=n % 3 / 5) for n in (900, 700, 1000)]
    fleet.append(labelled(rng, 800, [0.9, 0.1], np.array([0.5, 0.5])))
    for sample, together in zip(fleet, propose_weights(fleet, POLICY), strict=True):
        [alone] = propose_weights([sample], POLICY)
        assert together.weights.tolist() == alone.weights.tolist()


def test_all_the_weight_on_a_useless_signal_is_no_trap():
    sample = labelled(np.random.default_rng(3), 1000, [1, 0, 0], np.array([0.0, 0.0, 1.0]))
    [proposal] = propose_weights([sample], POLICY)
    assert proposal.weights[0] > 0.8


def test_a_gain_that_has_ended_is_not_published():
    rng = np.random.default_rng(4)
    early, late = labelled(rng, 1400, [0.9, 0.05, 0.05]), labelled(rng, 600, EQUAL)
    sample = Labelled(
        *(
            np.concatenate([getattr(early, name), getattr(late, name)], axis=-1)
            for name in ("values", "correct", "weight", "fold", "baseline")
        ),
        EQUAL,
    )
    [proposal] = propose_weights([sample], POLICY)
    assert proposal.earlier_p_value < 1e-6
    assert proposal.weights is None


@pytest.mark.parametrize("change", [{"min_gain": 0.9}, {"min_shift": 0.9}])
def test_a_change_must_be_worth_making(change):
    sample = labelled(np.random.default_rng(5), 1000, [0.8, 0.1, 0.1])
    assert propose_weights([sample], POLICY)[0].weights is not None
    assert propose_weights([sample], replace(POLICY, **change))[0].weights is None


def test_a_constant_signal_keeps_its_weight():
    sample = labelled(np.random.default_rng(6), 1500, [0.9, 0.05, 0.05])
    values, current = np.vstack([sample.values, np.full(1500, 0.8)]), np.array([0.1] * 3 + [0.7])
    sample = replace(sample, values=values, current=current, baseline=current @ values)
    [proposal] = propose_weights([sample], POLICY)
    assert proposal.weights[3] == 0.7
    assert proposal.weights[0] > 0.22


@pytest.mark.parametrize("outcome", [0.0, 1.0])
def test_labels_of_one_kind_change_nothing(outcome):
    sample = labelled(np.random.default_rng(7), 400, EQUAL)
    [proposal] = propose_weights([replace(sample, correct=np.full(400, outcome))], POLICY)
    assert proposal.weights is None


def test_fold_weights_never_see_their_own_labels():
    sample = labelled(np.random.default_rng(8), 1500, [0.8, 0.1, 0.1])
    other = (sample.values[1] > 0.7) * 1.0
    changed = replace(sample, correct=np.where(sample.fold == 0, other, sample.correct))
    before, after = propose_weights([sample, changed], POLICY)
    assert after.fold_weights[0] == pytest.approx(before.fold_weights[0], abs=0.02)
    assert after.fold_weights[1][1] > 0.8


def test_a_signal_gets_no_credit_for_telling_tasks_apart():
    rng = np.random.default_rng(9)
    members = []
    for accuracy in np.linspace(0.3, 0.95, 8):
        values = np.array([rng.random(150), np.full(150, accuracy) + rng.normal(0, 0.005, 150)])
        correct = (rng.random(150) < accuracy + 0.1 * (values[0] - 0.5)) * 1.0
        current = np.array([0.9, 0.1])
        members.append(
            Labelled(values, correct, np.ones(150), np.arange(150) % 2, current @ values, current)
        )
    assert propose_shared_weights(members, POLICY)[0].weights is None


@pytest.mark.parametrize("truth", [[0.6, 0.3, 0.1], [1.0, 0.0, 0.0], [1 / 3] * 3])
def test_weights_are_recovered_despite_missing_signals_and_stray_claims(truth):
    rng = np.random.default_rng(10)
    values = labelled(rng, 300, truth, missing=0.3).values
    claim = weighted_scores(values, np.array(truth))
    claim[:9] = 0.1
    assert infer_weights(values, claim, 1e-4) == pytest.approx(truth, abs=1e-4)


def test_rounded_weights_still_sum_to_one():
    assert in_steps(EQUAL, 100).tolist() == [0.34, 0.33, 0.33]


def test_weights_that_a_scorer_adopts_by_itself_are_seldom_changed_by_chance():
    rng = np.random.default_rng(11)
    fleet = [labelled(rng, 400, EQUAL) for _ in range(200)]
    changed = [
        sum(proposal.weights is not None for proposal in propose_weights(samples, POLICY))
        for samples in (fleet, [replace(sample, automatic=True) for sample in fleet])
    ]
    assert changed[1] <= 2 < changed[0] <= 20
