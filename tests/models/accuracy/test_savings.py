from datetime import timedelta

import polars as pl
import pytest
from scipy.stats import betabinom

from ledger_pipelines.models.accuracy.savings import fleet_savings
from ledger_pipelines.operations.audit import savings_between
from validation import savings as simulated

AUTO = {"zone": "auto_approve", "review_probability": 0.1}
ESCAPED = ("errors_escaped_low", "errors_escaped", "errors_escaped_high")


def spot_check(ledger, checked=100, wrong=10, unchecked=900, **fields):
    """Returns the ids that nobody was asked to check."""
    drawn = {"right": checked - wrong, "verifier": "human", "review_drawn": True}
    ledger.decide(95, n=checked, **drawn, **AUTO, **fields)
    return ledger.decide(95, n=unchecked, review_drawn=False, **AUTO, **fields)


def figures(row, *names):
    return tuple(row[name] for name in names)


def test_only_what_went_ahead_is_saved_and_caught_errors_do_not_escape(ledger):
    unchecked = spot_check(ledger)
    ledger.grade(unchecked[:50], "void")
    ledger.decide(50, n=40, right=10, verifier="human", zone="human_review")
    ledger.decide(50, n=7, zone="human_review")
    ledger.decide(95, n=2, hold="forced")
    ledger.decide(10, n=5, zone="reject")
    ledger.decide(95, n=3, zone="elsewhere")
    ledger.decide(None, n=4, abstained=True)
    row = ledger.row("savings")
    assert figures(row, "reviews_saved", "reviewed_count", "errors_caught") == (850, 140, 40)
    assert figures(row, "waiting_count", "rejected_count", "unplaced_count") == (9, 5, 3)
    assert figures(row, "decisions", "errors_escaped") == (1007, pytest.approx(85))
    predicted = betabinom(850, 10.5, 90.5).interval(0.95)
    assert figures(row, *ESCAPED[::2]) == pytest.approx(predicted, rel=0.1)


def test_each_stratum_counts_for_its_unreviewed_decisions(ledger):
    spot_check(ledger)
    often = {"zone": "auto_approve", "review_probability": 0.8}
    ledger.decide(95, n=400, right=200, verifier="human", review_drawn=True, **often)
    ledger.decide(95, n=100, review_drawn=False, **often)
    assert ledger.row("savings")["errors_escaped"] == pytest.approx(90 + 50)


@pytest.mark.parametrize(("complaints", "escaped"), [(30, 90), (200, 200)])
def test_a_complaint_is_an_escaped_error_and_is_counted_once(ledger, complaints, escaped):
    ledger.grade(spot_check(ledger)[:complaints], False, verifier="human")
    row = ledger.row("savings")
    assert figures(row, "errors_caught", "errors_reported") == (10, complaints)
    assert figures(row, "went_ahead", "reviews_saved") == (900, 900 - complaints)
    assert row["errors_escaped"] == pytest.approx(escaped)
    assert complaints <= row["errors_escaped_low"] <= escaped < row["errors_escaped_high"]


def test_people_who_grade_everything_save_nothing_and_let_nothing_escape(ledger):
    spot_check(ledger, unchecked=0)
    ledger.decide(95, n=900, right=800, verifier="human", review_drawn=False, **AUTO)
    row = ledger.row("savings")
    assert figures(row, "reviews_saved", "errors_caught", *ESCAPED) == (0, 110, 0, 0, 0)


@pytest.mark.parametrize(("exact", "expected"), [(True, (30, 30, 30)), (False, (0, 30, 500))])
def test_only_an_exact_machine_makes_errors_known(ledger, exact, expected):
    ledger.configure(judges=[{"exact": exact}])
    ledger.decide(95, n=500, right=470)
    row = ledger.row("savings")
    assert figures(row, "reviews_saved", "derived_count", *ESCAPED) == (500, 500, *expected)


def test_exact_verdicts_that_are_not_yet_due_still_give_a_figure(ledger):
    ledger.configure(judges=[{"exact": True}])
    ledger.decide(95, n=100, right=90, due_at=ledger.at(-5))
    ledger.decide(95, n=20, due_at=ledger.at(-5))
    assert figures(ledger.row("savings"), *ESCAPED) == (10, pytest.approx(12), 30)


def test_people_correct_a_judge_that_passes_everything(ledger):
    spot_check(ledger)
    ledger.grade([row["id"] for row in ledger.new_decisions], True, at=ledger.at(10, 12.5))
    assert ledger.row("savings")["errors_escaped"] == pytest.approx(90)


