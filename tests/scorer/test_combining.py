import pytest

from confidence_ledger.combine import consensus, gate, vote
from confidence_ledger.signals import RedFlag

BALLOTS = [({"total": 5}, 0.9), ({"total": 6}, 0.6), ({"total": 5}, 0.8)]


def test_a_vote_weighs_answers_by_confidence():
    result = vote(BALLOTS)
    assert (result.answer, result.confidence) == ({"total": 5}, pytest.approx(1.7 / 2.3))
    assert str(result) == "74% (UNEARNED, combined)"
    assert vote([("a", 0.2), ("a", 0.2), ("b", 0.9)]).answer == "b"


def test_earned_members_give_their_calibrated_confidence_but_no_trust(scoring):
    result = consensus([("a", scoring()(raw=0.9))] * 2)
    assert (result.confidence, result.trust_basis) == (pytest.approx(0.72), "UNEARNED")


def test_consensus_is_agreement_times_mean_confidence():
    assert consensus(BALLOTS).confidence == pytest.approx(2 / 3 * 0.85)
    assert [consensus(BALLOTS, threshold).accepted for threshold in (0.5, 0.6)] == [True, False]


def test_a_tie_or_an_empty_panel_decides_nothing():
    assert not vote([("a", 0.1), ("a", 0.2), ("b", 0.3)]).accepted
    assert not vote([("a", 0.0)]).accepted
    assert not consensus([("a", 0.9), ("b", 0.8)], threshold=0).accepted
    with pytest.raises(ValueError, match="no answers"):
        vote([])


def tries(score_with, *values):
    remaining = enumerate(score_with(signals={"a": value}) for value in values)
    return lambda: next(remaining)


def test_the_gate_stops_at_the_first_try_that_passes(scoring):
    result = gate(tries(scoring(), 0.6, RedFlag(1.0, "odd"), 0.9, 1.0), 0.72, max_attempts=4)
    assert (result.answer, result.attempts, result.escalated) == (2, 3, False)


def test_the_gate_escalates_its_best_try(scoring):
    result = gate(tries(scoring(draw=lambda: 0.99), 0.6, 0.95, 0.7), 0.9)
    assert (result.answer, result.attempts, result.escalated) == (1, 3, True)
    score = result.score
    assert (score.zone, score.review, score.review_probability) == ("human_review", True, 1.0)
