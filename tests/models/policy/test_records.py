"""How a record counts the queue and the items, and how the answer is put into words."""

import numpy as np
import polars as pl

from ledger_calibration.floors.record import PENDING, RIGHT, WRONG
from ledger_pipelines.models.policy.records import group_records
from ledger_pipelines.text import rate


def evidence(**given):
    usual = {"group_key": 0, "day": 100, "score": 0.9, "state": RIGHT, "chance": 1.0, "held": False}
    usual |= dict.fromkeys(
        ["face_state", "verdict", "doubt", "judged", "promised", "held_under"], 0
    )
    nulls = dict.fromkeys(["sheet", "queue_lot", "sheet_day", "item"], pl.lit(None, pl.Int32))
    rest = {name: value for name, value in (usual | nulls).items() if name not in given}
    return pl.DataFrame(given).with_columns(**rest).with_row_index("decision_key")


def test_each_groups_queue_is_cut_into_steps_of_ten_rows_dated_a_week_early():
    lots = np.linspace(1, 0, 25).tolist()
    rows = evidence(
        group_key=[0] * 25 + [1] * 2, sheet=[1] * 26 + [None], queue_lot=[*lots, 0.5, None]
    )
    first, second = group_records(rows.with_columns(sheet_day=110)).values()
    assert first["queue_step"].tolist() == [3] * 5 + [2] * 10 + [1] * 10
    assert (second["queue_step"].tolist(), second["step_day"].tolist()) == ([1, 0], [103, 100])


def test_a_verdict_pairs_with_the_verdicts_on_its_item_at_higher_scores():
    rows = evidence(
        item=[7, 7, 7, 7, 8, None],
        score=[0.5, 0.9, 0.8, 0.7, 0.1, 0.1],
        state=[RIGHT, WRONG, PENDING, RIGHT, RIGHT, RIGHT],
    )
    assert group_records(rows)[0]["pairs"].tolist() == [2, 0, 0, 1, 0, 0]


def test_a_record_is_in_the_order_of_its_days_and_keeps_no_unscored_work_unless_forced():
    rows = evidence(day=[70_000, 0, 300, 5], score=[0.9, 0.8, None, None], held_under=[0, 0, 1, 0])
    record = group_records(rows)[0]
    assert (record["place"].tolist(), record["score"].tolist()) == ([1, 2, 0], [0.8, 0, 0.9])


def test_sql_writes_a_percentage_as_python_does(ledger):
    ledger.decide(95, n=1)
    shares = pl.DataFrame({"share": np.arange(4001) / 4000})
    built = ledger.build(ledger.DAY, "group_names")
    written = built.query("select percent(share) from shares order by share", shares=shares)
    assert written.to_series().to_list() == [rate(each) for each in shares["share"]]


def test_the_summary_names_each_open_zone_and_what_whole_items_come_to(ledger):
    for item in range(200):
        ledger.decide(95, n=2, right=2, verifier="human", extra=f'{{"doc": "good {item}"}}')
        ledger.decide(
            80, n=2, right=2 - (item % 10 == 0), verifier="human", extra=f'{{"doc": "fair {item}"}}'
        )
    ledger.decide(30, n=200, right=0, verifier="human")
    middle = {"name": "middle", "floor": 0.7, "tolerance": 0.075, "tolerance_of": "all"}
    top = {"name": "top", "floor": 0.9, "tolerance": 0.03}
    zones = [zone | {"review_rate": 0.25} for zone in (middle, top)]
    ledger.configure(groups=[{"item": "doc"}], zones=[{"name": "review", "floor": 0}, *zones])
    assert ledger.row("automation")["summary"].startswith(
        "From a score of 0.95, 40% of its work is shown to be at most 3% wrong, and from a score "
        "of 0.8, 40% of its work is shown to be wrong in at most 7.5% of all its decisions; spot "
        "checks take 25% of that, so 60% can go unreviewed, with about 16 wrong answers in "
        "1,000. The tolerance is for single decisions: 100% of its items pass as a whole, and 5.0% "
        "of those hold an error."
    )
