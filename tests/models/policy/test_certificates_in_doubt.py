"""Each agent here would have a floor at face value, and one thing is wrong with its evidence."""

import json
from dataclasses import replace
from datetime import timedelta

import polars as pl
import pytest

from confidence_ledger import Scorer
from ledger_pipelines.build.builder import Builder
from ledger_pipelines.build.schedule import compute_table
from ledger_pipelines.frames import REJECTED_SCHEMA
from ledger_pipelines.models import catalog
from ledger_pipelines.models.policy.remedies import CHANGES
from ledger_pipelines.models.policy.rulings import BLOCKED
from ledger_pipelines.outputs import profile
from ledger_pipelines.outputs.answer import fleet_answer
from tests.conftest import MIDDLE_BAND, Ledger
from tests.models.policy.fleets import EXACT, Fleet, store


def daily(ledger, agent, days=range(30, 0, -1), n=40, wrong=0, verifier="human", **fields):
    """Logs decisions with high and varied claims, of which `wrong` a day are wrong."""
    ids = []
    for day in days:
        for claim in (93, 97):
            right = None if wrong is None else n // 2 - wrong * (claim == 93)
            ids += ledger.decide(
                claim,
                n // 2,
                right=right,
                agent_id=agent,
                days_ago=day,
                verifier=verifier,
                **fields,
            )
    return ids


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    ledger = Ledger(
        judges=[{"task_type": "key", "exact": True}],
        groups=[
            {"agent_id": name, "random_sample": True}
            for name in ("declared", "checked", "lenient", "overturned", "queue")
        ]
        # All of a day's decisions share a time here, which would make its one bad day an item.
        + [{"agent_id": "mended", "item": ""}],
        baselines=[{"agent_id": "tomorrow", "date": Ledger.DAY + timedelta(days=1)}],
    )
    soon = {"at": ledger.at(1, hour=13), "verifier": "human"}

    def people_check(ids, wrong_every):
        for number, each in enumerate(ids[::4]):
            at = ledger.at(30 - number // 10, hour=14)
            ledger.grade(
                [each], not wrong_every or number % wrong_every > 0, at=at, verifier="human"
            )

    daily(ledger, "healthy", wrong=1, n=60)
    daily(ledger, "judged", verifier="downstream")
    daily(ledger, "exact", verifier="downstream", task_type="key")
    people_check(daily(ledger, "checked", verifier="downstream"), 0)
    people_check(daily(ledger, "lenient", verifier="downstream"), 7)
    people_check(daily(ledger, "overturned", verifier="downstream", task_type="key"), 7)
    ledger.grade(daily(ledger, "few checks", verifier="downstream")[-20:], True, **soon)

    for agent, logged in (
        ("partial", {}),
        ("declared", {}),
        ("drawn", {"review_probability": 0.5}),
    ):
        daily(ledger, agent, **logged, **{"review_drawn": True} if logged else {})
        daily(ledger, agent, wrong=None, **logged, **{"review_drawn": False} if logged else {})
    daily(ledger, "skipping", review_probability=1.0, review_drawn=True)
    daily(ledger, "skipping", wrong=None, n=8, review_probability=1.0, review_drawn=True)
    daily(ledger, "nearly all", n=100)
    daily(ledger, "nearly all", wrong=None, n=2)
    ledger.decide(92, 400, right=400, agent_id="queue", verifier="human")
    ledger.decide(98, 400, agent_id="queue")

    drawn = {"review_probability": 1.0, "review_drawn": True}
    for agent, gap in (("stopped", 9), ("paused", 4)):
        daily(ledger, agent, range(40, gap, -1), **drawn)
        daily(ledger, agent, range(gap, 0, -1), wrong=None, **drawn)
    opened = store(
        ledger, [{"agent_id": a, "floors": {"auto_approve": 0.93}} for a in ("unlogged", "refuted")]
    )
    daily(ledger, "unlogged", range(45, 14, -1), profile_version=opened)
    daily(ledger, "worse", range(60, 2, -1))
    daily(ledger, "worse", (2, 1), wrong=10)
    daily(ledger, "mended", range(60, 0, -1), n=60)
    daily(ledger, "mended", [50], n=60, wrong=25)
    routed = {"profile_version": opened, "zone": "auto_approve"}
    daily(ledger, "refuted", range(60, 3, -1), **routed)
    daily(ledger, "refuted", [3], wrong=15, **routed)
    daily(ledger, "stuck", range(30, 2, -1))
    for day in range(30, 2, -1):
        ledger.decide(50, 40, right=20, agent_id="stuck", days_ago=day, verifier="human")
    for day in (2, 1):
        ledger.decide(99, 100, right=100, agent_id="stuck", days_ago=day, verifier="human")
    daily(ledger, "tomorrow")
    return Fleet(ledger, tmp_path_factory.mktemp("gate"))


def top(fleet, agent):
    (row,) = fleet.rows("zone_thresholds", agent, zone="auto_approve")
    return row


def routed(fleet, agent, task="t", days_ago=0):
    return Scorer.load(fleet.path).score(agent, task, raw=0.97, at=fleet.ledger.at(days_ago))


@pytest.mark.parametrize(
    "agent", ["healthy", "exact", "checked", "declared", "drawn", "nearly all", "paused", "mended"]
)
def test_a_zone_opens_on_evidence(fleet, agent):
    row = top(fleet, agent)
    assert (row["blocked_by"], row["remedy"]) == ([], None)
    assert row["certified_floor"] == row["candidate_floor"] <= 0.93
    assert routed(fleet, agent, row["task_type"]).zone == "auto_approve"


@pytest.mark.parametrize(
    ("agent", "reason", "remedy"),
    [
        ("judged", "unchecked_judge", "check the judge on about"),
        ("few checks", "unchecked_judge", "`--exact`"),
        ("partial", "sample_unknown", "`random_sample = true`"),
        ("skipping", "sample_unknown", "review export --agent=skipping"),
        ("stopped", "reviews_stopped", "since 2026-03-22 has gone ungraded"),
        ("unlogged", "reviews_stopped", "logged since 2026-03-16"),
        ("stuck", "inflated_scores", "only its usual share"),
        ("refuted", "recent_errors", "By 2026-03-28"),
    ],
)
def test_each_block_has_a_name_a_worth_and_a_remedy(fleet, agent, reason, remedy):
    row = top(fleet, agent)
    assert (row["certified_floor"], row["blocked_by"]) == (None, [reason])
    assert row["candidate_share"] == (None if reason in CHANGES else pytest.approx(1))
    (advice,) = fleet.rows("recommendations", agent, kind="unblock", subject="auto_approve")
    assert remedy in advice["reason"]
    assert routed(fleet, agent).zone != "auto_approve"


def test_recent_errors_close_a_zone_that_the_whole_record_would_pass(fleet):
    assert 20 / 2400 < 0.05
    assert top(fleet, "worse")["blocked_by"] == ["recent_errors"]
    alerted = fleet.tables.frame("alerts").filter(kind="floor_closed", subject="auto_approve")
    assert set(alerted["agent_id"]) == {"worse", "refuted", "stopped", "unlogged", "stuck"}


@pytest.mark.parametrize("agent", ["lenient", "overturned"])
def test_people_correct_a_lenient_judge_even_if_it_is_declared_exact(fleet, agent):
    (summary,) = fleet.rows("calibration_summary", agent)
    assert summary["accuracy"] == pytest.approx(1 - 43 / 300)
    assert (summary["rests_on"], summary["graded_count"]) == ("people", 300)
    assert top(fleet, agent)["certified_floor"] is None
    (alert,) = fleet.rows("alerts", agent, kind="judge_disagrees")
    assert "passed 43 of the 43 errors" in alert["message"]


def test_an_unchecked_judge_still_gives_an_audit_and_trust(fleet):
    (record,) = fleet.rows("historical_accuracy", "judged")
    assert (record["rests_on"], record["trust_basis"], record["accuracy"]) == ("judge", "EARNED", 1)


def test_scores_that_nobody_reached_are_unknown(fleet):
    (record,) = fleet.rows("historical_accuracy", "queue")
    assert record["unknown_share"] == 0.5 > record["accuracy_low"]
    assert top(fleet, "queue")["certified_floor"] is None
    behind = fleet.tables.frame("alerts").filter(kind="review_backlog")["agent_id"]
    assert set(behind) == {"queue", "skipping", "stopped", "paused"}


def test_unwatched_days_widen_the_interval_and_do_not_renew_the_record(fleet):
    (record,) = fleet.rows("historical_accuracy", "stopped")
    assert (record["unwatched_days"], record["unknown_share"]) == (9, pytest.approx(9 / 40))
    assert record["accuracy_low"] < 31 / 40
    assert record["last_graded_decision_at"] == fleet.ledger.at(10)


def test_floors_lapse_when_the_job_has_died(fleet):
    assert routed(fleet, "healthy", days_ago=-14).zone == "auto_approve"
    assert routed(fleet, "healthy", days_ago=-15).hold == "lapsed"


def test_a_baseline_that_comes_after_the_day_built_holds_from_its_date(fleet):
    assert routed(fleet, "tomorrow").zone == "auto_approve"
    assert routed(fleet, "tomorrow", days_ago=-1).hold == "new_version"


def test_a_late_verdict_does_not_renew_an_old_record(ledger):
    ids = ledger.decide(95, 200, right=200, days_ago=300, verifier="human")
    ledger.grade(ids[:1], True, at=ledger.at(2), verifier="human")
    assert ledger.row("historical_accuracy")["last_graded_decision_at"] == ledger.at(300)


@pytest.mark.slow
def test_lost_verdicts_count_as_errors_of_the_groups_that_they_may_belong_to(ledger):
    for agent in ("named", "other"):
        daily(ledger, agent)
    ledger.flush()

    def blocks(lines):
        rejected = pl.DataFrame(
            [("outcomes", line, None) for line in lines], REJECTED_SCHEMA, orient="row"
        )
        frames = replace(ledger.frames(), rejected=rejected.lazy())
        zones = (
            Builder(frames, ledger.config)
            .build(ledger.DAY, ["zone_thresholds"])
            .frame("zone_thresholds")
        )
        return zones.filter(zone="auto_approve")["blocked_by"].to_list()

    assert blocks(["d1,broken"] * 10) == [[], []]
    assert blocks(["d1,named,rejected"] * 80) == [["lost_verdicts"], []]
    ledger.grade([f"unknown-{number}" for number in range(160)], False, verifier="human")
    ledger.flush()
    assert blocks([]) == [["lost_verdicts"]] * 2


@pytest.mark.parametrize(
    ("line", "blocked"),
    [
        ('{"decision_id": "qa-1", "correct": "nah", "notes": "ask qa"}', ["qa", "reader"]),
        ('{"agent_id": "qa", "correct": "nah"}', ["qa"]),
        ("d1; reader ;nah", ["reader"]),
    ],
)
@pytest.mark.slow
def test_a_name_inside_a_lost_verdicts_text_clears_no_other_group(ledger, line, blocked):
    for agent in ("qa", "reader"):
        daily(ledger, agent)
    ledger.flush()
    rejected = pl.DataFrame([("outcomes", line, None)] * 160, REJECTED_SCHEMA, orient="row")
    frames = replace(ledger.frames(), rejected=rejected.lazy())
    zones = (
        Builder(frames, ledger.config)
        .build(ledger.DAY, ["zone_thresholds"])
        .frame("zone_thresholds")
    )
    assert (
        zones.filter(pl.col("certified_floor").is_null(), zone="auto_approve")["agent_id"].to_list()
        == blocked
    )


def test_work_that_the_scorer_holds_is_not_called_safe(ledger):
    for agent, n in (("earned", 80), ("retired", 80), ("unearned", 40)):
        daily(ledger, agent, n=n)
    ledger.configure(
        trust={"min_outcomes": 2000}, groups=[{"agent_id": "retired", "retired": True}]
    )
    tables = ledger.build(ledger.DAY, "automation", "automation_by_tolerance", "zone_thresholds")
    assert tables.frame("automation")["safe_share"].to_list() == pytest.approx([0.9, 0, 0])
    answer = fleet_answer(tables.frame)
    assert answer.headline.startswith("60% of the work can")
    assert [share for *_, share in answer.zones] == pytest.approx([2 / 3])


@pytest.mark.slow
def test_versions_that_run_side_by_side_each_keep_their_own_record(ledger, tmp_path):
    daily(ledger, "a", range(60, 40, -1), extra={"agent_version": "retired"})
    daily(ledger, "a", range(40, 0, -1), extra={"agent_version": "good"})
    daily(ledger, "a", range(20, 0, -1), wrong=8, extra={"agent_version": "bad"})
    ledger.flush()
    builder = Builder(ledger.frames(), ledger.config)
    tables = builder.build(ledger.DAY, profile.INPUTS)
    record = tables.frame("historical_accuracy").row(0, named=True)
    assert (record["agent_version"], record["accuracy"]) == ("bad", pytest.approx(0.8))
    document = profile.compose(tables, builder.other_versions(tables, profile.INPUTS))
    (tmp_path / "profile.json").write_text(json.dumps(document))
    scorer = Scorer.load(tmp_path / "profile.json")
    scores = [
        scorer.score("a", "t", raw=0.93, agent_version=v, at=ledger.at(0))
        for v in ("good", "bad", "retired", "new", None)
    ]
    assert [score.zone == "auto_approve" for score in scores] == [True, False, False, False, False]
    assert [score.hold for score in scores[2:]] == ["new_version"] * 3


def test_a_claim_that_is_due_tonight_is_not_overdue_this_morning(ledger):
    ledger.decide(80, days_ago=3, due_at=ledger.at(0, hour=22))
    ledger.flush()
    overdue = [
        Builder(ledger.frames(), ledger.config, now=now)
        .build(ledger.DAY, ["groups"])
        .frame("groups")["overdue_count"]
        .item()
        for now in (ledger.at(0, hour=9), ledger.at(-1))
    ]
    assert overdue == [0, 1]


@pytest.mark.slow
def test_a_zone_that_was_never_good_is_not_said_to_have_closed(ledger):
    ledger.decide(95, n=3, right=3, days_ago=30, verifier="human")
    for days_ago in range(1, 29):
        ledger.decide(95, n=10, right=4, days_ago=days_ago, verifier="human")
    assert ledger.row("zone_thresholds", zone="auto_approve")["blocked_by"] == []
    assert not ledger.rows("alerts", kind="floor_closed")


@pytest.mark.slow
def test_rows_that_two_files_share_add_no_certainty(lake_ledger):
    lake_ledger.configure(judges=EXACT)
    rows = pl.DataFrame({"id": [f"q{n}" for n in range(200)]}).with_columns(
        agent_id=pl.lit("a"), claimed_confidence=95, correct=pl.int_range(200) % 28 > 0
    )
    for part in (rows[:199], rows[1:], rows[2:-2], rows[3:-1]):
        lake_ledger.add(part, day=lake_ledger.DAY)
    summary = lake_ledger.row("calibration_summary")
    assert summary["graded_count"] == 790 and summary["effective_count"] < 230


def test_a_wide_tolerance_excuses_no_more_skipped_work_than_a_narrow_one(ledger):
    ledger.configure(groups=MIDDLE_BAND)
    # The zone tolerates 25%. It errs on 15%, or on 28% if the skipped work is all wrong.
    ledger.decide(70, 850, right=722, verifier="human")
    ledger.decide(70, 150)
    row = ledger.row("zone_thresholds", zone="log_and_proceed")
    assert (row["certified_floor"], row["blocked_by"]) == (None, ["sample_unknown"])


@pytest.mark.parametrize(
    ("later", "config", "opens"),
    [
        ([], {}, False),
        ([(True, None)], {}, False),
        ([(True, "ann")], {}, True),
        ([(True, "bob")], {}, False),
        ([(True, "bob"), (True, "cy")], {}, True),
        ([(True, "boss")], {"verifiers": {"adjudicators": ["boss"]}}, True),
        ([("void", "ann")], {}, False),
        ([("void", "ann")], {"groups": [{"harmless_voids": True}]}, True),
        ([("void", "bob")], {"groups": [{"harmless_voids": True}]}, False),
        ([("void", "boss")], {"verifiers": {"adjudicators": ["boss"]}}, True),
    ],
)
@pytest.mark.slow
def test_an_error_stands_until_it_is_properly_taken_back(ledger, later, config, opens):
    trusted = {"trusted_reviewers": ["bob", "cy", "boss"]}
    ledger.configure(**config | {"verifiers": config.get("verifiers", {}) | trusted})
    ledger.decide(95, 880, right=880, verifier="human")
    errors = ledger.decide(95, 120)
    for hour, (verdict, reviewer) in enumerate([(False, "ann"), *later]):
        ledger.grade(errors, verdict, at=ledger.at(9, hour), verifier="human", reviewer_id=reviewer)
    row = ledger.row("zone_thresholds", zone="auto_approve")
    assert (row["certified_floor"] is not None) == opens
    if later in ([(True, None)], [("void", "ann")]) and not opens:
        assert row["blocked_by"] == ["hidden_errors"] and "120 decisions" in row["remedy"]


@pytest.mark.parametrize("logged", [{}, {"review_drawn": True}, {"review_probability": 1.0}])
@pytest.mark.slow
def test_blanks_count_as_errors_and_grading_them_mends_it(ledger, logged):
    daily(ledger, "a", wrong=1, n=100, **logged)
    blanks = daily(ledger, "a", wrong=None, n=4, **logged)
    row = ledger.row("zone_thresholds", zone="auto_approve")
    assert (row["certified_floor"], row["blocked_by"]) == (None, ["sample_unknown"])
    ledger.grade(blanks, True, at=ledger.at(0), verifier="human")
    assert ledger.row("zone_thresholds", zone="auto_approve")["certified_floor"] == 0.93


def test_a_backlog_that_people_never_reached_does_not_spoil_the_record(ledger):
    drawn = {"review_probability": 1.0, "review_drawn": True}
    daily(ledger, "a", range(60, 20, -1), wrong=None, **drawn)
    daily(ledger, "a", range(20, 0, -1), **drawn)
    assert ledger.row("zone_thresholds", zone="auto_approve")["certified_floor"] == 0.93


@pytest.mark.slow
def test_errors_that_only_a_monitor_reports_close_the_zone_with_their_alert(ledger):
    routed = {"zone": "auto_approve", "review_probability": 0.2}
    daily(ledger, "a", review_drawn=True, **routed)
    for day in range(30, 0, -1):
        ids = daily(ledger, "a", [day], n=160, wrong=None, review_drawn=False, **routed)
        ledger.grade(ids[::5] * (day < 16), False, at=ledger.at(day, 13), verifier="monitor")
    row = ledger.row("zone_thresholds", zone="auto_approve")
    assert (row["certified_floor"], row["blocked_by"]) == (None, ["reported_errors"])
    assert ledger.rows("alerts", kind="zone_error_rate")
    # The remedy is true: a baseline date lifts the block once the agent is mended.
    daily(ledger, "a", [0], n=300, review_drawn=True, zone="human_review", review_probability=1.0)
    ledger.configure(baselines=[{"agent_id": "a", "date": ledger.DAY}], groups=[{"item": ""}])
    assert ledger.row("zone_thresholds", zone="auto_approve")["certified_floor"] == 0.93
    assert not ledger.rows("alerts", kind="zone_error_rate")


@pytest.mark.slow
def test_a_floor_set_by_hand_under_the_certified_one_has_an_alert_of_its_own(ledger):
    ledger.decide(99, 400, right=398, verifier="human", zone="auto_approve")
    ledger.decide(92, 600, right=450, verifier="human", zone="auto_approve")
    assert ledger.row("zone_thresholds", zone="auto_approve")["certified_floor"] == 0.99
    kinds = {row["kind"]: row["severity"] for row in ledger.rows("alerts")}
    assert kinds["floor_too_low"] == "critical" and "zone_error_rate" not in kinds


def test_verdicts_from_before_the_window_still_count(ledger):
    ledger.configure(window_days=10)
    daily(ledger, "a", range(200, 0, -1), n=2)
    assert ledger.row("zone_thresholds", zone="auto_approve")["graded_count"] == 400


@pytest.mark.parametrize("profile", ["p", None])
def test_a_zone_that_a_drift_closed_says_so_and_not_that_labels_are_few(ledger, profile):
    ledger.decide(95, n=20, right=20, verifier="human")
    table = catalog.tables()["certificates"]
    built = ledger.build(ledger.DAY, *table.inputs)
    changed = {
        "scoring_plans": built.frame("scoring_plans").with_columns(
            profile_version=pl.lit(profile, pl.String)
        ),
        "drift_status": built.frame("drift_status").with_columns(change_began_on=ledger.DAY),
    }
    zones = compute_table(table, replace(built, tables=built.tables | changed))
    zone = zones.row(by_predicate=pl.col("is_own") & pl.col("is_top"), named=True)
    if profile:
        assert (zone["blocked_by"], zone["reason"]) == (["recent_errors"], BLOCKED)
        assert f"By {ledger.DAY} its errors had risen" in zone["remedy"]
    else:
        assert zone["blocked_by"] == []  # No profile had opened it.
