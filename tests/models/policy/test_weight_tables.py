import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from confidence_ledger import Scorer
from confidence_ledger.decoding import profile_version
from confidence_ledger.weighting import HISTORY
from ledger_calibration.arrays.knots import Knots
from ledger_pipelines.config.load import parse_config
from ledger_pipelines.models import catalog
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.scoring.formula import Formula, same_scale
from ledger_pipelines.models.scoring.samples import SignalRows, read_groups
from tests.conftest import MIDDLE_BAND, Ledger
from tests.models.policy.fleets import EQUAL, EXACT, LEANING, Fleet, log, store


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    ledger = Ledger()
    overrides = {"configured": {"a": 9, "b": 1}, "stale-config": EQUAL, "edited": LEANING}
    overrides |= {"foreign": {"z": 1}, "bare": LEANING}
    ledger.configure(
        judges=EXACT,
        groups=MIDDLE_BAND,
        scorer={"overrides": [{"agent_id": a, "weights": w} for a, w in overrides.items()]},
        weights={"max_signals": 6, "sample_budget": 1000, "min_sample": 1500},
    )
    rng = np.random.default_rng(0)
    for right in (rng.random(600) < 0.6).tolist():
        signals = {"A": int(right == (rng.random() < 0.9)), "B": int(rng.random() < 0.5)}
        ledger.decide(
            50 * sum(signals.values()), right=int(right), agent_id="coin", signals=signals
        )

    log(ledger, "inferred", 1200, EQUAL)
    log(ledger, "configured", 400, LEANING, profile_version="../../etc/passwd")
    log(ledger, "stale-config", 60, {"a": 0.7, "b": 0.3})
    log(ledger, "unrelated", 60, None)
    log(ledger, "unrelated-thick", 500, None)
    log(ledger, "foreign", 60, EQUAL, calibrated_confidence=0.5)
    log(ledger, "own-names", 400, {"x'\"]": 0.5, "é.*": 0.5}, truth={"x'\"]": 1, "é.*": 0})
    log(ledger, "wide", 300, dict.fromkeys("abcdefgh", 1 / 8))
    log(ledger, "large", 4000, LEANING)
    log(ledger, "large-mixed", 2000, EQUAL, days=(40, 12))
    log(ledger, "large-mixed", 200, LEANING, days=(12, 10))
    ledger.decide(40, 5, agent_id="untidy", signals='{" a ": 0.9, "a": 0.4, " ": 0.1, "b": null}')
    for number in range(300):
        ledger.decide(50, right=number % 2, agent_id="nameless", signals={f"s{number}": 0.5})
    log(ledger, "single", 300, {"a": 1})
    for task in "tuvw":
        log(ledger, "tasks", 200, EQUAL, task=task)

    adopted = store(ledger, [{"agent_id": "adopted", "weights": LEANING}])
    log(ledger, "adopted", 900, {"a": 0.1, "b": 0.9}, days=(40, 12))
    log(ledger, "adopted", 100, LEANING, days=(12, 10), profile_version=adopted)
    log(ledger, "by-hand", 900, {"a": 0.1, "b": 0.9}, days=(40, 12))
    log(ledger, "by-hand", 40, LEANING, days=(12, 10))
    log(ledger, "added", 500, {"b": 1}, days=(40, 20))
    log(ledger, "added", 200, LEANING, days=(20, 10))
    log(ledger, "retired", 400, {"a": 0.45, "b": 0.05, "c": 0.5}, days=(40, 20))
    log(ledger, "retired", 200, LEANING, days=(20, 10))
    edited = store(ledger, [{"agent_id": "edited", "weights": EQUAL}])
    log(ledger, "edited", 100, EQUAL, profile_version=edited)
    old, new = store(ledger, weights=EQUAL), store(ledger, weights=LEANING)
    log(ledger, "bare", 300, EQUAL, days=(40, 20), keep=False, profile_version=old)
    log(ledger, "bare", 120, LEANING, days=(20, 10), keep=False, profile_version=new)
    held = store(ledger, [{"agent_id": "held", "historical_accuracy": 0.8}])
    log(ledger, "held", 900, EQUAL, profile_version=held)
    log(ledger, "bootstrap", 800, EQUAL, truth=EQUAL, calibrated_confidence=0.5)
    own = {"a": 0.3, HISTORY: 0.7}
    log(ledger, "own-history", 100, own, truth=own, calibrated_confidence=0.5)
    weights = {"a": 0.6, "b": 0.2, HISTORY: 0.2}
    entry = {"agent_id": "no-history", "historical_accuracy": 0.8, "weights": weights}
    named = {"agent_id": "no-history", "profile_version": store(ledger, [entry])}
    for a, b in rng.random((60, 2)).round(2).tolist():
        ledger.decide(60 * a + 20 * b + 16, right=1, signals={"a": a, "b": b}, **named)
    return Fleet(ledger, tmp_path_factory.mktemp("fleet"))


