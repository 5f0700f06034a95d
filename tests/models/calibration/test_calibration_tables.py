from datetime import date

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as oracle
from sklearn.isotonic import IsotonicRegression

METRICS = ("ece", "ece_noise_floor", "brier", "log_loss", "auroc", "mcb", "dsc", "unc")


def mapped(row, score):
    return np.interp(score, row["knots_x"], row["knots_y"])


def test_known_metrics(ledger):
    ledger.decide(92, right=1, agent_id="top")
    ledger.decide(100, right=0, agent_id="top")
    ledger.decide(90, 10, right=5, agent_id="equal")
    ledger.decide(89, 100, right=89, agent_id="exact")
    ledger.decide(80, 10, right=7, agent_id="thin")
    equal, exact, thin, top = ledger.rows("calibration_summary")
    assert top["ece"] == pytest.approx(0.46)
    assert (equal["ece"], equal["gap"], equal["auroc"]) == pytest.approx((0.4, -0.4, 0.5))
    assert exact["ece"] == pytest.approx(0)
    assert (thin["attempts"], thin["empirical_rate"], thin["mean_confidence"]) == (10, 0.7, 0.8)
    assert (thin["assessment"], thin["trust_basis"]) == ("undecided", "UNEARNED")


@pytest.mark.slow
def test_known_maps(ledger):
    ledger.decide(60, 3, right=2, agent_id="falling")
    ledger.decide(90, right=0, agent_id="falling")
    for claim, right in ((60, 1), (70, 2), (80, 3)):
        ledger.decide(claim, 4, right=right, agent_id="rising")
    ledger.decide(30, right=1, agent_id="noise")
    ledger.decide(100 * (0.1 + 0.2), right=0, agent_id="noise")
    ledger.decide(90, 1000, right=700, agent_id="warm")
    ledger.decide(90, 1000, right=300, agent_id="wrong")

    def row(agent, **where):
        return ledger.row("calibrators", agent_id=agent, **where)

    assert mapped(row("falling", method="isotonic"), [0, 0.6, 0.75, 1]).tolist() == [0.5] * 4
    assert mapped(row("rising", method="isotonic"), 0.95) == 0.75
    assert row("noise", method="isotonic")["knots_x"] == [0.3]
    warm = row("warm", method="temperature")
    assert warm["temperature"] == pytest.approx(2.5932, abs=5e-5)
    assert mapped(warm, 0.9) == pytest.approx(0.7, abs=0.001)
    assert mapped(row("warm", method="history_blend"), 0.9) == pytest.approx(0.76, abs=0.002)
    assert row("wrong", method="temperature")["temperature"] == 100
    assert mapped(row("wrong", chosen=True), 0.9) == pytest.approx(0.3, abs=0.01)