def test_a_careless_reviewer_does_not_lower_the_estimate(ledger):
    ledger.configure(verifiers={"distrusted_reviewers": ["r1"]})
    spot_check(ledger)
    stamped = ledger.decide(95, n=100, review_drawn=True, **AUTO)
    ledger.grade(stamped, True, verifier="human", reviewer_id="r1")
    assert ledger.row("savings")["errors_escaped"] == pytest.approx(90)


def test_unwatched_days_and_unsampled_groups_are_unknown(ledger):
    for days_ago in range(10, 20):
        spot_check(ledger, 20, 1, 180, days_ago=days_ago)
    for days_ago in range(2, 10):
        ledger.decide(95, n=20, review_drawn=True, days_ago=days_ago, **AUTO)
        ledger.decide(95, n=180, review_drawn=False, days_ago=days_ago, **AUTO)
    ledger.decide(95, n=300, agent_id="unseen", zone="auto_approve")
    watched, unseen = ledger.rows("savings")
    assert figures(watched, "unknown_count", "errors_escaped") == (1600, pytest.approx(170))
    assert watched["errors_escaped_high"] > 1600 + 90
    assert figures(unseen, *ESCAPED) == (0, None, 300)
    fleet = fleet_savings(ledger.table("savings"))
    assert fleet["errors_escaped_high"] == watched["errors_escaped_high"] + 300
    assert fleet["unestimated_count"] == 300


def test_a_later_sheet_gives_the_rate_and_releases_nothing_from_the_queue(ledger):
    ahead = ledger.decide(95, n=1000, zone="auto_approve")
    ledger.decide(50, n=1000, zone="human_review")
    sheet = ledger.export_sheet(ledger.DAY, 400)
    checked = [each for each in sheet if each in ahead]
    ledger.import_sheet(ledger.DAY, sheet, [each not in checked[:20] for each in sheet])
    row, rest = ledger.row("savings"), 1000 - len(checked)
    assert figures(row, "reviews_saved", "reviewed_count", "errors_caught") == (rest, 400, 20)
    assert row["errors_escaped"] == pytest.approx(rest * 20 / len(checked))


def test_money_is_summed_over_the_groups_that_have_costs(ledger):
    costs = {"a": {"review": 2, "missed_error": 10}, "b": {"review": 1, "missed_error": 40}}
    ledger.configure(groups=[{"agent_id": name, "costs": each} for name, each in costs.items()])
    for name in "abc":
        spot_check(ledger, agent_id=name)
    table = ledger.table("savings")
    assert table["net_saving"].to_list() == [pytest.approx(900), pytest.approx(-2700), None]
    fleet = fleet_savings(table)
    assert figures(fleet, "review_cost_saved", "escaped_cost", "net_saving") == pytest.approx(
        (2700, 4500, -1800)
    )
    assert table["net_saving_low"].sum() < fleet["net_saving_low"] < -1800
    assert fleet["groups_without_costs"] == [{"agent_id": "c", "task_type": "t"}]
    alone = fleet_savings(table.head(1))
    assert all(alone[name] == table[name][0] for name in alone.keys() & set(table.columns))


@pytest.mark.slow
def test_any_dates_are_counted_with_the_verdicts_known_now(ledger):
    late = spot_check(ledger, wrong=20, days_ago=200)
    ledger.grade(late[:5], False, verifier="human", at=ledger.at(1))
    spot_check(ledger, wrong=40, days_ago=199)
    spot_check(ledger)
    ledger.flush()

    def between(*days_ago):
        days = (None if each is None else ledger.DAY - timedelta(each) for each in days_ago)
        found = savings_between(ledger.frames(), ledger.config, ledger.DAY, *days)
        return figures(found, "errors_escaped", "errors_reported")

    assert between(200, 200) == pytest.approx((180, 5))
    assert between(300, 0) == pytest.approx((630, 5))
    assert between(None, 150) == pytest.approx((540, 5))
    assert between(None, None) == between(10, 10) == pytest.approx((90, 0))
    assert between(500, 400) == between(-5, -9) == (0, 0)


def test_the_interval_covers_the_simulated_count():
    groups = simulated.simulate("spot checks", 100, seed=0)
    covers = pl.col("truth").is_between("errors_escaped_low", "errors_escaped_high")
    assert groups.select(covers.mean()).item() >= 0.93
    fleet, truth = fleet_savings(groups), groups["truth"].sum()
    assert 0.8 * truth < fleet["errors_escaped_low"] <= truth
    assert truth <= fleet["errors_escaped_high"] < 1.2 * truth
