"""A bad slice is found, held back by the scorer, and left out of the certificate."""

import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom

from confidence_ledger import Recorder
from confidence_ledger.decoding import parse_profile
from confidence_ledger.scorer import scorer_of
from ledger_pipelines.outputs import profile
from ledger_pipelines.outputs.approved import limited
from tests.conftest import MIDDLE_BAND

AT = datetime(2026, 4, 1, tzinfo=UTC)
OPEN, HELD = ("auto_approve", None), ("human_review", "slice")


def work(ledger, language, n, wrong, claim=95, spare=False):
    extra = {"language": language} if spare else {"slices": {"language": language}}
    for days_ago in (10, 20):
        ledger.decide(
            claim, n // 2, right=(n - wrong) // 2, days_ago=days_ago, verifier="human", extra=extra
        )


def document(ledger):
    return profile.compose(ledger.build(ledger.DAY, *profile.INPUTS))


def routed(document, **slices):
    scorer = scorer_of(parse_profile(profile.sealed(document, ())))
    score = scorer.score("a", "t", raw=0.95, slices=slices or None, at=AT)
    return score.zone, score.hold


@pytest.mark.slow
def test_a_bad_slice_is_held_and_the_rest_is_certified(ledger):
    ledger.configure(groups=MIDDLE_BAND)
    work(ledger, "en", 1800, 36)
    work(ledger, "th", 200, 80)
    english, thai = ledger.rows("slice_audit")
    assert (english["flagged"], thai["flagged"], thai["graded_count"]) == (False, True, 200)
    assert (thai["accuracy"], thai["expected_accuracy"]) == pytest.approx((0.6, 0.98))
    assert thai["p_value"] == pytest.approx(binom.sf(79, 200, 116 / 2000))
    zone = ledger.row("zone_thresholds", zone="auto_approve")
    assert (zone["automation_share"], zone["error_rate"]) == pytest.approx((0.9, 0.02), abs=1e-4)
    assert ledger.row("alerts", kind="bad_slice")["subject"] == "language=(hidden 1)"
    shipped = document(ledger)
    assert '"th"' not in json.dumps(shipped)
    assert [routed(shipped, language=each) for each in ("en", " TH", "new")] == [OPEN, HELD, OPEN]
    for unsaid in ({}, {"language": None}, {"region": "north"}):
        assert routed(shipped, **unsaid) == HELD


def test_a_slice_that_is_hard_and_says_so_or_is_harmless_is_not_held(ledger):
    work(ledger, "en", 4000, 20)
    work(ledger, "de", 2000, 60)
    work(ledger, "en", 200, 80, claim=60)
    work(ledger, "th", 600, 240, claim=60)
    assert ledger.table("slice_audit").select("value", "flagged", "held").rows() == [
        ("de", True, False),
        ("en", False, False),
        ("th", False, False),
    ]


@pytest.mark.slow
def test_a_spare_column_is_named_with_the_line_that_makes_it_a_slice(ledger):
    for number in range(3):
        work(ledger, f"good-{number}", 600, 12, spare=True)
    work(ledger, "th", 200, 80, spare=True)
    assert not ledger.rows("slice_audit")
    assert ledger.row("recommendations", kind="slice")["proposed"] == 'slices = ["language"]'
    ledger.configure(groups=[{"task_type": "other", "slices": ["language"]}])
    assert not ledger.rows("slice_audit")
    ledger.configure(groups=[{"slices": ["language"]}])
    work(ledger, "th", 20, 8)
    assert ledger.row("slice_audit", held=True)["decisions"] == 220
    assert not ledger.rows("recommendations", kind="slice")


def test_a_column_that_gives_the_verdict_away_is_not_named(ledger):
    work(ledger, "no fault", 1800, 0, spare=True)
    work(ledger, "wrong total", 200, 200, spare=True)
    assert not ledger.rows("recommendations", kind="slice")


def test_holding_a_slice_needs_no_approval_and_releasing_it_does(ledger):
    work(ledger, "en", 4000, 40)
    before = document(ledger)
    work(ledger, "th", 100, 40)
    holding = document(ledger)
    assert routed(before, language="th") == OPEN
    for allowed, tonight in ((before, holding), (holding, before), (holding, holding)):
        approved = limited(allowed, tonight)
        assert [routed(approved, language=each) for each in ("en", "th")] == [OPEN, HELD]
    assert limited(holding, holding)["groups"] == holding["groups"]


def test_the_recorder_logs_slices_as_the_scorer_read_them(ledger, tmp_path):
    scorer = scorer_of(parse_profile(document(ledger)))
    with Recorder(tmp_path) as log:
        log.decision(scorer.score("a", raw=0.5, slices={"tier": np.int64(7), "vip": True, "x": ""}))
    logged = pl.read_ndjson(tmp_path / "decisions/*.jsonl")["slices"].item()
    assert logged == {"tier": "7", "vip": "true"}


@pytest.mark.parametrize(
    ("earlier", "held"), [(lambda day: "en", True), (lambda day: f"batch-{day}", False)]
)
@pytest.mark.slow
def test_a_large_new_value_is_held_unless_the_fields_values_are_always_new(ledger, earlier, held):
    for day in range(30, 0, -1):
        extra = {"slices": {"language": earlier(day)}}
        ledger.decide(95, 100, right=99, days_ago=day, verifier="human", extra=extra)
    ledger.decide(95, 90, days_ago=0, extra={"slices": {"language": "new"}})
    assert routed(document(ledger), language="new") == (HELD if held else OPEN)
    # Verdicts on it lift the hold.
    ledger.decide(
        95, 40, right=40, days_ago=1, verifier="human", extra={"slices": {"language": "new"}}
    )
    assert routed(document(ledger), language="new") == OPEN


def test_work_that_names_no_slice_does_not_vouch_for_the_slices_that_are_not_held(ledger):
    work(ledger, "en", 600, 36)
    work(ledger, "th", 200, 80)
    ledger.decide(95, 1400, right=1400, verifier="human")
    zone = ledger.row("zone_thresholds", zone="auto_approve")
    assert (zone["certified_floor"], zone["current_graded_count"]) == (None, 600)
