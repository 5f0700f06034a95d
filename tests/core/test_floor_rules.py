"""The four rules and the planner, against closed forms and simulations with known truth."""

import numpy as np
import pytest
from scipy.special import expit, logit

from ledger_calibration.evidence.tallies import FAILED, PASSED
from ledger_calibration.floors import planner, rules
from ledger_calibration.floors.certificate import Question, certify
from ledger_calibration.floors.record import (
    PENDING,
    REPORTED,
    RIGHT,
    RUNGS,
    UNDRAWN,
    WRONG,
    Ladder,
    Record,
)

FIVE_PERCENT = np.full(RUNGS, 0.05)


def ladder(score, day, state, count=1, chance=1.0, queue_step=0, judged=0, pairs=0.0):
    score, day, state, count, chance, queue_step, judged, pairs = map(
        np.array, np.broadcast_arrays(score, day, state, count, chance, queue_step, judged, pairs)
    )
    columns = (score, day, day, queue_step, chance, state, judged, pairs / np.maximum(count, 1))
    return Ladder(Record(*(np.repeat(each, count) for each in columns)))


def graded(random, error_rate):
    return np.where(random.random(len(error_rate)) < error_rate, WRONG, RIGHT)


def standard(score):
    return 1 - expit(1.2 * logit(score) + 0.8)


def live(seed, days=40, per_day=200):
    random = np.random.default_rng(seed)
    score = random.beta(6, 1.5, days * per_day)
    return random, score, 1 + np.arange(len(score)) // per_day, graded(random, standard(score))


def test_the_evidence_is_the_bettors_wealth():
    found = rules.prove(ladder(0.9, 1, [RIGHT, WRONG], count=[200, 3]), FIVE_PERCENT)
    wealth = [(1 + bet * 0.05 / 0.95) ** 200 * (1 - bet) ** 3 for bet in rules.BETS]
    assert found.peak == pytest.approx(np.mean(wealth), rel=1e-4)
    assert rules.LEVELS.sum() == pytest.approx(0.05)


def test_a_pending_verdict_costs_what_an_error_does_but_takes_back_no_proof():
    wrong, pending = (
        rules.prove(ladder(0.9, 1, [RIGHT, state], count=[200, 3]), FIVE_PERCENT).peak
        for state in (WRONG, PENDING)
    )
    assert (wrong == pending).all()
    later = ladder(0.9, [1, 2], [RIGHT, PENDING], count=[300, 100])
    assert certify(later, Question(0.05)).floor == 0.9


def test_an_agent_at_its_tolerance_is_seldom_proved_on_any_of_many_nights():
    random, days = np.random.default_rng(0), np.repeat(np.arange(1, 201), 2)
    proved = 0
    for _ in range(600):
        wrong = random.binomial(20, 0.05, 200)
        counts = np.column_stack([20 - wrong, wrong]).ravel()
        proof = rules.prove(ladder(0.9, days, [RIGHT, WRONG] * 200, counts), FIVE_PERCENT)
        proved += proof.proved.any()
    assert 0 < proved <= 30


def test_scores_that_are_reviewed_more_often_do_not_speak_for_the_others():
    # Half of the work is perfect and all reviewed, and half is 12% wrong with a tenth reviewed.
    uneven = {"score": [0.99, 0.9, 0.9, 0.9], "day": 1, "count": [5000, 440, 60, 4500]}
    uneven["state"] = [RIGHT, RIGHT, WRONG, UNDRAWN]
    for chance in ([1, 0.1, 0.1, 0.1], np.nan):
        assert certify(ladder(**uneven, chance=chance), Question(0.05)).floor == 0.99


