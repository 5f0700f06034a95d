"""`audit(frame)`, held against a lake that `run` built from the same rows."""

import json
import tempfile
from datetime import UTC, datetime, timedelta, timezone
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from matplotlib import pyplot
from matplotlib.figure import Figure
from polars.testing import assert_frame_equal

from ledger_pipelines import audit, connect
from ledger_pipelines.cli import cli
from ledger_pipelines.errors import UsageError
from ledger_pipelines.models import catalog
from tests.conftest import MIDDLE_BAND

ONLY_OF_A_LAKE = " This is not in force, as its newest decision names no profile from this lake."
DAY = "2026-03-31"
ODD_NAME = "_<b>$\\x$ & co"


def simulated(rows=1500):
    random = np.random.default_rng(1)
    claims = random.beta(5, 1, rows).round(2)
    return pl.DataFrame(
        {
            "id": [f"d{number}" for number in range(rows)],
            "agent_id": random.choice(["reader", ODD_NAME], rows),
            "p": claims,
            "signals.length": random.random(rows).round(3),
            "decided_at": [f"2026-03-{1 + number % 28:02}T09:00:00Z" for number in range(rows)],
            "correct": random.random(rows) < claims,
        }
    ).with_columns(p=pl.when(pl.col("id") == "d7").then(-3).otherwise("p"))


@pytest.fixture(scope="module")
def result():
    frame = simulated().to_pandas()
    return audit(frame, columns={"claimed_confidence": "p"}, exact=True, as_of=DAY)


