"""The record vouches only for the version, the signals and the days that it covers."""

from datetime import UTC, datetime, timedelta

import pytest

from confidence_ledger import Scorer

MARCH_1 = {"as_of": "2026-03-01"}
LAST_OPEN = datetime(2026, 3, 15, 23, 59, 59, tzinfo=UTC)
LAPSED = LAST_OPEN + timedelta(seconds=1)
WEIGHTS = {"x": 0.1, "check": 0.9}


def routed(score):
    return score.zone, score.hold


@pytest.mark.parametrize("format", [1, 2])
def test_floors_lapse_after_the_fourteenth_day(scoring, format):
    score_with = scoring(MARCH_1 | {"format": format}, draw=lambda: 0.99)
    assert routed(score_with(raw=0.95, at=LAST_OPEN)) == ("auto_approve", None)
    assert [routed(score_with(raw=raw, at=LAPSED)) for raw in (0.95, 0.7, 0.5, 0.1)] == [
        ("human_review", "lapsed"),
        ("human_review", "lapsed"),
        ("human_review", None),
        ("reject", None),
    ]
    score = score_with(raw=0.95, at=LAPSED)
    assert (score.review, score.review_probability) == (True, 1.0)
    assert "2026-03-01" in score.reason
    assert "run the nightly job" in score.reason


@pytest.mark.parametrize(("days", "hold"), [(0, None), (15, None), (10**12, None), (3, "lapsed")])
def test_the_policy_sets_when_floors_lapse(scoring, days, hold):
    assert scoring(MARCH_1 | {"policy": {"lapse_days": days}})(raw=0.95, at=LAPSED).hold == hold


def test_under_a_waiver_only_what_needed_the_certificate_lapses(scoring):
    waived = MARCH_1 | {"policy": {"waive_certification": True}}
    score_with = scoring(waived, floors={"auto_approve": 0.8})
    assert [routed(score_with(raw=raw, at=LAPSED)) for raw in (0.95, 0.85, 0.7)] == [
        ("auto_approve", None),
        ("human_review", "lapsed"),
        ("log_and_proceed", None),
    ]


@pytest.mark.parametrize(
    ("versions", "given", "graded"),
    [
        ([None], None, 100),
        ([None], "v1", None),
        (["v1"], None, 100),
        (["v1"], "v1", 100),
        (["v1"], "v2", None),
        (["v1", "2"], "v1", 100),
        (["v1", "2"], 2, 101),
        (["v1", "2"], None, None),
        (["v1", None], None, 101),
        (["v1", None], "v3", None),
    ],
)
def test_each_version_has_only_its_own_record(scoring, versions, given, graded):
    main, *others = (
        {"agent_version": version, "graded_count": 100 + number}
        for number, version in enumerate(versions)
    )
    score = scoring(others=others, **main)(raw=0.95, agent_version=given)
    assert score.agent_version == (given and str(given))
    if graded:
        assert (*routed(score), score.graded_count) == ("auto_approve", None, graded)
    else:
        assert routed(score) == ("human_review", "new_version")
        assert str(score) == "95% (UNEARNED, 0 graded, new version)"
        assert (given or "pass agent_version") in score.reason


def test_a_new_version_keeps_the_main_weights_and_no_history(scoring):
    score_with = scoring(
        {"policy": {"waive_certification": True}},
        agent_version="v1",
        weights={"a": 1, "historical_accuracy": 1},
        historical_accuracy=0.99,
        others=[{"agent_version": "v2", "weights": {"b": 1}}],
    )
    signals = {"a": 0.95, "b": 0.4}
    scores = [score_with(signals=signals, agent_version=name) for name in ("v1", "v2", "v3")]
    assert [score.raw for score in scores] == pytest.approx([0.97, 0.4, 0.95])
    assert routed(scores[2]) == ("human_review", "new_version")


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_baseline_after_the_profiles_day_holds_from_that_date(scoring, version):
    score_with = scoring(
        MARCH_1, agent_version="v1", new_record_from="2026-03-02", others=[{"agent_version": "v2"}]
    )
    midnight = datetime(2026, 3, 2, tzinfo=UTC)
    before, after = (
        score_with(raw=0.95, agent_version=version, at=midnight + timedelta(seconds=offset))
        for offset in (-1, 0)
    )
    assert routed(before) == ("auto_approve", None)
    assert (*routed(after), after.graded_count) == ("human_review", "new_version", 0)
    assert "2026-03-02" in after.reason


