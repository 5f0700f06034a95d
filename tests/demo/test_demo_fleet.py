"""The job finds each fault of the simulated fleet, and nothing else."""

import shutil
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

from ledger_pipelines.cli import cli
from ledger_pipelines.config import load_config
from ledger_pipelines.demo.fleet import prepare_demo, write_fleet
from ledger_pipelines.errors import UsageError
from ledger_pipelines.ingest import ingest
from ledger_pipelines.store import Lake
from ledger_pipelines.store.builds import require_latest
from validation.harness import Pipeline

DAY = date(2026, 5, 13)


def tables_of(lake):
    build = require_latest(Lake(lake))

    def table(name, **where):
        rows = build.table(name)
        return rows.filter(**where) if where else rows

    return table


def run(config_path, day):
    """Runs the job on the config's sources, and returns a reader of that day's tables."""
    result = CliRunner().invoke(cli, ["run", "--config", str(config_path), "--as-of", str(day)])
    assert result.exit_code == 0, result.output
    return tables_of(config_path.parent / "lake")


@pytest.fixture
def table(demo_folder):
    return tables_of(demo_folder / "lake")


def test_each_fault_raises_its_alert_and_healthy_agents_raise_none(table):
    raised = set(
        table("alerts").select(pl.coalesce("agent_id", "task_type", "subject"), "kind").rows()
    )
    needed = {
        ("contract-analyst", "miscalibration"),
        ("contract-analyst", "zone_error_rate"),
        ("address-matcher", "miscalibration"),
        ("product-tagger", "drift"),
        ("receipt-scanner", "miscalibration"),
        ("sql-writer", "miscalibration"),
        ("claims-assessor", "overdue"),
        ("summaries", "judge_changed"),
        ("research-assistant", "miscalibration"),
        ("mail-sorter", "confidence_collapse"),
        ("mail-sorter", "low_confidence"),
        ("product-tagger", "floor_closed"),
        ("support-drafter", "judge_disagrees"),
        ("desk-3", "reviewer_outlier"),
        ("form-reader", "bad_slice"),
    }
    consequences = {
        ("form-reader", "miscalibration"),
        ("form-reader", "zone_error_rate"),
        ("product-tagger", "miscalibration"),
        ("product-tagger", "zone_error_rate"),
        ("research-assistant", "zone_error_rate"),
        # Its judge passes a fifth of the errors, and nobody has checked that.
        ("translator", "miscalibration"),
    }
    assert raised - consequences == needed
    assert set(table("drift_series", drift_open=True)["agent_id"]) == {"product-tagger"}


def test_the_findings_name_each_fault(table):
    def one(name, agent, **where):
        (row,) = table(name, agent_id=agent, **where).to_dicts()
        return row

    assert one("calibration_summary", "contract-analyst")["assessment"] == "overconfident"
    assert one("calibration_summary", "address-matcher")["assessment"] == "underconfident"
    swapped_on = table("alerts")["as_of"][0] - timedelta(days=15)
    assert abs(one("drift_status", "product-tagger")["change_began_on"] - swapped_on).days <= 2
    entropy = one("signal_audit", "sql-writer", signal="entropy")
    assert (entropy["direction"], entropy["in_learned_score"]) == ("lower", True)
    assert not one("signal_audit", "sql-writer", signal="answer_length")["earns_keep"]
    weight = one("signal_weights", "receipt-scanner", signal="source_presence")
    assert weight["published"] and weight["proposed_weight"] > 0.5 > weight["current_weight"]
    assert one("resolution_lag", "claims-assessor")["median_lag_hours"] > 7 * 24
    assert one("historical_accuracy", "onboarding-helper")["trust_basis"] == "UNEARNED"
    assert (
        one("drift_status", "ticket-router", task_type="escalations")["drift_state"] == "too_thin"
    )
    tags = one("recommendations", "research-assistant", subject="evidence_tags")
    assert "“web_search” less" in tags["reason"]
    screened = one("historical_accuracy", "vendor-screener")
    assert screened["empirical_rate"] < min(4 / 4.55 - 0.1, screened["accuracy_low"])
    assert screened["accuracy_low"] < 4 / 4.55 < screened["accuracy_high"]
    assert one("zone_thresholds", "product-tagger", zone="auto_approve")["blocked_by"] == [
        "recent_errors"
    ]
    assert one("zone_thresholds", "translator", zone="auto_approve")["blocked_by"] == [
        "unchecked_judge"
    ]
    drafter = one("calibration_summary", "support-drafter")
    assert drafter["accuracy_low"] < 8 / 9 < drafter["accuracy_high"] < drafter["empirical_rate"]
    assert one("zone_thresholds", "expense-checker", zone="auto_approve")["certified_floor"]
    (contested,) = table("evidence_confidence", status="contested").to_dicts()
    assert contested["experience_id"] == "waive-fee-under-20"
    assert contested["duplicate_count"] > 0


def test_another_weekday_only_moves_the_dates(table, tmp_path):
    other_day = table("alerts")["as_of"][0] - timedelta(days=3)
    columns = ["kind", "agent_id", "subject", pl.col("as_of") - pl.col("first_raised_on")]
    moved = run(write_fleet(tmp_path, other_day), other_day)("alerts")
    assert moved.select(columns).equals(table("alerts").select(columns))


def test_the_sample_shows_its_overconfident_agent(tmp_path):
    sample = Path(__file__).parents[2] / "data"
    shutil.copytree(sample, tmp_path / "data", ignore=shutil.ignore_patterns("lake"))
    alerts = run(tmp_path / "data" / "ledger.toml", DAY)("alerts")
    assert set(alerts["agent_id"]) == {"contract-analyst"}


def test_a_second_demo_keeps_the_first_ones_day(tmp_path):
    lake = Lake(tmp_path / "lake")
    config_path, day = prepare_demo(lake, DAY)
    config = load_config(config_path)
    assert (Lake(config.lake).root, day) == (lake.root, DAY - timedelta(days=1))
    ingest(lake, config, config.sources[:1], day)
    assert prepare_demo(lake, DAY + timedelta(days=40)) == (config_path, day)

    real = Pipeline(tmp_path)
    row = {"id": "1", "agent_id": "mine", "claimed_confidence": 80, "decided_at": "2026-01-01"}
    real.add(pl.DataFrame([row]))
    with pytest.raises(UsageError, match="records of its own"):
        prepare_demo(lake, DAY)


def test_the_demo_refuses_a_lake_of_real_records(lake_ledger):
    lake_ledger.decide(80)
    lake_ledger.flush()
    with pytest.raises(UsageError, match="--lake"):
        prepare_demo(lake_ledger.lake, DAY)
    assert not (lake_ledger.lake.root / "demo").exists()
