"""Each figure in a sentence is the one in its table, on the demo and on the real data."""

import re

import polars as pl
import pytest
from click.testing import CliRunner

from ledger_pipelines.cli import cli
from ledger_pipelines.outputs.answer import fleet_answer

GROUP = ["agent_id", "task_type"]
SHARE = r"([<>]?[\d.]+%)"


@pytest.fixture(scope="module", params=["demo", "llm-stated"])
def table(request, tmp_path_factory):
    if request.param == "demo":
        lake = request.getfixturevalue("demo_folder") / "lake"
    else:
        data, lake = (
            request.getfixturevalue("real_data") / "llm-stated",
            tmp_path_factory.mktemp("real"),
        )
        logs = [f"--{kind}={data / kind}.csv.gz" for kind in ("decisions", "outcomes")]
        assert CliRunner().invoke(cli, ["run", *logs, "--exact", f"--lake={lake}"]).exit_code == 0
    return lambda name: pl.read_parquet(lake / "latest" / name / "*.parquet")


def says(text, pattern, *figures):
    """Whether the pattern's shares are these figures, to the decimals that they have."""
    for written, figure in zip(re.search(pattern, text).groups(), figures, strict=True):
        number = written.strip("<>%")
        slack = 0.1 if written[0] in "<>" else 0.5 * 10 ** -len(number.partition(".")[2])
        assert abs(float(number) - 100 * figure) <= slack + 1e-6, (text, figure)
    return True


def test_the_headline_is_the_mean_of_the_groups(table):
    groups, answer = table("automation"), fleet_answer(table)
    safe = (groups["safe_share"] * groups["decisions"]).sum() / groups["decisions"].sum()
    assert says(answer.headline, f"{SHARE} of the work", safe)
    spared = {"auto_approve": 0.9, "log_and_proceed": 0.7}
    assert sum(share * spared[zone] for zone, _, _, share in answer.zones) == pytest.approx(safe)


def test_a_stale_record_is_not_called_safe_today(table):
    def answer(held):
        groups = table("automation").with_columns(held_because=pl.when(held).then(pl.lit("stale")))
        return fleet_answer(lambda name: groups if name == "automation" else table(name))

    best = pl.col("safe_share") == pl.col("safe_share").max()
    fresh, partly, wholly = answer(pl.lit(False)), answer(best), answer(pl.lit(True))
    assert wholly.safe_share == 0 < partly.safe_share < fresh.safe_share
    assert says(partly.headline, f"{SHARE} of the work can", partly.safe_share)
    assert says(wholly.headline, f"{SHARE} of the work could .* None can now", fresh.safe_share)


def test_advice_on_floors_quotes_its_row(table):
    advice = table("recommendations").filter(kind="threshold").rename({"subject": "zone"})
    rows = advice.join(table("zone_thresholds"), [*GROUP, "zone"]).to_dicts()
    assert len(rows) == advice.height > 10
    for row in rows:
        text, old, new = row["detail"], row["current_floor"], row["certified_floor"]
        if new is not None:
            pattern = f"takes {SHARE} of the decisions and is wrong {SHARE}"
            assert says(text, pattern, row["automation_share"], row["error_rate"])
        if re.search(r"From [\d.]+ it is wrong", text):
            assert says(text, f"it is wrong {SHARE}", row["current_error_rate"])
            assert ("not yet shown" in text) == (row["current_error_rate"] <= row["tolerance"])
        if row["title"].startswith(("Lower", "Raise")):
            assert row["title"].startswith("Lower") == (new < old)
        if "no floor keeps it" in text:
            assert (row["current_error_rate"] or 1) > row["tolerance"]


def test_no_zone_is_credited_with_more_errors_than_it_holds(table):
    zones = table("zone_thresholds").filter(
        pl.col("missed_error_change") < 0, ~pl.col("new_formula")
    )
    held = pl.col("current_share") * pl.col("current_error_rate")
    # A band's own error rate is rougher than the zone's.
    assert (
        zones.height
        and zones.filter(-pl.col("missed_error_change") > 1.1 * held + 0.002).is_empty()
    )


def test_a_miscalibration_is_told_with_figures_that_show_it(table):
    alerts = table("alerts").filter(kind="miscalibration")
    rows = alerts.join(table("calibration_summary"), GROUP).to_dicts()
    assert rows
    for row in rows:
        pattern = f"claims {SHARE} on average, and is right {SHARE}"
        assert says(row["message"], pattern, row["weighted_confidence"], row["accuracy"])
        assert len(set(re.search(pattern, row["message"]).groups())) == 2
    off = table("calibration_buckets").filter(pl.col("assessment").str.ends_with("confident"))
    flagged = table("calibration_summary").filter(
        ~pl.col("assessment").is_in(["calibrated", "undecided"])
    )
    unsupported = flagged.join(off, GROUP, "anti").filter(
        pl.col("ece") <= pl.col("ece_noise_floor")
    )
    assert unsupported.is_empty()


def test_the_critical_comes_first_and_no_jargon_is_left(table):
    actions = table("actions").sort("priority")
    assert (actions["severity"] != "critical").is_sorted()
    assert (actions["done_by"] == "profile").is_sorted()
    critical = table("alerts").filter(severity="critical").select(GROUP).unique()
    assert critical.join(
        actions.filter(severity="critical"), GROUP, "anti", nulls_equal=True
    ).is_empty()
    texts = pl.concat([table("recommendations")["reason"], table("alerts")["message"]])
    assert not texts.str.contains("log loss|pooled|EARNED|AUROC").any()