@pytest.mark.parametrize("listed", [{}, {"signals": None}, {"signals": ["x", "check"]}])
@pytest.mark.parametrize("in_config", [False, True])
def test_a_missing_or_misspelt_signal_is_held(scoring, listed, in_config):
    top = {"weights": [{"agent_id": None, "task_type": None, "weights": WEIGHTS}]}
    score_with = scoring(top, **listed) if in_config else scoring(weights=WEIGHTS, **listed)
    assert routed(score_with(signals={"x": 1.0, "check": 1.0})) == ("auto_approve", None)
    for signals in ({"x": 1.0}, {"x": 1.0, "check": None}, {"x": 1.0, "chekc": 0.0}):
        score = score_with(signals=signals)
        assert (*routed(score), score.trust_basis) == ("human_review", "unfamiliar", "UNEARNED")
        assert "'check'" in score.reason
    assert "'chekc'" in score.reason


def test_a_signal_that_the_record_never_saw_is_held_even_with_no_weight(scoring):
    score = scoring(signals=["a"], weights={"a": 1})(signals={"a": 1.0, "new": 1.0})
    assert routed(score) == ("human_review", "unfamiliar")
    assert "never seen 'new':" in score.reason


@pytest.mark.parametrize(
    ("lacking", "hold"),
    [
        ("", None),
        ("b", None),
        ("bc", None),
        ("d", None),
        ("bd", "unfamiliar"),  # each was lacked on record, but never both at once
        ("a", "unfamiliar"),
        ("ez", None),
        ("bce", None),
        ("ef", "unfamiliar"),  # 3% each
    ],
)
def test_signals_may_be_lacking_as_they_were_on_record(scoring, lacking, hold):
    weights = {"a": 34, "b": 20, "c": 20, "d": 20, "e": 3, "f": 3, "never logged": 50}
    score_with = scoring(weights=weights, signals=[*"abcdefz"], may_lack=[["b", "c"], ["d"]])
    assert score_with(signals={name: 1.0 for name in "abcdefz" if name not in lacking}).hold == hold


def test_history_that_the_scorer_fills_in_neither_lacks_nor_hides_what_does(scoring):
    names = [*"abcdefgh"]
    for listed in (names, [*names, "historical_accuracy"]):
        score_with = scoring(signals=listed, historical_accuracy=0.9)
        whole, short = (score_with(signals=dict.fromkeys(n, 1.0)) for n in (names, names[1:]))
        assert (whole.hold, short.hold) == (None, "unfamiliar")
        assert (whole.raw, short.raw) == pytest.approx((0.93, 0.93))


def test_history_that_callers_give_may_not_go_missing(scoring):
    assert scoring(signals=["a", "historical_accuracy"])(signals={"a": 1.0}).hold == "unfamiliar"


def test_a_record_made_from_signals_does_not_vouch_for_a_given_score(scoring):
    score_with = scoring(raw_unknown=True, signals=["a"])
    assert routed(score_with(signals={"a": 0.95})) == ("auto_approve", None)
    assert routed(score_with(raw=0.95)) == ("human_review", "unfamiliar")


@pytest.mark.parametrize(
    ("block", "remedy"),
    [
        ("unchecked_judge", "--exact"),
        ("sample_unknown", "random_sample = true"),
        ("reviews_stopped", "grade it"),
        ("recent_errors", "mend the agent"),
        ("lost_verdicts", "mend the log"),
        ("inflated_scores", "mend the score"),
        ("hidden_errors", "adjudicated"),
        ("rising_errors", "keep grading"),
        ("reported_errors", "log a new version"),
        ("harder_work", "keep grading"),
        ("from_a_later_release", "see zone_thresholds"),
    ],
)
def test_a_block_closes_its_zone_and_names_its_remedy(scoring, block, remedy):
    blocked_by = {"auto_approve": [block], "log_and_proceed": []}
    score = scoring(blocked_by=blocked_by, floor_labels_needed={"auto_approve": 0})(raw=0.99)
    assert (*routed(score), score.labels_needed) == ("log_and_proceed", "uncertified", None)
    assert score.reason.startswith(f"auto_approve is blocked by {block} (")
    assert remedy in score.reason


def test_a_given_score_has_blocks_of_its_own(write_profile):
    blocked_by = {"auto_approve": ["reviews_stopped", "broken_score"]}
    old = {"calibrator": None, "floors": {}, "earned_ranges": [[0, 1]], "blocked_by": blocked_by}
    scorer = Scorer.load(write_profile(as_logged=old))
    assert scorer.score("reader", "totals", {"a": 0.99}).hold is None
    reason = scorer.score("reader", "totals", raw=0.99).reason
    assert "reviews_stopped" in reason
    assert "broken_score" in reason
