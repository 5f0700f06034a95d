"""Whatever befalls the ledger, a night with the summary equals one that joins all history."""

from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ledger_pipelines.build import builder, shards
from ledger_pipelines.models import catalog
from ledger_pipelines.night import build_days
from ledger_pipelines.store.ledger import snapshot, withdraw
from tests.conftest import without_lake_flags

OLD = 200
ALL = {"a", "checked", "complained of", "retired"}


@pytest.fixture
def ledger(lake_ledger):
    return lake_ledger


@pytest.fixture
def check(ledger, monkeypatch):
    """Compares a night's tables with the plain build's. Returns whose oldest rows it joined."""
    join, joined = builder.history.split, []

    def spy(summary, whole):
        summaries, rest = join(summary, whole)
        oldest = rest.decisions.filter(pl.col("decided_at") <= ledger.at(OLD, hour=23))
        joined[:] = [set(oldest.collect()["agent_id"])]
        return summaries, rest

    monkeypatch.setattr(builder.history, "split", spy)

    def compare(*days_ago):
        days = [ledger.DAY - timedelta(days=each) for each in days_ago or [0]]
        found = {}
        joined[:] = [ALL]

        def receive(table, parts, seconds):
            if table.published:
                found[table.name] = pl.concat(parts).collect().drop("as_of").sort(table.key)

        ledger.flush()
        build_days(ledger.lake, ledger.config, days, receiver=receive)
        expected = ledger.build(days[-1], *found)
        for name, rows in found.items():
            whole = expected.frame(name).cast(rows.schema).sort(catalog.tables()[name].key)
            assert_frame_equal(without_lake_flags(rows), whole, check_exact=True)
        assert {"drift_status", "alerts", "judge_versions", "evidence_confidence"} <= found.keys()
        return joined[0] - {"undated"}

    return compare


@pytest.fixture
def old(ledger):
    """Fills the ledger, and returns the ids of some old decisions that are still pending."""
    for days_ago in (OLD, 95, 30):
        when = {"days_ago": days_ago}
        for agent, right in (("checked", 30), ("complained of", 0)):
            ids = ledger.decide(80, n=40, right=right, agent_id=agent, **when)
            ledger.grade(ids[:5], True, at=ledger.at(days_ago - 1), verifier="human")
            ledger.decide(95, n=60, agent_id=agent, **when)
            ledger.decide(85, n=4, right=3, verifier="human", agent_id=agent, **when)
            ledger.decide(60, n=4, right=right // 15, verifier="monitor", agent_id=agent, **when)
        for version in ("v1", "v2"):
            ids = ledger.decide(70, n=3, experience_id="lesson", **when)
            ledger.grade(ids, True, at=ledger.at(days_ago - 1), judge_version=version)
    for days_ago in range(20, 180, 2):
        daily = {"n": 30, "days_ago": days_ago, "lag_hours": 24 * (days_ago % 14)}
        ledger.decide(90, right=27 if days_ago > 130 else 20, **daily)
    ledger.decide(80, n=3, right=1, days_ago=OLD, agent_id="retired")
    ledger.decide(80, n=2, right=1, days_ago=OLD, lag_hours=-5)
    ledger.grade(ledger.decide(80, days_ago=OLD), False, at=ledger.at(25))
    ledger.grade(ledger.decide(80, days_ago=30), False, at=ledger.at(OLD))
    ledger.grade(["awaited", "never"], True, at=ledger.at(OLD))
    undated = {"agent_id": "undated", "task_type": "t", "claimed_confidence": 70}
    rows = pl.DataFrame(undated | {"id": ["q1", "q2"], "correct": [True, False]})
    ledger.add(rows, day=ledger.at(OLD).date())
    return ledger.decide(75, n=4, days_ago=OLD, agent_id="checked")


def decision(ledger, name, days_ago, **fields):
    row = {"id": name, "agent_id": "a", "task_type": "t", "claimed_confidence": 90, **fields}
    return pl.DataFrame([row | {"decided_at": ledger.at(days_ago)}])


def test_new_nights_reuse_it_and_move_it_on(ledger, old, check):
    assert check(15) == ALL
    ledger.decide(80, n=10, right=7, days_ago=14)
    ledger.add(decision(ledger, "awaited", 14))
    ledger.grade(["still to come"], True)
    ledger.grade(["q1"], False, at=ledger.at(14), verifier="human")
    assert check(13) == set()
    ledger.decide(80, n=10, right=7, days_ago=2)
    assert check(1) == set()
    assert check(0) == set()
    assert ledger.row("drift_status", agent_id="a")["opened_on"] < ledger.at(110).date()


def test_a_group_that_is_sampled_differently_is_joined_whole(ledger, old, check):
    ledger.configure(baselines=[{"agent_id": "checked", "date": ledger.at(17).date()}])
    check(18)
    # Its downstream check now gives a sample, in the old days too.
    ledger.decide(80, n=9, right=9, days_ago=17, agent_id="complained of")
    ledger.decide(80, days_ago=17, agent_id="retired")
    assert check(16) == {"checked", "complained of", "retired"}
    assert check(15) == set()
    ledger.grade(ledger.decide(70, n=60, days_ago=15), True, at=ledger.at(15), judge_version="v3")
    assert check(10) == ALL


def test_late_and_withdrawn_records(ledger, old, check):
    check()
    ledger.grade(old[:2], False, at=ledger.at(5))
    assert check() == {"checked"}
    withdraw(ledger.lake, ledger.config, snapshot(ledger.lake).batches[-1])
    assert check() == ALL
    ledger.add(decision(ledger, "awaited", OLD + 3))
    assert check() == {"a"}
    ledger.grade(ledger.decide(80, days_ago=20), True, at=ledger.at(OLD))
    assert check() == set()


def test_a_decision_takes_the_outcomes_of_a_graded_row(ledger, old, check):
    ledger.add(decision(ledger, "shared", OLD, correct=True))
    ledger.grade(["shared"], False, at=ledger.at(OLD - 1), verifier="human")
    check()
    ledger.add(decision(ledger, "shared", 20))
    assert check() == {"a"}


def test_a_backfill_from_before_it_joins_everything_once(ledger, old, check):
    check()
    # The stored summary counts verdicts that the first of these days had not seen.
    assert check(40, 39, 0) == ALL
    assert check() == set()


def test_a_changed_config_or_a_damaged_file_discards_it(ledger, old, check):
    check()
    ledger.configure(verifiers={"errors_only": ["monitor"]})
    assert check() == ALL
    largest = max(ledger.lake.staging.glob("summaries/*"), key=lambda file: file.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:50])
    assert check() == ALL
    (ledger.lake.staging / "summaries/index").write_bytes(b"\xff")
    assert check() == ALL
    assert len(list(ledger.lake.staging.glob("summaries/*"))) == 1


def test_shards_make_it_and_use_it(ledger, old, check, monkeypatch):
    monkeypatch.setattr(shards, "BYTES_PER_DECISION", 10**7)
    check(15)
    ledger.decide(80, n=9, right=9, days_ago=5, agent_id="complained of")
    assert check(4) == {"complained of"}
    assert check() == set()
