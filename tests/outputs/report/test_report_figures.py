import json
import re
import shutil
from datetime import timedelta

import polars as pl
import pytest

from ledger_pipelines import text
from ledger_pipelines.outputs import report
from ledger_pipelines.outputs.report import template
from ledger_pipelines.store import Lake
from ledger_pipelines.store.builds import builds_by_day
from ledger_pipelines.text import rate


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0%"), (0.0001, "<0.1%"), (0.832, "83%"), (0.99996, ">99.9%"), (1, "100%")],
)
def test_rounding_never_turns_doubt_into_certainty(share, text):
    assert rate(share, unknown=template.UNKNOWN) == text


def test_backticks_become_code_and_the_rest_stays_text():
    assert template.prose("<b> `<i>` `") == "&lt;b&gt; <code>&lt;i&gt;</code> `"


def test_rounding_never_closes_an_interval():
    assert text.interval(0.998, 1 - 1e-16) == "99–100%"
    assert text.interval(1e-17, 0.002) == "0–1%"
    assert text.interval(0.826, 0.834) == "82–84%"
    assert text.interval(0.29, 0.56) == "29–56%"


def test_long_histories_are_thinned_without_losing_a_verdict(fleet, rerender):
    def stretch(name, rows):
        if name != "daily_accuracy":
            return rows
        later = rows.with_columns(pl.col("day") + timedelta(days=300))
        return pl.concat([rows, later]).sort("agent_id", "task_type", "day")

    page = rerender(stretch).read_text("utf-8")
    days = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["tables"]["days"]
    published = pl.read_parquet(fleet.lake.latest / "daily_accuracy" / "*.parquet")
    assert max(days["sizes"]) <= 92
    assert sum(days["attempts"]) == 2 * published["attempts"].sum()
    assert sum(days["correct_count"]) == 2 * published["correct_count"].sum()


def test_the_same_tables_give_the_same_page(rerender):
    assert rerender().read_bytes() == rerender().read_bytes()


def test_a_damaged_earlier_day_does_not_stop_the_report(fleet, report_tables, tmp_path):
    lake = Lake(shutil.copytree(fleet.lake.root, tmp_path / "lake", symlinks=True))
    earlier = builds_by_day(lake)[fleet.DAY - timedelta(days=1)]
    assert "Closed:" in report.render(report_tables, earlier, False)
    for path in earlier.files("alerts"):
        path.write_bytes(b"damaged")
    page = report.render(report_tables, earlier, False)
    assert "<b>New:</b>" in page
    assert "Closed:" not in page


def test_a_long_list_says_how_to_reach_the_rest(rerender):
    def flood(name, rows):
        if name != "actions":
            return rows
        many = pl.concat([rows.head(1)] * 300)
        return many.with_columns(priority=pl.int_range(1, 301))

    page = rerender(flood).read_text("utf-8")
    assert "294 more to do" in page
    assert "the first 200 of 300" in page
    assert "confidence-ledger query &#39;from actions&#39;" in page


def test_only_flagged_slices_are_named(demo_folder):
    latest = demo_folder / "lake" / "latest"
    slices = pl.read_parquet(latest / "slice_audit" / "*.parquet")
    named = re.findall(r"is “<bdi>(.*?)</bdi>”", (latest / "report.html").read_text("utf-8"))
    assert not slices["flagged"].all()
    assert named == slices.filter("flagged")["value"].to_list() != []