def test_a_judge_adds_evidence_and_a_lenient_one_certifies_nothing_false():
    def peak(error_rate, missed, use_judge):
        random = np.random.default_rng(1)
        wrong = random.random(20_000) < error_rate
        judged = np.where(wrong & (random.random(20_000) > missed), FAILED, PASSED) * use_judge
        state = np.where(random.random(20_000) < 0.05, np.where(wrong, WRONG, RIGHT), UNDRAWN)
        rows = ladder(0.9, 1 + np.arange(20_000) // 500, state, chance=0.05, judged=judged)
        return rules.prove(rows, FIVE_PERCENT).peak[-1]

    assert peak(0.035, 0.05, True) > 100 * peak(0.035, 0.05, False)
    assert peak(0.07, 0.9, True) < 20


def test_verdicts_on_one_item_count_as_one():
    alone = rules.prove(ladder([0.9], 1, RIGHT, count=40), FIVE_PERCENT)
    # Forty items of ten decisions form 45 pairs each.
    together = rules.prove(ladder([0.9], 1, RIGHT, count=400, pairs=40 * 45.0), FIVE_PERCENT)
    assert together.peak == pytest.approx(alone.peak)


def test_an_alarm_starts_the_record_again_and_new_verdicts_reopen_it():
    def after(good_days):
        days = [1, 2, 2, *range(3, 3 + good_days)]
        states, counts = [RIGHT, RIGHT, WRONG, *[RIGHT] * good_days], [2000, 30, 10]
        return certify(ladder(0.9, days, states, [*counts, *[40] * good_days]), Question(0.05))

    assert 10 * np.log(2) + 30 * np.log(0.9 / 0.95) > np.log(100)
    assert (after(1).floor, after(1).limits) == (np.inf, {"recent_errors": 2})
    assert (after(4).floor, after(4).limits) == (0.9, {})


def test_reported_errors_close_a_zone_however_many_reviews_follow():
    rows = ladder(0.9, [1, 2, 2, 3], [RIGHT, UNDRAWN, REPORTED, RIGHT], [500, 170, 30, 5000])
    assert certify(rows, Question(0.05)).limits == {"reported_errors": 2}


@pytest.mark.parametrize(
    ("change", "limit"),
    [
        (lambda random, score: 0.95 + 0.05 * score, "inflated_scores"),
        (lambda random, score: random.beta(26, 9, len(score)), "harder_work"),
    ],
)
def test_a_change_in_the_scores_raises_the_floor_with_no_verdict(change, limit):
    random, score, day, state = live(2)
    before = certify(ladder(score, day, state), Question(0.05))
    last = day == 40
    score[last], state[last] = change(random, score[last]), PENDING
    after = certify(ladder(score, day, state), Question(0.05))
    assert not before.limits and after.limits[limit] == 40 and after.floor > before.floor


def test_a_slow_rise_closes_a_zone_whose_average_is_still_good():
    days = np.repeat(np.arange(1, 301), 2)
    wrong = np.where(np.arange(300) < 260, 2, 7)
    counts = np.column_stack([100 - wrong, wrong]).ravel()
    found = certify(ladder(0.9, days, [RIGHT, WRONG] * 300, counts), Question(0.05))
    assert wrong.mean() < 3 and found.floor == np.inf


def test_the_planner_asks_for_what_a_clean_queue_then_needs():
    def state_after(labels):
        steps = 1 + np.arange(labels) // 10
        return certify(ladder(np.full(labels, 0.9), 0, RIGHT, queue_step=steps), Question(0.05))

    early = state_after(40)
    plan = planner.plan(early, np.zeros(RUNGS), FIVE_PERCENT, np.zeros(RUNGS))
    needed = 40 + int(np.ceil(plan.cost[plan.aim()]))
    assert state_after(needed).floor == 0.9 and state_after(needed - 12).floor == np.inf


def test_the_planner_gives_up_on_an_agent_that_errs_too_often():
    random, score, _, _ = live(3, days=2)
    found = certify(ladder(score, 0, graded(random, np.full(400, 0.2))), Question(0.05))
    plan = planner.plan(
        found, planner.likely_rates(found.ladder, 0.05), FIVE_PERCENT, np.zeros(RUNGS)
    )
    assert plan.aim() is None and plan.refuted and not plan.worthwhile


@pytest.mark.parametrize("chance_below", [0, 0.005])
def test_thin_reviews_under_the_floor_do_not_deafen_the_alarm(chance_below):
    found = ladder(
        [0.9, 0.8, 0.9, 0.9, 0.9, 0.8],
        [1, 1, 2, 2, 2, 2],
        [RIGHT, RIGHT, RIGHT, WRONG, UNDRAWN, UNDRAWN],
        count=[1000, 1000, 40, 10, 450, 500],
        chance=[1, 1, 0.1, 0.1, 0.1, chance_below],
    )
    assert [day for day, _ in rules.watch(found, RUNGS - 1, FIVE_PERCENT).drawn] == [2]