def replayed_curve(fleet, agent):
    return fleet.rows("scoring_plans", agent)[0]["replayed_curve"]


def replayed_labels(fleet, agent):
    levels = replayed_curve(fleet, agent)
    return sum(level["train_count"] + level["holdout_count"] for level in levels)


def test_a_signal_that_agrees_with_the_outcome_gains_on_a_coin(fleet):
    assert fleet.weights("coin", "current_weight") == {"A": 0.5, "B": 0.5}
    assert fleet.weights("coin", "proposed_weight")["A"] > 0.8
    advice = fleet.advice("coin")
    assert advice["detail"].startswith("Lean more on A (weight 0.5 to ")
    assert "on 180 decisions that it was not fitted on" in advice["reason"]
    assert advice["expected_gain"] > 0.05


@pytest.mark.parametrize(
    ("agent", "source", "weights"),
    [
        ("adopted", "profile", LEANING),
        ("configured", "config", LEANING),
        ("stale-config", "inferred", {"a": 0.7, "b": 0.3}),
        ("by-hand", "inferred", LEANING),
        ("untidy", "inferred", {"a": 1}),
        ("bootstrap", "default", EQUAL),
        ("retired", "inferred", LEANING),
        ("unrelated", None, {"a": None, "b": None}),
    ],
)
def test_current_weights_are_the_first_that_give_the_claims(fleet, agent, source, weights):
    assert fleet.weights(agent, "current_weight") == pytest.approx(weights)
    assert set(fleet.weights(agent, "current_source").values()) == {source}
    assert fleet.weights(agent, "proposed_weight") == fleet.weights(agent, "current_weight")


def test_a_log_may_leave_out_the_history_that_the_scorer_filled_in(fleet):
    assert set(fleet.weights("no-history", "current_source").values()) == {"profile"}
    assert fleet.weights("no-history", "current_weight")["a"] == pytest.approx(0.6)


def test_without_current_weights_the_gain_is_over_the_claim(fleet):
    assert fleet.weights("unrelated-thick", "current_weight") == {"a": None, "b": None}
    assert fleet.weights("unrelated-thick", "proposed_weight")["a"] > 0.7
    assert "instead of the logged claim" in fleet.advice("unrelated-thick")["reason"]


def test_adopted_weights_are_not_advised_again(fleet):
    assert fleet.advice("adopted")["action"] == "keep"
    assert fleet.entry("adopted")["weights"] == LEANING


def test_a_thin_group_is_told_how_many_labels_it_needs(fleet):
    assert fleet.advice("stale-config", kind="collect_labels")["proposed"] == "240 more labels"


def test_thin_tasks_take_their_agents_fit(fleet):
    rows = fleet.rows("signal_weights", "tasks", signal="a")
    assert [row["agent_fit"] for row in rows] == [True] * 4
    assert min(row["proposed_weight"] for row in rows) > 0.7


def test_groups_have_their_own_signal_names(fleet):
    assert fleet.weights("own-names", "proposed_weight")["x'\"]"] > 0.8


def test_what_cannot_be_weighed_says_why(fleet):
    assert fleet.weights("single", "reason") == {"a": "only one signal"}
    assert "max_signals" in fleet.weights("wide", "reason")["a"]


