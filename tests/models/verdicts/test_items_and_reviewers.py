import numpy as np
import polars as pl
import pytest

from validation import ledger_worlds as worlds
from validation.harness import InMemory
from validation.traffic import LAST_DAY, Traffic

TABLES = ("historical_accuracy", "weighted_decisions", "signal_sample", "drift_status")


def documents(columns, **config):
    """Three agents that each read 200 documents of 15 fields."""
    traffic = Traffic.standard(0, np.full(3, 75.0), 40)
    item = worlds.documents(traffic)
    traffic.grade("human")
    ledger = InMemory(**config)
    signals = pl.lit('{"a":0.5}')
    ledger.add(*traffic.logs(signals=signals, **worlds.as_extra(**columns(item, traffic))))
    return ledger.build(LAST_DAY, *TABLES), traffic, item


def among_decoys(item, traffic):
    count, random = len(item), traffic.random
    return {
        "scan": np.char.add("s", item.astype(str)),
        "language": random.integers(0, 12, count),
        "fault": np.where(
            traffic.correct, "", np.char.add("f", random.integers(0, 40, count).astype(str))
        ),
        "length": np.round(300 + 50 * random.normal(size=count) + 150 * ~traffic.correct),
    }


def test_the_item_is_found_among_decoys_and_costs_what_a_cluster_estimate_says():
    tables, traffic, item = documents(among_decoys)
    record = tables.frame("historical_accuracy")
    assert record["item_column"].to_list() == ["scan"] * 3
    rows = pl.DataFrame({"group": traffic.group, "item": item, "y": traffic.correct * 1.0})
    sums = (
        rows.with_columns(r=pl.col("y") - pl.mean("y").over("group"))
        .group_by("group", "item")
        .agg(pl.sum("r"), square=(pl.col("r") ** 2).sum(), n=pl.len())
    )
    sandwich = (
        sums.group_by("group")
        .agg(size=pl.sum("n") * pl.sum("square") / (pl.col("r") ** 2).sum())
        .sort("group")
    )
    assert record["effective_count"].to_numpy() == pytest.approx(
        sandwich["size"].to_numpy(), rel=0.3
    )
    assert (record["effective_count"] < record["graded_count"] / 3).all()

    sides = (
        tables.frame("weighted_decisions")
        .drop_nulls("item")
        .group_by("item")
        .agg(pl.n_unique("holdout"))
    )
    folds = tables.frame("signal_sample").group_by("item").agg(pl.n_unique("shuffle"))
    assert (sides["holdout"].max(), folds["shuffle"].max()) == (1, 1)


def test_the_config_overrules_a_name_and_a_name_needs_no_evidence():
    def columns(item, traffic):
        unrelated = traffic.random.permutation(item)
        return {"Question ID": unrelated, "meta": pl.DataFrame({"doc": item}).to_struct()}

    groups = [{"agent_id": "1", "item": "meta.doc"}, {"agent_id": "2", "item": ""}]
    record = documents(columns, groups=groups)[0].frame("historical_accuracy")
    assert record["item_column"].to_list() == ["Question ID", "meta.doc", None]
    assert (record["item_correlation"].fill_null(0) > 0.1).to_list() == [False, True, False]


def test_a_few_items_count_as_one_decision_each(ledger):
    for question in range(5):
        ledger.decide(95, 200, right=200, verifier="human", extra={"item_id": question})
    assert ledger.row("historical_accuracy")["effective_count"] < 5
    assert ledger.row("zone_thresholds", zone="auto_approve")["certified_floor"] is None


def test_a_graded_rows_id_is_an_item_only_where_it_repeats(ledger):
    ledger.decide(95, 200, right=190, agent_id="no ids")
    for question in range(50):
        ledger.decide(95, 3, right=3, agent_id="rerun", logged_id=f"q{question}")
    assert ledger.table("historical_accuracy")["item_column"].to_list() == [None, "id"]


def test_a_careless_reviewer_is_set_aside_unless_the_config_vouches_for_them(ledger):
    for desk, errors in (("desk-1", 40), ("desk-2", 44), ("desk-3", 0)):
        ids = ledger.decide(95, 400)
        for verdict, graded in ((False, ids[:errors]), (True, ids[errors:])):
            ledger.grade(graded, verdict, verifier="human", reviewer_id=desk)
    tables = ledger.build(ledger.DAY, "reviewer_audit", "historical_accuracy", "alerts")
    audit, record = tables.frame("reviewer_audit"), tables.frame("historical_accuracy")
    assert audit.select("flagged", "errors_found", "errors_expected").row(2) == (True, 0, 42)
    assert record.select("accuracy", "careless_count").row(0) == pytest.approx((1 - 84 / 800, 400))
    assert tables.frame("alerts").filter(kind="reviewer_outlier")["subject"].to_list() == ["desk-3"]

    ledger.configure(
        verifiers={"trusted_reviewers": ["desk-3"], "distrusted_reviewers": ["desk-1"]}
    )
    assert ledger.row("historical_accuracy")["accuracy"] == pytest.approx(1 - 44 / 800)


def test_reviewers_who_are_set_aside_cannot_outvote_a_careful_one(ledger):
    ledger.configure(verifiers={"distrusted_reviewers": ["desk-2", "desk-3"]})
    ids = ledger.decide(95, 100)
    ledger.grade(ids[:20], False, verifier="human", reviewer_id="desk-1")
    ledger.grade(ids[20:], True, verifier="human", reviewer_id="desk-1")
    for desk in ("desk-2", "desk-3"):
        ledger.grade(ids, True, verifier="human", reviewer_id=desk)
    record = ledger.row("historical_accuracy")
    assert (record["graded_count"], record["accuracy"]) == (100, pytest.approx(0.8))


def test_a_judges_scattered_errors_do_not_hide_that_people_find_whole_items_wrong(ledger):
    for item in range(40):
        right = 5 * (item % 5 > 0)
        ledger.decide(95, 5, right=right, verifier="human", extra={"item_id": item})
    for item in range(40, 200):
        ledger.decide(95, 5, right=4, extra={"item_id": item})
    assert ledger.row("historical_accuracy")["item_correlation"] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("item", "others"),
    [("id", {"id": "x"}), ("item_id", {f"field{n}": n for n in range(64)})],
    ids=["a column of the same name", "more columns than are read"],
)
def test_another_agents_columns_do_not_hide_the_items(ledger, item, others):
    for number in range(20):
        named = {"logged_id": f"q{number}"} if item == "id" else {"extra": {item: number}}
        ledger.decide(90, n=5, right=5 * (number % 4 > 0), **named)
    for number in range(120):
        ledger.decide(90, right=1, agent_id="b", extra={**others, "trace": number})
    assert ledger.row("historical_accuracy", agent_id="a")["item_column"] == item
