import numpy as np
import pytest

from ledger_calibration.assessment import metrics
from ledger_calibration.assessment.claims import assess_groups
from ledger_calibration.calibrators.choice import METHODS, ChoicePolicy, fit_calibrators
from tests.core.graded_rows import curves_of_rows


def choose(group, score, correct, task, weight=None):
    weight = np.ones(len(group)) if weight is None else weight
    late = np.arange(len(group)) % 10 >= 7
    train, holdout = (
        curves_of_rows(group, score, correct, weight, n_groups=len(task), among=rows)
        for rows in (~late, late)
    )
    return fit_calibrators(train, holdout, np.arange(len(task)), np.array(task), ChoicePolicy())


def test_isotonic_wins_where_the_truth_is_a_step_and_is_kept_off_0_and_1():
    score = np.random.default_rng(0).uniform(0.5, 1, 2000)
    fits = choose(np.zeros(2000, dtype=int), score, score > 0.8, [0])
    assert fits.method.tolist() == ["isotonic"]
    assert (fits.maps["isotonic"].y.min(), fits.maps["isotonic"].y.max()) == (0.001, 0.999)


def test_a_map_that_falls_is_never_chosen_however_well_it_scores():
    score = np.random.default_rng(0).choice([0.3, 0.9], 2000)
    fits = choose(np.zeros(2000, dtype=int), score, score < 0.5, [0])
    assert min(METHODS, key=lambda method: fits.holdout_log_loss[method][0]) == "history_blend"
    assert fits.method.tolist() == ["pooled"]


def test_a_fault_that_the_holdout_no_longer_shows_is_left_alone():
    index = np.arange(1000)
    correct = np.where(index % 10 >= 7, index % 100 < 90, index % 2 == 0)
    fits = choose(np.zeros(1000, dtype=int), np.full(1000, 0.9), correct, [0])
    assert fits.method.tolist() == ["identity"]


def test_a_thin_group_follows_its_task_only_if_its_own_labels_lean_that_way():
    sizes = [300] * 4 + [30, 30]
    group = np.repeat(np.arange(6), sizes)
    correct = np.arange(len(group)) % 3 > 0
    correct[group == 4] = np.arange(30) % 5 != 2
    correct[group == 5] = np.arange(30) % 15 != 2
    score = np.full(len(group), 0.9)
    assert choose(group, score, correct, [0] * 6).method[4:].tolist() == ["pooled", "identity"]
    alone = group == 4
    assert choose(group[alone] * 0, score[alone], correct[alone], [0]).method[0] == "identity"


def awkward_fleet(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([0, 1, 2, 10, 60, 1500], rng.integers(0, 9))
    claims = [
        lambda n: rng.choice([0.0, 1.0], n),
        lambda n: np.full(n, rng.choice([0, 0.5, 0.9, 1])),
        lambda n: 1 - 10 ** rng.uniform(-12, -1, n),
        rng.random,
    ]
    group = np.repeat(np.arange(len(sizes)), sizes)
    score = np.concatenate([[], *(rng.choice(claims)(size) for size in sizes)])
    truth = np.choose(rng.integers(0, 5, len(sizes))[group], [0, 1, 0.5, score, 1 - score])
    weight = 10 ** rng.uniform(-2, 3, len(group)) if seed % 2 else None
    return sizes, group, score, rng.random(len(group)) < truth, weight


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(25))
def test_any_fleet_gets_figures_in_range(seed):
    sizes, *rows = awkward_fleet(seed)
    curves = curves_of_rows(*rows, n_groups=len(sizes))
    buckets = curves.by_bucket()
    for fractions in (
        assess_groups(curves, level=0.05, tolerance=0.05, negligible_gap=0.02).p_value,
        metrics.ece(buckets),
        metrics.ece_noise_floor(buckets),
        *vars(metrics.decompose(curves)).values(),
    ):
        assert np.array_equal((fractions >= 0) & (fractions <= 1), sizes > 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(25))
def test_any_fleet_gets_lawful_maps(seed):
    sizes, group, score, correct, weight = awkward_fleet(seed)
    fits = choose(group, score, correct, np.arange(len(sizes)) % 2, weight)

    changed = fits.method != "identity"
    assert np.array_equal(fits.gain > 0, changed)
    for method, knots in fits.maps.items():
        chosen = fits.method == method
        assert knots.fitted[chosen].all() and knots.monotone[chosen].all()
        assert np.all(np.abs(knots.y[(chosen & changed)[knots.group]] - 0.5) < 0.5)
        assert np.array_equal(knots.fitted, (sizes > 0) | (method == "identity"))
        assert np.all((knots.y >= 0) & (knots.y <= 1))
        assert np.all(np.diff(knots.x + 2 * knots.group) > 0)
