"""Equal answers to one input share a verdict, and a certificate still rests on a fair sample."""

import polars as pl
import pytest

from confidence_ledger import Recorder, Scorer


def answer(ledger, inputs, version, days_ago, said="a", claim=95, **fields):
    return [
        ledger.decide(
            claim,
            decided_at=ledger.at(days_ago, hour=1 + number / 1000),
            extra={"input_id": f"q{number}", "answer": said, "agent_version": version},
            **fields,
        )[0]
        for number in inputs
    ]


def top(ledger):
    return ledger.row("zone_thresholds", zone="auto_approve")


def test_a_verdict_is_shared_within_a_task_and_a_decisions_own_stands(ledger):
    (first,) = answer(ledger, [1], "v1", 10)
    ledger.grade([first], False, verifier="human")
    (same,) = answer(ledger, [1], "v1", 5, agent_id="other")
    (own,) = answer(ledger, [1], "v1", 5, agent_id="third")
    ledger.grade([own], True, at=ledger.at(4), verifier="downstream")
    (changed,) = answer(ledger, [1], "v1", 5, said="b", agent_id="other")
    (elsewhere,) = answer(ledger, [1], "v1", 5, task_type="another")
    (bare,) = ledger.decide(95, extra={"answer": "a"})
    rows = (
        ledger.table("verdicts")
        .select("decision_id", "correct", "shared")
        .rows_by_key("decision_id", unique=True)
    )
    assert [rows[each] for each in (first, same, own, changed, elsewhere, bare)] == [
        (False, False),
        (False, True),
        (True, False),
        *[(None, False)] * 3,
    ]


@pytest.mark.parametrize("untuned", [False, True])
@pytest.mark.slow
def test_earlier_verdicts_certify_only_an_untuned_version_and_changed_answers_wait(ledger, untuned):
    ledger.configure(groups=[{"untuned": untuned}])
    ledger.grade(answer(ledger, range(400), "v1", 20), True, at=ledger.at(19), verifier="human")
    answer(ledger, range(360), "v2", 1)
    changed = answer(ledger, range(360, 400), "v2", 1, said="b")
    record = ledger.row("historical_accuracy")
    assert (record["agent_version"], record["accuracy"]) == ("v2", 1)
    assert record["unknown_share"] == pytest.approx(0.1) and top(ledger)["certified_floor"] is None
    if untuned:
        assert sorted(ledger.export_sheet(ledger.DAY, 500, only_drawn=True)) == sorted(changed)
    ledger.import_sheet(ledger.DAY, changed, [True] * 40)
    assert (top(ledger)["certified_floor"] is not None) == untuned


@pytest.mark.parametrize("changed_are_right", [True, False])
@pytest.mark.slow
def test_side_by_side_the_old_versions_draw_stays_the_sample(ledger, changed_are_right):
    spot, held = {"review_probability": 0.2}, {"review_probability": 1.0, "review_drawn": True}
    answer(ledger, [-1], "v1", 6, review_drawn=False, **spot)
    drawn = answer(ledger, range(0, 1500, 5), "v1", 3, review_drawn=True, **spot)
    answer(ledger, [n for n in range(1500) if n % 5], "v1", 3, review_drawn=False, **spot)
    ledger.grade(drawn, True, at=ledger.at(2), verifier="human")
    answer(ledger, range(1350), "v2", 3, **held)
    changed = answer(ledger, range(1350, 1500), "v2", 3, said="b", **held)
    sheet = ledger.export_sheet(ledger.DAY, 500, only_drawn=True)
    assert sorted(sheet) == sorted(changed[::5]) and top(ledger)["certified_floor"] is None
    ledger.import_sheet(ledger.DAY, sheet, [changed_are_right] * 30)
    assert (top(ledger)["certified_floor"] is not None) == changed_are_right


def test_a_popular_input_does_not_fill_a_declared_sample(ledger):
    ledger.configure(groups=[{"random_sample": True, "item": ""}])
    popular = answer(ledger, [0] * 1000, "v1", 5)
    rare = answer(ledger, range(1, 1001), "v1", 5)
    ledger.grade(popular[::10] + rare[:800:10], True, at=ledger.at(4), verifier="human")
    ledger.grade(rare[800::10], False, at=ledger.at(4), verifier="human")
    assert top(ledger)["certified_floor"] is None
    assert ledger.row("historical_accuracy")["accuracy"] == pytest.approx(0.9)


def test_two_agents_equal_answers_are_listed_once(ledger):
    for agent in ("a", "b"):
        answer(ledger, range(300), "v1", 3, agent_id=agent)
    sheet = ledger.export_sheet(ledger.DAY, 600)
    assert len({int(each[1:]) % 300 for each in sheet}) == len(sheet) > 100


def test_the_recorder_logs_equal_answers_alike(tmp_path):
    with Recorder(tmp_path / "logs") as log:
        for said in ({"x": 1, "y": None}, {"y": None, "x": 1}, "None"):
            log.decision(Scorer().score("a", raw=0.9), input_id=7, answer=said)
    logged = pl.read_ndjson(tmp_path / "logs/decisions/*.jsonl")
    assert logged["answer"].to_list() == ['{"x": 1, "y": null}'] * 2 + ["None"]
    assert set(logged["input_id"]) == {"7"}


def test_verdicts_from_before_a_baseline_date_certify_nothing_after_it(ledger):
    ledger.grade(answer(ledger, range(400), "v1", 20), True, at=ledger.at(19), verifier="human")
    answer(ledger, range(400), "v1", 3)
    ledger.configure(baselines=[{"agent_id": "a", "date": ledger.at(5).date()}])
    assert top(ledger)["certified_floor"] is None


@pytest.mark.parametrize("version", ["v2", "v1"])
def test_a_verdict_that_repeats_one_from_before_the_version_is_shared(ledger, version):
    if version == "v1":
        ledger.configure(baselines=[{"agent_id": "a", "date": ledger.at(5).date()}])
    ledger.grade(answer(ledger, range(400), "v1", 20), True, at=ledger.at(19), verifier="human")
    answer(ledger, range(400), version, 4)
    again = answer(ledger, range(400), "v1", 3, agent_id="b")
    ledger.grade(again, True, at=ledger.at(2), verifier="human")
    assert ledger.row("zone_thresholds", agent_id="a", zone="auto_approve")["graded_count"] == 400


@pytest.mark.parametrize(("inputs", "repeats", "certified"), [(15, 20, False), (300, 2, True)])
@pytest.mark.parametrize("also", [[], ["item_id"]])
def test_a_verdict_that_repeats_share_counts_once(ledger, inputs, repeats, certified, also):
    for days_ago in range(repeats, 0, -1):
        for number in range(inputs):
            extra = {"input_id": f"q{number}", "answer": "a"}
            extra |= dict.fromkeys(also, f"{days_ago}-{number // 2}")
            asked = ledger.decide(95, days_ago=days_ago + 2, extra=extra)
            if days_ago == repeats:
                ledger.grade(asked, True, at=ledger.at(days_ago + 1), verifier="human")
    assert (top(ledger)["certified_floor"] is not None) == certified
