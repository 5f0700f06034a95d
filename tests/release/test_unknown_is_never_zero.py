"""One sweep over every table and output, for groups of which nothing was measured."""

import json
import re

import polars as pl
from click.testing import CliRunner

from confidence_ledger import Scorer
from ledger_pipelines.cli import cli

# What the claims, the config and the traffic give with no outcome at all.
NEEDS_NO_OUTCOME = re.compile(
    r"score|score_min|claimed_confidence|tolerance|unknown_share|\w*_floor|floor|\w*_weight"
    r"|\w*weight_sum|\w*weighted_correct|\w*weight_sq_sum|human_review_rate|current_share"
    r"|unreviewed_share|last_week_share|coverage"
    # With no verdict nothing is certified, and that is known.
    r"|safe_share|top_zone_share|possible_share|certified_share|errors_per_1000"
)


def test_nothing_measured_is_null_everywhere(lake_ledger, documented_tables):
    fields = {
        "signals": {"x": 0.9, "y": 0.7},
        "evidence_sources": ["tag"],
        "zone": "log_and_proceed",
    }
    lake_ledger.decide(80, n=12, agent_id="ungraded", abstained=False, **fields)
    lake_ledger.grade(lake_ledger.decide(80, n=3, agent_id="annulled", abstained=False), "void")
    lake_ledger.decide(None, n=3, agent_id="abstaining", abstained=True)
    build = lake_ledger.publish().build

    measured = {}
    for table, (key, columns) in documented_tables.items():
        if table != "confidence_distribution" and "agent_id" in key:
            rows = build.table(table)
            for column, kind in columns.items():
                figure = kind in ("fraction", "number")
                figure &= (table, column) != ("automation_curves", "automation_share")
                if figure and not NEEDS_NO_OUTCOME.fullmatch(column):
                    measured[f"{table}.{column}"] = rows[column].drop_nulls().to_list()
            if "trust_basis" in rows.columns:
                assert set(rows["trust_basis"]) <= {"UNEARNED"}
    assert len(measured) > 60
    assert {name: values for name, values in measured.items() if values} == {}
    claims = pl.read_parquet(build.files("confidence_distribution")).filter(agent_id="abstaining")
    assert claims.select(pl.col(pl.Float64)).null_count().min_horizontal().item() == 1

    def printed(*arguments):
        result = CliRunner().invoke(cli, [*arguments, "--lake", str(lake_ledger.lake.root)])
        assert result.exit_code == 0, result.output
        return result.stdout

    texts = [printed("run", "--as-of", str(lake_ledger.DAY)), printed("audit", "ungraded")]
    for text in texts:
        assert " 0/12" in text and "null" in text and "UNEARNED" in text
    report = (lake_ledger.lake.latest / "report.html").read_text("utf-8")
    report = re.sub(r"<(script|style).*?</\1>|<[^>]*>", " ", report, flags=re.DOTALL)
    assert "graded 0/12" in report
    for text in [*texts, printed("audit", "annulled"), printed("audit", "abstaining"), report]:
        assert not re.search(r"(?<![\d.])0(\.0+)?%|\bnan\b|\bNone\b(?![. ]\s?\w|\.)", text)

    for group in json.loads(printed("run", "--json"))["groups"]:
        assert [group[key] for key in ("accuracy", "empirical_rate", "ece", "brier")] == [None] * 4
    profile = json.loads((lake_ledger.lake.latest / "profile.json").read_text())
    assert [group["historical_accuracy"] for group in profile["groups"]] == [None] * 3
    assert "UNEARNED" in str(
        Scorer.load(lake_ledger.lake.latest / "profile.json").score("ungraded", "t", raw=0.8)
    )
    samples = re.findall(
        r"^(\w+)\{", (lake_ledger.lake.latest / "metrics.prom").read_text(), re.MULTILINE
    )
    assert samples and not [name for name in samples if re.search("accuracy|ece|brier|rate", name)]


def test_every_table_that_judges_a_group_carries_the_trust_basis(documented_tables):
    judging = {
        "assessment",
        "accuracy",
        "chosen",
        "published",
        "certified_floor",
        "reason",
        "dropped",
    }
    judging |= {"expected_gain", "message", "accuracy_with"}
    tables = {name: set(columns) for name, (_, columns) in documented_tables.items()}
    # Trust is worked out from the drift series, which prints no confidence.
    del tables["drift_series"]
    lacking = [
        name
        for name, columns in tables.items()
        if columns & judging and "trust_basis" not in columns
    ]
    assert lacking == []
