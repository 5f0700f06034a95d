import doctest
import importlib
import itertools
import pkgutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics as oracle
from sklearn.isotonic import IsotonicRegression

import ledger_calibration
from ledger_calibration.assessment import metrics
from tests.core.graded_rows import curves_of_rows


def one_group(score, correct, weight=None):
    return curves_of_rows(np.zeros(len(score), dtype=int), score, correct, weight)


def test_weighted_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(1)
    group = rng.choice([1, 2, 4], 3000, p=[0.02, 0.28, 0.7])
    score = rng.beta(3, 1, 3000).round(2)
    correct = rng.random(3000) < score**group
    weight = rng.choice([1, 3.3, 20], 3000)
    curves = curves_of_rows(group, score, correct, weight, n_groups=6)
    parts = metrics.decompose(curves)
    for g in (1, 2, 4):
        c, y, w = score[group == g], correct[group == g], weight[group == g]
        brier = oracle.brier_score_loss(y, c, sample_weight=w)
        mended = IsotonicRegression().fit_transform(c, y, sample_weight=w)
        mended_brier = oracle.brier_score_loss(y, mended, sample_weight=w)
        assert parts.brier[g] == pytest.approx(brier)
        assert parts.mcb[g] == pytest.approx(brier - mended_brier)
        assert parts.mcb[g] - parts.dsc[g] + parts.unc[g] == pytest.approx(brier)
        assert metrics.auroc(curves)[g] == pytest.approx(
            oracle.roc_auc_score(y, c, sample_weight=w)
        )
        assert metrics.log_loss(curves)[g] == pytest.approx(
            oracle.log_loss(y, c.clip(0.001, 0.999), sample_weight=w)
        )
    for values in (*vars(parts).values(), metrics.auroc(curves), metrics.ece(curves.by_bucket())):
        assert np.isnan(values[[0, 3, 5]]).all()


@pytest.mark.parametrize(
    ("forecast", "published"),
    [
        ("ENS", (0.066, 0.044, 0.244)),
        ("EPC", (0.022, 0.032, 0.244)),
        ("Logistic", (0.017, 0.056, 0.244)),
        ("EMOS", (0.018, 0.030, 0.244)),
    ],
)
def test_decomposition_matches_the_published_niamey_table(real_data, forecast, published):
    days = pl.read_csv(real_data / "niamey" / "precip_Niamey_2016.csv")
    parts = metrics.decompose(one_group(days[forecast].to_numpy(), days["obs"].to_numpy()))
    assert (parts.mcb[0], parts.dsc[0], parts.unc[0]) == pytest.approx(published, abs=0.0005)


def test_noise_floor_is_the_expected_ece_of_a_perfect_agent():
    claims = {0.0: 2, 0.35: 1, 0.8: 5, 1.0: 3}
    sizes = list(claims.values())
    expected = 0.0
    for right in itertools.product(*(range(size + 1) for size in sizes)):
        chance = stats.binom.pmf(right, sizes, list(claims)).prod()
        expected += chance * np.abs(right - np.multiply(sizes, list(claims))).sum() / sum(sizes)
    buckets = one_group(np.repeat(list(claims), sizes), np.ones(sum(sizes))).by_bucket()
    assert metrics.ece_noise_floor(buckets)[0] == pytest.approx(expected, abs=1e-6)


def test_bucket_edges_belong_to_the_bucket_above():
    curves = one_group([0.0, 0.1 + 0.2, 0.7, 0.799999, 0.8, 0.9, 1.0], np.ones(7))
    assert curves.bucket.tolist() == [0, 3, 7, 7, 8, 9, 9]


def test_a_constant_score_is_shown_to_rank_nothing_but_a_thin_group_is_not():
    curves = curves_of_rows([0] * 4 + [1] * 4, [0.9] * 4 + [0.6, 0.7, 0.8, 0.9], [1, 0, 0, 1] * 2)
    area = metrics.auroc(curves)
    assert area.tolist() == [0.5, 0.5]
    constant, thin = metrics.auroc_upper_bound(curves, area, 0.05)
    assert constant == 0.5
    assert thin > 0.9


def test_a_few_labels_in_the_wrong_order_do_not_show_that_a_score_ranks_nothing():
    curves = curves_of_rows([0, 0, 1, 1, 1], [0.92, 1.0, 0.6, 0.7, 0.8], [1, 0, 1, 0, 0])
    area = metrics.auroc(curves)
    assert area.tolist() == [0, 0]
    assert (metrics.auroc_upper_bound(curves, area, 0.05) > 0.6).all()


def test_curves_add_up_only_on_the_same_levels():
    early, late = one_group([0.5, 0.7], [1, 0]), one_group([0.5, 0.7], [1, 1], [2, 3])
    both = early + late
    assert both.correct.tolist() == [3, 3]
    assert both.weight_sq.tolist() == [5, 10]
    with pytest.raises(AssertionError):
        early + one_group([0.7, 0.9], [1, 1])


def test_docstring_examples():
    modules = pkgutil.walk_packages(ledger_calibration.__path__, "ledger_calibration.")
    results = [doctest.testmod(importlib.import_module(module.name)) for module in modules]
    sources = Path(ledger_calibration.__path__[0]).rglob("*.py")
    written = sum(source.read_text(encoding="utf-8").count(">>> ") for source in sources)
    assert sum(result.attempted for result in results) == written > 0
    assert not any(result.failed for result in results)
