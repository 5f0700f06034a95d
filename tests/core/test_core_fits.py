import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.calibration import _TemperatureScaling
from sklearn.isotonic import IsotonicRegression

from ledger_calibration.arrays.knots import Knots
from ledger_calibration.calibrators.blend import fit_history_blend
from ledger_calibration.calibrators.isotonic import fit_isotonic
from ledger_calibration.calibrators.pooled import Pooling, fit_pooled
from ledger_calibration.calibrators.shrinkage import Factor, fit_shrunk_logistic
from ledger_calibration.calibrators.temperature import (
    HIGHEST_TEMPERATURE,
    LOWEST_TEMPERATURE,
    fit_temperature,
    temperature_knots,
)
from tests.core.graded_rows import curves_of_rows

GRID = np.linspace(0, 1, 2001)


def read(knots, group, scores=GRID):
    return knots(np.full(len(scores), group), np.asarray(scores))


def fleet(sizes, temperatures, seed=0):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(len(sizes)), sizes)
    score = rng.beta(6, 1.5, len(group)).round(6).clip(0.001, 0.999)
    correct = rng.random(len(group)) < expit(logit(score) / np.array(temperatures)[group])
    return group, score, correct, rng.choice([1, 3.3, 10], len(group))


def test_isotonic_agrees_with_scikit_learn():
    group, score, correct, weight = fleet([1, 2, 0, 30, 3000], [1, 1, 1, 3, 0.7])
    knots = fit_isotonic(curves_of_rows(group, score, correct, weight))
    for g in (0, 1, 3, 4):
        rows = group == g
        model = IsotonicRegression(out_of_bounds="clip").fit(
            score[rows], correct[rows], weight[rows]
        )
        assert read(knots, g) == pytest.approx(model.predict(GRID), abs=1e-9)
    assert np.isnan(read(knots, 2)).all()


def test_isotonic_pools_backwards_through_a_long_rise():
    score = np.linspace(0.01, 0.9, 90)
    curves = curves_of_rows([0] * 91, [*score, 1], [*score, 0], [1] * 90 + [1e6])
    assert fit_isotonic(curves).y == pytest.approx([score.sum() / (90 + 1e6)] * 2)


def test_temperature_agrees_with_scikit_learn():
    group, score, correct, weight = fleet([100, 2000, 2000, 2000], [1, 0.4, 2, 5])
    curves = curves_of_rows(group, score, correct, weight)
    fitted = fit_temperature(curves)
    for g in range(4):
        rows = group == g
        both = np.column_stack([1 - score[rows], score[rows]])
        model = _TemperatureScaling().fit(both, correct[rows], weight[rows])
        assert fitted[g] == pytest.approx(1 / model.beta_, rel=1e-4)


def test_temperature_stops_at_its_bounds():
    rows = [(0, 0.9, 1), (1, 0.9, 0), (2, 0.5, 1), (4, 1.0, 1), (4, 0.0, 0)]
    fitted = fit_temperature(curves_of_rows(*zip(*rows, strict=True)))
    expected = [LOWEST_TEMPERATURE, HIGHEST_TEMPERATURE, 1, np.nan, LOWEST_TEMPERATURE]
    assert fitted == pytest.approx(expected, nan_ok=True)


def test_temperature_knots_are_few_and_faithful():
    temperatures = np.geomspace(LOWEST_TEMPERATURE, HIGHEST_TEMPERATURE, 40)
    knots = temperature_knots(temperatures)
    scores = np.concatenate([GRID, expit(np.linspace(-8, 8, 2001))])
    for g, temperature in enumerate(temperatures):
        exact = expit(logit(scores.clip(0.001, 0.999)) / temperature)
        assert read(knots, g, scores) == pytest.approx(exact, abs=0.0015)
    assert np.diff(knots.starts).max() <= 64


