"""A sheet's draw, from the order of its rows to the certificate that its verdicts earn."""

import hashlib
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from ledger_pipelines.frames import DRAW_SCHEMA
from ledger_pipelines.frames import Ledger as Rows

HELD = {"zone": "human_review", "review_drawn": True, "review_probability": 1.0}


def lots(ids):
    rows = Rows.of(pl.DataFrame(), pl.DataFrame())
    return rows.query("select lot_of(id) from ids", ids=ids.to_frame("id")).to_series().to_numpy()


def work(ledger, n=4000, days=range(1, 21), **fields):
    return [i for ago in days for i in ledger.decide(95, n=n // len(days), days_ago=ago, **fields)]


def fill(ledger, ids, wrong=(), day=None):
    ledger.import_sheet(day or ledger.DAY, ids, [each not in wrong for each in ids])


def top_zone(ledger, day=None):
    return ledger.row("zone_thresholds", day or ledger.DAY, zone="auto_approve")


def test_lots_are_the_start_of_an_md5_digest():
    expected = [int(hashlib.md5(i.encode()).hexdigest()[:12], 16) / 2**48 for i in ("7", "é")]
    assert lots(pl.Series(["7", "é"])).tolist() == expected


@pytest.mark.parametrize("logged", [{}, HELD])
@pytest.mark.slow
def test_a_sheet_filled_from_the_top_certifies_and_one_filled_here_and_there_does_not(
    ledger, logged
):
    work(ledger, **logged)
    sheet = ledger.export_sheet(ledger.DAY, 1200)
    assert len(set(sheet)) == 1200 and ledger.export_sheet(ledger.DAY, 1200) == sheet
    fill(ledger, sheet[:800:3])
    assert top_zone(ledger)["certified_floor"] is None
    fill(ledger, sheet[:400])
    zone = top_zone(ledger)
    assert zone["certified_floor"] is not None and zone["graded_count"] == len(
        {*sheet[:400], *sheet[:800:3]}
    )
    assert (
        ledger.export_sheet(ledger.DAY, 50)
        == [i for i in sheet[400:] if i not in sheet[:800:3]][:50]
    )


def test_rows_that_a_reviewer_skips_count_as_errors(ledger):
    work(ledger)
    sheet = ledger.export_sheet(ledger.DAY, 1000)
    fill(ledger, [each for place, each in enumerate(sheet) if place % 10])
    assert top_zone(ledger)["blocked_by"] == ["sample_unknown"]


@pytest.mark.parametrize("verdict", [True, False])
def test_what_people_picked_before_the_sheet_does_not_bias_it(ledger, verdict):
    ids = work(ledger, 8000)
    wrong = set(ids[::5])
    picked = [each for each in ids if (each not in wrong) == verdict][::2]
    ledger.grade(picked, verdict, verifier="human", at=ledger.at(0))
    fill(ledger, ledger.export_sheet(ledger.DAY, 1500), wrong)
    found = ledger.row("calibration_summary")
    assert found["accuracy_low"] < 0.8 < found["accuracy_high"] < found["accuracy_low"] + 0.05


def test_decisions_that_the_log_drew_come_first_and_a_small_sheet_loses_no_label(ledger):
    spot = {"zone": "auto_approve", "review_probability": 0.2}
    work(ledger, 3200, review_drawn=False, **spot)
    ledger.grade(
        work(ledger, 800, review_drawn=True, **spot), True, verifier="human", at=ledger.at(0)
    )
    waiting = ledger.decide(95, n=2, days_ago=5, review_drawn=True, **spot)
    sheet = ledger.export_sheet(ledger.DAY, 30)
    assert set(sheet[:2]) == set(waiting)
    assert top_zone(ledger)["graded_count"] == 800
    fill(ledger, sheet)
    assert top_zone(ledger)["graded_count"] == 800 + len(sheet)


def test_a_floor_outlasts_the_days_between_sheets_but_not_their_end(ledger):
    work(ledger)
    fill(ledger, ledger.export_sheet(ledger.DAY, 600))
    work(ledger, 3400, range(-16, 1))
    assert top_zone(ledger, ledger.DAY + timedelta(days=10))["certified_floor"] is not None
    assert top_zone(ledger, ledger.DAY + timedelta(days=16))["blocked_by"] == ["reviews_stopped"]


@pytest.mark.slow
def test_a_sheet_checks_a_judge_and_leaves_out_what_an_answer_key_graded(ledger):
    ids = work(ledger)
    ledger.grade(ids, True, at=ledger.at(0))
    assert "review export --agent=a --task=t" in ledger.row("actions", kind="unblock")["command"]
    fill(ledger, ledger.export_sheet(ledger.DAY, 400))
    assert top_zone(ledger)["certified_floor"] is not None
    ledger.configure(judges=[{"exact": True}])
    assert ledger.export_sheet(ledger.DAY, 400) == []


@pytest.mark.slow
def test_the_draw_favours_scores_that_might_be_certified(ledger):
    good, bad = ledger.decide(95, n=3000), set(ledger.decide(40, n=3000))
    fill(ledger, ledger.export_sheet(ledger.DAY, 60), bad)
    second = ledger.export_sheet(ledger.DAY, 500)
    assert 0.85 < len(set(second) & set(good)) / len(second) < 1


@pytest.mark.slow
def test_what_the_queue_says_is_proved_is_what_the_next_build_certifies(ledger):
    random, wrong = np.random.default_rng(0), set()
    for claim in range(60, 100):
        ids = ledger.decide(claim, n=80, days_ago=3)
        wrong |= {each for each in ids if random.random() < ((100 - claim) / 60) ** 3}
    ledger.configure(groups=[{"item": ""}])
    (queue,), graded, strata = ledger.queues(ledger.DAY), [], None
    while (draw := queue.choose(50)).worthwhile:
        strata, graded = draw.strata if draw.strata.height else strata, graded + draw.decision_ids
        for each in draw.decision_ids:
            queue.record(each, each not in wrong)
    ledger.store_draw(strata)
    fill(ledger, graded, wrong)
    assert len(graded) < 2000 and queue.progress()[0].certified_share > 0.3
    assert top_zone(ledger)["automation_share"] == pytest.approx(
        queue.progress()[0].certified_share
    )


@pytest.mark.slow
def test_a_fleets_sheet_goes_where_it_automates_the_most(ledger):
    ledger.configure(groups=[{"item": ""}])
    busy, small, bad = (set(work(ledger, n, agent_id=str(n))) for n in (8000, 1000, 9000))
    ledger.grade(sorted(bad)[::30], False, verifier="human", at=ledger.at(0))
    ledger.grade(sorted(bad)[1::30], True, verifier="human", at=ledger.at(0))
    assert set(ledger.export_sheet(ledger.DAY, 60)) <= busy
    sheet = set(ledger.export_sheet(ledger.DAY, 600))
    assert sheet & busy and sheet & small and not sheet & bad


@pytest.mark.parametrize(("logged", "reach"), [({}, 1.2), (HELD, 0.2)])
def test_a_sheet_that_release_2_drew_keeps_its_worth(ledger, logged, reach):
    ids = pl.Series(work(ledger, **logged))
    stratum = {"agent_id": "a", "task_type": "t", "drawn_at": ledger.at(0), "score_from": 0.0}
    stratum |= {"decided_from": ledger.at(30), "decided_to": ledger.at(0), "reach": reach}
    ledger.store_draw(pl.concat([DRAW_SCHEMA.to_frame(), pl.DataFrame([stratum])], how="diagonal"))
    filled = ids.filter(lots(ids) < 0.1).to_list()
    fill(ledger, filled)
    zone = top_zone(ledger)
    assert (zone["certified_floor"], zone["graded_count"]) == (0.95, len(filled))


def test_a_small_ledger_is_graded_towards_a_floor_that_its_own_decisions_can_prove(ledger):
    for claim in range(80, 100):
        ledger.decide(claim, n=20, days_ago=1)
    fill(ledger, ledger.export_sheet(ledger.DAY, 100))
    zone = top_zone(ledger)
    assert (zone["certified_floor"], zone["decisions_needed"]) == (None, 0)
    fill(ledger, ledger.export_sheet(ledger.DAY, zone["labels_needed"] * 3 // 2))
    assert top_zone(ledger)["certified_floor"] is not None


def test_a_reviewer_who_skips_the_errors_does_not_keep_a_zone_open(ledger):
    work(ledger)
    fill(ledger, ledger.export_sheet(ledger.DAY, 400))
    work(ledger, 4000, range(-20, 0))
    day = ledger.DAY + timedelta(days=10)
    sheet = ledger.export_sheet(day, 200)
    fill(ledger, [each for place, each in enumerate(sheet) if place % 5], day=day)
    assert top_zone(ledger, day)["certified_floor"] is not None
    day += timedelta(days=7)
    assert top_zone(ledger, day)["blocked_by"] == ["sample_unknown"]
    skipped = ledger.export_sheet(day, 40)
    assert skipped == sheet[::5]
    fill(ledger, skipped, day=day)
    assert top_zone(ledger, day)["certified_floor"] is not None


def test_upkeep_grades_new_work_before_what_an_earlier_draw_left(ledger):
    def log(days):
        return {
            i for claim in (95, 90) for d in days for i in ledger.decide(claim, 100, days_ago=d)
        }

    old = pl.Series(sorted(log(range(1, 11))))
    fill(
        ledger,
        list({*ledger.export_sheet(ledger.DAY, 400), *old.filter(lots(old) < 0.2)}),
    )
    assert top_zone(ledger)["certified_floor"] == 0.9
    new, day = log(range(-18, 0)), ledger.DAY + timedelta(days=18)
    assert top_zone(ledger, day)["blocked_by"] == ["reviews_stopped"]
    sheet = ledger.export_sheet(day, 30)
    assert set(sheet) <= new
    fill(ledger, sheet, day=day)
    assert top_zone(ledger, day)["certified_floor"] == 0.9


def test_a_queue_keeps_the_logged_draws_above_those_with_many_blanks(ledger):
    high = work(ledger, 600, **HELD)
    low = [i for ago in range(1, 21) for i in ledger.decide(40, n=200, days_ago=ago, **HELD)]
    ledger.grade(high, True, verifier="human", at=ledger.at(0))
    ledger.grade([i for n, i in enumerate(low) if n % 5], False, verifier="human", at=ledger.at(0))
    assert top_zone(ledger)["certified_floor"] == 0.95
    ledger.decide(95, n=1000, days_ago=2, review_drawn=False, review_probability=0.1)
    fill(ledger, ledger.export_sheet(ledger.DAY, 60))
    assert top_zone(ledger)["graded_count"] == 660
