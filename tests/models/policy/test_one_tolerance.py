"""One tolerance rules all work that goes ahead, and the table of choices tells the truth."""

import polars as pl
import pytest

from ledger_pipelines import audit
from ledger_pipelines.config.load import parse_config, parse_tolerance
from ledger_pipelines.errors import UsageError
from validation import tolerances

REVIEW = {"name": "review", "floor": 0}
LOW, MIDDLE, TOP = (
    {"name": name, "floor": floor, "review_rate": 0.2}
    for name, floor in (("low", 0.5), ("middle", 0.7), ("top", 0.9))
)


def ladder(**config):
    return [zone.tolerance for zone in parse_config(config, "test").zones_of("a", "t")]


@pytest.mark.parametrize(
    ("config", "middle", "top"),
    [
        ({}, 0.05, 0.05),
        ({"tolerance": 0.02}, 0.02, 0.02),
        ({"groups": [{"tolerance": 0.1}]}, 0.1, 0.1),
        ({"groups": [{"task_type": "other", "tolerance": 0.1}]}, 0.05, 0.05),
        ({"groups": [{"tolerance": {"auto_approve": 0.02}}]}, 0.02, 0.02),
        ({"tolerance": 0.02, "groups": [{"tolerance": {"log_and_proceed": 0.25}}]}, 0.25, 0.02),
        (
            {
                "groups": [
                    {"task_type": "t", "tolerance": 0.1},
                    {"agent_id": "a", "tolerance": {"auto_approve": 0.02}},
                ]
            },
            0.02,
            0.02,
        ),
    ],
)
def test_the_middle_band_is_looser_only_where_it_is_named(config, middle, top):
    assert ladder(**config) == [None, None, middle, top]


def test_a_zone_without_a_tolerance_takes_that_of_the_zone_above():
    assert ladder(zones=[REVIEW, LOW, MIDDLE, TOP], tolerance=0.02) == [None, 0.02, 0.02, 0.02]
    assert ladder(zones=[REVIEW, LOW, TOP | {"tolerance": 0.01}]) == [None, 0.01, 0.01]
    named = [REVIEW, LOW, MIDDLE | {"tolerance": 0.2}, TOP]
    assert ladder(zones=named, tolerance=0.02) == [None, 0.2, 0.2, 0.02]
    assert ladder(zones=named, groups=[{"tolerance": 0.01}]) == [None, 0.01, 0.01, 0.01]
    # No work goes ahead in a zone that is reviewed in full.
    assert ladder(zones=[REVIEW, LOW | {"review_rate": 1}, TOP]) == [None, None, 0.05]


def test_a_tolerance_that_a_zone_would_overrule_is_refused():
    with pytest.raises(UsageError, match="Remove one of the two"):
        ladder(zones=[REVIEW, TOP | {"tolerance": 0.05}], tolerance=0.02)


@pytest.mark.parametrize("written", ["2", "0", "100%", "-1%", "nan", "two", ""])
def test_a_tolerance_is_a_share(written):
    assert parse_tolerance("2%") == parse_tolerance("0.02") == 0.02
    with pytest.raises(ValueError, match=r"2% or 0\.02"):
        parse_tolerance(written)


@pytest.mark.slow
def test_each_row_of_the_choices_equals_a_run_at_that_tolerance():
    assert tolerances.rows_against_runs(groups=6, seed=0).met


@pytest.mark.parametrize(
    ("limit", "given"),
    [
        (0.05, {}),
        (0.02, {"config": {"tolerance": 0.02}}),
        (0.02, {"config": {"groups": [{"tolerance": 0.02}]}}),
        (0.02, {"config": {"groups": [{"tolerance": {"auto_approve": 0.02}}]}}),
        (
            0.02,
            {"tolerance": "2%", "config": {"groups": [{"tolerance": {"log_and_proceed": 0.25}}]}},
        ),
    ],
)
@pytest.mark.slow
def test_no_open_zone_on_real_answers_is_looser_than_the_tolerance(real_data, limit, given):
    answers = pl.read_csv(
        real_data / "llm-stated/answers.csv.gz", null_values="NA", infer_schema_length=None
    ).select("correct", agent_id="llm", task_type="qset", claimed_confidence="stated_confidence")
    result = audit(answers, exact=True, **given)
    opened = result.table("zone_thresholds").drop_nulls("certified_floor")
    assert set(opened.select("zone", "tolerance").rows()) == {("auto_approve", limit)}
    # The errors are counted again, from the file itself.
    ahead = answers.join(opened, ["agent_id", "task_type"]).filter(
        pl.col("claimed_confidence") >= pl.col("certified_floor")
    )
    assert (
        ahead.group_by("agent_id", "task_type").agg(pl.mean("correct"))["correct"].min()
        >= 1 - limit
    )
    assert f"at a tolerance of {limit:.0%} wrong" in repr(result).splitlines()[0]


@pytest.mark.slow
def test_no_zone_opens_on_real_forecasts_that_is_looser_than_the_default(real_data):
    logs = (real_data / f"fivethirtyeight/{kind}.csv.gz" for kind in ("decisions", "outcomes"))
    zones = audit(*logs, exact=True, window_days=0).table("zone_thresholds")
    assert set(zones["tolerance"]) == {0.05}
    assert zones.drop_nulls("certified_floor").filter(pl.col("error_rate") > 0.05).is_empty()