def test_history_blend_follows_its_definition_at_every_whole_point():
    group, score, correct, weight = fleet([40, 400], [2, 2])
    score[::2] = score[::2].round(1)
    curves = curves_of_rows(group, score, correct, weight)
    knots = fit_history_blend(curves, history_share=0.7, radius=0.1, min_nearby=10)
    for g in (0, 1):
        for claim in np.arange(101) / 100:
            near = (group == g) & (np.abs(score - claim) <= 0.1 + 1e-12)
            expected = claim
            if near.sum() >= 10:
                expected = 0.3 * claim + 0.7 * np.average(correct[near], weights=weight[near])
            assert read(knots, g, [claim])[0] == pytest.approx(expected)


def test_shrunk_fit_finds_the_mode_that_a_general_optimiser_finds():
    group, score, correct, _ = fleet([5, 30, 200, 0, 60, 400], [1, 3, 0.6, 1, 2, 1.5])
    agent, task = np.array([0, 0, 1, 1, 2, 2]), np.array([0, 1] * 3)
    own_sd, agent_sd, task_sd = np.array([[0.4, 0.2], [0.5, 0.3], [0.8, 0.4]])
    identity = np.tile([0.0, 1.0], (6, 1))

    def coefficients(flat):
        own, by_agent, by_task = np.split(flat.reshape(-1, 2), [6, 9])
        return identity + own * own_sd + by_agent[agent] * agent_sd + by_task[task] * task_sd

    def penalised_loss(flat):
        intercept, slope = coefficients(flat)[group].T
        line = intercept + slope * logit(score)
        return (np.logaddexp(0, line) - correct * line).sum() + flat @ flat / 2

    curves = curves_of_rows(group, score, correct)
    features = np.stack([np.ones(len(curves.score)), logit(curves.score)])
    factors = [Factor(agent, agent_sd), Factor(task, task_sd)]
    found = fit_shrunk_logistic(curves, features, identity, own_sd, factors)
    assert found == pytest.approx(coefficients(minimize(penalised_loss, np.zeros(22)).x), abs=1e-3)


def pooled(group, score, correct, task, weight=None):
    curves = curves_of_rows(group, score, correct, weight)
    return fit_pooled(curves, np.arange(len(task)), np.array(task), Pooling())


def test_a_backwards_score_is_mapped_to_its_base_rate():
    score = np.repeat([0.2, 0.9], 500)
    correct = np.concatenate([np.arange(500) < 450, np.arange(500) < 150])
    assert read(pooled([0] * 1000, score, correct, [0]), 0) == pytest.approx(0.6, abs=0.005)


def test_a_thin_group_borrows_from_its_own_task():
    sizes, rates = [400] * 6 + [2, 2], [0.5] * 3 + [0.97] * 3 + [0.5, 0.5]
    correct = np.concatenate(
        [np.arange(n) < rate * n for n, rate in zip(sizes, rates, strict=True)]
    )
    group = np.repeat(np.arange(8), sizes)
    knots = pooled(group, np.full(len(group), 0.8), correct, [0, 0, 0, 1, 1, 1, 0, 1])
    assert read(knots, 6, [0.8]) < 0.6
    assert read(knots, 7, [0.8]) > 0.9


def test_heavy_weights_are_not_taken_for_more_labels():
    group, score, correct, _ = fleet([20], [4])
    plain, heavy = (pooled(group, score, correct, [0], np.full(20, w)) for w in (1, 50))
    assert read(heavy, 0) == pytest.approx(read(plain, 0), abs=1e-6)


def test_token_probabilities_are_told_apart_beyond_0_99():
    rng = np.random.default_rng(2)
    log_odds = rng.uniform(5, 13, 600)
    correct = rng.random(600) < expit((log_odds - 8) / 2)
    knots = pooled([0] * 600, expit(log_odds), correct, [0])
    assert read(knots, 0, expit([6.0, 12.0])) == pytest.approx(expit([-1.0, 2.0]), abs=0.07)


def test_thinning_keeps_corners_and_drops_the_rest():
    x = np.arange(11) / 10
    knots = Knots(np.array([0, 0, 11, 12]), np.append(x, 0.5), np.append(np.minimum(x, 0.6), 0.2))
    thinned = knots.thinned(0.001)
    assert thinned.x.tolist() == [0, 0.6, 1, 0.5]
    assert thinned.starts.tolist() == [0, 0, 3, 4]