def test_history_counts_even_if_every_decision_was_held_without_it(fleet):
    assert fleet.weights("held", "current_weight") == pytest.approx(
        {"a": 0.15, "b": 0.15, HISTORY: 0.7}
    )
    assert fleet.advice("held")["detail"].startswith("Lean more on a")


def test_endless_signal_names_stay_bounded(fleet):
    assert len(fleet.rows("signal_weights", "nameless")) <= 256


def test_the_profile_pins_the_formula_that_its_floors_were_certified_on(fleet):
    assert fleet.entry("stale-config")["weights"] == {"a": 0.7, "b": 0.3}
    assert fleet.entry("foreign")["weights"] == EQUAL
    assert fleet.entry("configured")["weights"] is None


def test_an_edit_to_the_config_replaces_fitted_weights(fleet):
    assert fleet.entry("edited")["weights"] is None
    assert fleet.entry("edited")["as_logged"] is not None


@pytest.mark.parametrize(
    ("agent", "labels"),
    [("adopted", 1000), ("retired", 600), ("added", 200), ("bare", 120)],
)
def test_a_mixed_window_is_replayed_or_cut_to_the_current_formula(fleet, agent, labels):
    assert replayed_labels(fleet, agent) == labels


@pytest.mark.parametrize(
    ("agent", "truth"),
    [("inferred", LEANING), ("adopted", LEANING), ("by-hand", LEANING), ("bootstrap", EQUAL)],
)
def test_the_shipped_calibrator_and_floors_suit_the_shipped_formula(fleet, agent, truth):
    signals = np.random.default_rng(1).beta(3, 1.2, (1500, 2))
    chance = expit(10 * signals @ [truth["a"], truth["b"]] - 5)
    scorer, now = Scorer.load(fleet.path), fleet.ledger.at(0)
    scores = [scorer.score(agent, "t", {"a": a, "b": b}, at=now) for a, b in signals.tolist()]
    assert np.mean(np.abs([score.confidence for score in scores] - chance)) < 0.04
    certified = [row for row in fleet.rows("zone_thresholds", agent) if row["certified_floor"]]
    assert certified
    for row in certified:
        routed = np.array([score.zone == row["zone"] for score in scores])
        assert routed.mean() == pytest.approx(row["automation_share"], abs=0.05)
        assert 1 - chance[routed].mean() < row["tolerance"]


def test_a_raw_score_keeps_the_calibrator_of_the_score_as_logged(fleet):
    (chosen,) = fleet.rows("calibrators", "inferred", chosen=True)
    score = Scorer.load(fleet.path).score("inferred", "t", raw=0.6, at=fleet.ledger.at(0))
    assert score.confidence == pytest.approx(np.interp(0.6, chosen["knots_x"], chosen["knots_y"]))
    assert fleet.entry("inferred")["calibrator"]["knots_y"] != chosen["knots_y"]


def test_history_is_replayed_only_where_the_scorer_fills_it_in(fleet):
    history = fleet.entry("bootstrap")["historical_accuracy"]
    levels = replayed_curve(fleet, "bootstrap")
    assert 0.7 * history <= levels[0]["score"] < levels[-1]["score"] <= 0.7 * history + 0.3
    assert replayed_curve(fleet, "own-history") is None
    assert fleet.entry("own-history")["own_history"]


def test_a_large_group_is_sampled_and_still_stands_for_all_of_it(fleet):
    sample = fleet.rows("signal_sample", "large")
    assert 1400 < len(sample) < 1700
    assert sum(row["weight"] for row in sample) == pytest.approx(4000, rel=0.06)
    assert fleet.weights("large", "graded_count")["a"] == pytest.approx(4000, rel=0.06)