def test_degenerate_groups_get_nulls_and_a_reason(ledger):
    ledger.decide(80, 12, agent_id="ungraded")
    ledger.decide(None, 3, abstained=True, agent_id="abstains")
    ledger.decide(90, 20, right=20, agent_id="all right")
    ledger.decide(0, right=0, agent_id="one row")
    abstains, all_right, one_row, ungraded = ledger.rows("calibration_summary")
    for row in (abstains, ungraded):
        assert {row[name] for name in (*METRICS, "p_value", "gap", "mean_confidence")} == {None}
        assert (row["assessment"], row["graded_count"]) == ("undecided", 0)
    assert "abstention" in abstains["reason"]
    assert "no decision has a verdict" in ungraded["reason"]
    assert (all_right["auroc"], all_right["brier"]) == (None, pytest.approx(0.01))
    assert "is right" in all_right["reason"]
    assert "is wrong" in one_row["reason"]

    chosen = ledger.rows("calibrators", chosen=True)
    assert [(row["method"], row["knots_y"]) for row in chosen] == [("identity", [0, 1])] * 4
    unfitted = ledger.row("calibrators", agent_id="ungraded", method="temperature")
    assert {unfitted[name] for name in ("knots_x", "temperature", "holdout_log_loss")} == {None}
    assert unfitted["reason"] == ungraded["reason"]
    assert "too few" in ledger.row("calibrators", agent_id="one row", method="pooled")["reason"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_ledger_with_no_label_and_a_day_with_no_decision(ledger):
    ledger.decide(80, 12)
    assert ledger.row("calibrators", chosen=True)["method"] == "identity"
    assert ledger.row("calibration_summary")["ece"] is None
    for table in ("calibrators", "calibration_summary"):
        assert ledger.rows(table, date(2025, 1, 1)) == []


def test_metrics_and_fits_use_the_corrected_weights(ledger):
    ledger.decide(50, 100, right=50, review_probability=1.0)
    ledger.decide(95, 100, right=80, review_probability=0.1)
    ledger.decide(95, 900, review_probability=0.1)
    summary = ledger.row("calibration_summary")
    assert summary["empirical_rate"] == 0.65
    assert summary["ece"] == pytest.approx(0.15 * 1000 / 1100)
    assert summary["effective_count"] == pytest.approx(1100**2 / (100 + 100 * 10**2))
    assert (summary["worst_bucket"], summary["worst_bucket_count"]) == (90, 100)
    assert ledger.row("calibrators", chosen=True)["gap"] == pytest.approx(summary["gap"])


def test_calibrators_forget_what_precedes_a_baseline(ledger):
    ledger.configure(baselines=[{"agent_id": "a", "date": "2026-03-15"}])
    ledger.decide(90, 500, right=200, days_ago=30)
    ledger.decide(90, 500, right=450, days_ago=5)
    assert ledger.row("calibrators", method="isotonic")["knots_y"] == pytest.approx([0.9])
    assert ledger.row("calibrators", chosen=True)["method"] == "identity"


def test_the_holdout_loss_is_that_of_a_fit_on_the_earlier_labels(ledger):
    ledger.decide(90, 70, right=35, days_ago=20)
    ledger.decide(90, 30, right=18, days_ago=10)
    row = ledger.row("calibrators", method="isotonic")
    assert (row["holdout_count"], row["holdout_log_loss"]) == (30, pytest.approx(np.log(2)))
    assert row["knots_y"] == pytest.approx([0.53])


def test_merged_levels_keep_metrics_within_0_0002(lake_ledger):
    rng = np.random.default_rng(0)
    n = 12_000
    scores = {"beta": rng.beta(6, 1.5, n), "flat": rng.random(n), "token": 1 - rng.beta(0.15, 4, n)}
    correct = {name: rng.random(n) < 0.9 * score**2 for name, score in scores.items()}
    lake_ledger.add(
        pl.concat(
            pl.DataFrame({"claimed_confidence": 100 * score, "correct": correct[name]})
            .with_columns(agent_id=pl.lit(name))
            .with_row_index("id")
            for name, score in scores.items()
        )
    )
    assert lake_ledger.table("reliability_curves").height < n
    for row in lake_ledger.rows("calibration_summary"):
        c, y = scores[row["agent_id"]], correct[row["agent_id"]]
        brier = oracle.brier_score_loss(y, c)
        mended = oracle.brier_score_loss(
            y, IsotonicRegression(out_of_bounds="clip").fit_transform(c, y)
        )
        expected = {
            "ece": np.abs(np.bincount(np.minimum(c * 10, 9).astype(int), y - c)).sum() / n,
            "brier": brier,
            "log_loss": oracle.log_loss(y, c.clip(0.001, 0.999)),
            "auroc": oracle.roc_auc_score(y, c),
            "mcb": brier - mended,
            "dsc": y.var() - mended,
        }
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=0.0002)


def test_published_figures_of_the_language_models(lake_ledger, real_data):
    answers = pl.read_csv(
        real_data / "llm-stated" / "answers.csv.gz", null_values="NA", infer_schema_length=None
    )
    published = {
        ("gpt-4o", "boolq_valid"): (3247, 0.832153, 0.924133, 0.092596, 0.143628),
        ("o3-2025-04-16", "sciq_test"): (1000, 0.98, 0.82614, 0.15386, 0.042499),
        ("Meta-Llama-3.1-70B-Instruct", "halu_eval_qa"): (
            1960,
            0.504082,
            0.624332,
            0.177393,
            0.174895,
        ),
    }
    lake_ledger.add(
        answers.filter(pl.col("llm").is_in([agent for agent, _ in published])).select(
            "correct",
            agent_id="llm",
            task_type="qset",
            claimed_confidence=pl.col("stated_confidence") * 100,
        )
    )
    names = ("attempts", "empirical_rate", "mean_confidence", "ece", "brier")
    built = lake_ledger.build(lake_ledger.DAY, "calibration_summary", "calibrators")
    for (agent, task), figures in published.items():
        group = {"agent_id": agent, "task_type": task}
        (row,) = built.frame("calibration_summary").filter(**group).to_dicts()
        assert [row[name] for name in names] == pytest.approx(figures, abs=1e-6)
        (chosen,) = built.frame("calibrators").filter(**group, chosen=True).to_dicts()
        assert chosen["holdout_gain"] > 0.01


@pytest.mark.slow
def test_published_figures_of_the_sports_forecasts(lake_ledger, real_data):
    folder = real_data / "fivethirtyeight"
    decisions, outcomes = (
        pl.read_csv(folder / f"{kind}.csv.gz", infer_schema=False)
        for kind in ("decisions", "outcomes")
    )
    lake_ledger.configure(window_days=0)
    lake_ledger.add(decisions, outcomes)
    for agent, figures in {"538-mlb": (0.5840, 0.0070), "538-nba": (0.6607, 0.0342)}.items():
        row = lake_ledger.row("calibration_summary", agent_id=agent)
        assert (row["empirical_rate"], row["ece"]) == pytest.approx(figures, abs=5e-5)
