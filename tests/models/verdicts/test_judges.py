from datetime import timedelta

import pytest
from sklearn.metrics import cohen_kappa_score


def judged(ledger, version, n, right, days_ago, **fields):
    ids = ledger.decide(80, n=n, days_ago=days_ago, **fields)
    at = ledger.at(days_ago, hour=13)
    ledger.grade(ids[:right], True, at=at, judge_version=version)
    ledger.grade(ids[right:], False, at=at, judge_version=version)
    return ids


def counted(ledger):
    record = ledger.row("historical_accuracy", task_type="t")
    return record["graded_count"], record["accuracy"]


@pytest.mark.parametrize(
    ("old", "new", "new_days_ago", "expected"),
    [(60, 50, 5, (50, 0)), (60, 49, 5, (60, 1)), (60, 50, 0, (60, 1)), (20, 10, 5, (10, 0))],
)
@pytest.mark.slow
def test_the_newest_version_with_fifty_settled_counts(ledger, old, new, new_days_ago, expected):
    judged(ledger, "v9", old, old, 20)
    judged(ledger, "v10", new, 0, new_days_ago)
    assert counted(ledger) == expected
    assert ledger.row("calibration_buckets")["attempts"] == old + new


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"current": "v1"}, (60, 1)),
        ({"equivalent": ["v1", "v2"]}, (120, 0.5)),
        ({"current": "v2", "equivalent": ["v1"]}, (120, 0.5)),
        ({"equivalent": ["v0", "v1"]}, (60, 0)),
        ({"current": "v1", "task_type": "other"}, (60, 0)),
        ({"current": "v1", "verifier": "human"}, (60, 0)),
    ],
)
@pytest.mark.slow
def test_the_config_names_versions(ledger, entry, expected):
    ledger.configure(judges=[entry])
    judged(ledger, "v1", 60, 60, 20)
    judged(ledger, "v2", 60, 0, 5)
    assert counted(ledger) == expected


def test_unversioned_outcomes_always_count_and_tasks_are_apart(ledger):
    judged(ledger, "v1", 60, 60, 20)
    judged(ledger, "v2", 60, 0, 5, task_type="other")
    ledger.decide(80, n=40, right=0)
    assert counted(ledger) == (100, pytest.approx(0.6))


def test_a_later_regrade_does_not_change_an_earlier_days_judge(ledger):
    ids = judged(ledger, "v1", 20, 15, 20)
    ledger.grade(ids, True, at=ledger.at(3), judge_version="v2")
    before = ledger.DAY - timedelta(days=4)
    assert ledger.row("historical_accuracy", before)["accuracy"] == 0.75
    assert counted(ledger) == (20, 1)


def test_a_trial_regrade_leaves_the_current_judges_verdicts_in(ledger):
    ids = judged(ledger, "v1", 60, 60, 20)
    ledger.grade(ids[:10], False, at=ledger.at(3), judge_version="v2")
    assert counted(ledger) == (60, 1)
    assert ledger.row("calibration_buckets")["correct_count"] == 50


def test_agreement_with_people(ledger):
    cells = {(True, True): 70, (True, False): 10, (False, True): 8, (False, False): 12}
    for (person, judge), n in cells.items():
        ids = ledger.decide(80, n=n)
        ledger.grade(ids, person, verifier="human")
        ledger.grade(ids, not judge, at=ledger.at(8), judge_version="v1")
        ledger.grade(ids, judge, at=ledger.at(7), judge_version="v1")
        ledger.grade(ids, True, at=ledger.at(6), judge_version="v2")
    judged(ledger, "v1", 30, 0, 10)
    row = ledger.row("verifier_agreement", judge_version="v1")
    people, judges = zip(*(pair for pair, n in cells.items() for _ in range(n)), strict=True)
    assert (row["compared_count"], row["agreement"]) == (100, 0.82)
    assert (row["missed_error_rate"], row["false_alarm_rate"]) == (0.4, 0.125)
    assert row["kappa"] == pytest.approx(cohen_kappa_score(people, judges))
    for figure in ("agreement", "kappa", "missed_error_rate", "false_alarm_rate"):
        assert row[f"{figure}_low"] < row[figure] < row[f"{figure}_high"]
    assert ledger.row("verifier_agreement", judge_version="v2")["kappa"] == pytest.approx(0)


def test_agreement_on_one_class_has_no_kappa(ledger):
    ledger.grade(ledger.decide(80, n=5, right=5), True, verifier="human")
    row = ledger.row("verifier_agreement")
    assert (row["agreement"], row["kappa"], row["missed_error_rate"]) == (1, None, None)


def test_an_answer_key_that_covers_only_the_easy_work_does_not_speak_for_the_rest(ledger):
    ledger.configure(judges=[{"exact": True}])
    drawn = {"review_probability": 0.2, "review_drawn": True}
    passed_over = drawn | {"review_drawn": False}
    ledger.grade(ledger.decide(95, 100, right=100, **drawn), True, verifier="human")
    ledger.decide(95, 400, right=400, **passed_over)
    ledger.decide(95, 100, right=80, verifier="human", **drawn)
    ledger.decide(95, 400, **passed_over)
    record = ledger.row("historical_accuracy")
    assert (record["rests_on"], record["accuracy"]) == ("people", pytest.approx(0.9))