def test_every_table_equals_the_lakes(result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulated().write_parquet("decisions")
    flags = f"run --decisions decisions --column claimed_confidence=p --exact --as-of {DAY}"
    assert CliRunner().invoke(cli, flags.split()).exit_code == 0
    with connect("lake") as lake:
        for name in (name for name, table in catalog.tables().items() if table.published):
            ours = result.table(name)
            if name == "automation":
                ours = ours.with_columns(pl.col("summary") + ONLY_OF_A_LAKE)
            assert_frame_equal(ours, lake.table(name).pl(), check_exact=True)
        for name in ("decisions", "outcomes"):
            ours, theirs = (
                each.drop("batch") for each in (result.table(name), lake.table(name).pl())
            )
            assert ours.height == 1499
            assert_frame_equal(ours, theirs, check_row_order=False)
        reasons = lake.table("rejected").pl()["reason"].to_list()
    assert result.table("rejected").select("line", "reason").rows() == [(8, *reasons)]


def test_it_leads_with_the_certified_share_and_shows_what_was_quarantined():
    result = audit(
        simulated(),
        columns={"claimed_confidence": "p"},
        exact=True,
        as_of=DAY,
        config={"groups": MIDDLE_BAND},
    )
    zones = result.table("zone_thresholds").join(
        result.table("historical_accuracy"), on=["agent_id", "task_type"]
    )
    share = (zones["automation_share"] * zones["decision_count"]).sum() / 1499
    assert share > 0.5
    first, second, *_ = repr(result).splitlines()
    assert first.startswith(f"{0.7 * share:.0%} of the work can go unreviewed")
    assert "at a tolerance of 25% wrong" in first
    assert second == "1 row quarantined."
    assert "decisions, line 8: claimed_confidence is not between 0 and" in repr(result)


def test_names_stay_text_in_the_html(result):
    texts, parser = [], HTMLParser()
    parser.handle_data = texts.append
    parser.feed(result._repr_html_())
    assert texts[0] == repr(result).splitlines()[0]
    assert ODD_NAME in texts
    assert "_<b>" not in result._repr_html_()


def test_the_plot_has_each_buckets_accuracy_and_interval(result, tmp_path):
    axes = result.plot(ODD_NAME, ax=Figure().subplots())
    axes.figure.savefig(tmp_path / "curve.png")
    buckets = result.table("calibration_buckets").filter(agent_id=ODD_NAME)
    [(points, _, (bars,))] = axes.containers
    assert np.allclose(points.get_xydata(), buckets.select("weighted_confidence", "accuracy"))
    ends = np.array(bars.get_segments())[:, :, 1]
    assert np.allclose(ends, buckets.select("accuracy_low", "accuracy_high"))
    assert axes.get_legend().get_texts()[0].get_text().startswith(ODD_NAME)
    with pytest.raises(UsageError, match=r"There are: .*reader"):
        result.plot("writer")


def test_a_mistyped_table_is_named(result):
    with pytest.raises(UsageError, match="Did you mean 'zone_thresholds'"):
        result.table("zone_threshold")


def test_the_oddities_of_pandas_are_read_as_meant():
    nine = datetime(2026, 3, 2, 9, tzinfo=UTC)
    frame = pd.DataFrame(
        {
            "agent_id": pd.Categorical(["a", "a", "a", "a"]),
            "claimed_confidence": [np.float32(0.9), "80%", 1, "sure"],
            "correct": [np.True_, pd.NA, "fail", 1],
            "decided_at": pd.to_datetime([nine] * 4).tz_convert("Asia/Tokyo").as_unit("ns"),
            "due_at": [nine.astimezone(timezone(timedelta(hours=2))), pd.NaT, "2026-03-02", np.nan],
            "signals": [{"x": np.float64(0.5)}, {"y": 1, "z": np.nan}, None, {}],
            "meta": [{"task": "sums"}] * 4,
            5: pd.period_range("2026-01", periods=4, freq="M"),
            "sparse": pd.arrays.SparseArray([1.5, 0, 0, 0]),
        },
        index=pd.Index([1.0, 2.0, 3.0, 4.0], name="id"),
    )
    before = frame.copy()
    found = audit(frame, columns={"task_type": "meta.task"}, timezone="Europe/Berlin", as_of=DAY)
    pd.testing.assert_frame_equal(frame, before)
    rows = found.table("decisions").sort("logged_id")
    assert rows.select("logged_id", "task_type", "claimed_confidence", "decided_at").rows() == [
        ("1", "sums", 90, nine),
        ("2", "sums", 80, nine),
        ("3", "sums", 100, nine),
    ]
    assert rows["due_at"].to_list() == [nine, None, nine - timedelta(hours=10)]
    assert json.loads(rows["signals"][0]) == {"x": 0.5}
    assert json.loads(rows["extra"][0])["5"] == "2026-01"
    assert sorted(found.table("outcomes")["correct"]) == [False, True]
    assert found.table("rejected")["line"].to_list() == [4]


def test_decisions_and_outcomes_come_apart_and_no_file_is_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    decisions = pl.LazyFrame(
        {
            "id": [1, 2, 3, 4],
            "claimed_confidence": 0.9,
            "decided_at": ["2026-03-02", "2026-03-02", "2026-01-01", "2026-04-02"],
            "zone": pl.Series(["auto_approve"] * 4, dtype=pl.Categorical),
            "signals": [{"x": 0.5}] * 4,
            "huge": pl.Series([2**100] * 4, dtype=pl.Int128),
            "empty": [{}] * 4,
        }
    )
    outcomes = pa.table({"decision_id": [1.0, 2.0, 9.0], "correct": ["good", "bad", "bad"]})
    found = audit(
        decisions,
        outcomes,
        set={"agent_id": "a", "resolved_at": "2026-03-03"},
        correct="good",
        wrong=["bad"],
        config={"window_days": 30},
        as_of=datetime(2026, 3, 31, 12),
    )
    assert found.table("historical_accuracy").select("attempts", "correct_count").row(0) == (2, 1)
    assert repr(found).splitlines()[1:4] == [
        "1 outcome left out: the id names no one decision.",
        "1 decision timed after 2026-03-31 left out.",
        "1 decision from before 2026-02-01 left out; window_days=0 takes all.",
    ]
    assert not list(tmp_path.iterdir())


def test_the_keywords_that_an_error_suggests_can_be_pasted():
    frame = pd.DataFrame({"model": "a", "it's confidence": [0.9, 0.8], "pred": "x", "gold": "x"})
    with pytest.raises(UsageError, match=r"^decisions: it has no column for") as refusal:
        audit(frame)
    assert "--" not in str(refusal.value)
    keywords = eval(f"dict({str(refusal.value).partition('Try: ')[2]})")
    assert audit(frame, **keywords).table("historical_accuracy")["correct_count"].to_list() == [2]


@pytest.mark.parametrize(
    ("frame", "keywords", "message"),
    [
        ([{"a": 1}], {}, "must be a pandas, Polars or Arrow table"),
        (pl.Series([1]), {}, "must be a pandas, Polars or Arrow table"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "2 columns are called 'a'"),
        (pd.DataFrame(), {}, "has no rows"),
        ("missing.csv", {}, "missing.csv"),
        ("log.csv", {"time_zone": "UTC"}, "Did you mean `timezone`"),
        ("log.csv", {"column": {}}, "Did you mean `columns`"),
        ("log.csv", {"scale": 10}, "`scale`: 10 is not one of the allowed"),
        ("log.csv", {"config": {"window_day": 1}}, "Did you mean `window_days`"),
        ("log.csv", {"as_of": "March"}, "'March' is not a day"),
    ],
)
def test_a_wrong_call_says_what_to_mend(frame, keywords, message):
    with pytest.raises(UsageError, match=message):
        audit(frame, **keywords)


def test_the_example_notebook_runs_and_finds_what_it_simulated():
    cells = json.loads((Path(__file__).parents[2] / "docs/example.ipynb").read_bytes())["cells"]
    pyplot.switch_backend("agg")
    names = {}
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        assert not cell["outputs"]
        exec("".join(cell["source"]), names)
    pyplot.close(names["axes"].figure)
    summary = names["result"].table("calibration_summary").select("agent_id", "assessment")
    assert summary.rows() == [("bold", "overconfident"), ("careful", "calibrated")]
    assert "at a tolerance of 2% wrong" in names["strict"]._repr_html_()


def test_it_names_a_bad_slice_that_the_certificate_leaves_out():
    number = np.arange(1000)
    thai = number % 5 == 0
    frame = pl.DataFrame(
        {
            "agent_id": "a",
            "claimed_confidence": 0.98,
            "language": np.where(thai, "th", "en"),
            "correct": ~thai | (number % 2 == 0),
        }
    )
    assert 'slices = ["language"]' in repr(audit(frame, exact=True))
    shown = repr(audit(frame, exact=True, columns={"slices.language": "language"}))
    assert shown.startswith("72% of the work can go unreviewed at a tolerance of 5% wrong")
    assert "where language is “th”, it is right 50% of the time on 200 verdicts" in shown
    assert "no certificate covers it" in shown