@pytest.mark.parametrize(("budget", "each"), [(10, 20), (130, 60), (1000, 90)])
def test_large_groups_share_what_the_small_ones_leave(fleet, budget, each):
    limits = {"sample_budget": budget, "min_sample": 20, "max_sample": 90}
    day = replace(fleet.tables.day, config=parse_config({"weights": limits}, "ledger.toml"))
    inputs = Inputs(day, {"scoring_activity": pl.DataFrame({"label_count": [200, 10, 100]})})
    assert inputs.query(catalog.tables()["sample_quota"].sql).item() == each


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    rows=st.lists(
        st.none()
        | st.dictionaries(
            st.lists(st.sampled_from([*"aA'\"\\:,$é", "null", "--"]), min_size=1, max_size=3).map(
                "".join
            ),
            st.none() | st.floats(allow_nan=False, allow_infinity=False),
        ),
        min_size=1,
        max_size=5,
    ),
    ascii_only=st.booleans(),
)
def test_signals_are_read_as_a_json_parser_reads_them(fleet, rows, ascii_only):
    texts = [None if row is None else json.dumps(row, ensure_ascii=ascii_only) for row in rows]
    table = pl.DataFrame({"signals": texts}, {"signals": pl.String}).with_columns(
        agent_id=pl.lit("a"), task_type=pl.lit("t"), decided_at=0, shuffle=0, claim=0.5
    )
    [[(_, read)]] = read_groups(fleet.tables, table, SignalRows)
    for row, values in zip(rows, read.values.T, strict=True):
        found = {n: v for n, v in zip(read.names, values, strict=True) if not np.isnan(v)}
        assert found == {n: v for n, v in (row or {}).items() if v is not None}


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (Formula({"a": 9, "b": 1, "c": 0}, 0.7), Formula(LEANING, 0.2), True),
        (Formula(None, 0.7).filling(0.8), Formula(None, 0.7).filling(0.9), True),
        (Formula(None, 0.7).filling(None), Formula(None, 0.2).filling(None), True),
        (Formula(None, 0.7).filling(0.8), Formula(None, 0.2).filling(0.8), False),
        (Formula(None, 0.7).filling(None), Formula(None, 0.7).filling(0.8), False),
        (Formula(EQUAL, 0.7), Formula(LEANING, 0.7), False),
        (Formula(EQUAL, 0.7), None, False),
    ],
)
def test_formulas_share_a_scale_unless_more_than_the_history_moves(one, other, same):
    assert same_scale(one, other) == same_scale(other, one) == same


NAMES = ("a", "b", "c", HISTORY)
FRACTIONS = st.integers(0, 1000).map(lambda n: n / 1000)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    rows=st.lists(
        st.dictionaries(st.sampled_from(NAMES[:3]), FRACTIONS, min_size=1), min_size=1, max_size=5
    ),
    weights=st.none() | st.fixed_dictionaries(dict.fromkeys(NAMES, st.integers(1, 50))),
    history=st.none() | FRACTIONS,
)
@pytest.mark.slow
def test_the_scorer_agrees_with_the_replay(fleet, rows, weights, history):
    entry = fleet.entry("inferred") | {"weights": weights, "historical_accuracy": history}
    document = fleet.document | {"groups": [entry]}
    path = fleet.path.with_name("drawn.json")
    path.write_text(json.dumps(document | {"version": profile_version(document)}))
    scorer = Scorer.load(path)
    scores = [scorer.score("inferred", "t", row, at=fleet.ledger.at(0)) for row in rows]

    values = np.array([[row.get(name, np.nan) for row in rows] for name in NAMES[:3]])
    sample = SignalRows(NAMES[:3], values, *np.zeros((3, len(rows))))
    raw = Formula(weights, 0.7).filling(history).scores(sample)
    x, y = (np.array(entry["calibrator"][axis]) for axis in ("knots_x", "knots_y"))
    confidence = Knots(np.array([0, len(x)]), x, y)(np.zeros(len(rows), int), raw)
    assert [score.raw for score in scores] == pytest.approx(raw, abs=1e-12)
    assert [score.confidence for score in scores] == pytest.approx(confidence, abs=1e-9)


def test_floors_rest_on_every_label_although_fits_take_a_sample(fleet):
    curve = fleet.rows("automation_curves", "large-mixed")
    assert replayed_labels(fleet, "large-mixed") < 2200 == curve[0]["graded_count"]
