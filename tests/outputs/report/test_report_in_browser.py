import re
from itertools import pairwise
from urllib.parse import quote

import polars as pl
import pytest
from click.testing import CliRunner

from ledger_pipelines.cli import cli
from ledger_pipelines.models.accuracy.savings import with_totals
from ledger_pipelines.outputs.report import INPUTS, render
from tests.outputs.report.names import MARKUP
from tests.outputs.report.reading import agents, row_of, series, show, unfold, words

GROUP_COUNT = 12


@pytest.fixture(scope="module")
def path(fleet):
    return fleet.lake.latest / "report.html"


@pytest.fixture(scope="module")
def page(visit, path):
    with visit(path) as page:
        yield page


@pytest.fixture(scope="module")
def still(visit, path):
    with visit(path, java_script_enabled=False) as page:
        yield page


def test_the_first_screen_reads_without_scripts(still):
    assert "50% of the time" in words(still, "#to-do li:has-text('boastful') >> nth=0")
    assert not still.locator("#search").is_visible()
    assert not still.locator(".copy").first.is_visible()


def test_it_says_what_changed_since_the_day_before(still):
    new, closed, earned = re.split("Closed:|Earned trust:", words(still, "#news"))
    assert new.startswith("Since yesterday New:")
    assert "overdue in late / t" in new
    assert "boastful" not in new
    assert closed.strip() == "overdue in caught-up / t."
    assert earned.strip() == "settling / t."


def test_with_no_earlier_day_an_alert_is_new_on_its_first_day(visit, rerender):
    with visit(rerender(), java_script_enabled=False) as page:
        news = words(page, "#news")
    assert "overdue in late / t" in news
    assert "boastful" not in news
    assert "Closed" not in news


def test_escaped_errors_are_estimated_and_kept_apart_from_the_caught(page):
    # Two of the ten spot checks were wrong. Those were caught, and the other ninety went ahead.
    assert words(page, "#escaped").startswith("About 18 errors escaped")
    page.click("#escaped a")
    assert re.fullmatch(
        rf"sampled / t 90 90 about 18 \(\d+ to \d+\) {2 + 10}",
        words(page, "#savings tr:has-text('sampled')"),
    )
    assert "unknown among 12 decisions" in words(page, "#savings")


def test_money_is_shown_where_costs_are_set(visit, rerender, still):
    def price(name, rows):
        if name != "savings":
            return rows
        cost = pl.when(pl.col("agent_id") == "sampled")
        return with_totals(
            rows.with_columns(cost_per_review=cost.then(10.0), cost_per_error=cost.then(20.0))
        )

    with visit(rerender(price), java_script_enabled=False) as page:
        assert f"worth {90 * 10}. " in words(page, "#saved")
        assert f"that leaves {90 * 10 - 18 * 20} (" in words(page, "#saved")
    assert "worth" not in words(still, "#saved")


def test_the_fleet_table_reads_without_scripts(still):
    assert len(agents(still)) == GROUP_COUNT
    # Wilson's interval for 200 of 400 is 45.1% to 54.9%.
    assert re.search(
        r"not yet shown at 5% wrong overconfident 89% 50% 45–55% 39% by chance \S+ "
        r"EARNED graded 400/400$",
        words(still, row_of("boastful")),
    )
    assert words(still, row_of("ungraded")).endswith(
        "undecided unknown unknown unknown UNEARNED graded 0/12"
    )
    assert "undecided unknown 75%" in words(still, row_of("claimless"))


def test_judges_lessons_and_sources_are_one_click_down(still):
    for part, text in (
        ("judges", " 10 70% 39–90% 100% "),
        ("lessons", "contested"),
        ("sources", "decisions-1.parquet"),
    ):
        assert text not in words(still, f"#{part}")
        still.click(f"#{part} summary")
        assert text in words(still, f"#{part}")


def test_sorting_puts_the_unknown_last_both_ways(page):
    unknown = {"ungraded", "silent", "late"}
    for first in ("boastful", "caught-up"):
        page.get_by_role("button", name="Is right").click()
        assert agents(page)[0] == first
        assert set(agents(page)[-3:]) == unknown


def test_the_fleet_filters(page):
    page.select_option("#filter", label="Unearned")
    assert {"ungraded", "sampled"} <= set(agents(page))
    assert "boastful" not in agents(page)
    page.fill("#search", "SAMP")
    assert agents(page) == ["sampled"]
    page.fill("#search", "boast")
    assert words(page, "#shown") == "No group matches."
    page.fill("#search", "")
    page.select_option("#filter", label="All groups")
    assert len(agents(page)) == GROUP_COUNT


def test_a_group_draws_its_own_figures(page, fleet):
    text = show(page, "busy")
    assert page.evaluate("Object.keys(Chart.instances).length") == 6
    assert "presence 33%" in text
    assert "web" in text

    buckets = pl.read_parquet(fleet.lake.latest / "calibration_buckets" / "*.parquet")
    solid = buckets.filter(pl.col("graded_count") >= 30, agent_id="busy")
    drawn = series(page, "Accuracy against")["Is right, 95% interval"]
    wanted = solid.select("weighted_confidence", "accuracy").rows()
    assert drawn == [pytest.approx(point, abs=1e-6) for point in wanted]
    assert [day for day, _ in series(page, "Errors over")["One day"]] == list(range(-88, 0))
    assert sum(count for _, count in series(page, "A histogram")["1"]) == 1800
    assert "Floor as set 0.91" in series(page, "The error rate")

    # The lags are exponential, with a mean of three hours.
    for hours, share in series(page, "The share of verdicts")["0"]:
        assert share == pytest.approx(1 - 2.71828 ** (-hours / 3), abs=0.04)


def test_the_chosen_calibrator_is_drawn(page):
    show(page, "boastful")
    [knots] = [v for name, v in series(page, "Accuracy against").items() if "corrects" in name]
    nearest = min(knots, key=lambda knot: abs(knot[0] - 0.89))
    assert nearest[1] == pytest.approx(0.5, abs=0.05)


def test_the_pointer_finds_the_nearest_figure(page):
    show(page, "boastful")
    canvas = page.locator("canvas[aria-label^='Accuracy against']")
    canvas.hover(position={"x": 100, "y": 200})
    tip = page.wait_for_function(
        "canvas => Chart.getChart(canvas).tooltip.body?.[0]?.lines", arg=canvas.element_handle()
    )
    assert tip.json_value() == ["Claims 89%, is right 50% (45–55%)", "graded 400/400"]


def test_it_says_why_the_plain_rate_differs(page):
    text = show(page, "sampled")
    assert "Why 75%, when the plain rate is 60%?" in text
    assert re.search(r"claims 8[78]% on average and is right 75% of the time \(graded 30/120", text)


def test_a_group_is_held_to_its_own_tolerance(visit, rerender):
    def tighten(name, rows):
        if name != "zone_thresholds":
            return rows
        return rows.with_columns(tolerance=pl.lit(0.005), tolerance_of=pl.lit("all"))

    with visit(rerender(tighten)) as page:
        assert "auto_approve 0.5% of all work" in show(page, "busy")
        [limit] = [each for each in series(page, "The error rate").values() if len(each) == 100]
        assert limit[24] == pytest.approx([0.25, 0.02])


def test_nothing_measured_is_never_zero(page):
    text = show(page, "ungraded")
    assert "Its accuracy is unknown: no decision has a verdict (graded 0/12)" in text
    assert not re.search(r"(?<![\d.])0(\.0+)?%", text)
    assert page.locator("#group canvas").count() == 1  # its claims alone are known


def test_every_group_draws_without_a_gap_in_its_text(page):
    for link in page.locator("#groups tbody a").all():
        link.click()
        page.wait_for_function(
            "name => document.querySelector('#group h2').textContent.startsWith(name)",
            arg=link.text_content(),
        )
        unfold(page)
        assert not re.search(r"\b(NaN|undefined|null|false|Infinity)\b", words(page, "#group"))


def test_names_stay_text_and_a_phone_needs_no_sideways_scrolling(visit, path):
    with visit(path, viewport={"width": 320, "height": 740}) as page:
        name = quote(MARKUP, safe="*'!()")
        page.evaluate("hash => location.hash = hash", f"{name}/{name}")
        page.locator("#group h2:has-text('planted')").wait_for()
        assert page.locator("#group h2 bdi").all_text_contents() == [MARKUP, MARKUP]
        assert MARKUP in agents(page)
        for agent in (None, "busy"):  # whose signal and tag have that name
            if agent:
                show(page, agent)
            assert MARKUP in page.locator("#group td bdi").all_text_contents()
            assert page.locator("#planted").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_a_phone_shows_each_buckets_verdict_whole(visit, path):
    with visit(path, viewport={"width": 320, "height": 740}) as page:
        show(page, "boastful")
        verdict = page.locator("#group .buckets .verdict").first
        box = verdict.bounding_box()
        assert verdict.text_content() == "overconfident"
        assert box["x"] + box["width"] <= 320 - 16
        assert not page.locator("#group .buckets th:has-text('Plain rate')").is_visible()


def test_print_keeps_the_charts_and_every_action_and_alert(page, fleet):
    show(page, "busy")
    # Chromium prints a canvas as an image or as paths, so each is known by the bytes that it adds.
    canvases, sizes = page.locator("#group canvas").all(), [len(page.pdf())]
    for canvas in canvases:
        canvas.evaluate("canvas => canvas.style.visibility = 'hidden'")
        sizes.append(len(page.pdf()))
    assert [more - less > 500 for more, less in pairwise(sizes)] == [True] * 6
    page.reload()
    assert page.locator("details:not([open])").count() > 3
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    for table, items in (("alerts", "#alerts li"), ("actions", "#today li")):
        rows = pl.read_parquet(fleet.lake.latest / table / "*.parquet")
        assert page.locator(f"{items}:visible").count() == rows.height
    assert page.evaluate("Object.values(Chart.instances).every(chart => chart.height > 200)")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert page.locator("#alerts li:visible").count() == 0


def copies(count):
    def multiply(name, rows):
        if "agent_id" not in rows.columns:
            return rows
        if name == "reliability_curves":
            rows = rows.gather_every(10)
        numbers = pl.DataFrame({"number": [f"{number:05}" for number in range(count)]})
        many = numbers.join(rows.filter(agent_id="busy"), how="cross", maintain_order="left_right")
        return many.with_columns(agent_id="busy-" + pl.col("number")).drop("number")

    return multiply


def test_a_thousand_busy_groups_fit_a_mail_and_are_drawn_on_demand(visit, rerender):
    path = rerender(copies(1000))
    assert path.stat().st_size < 10_000_000
    with visit(path) as page:
        assert len(agents(page)) == 25
        page.click("#more")
        assert len(agents(page)) == 100
        page.fill("#search", "00999")
        show(page, "busy-00999")
        assert page.evaluate("Object.keys(Chart.instances).length") == 6


def test_groups_beyond_the_budget_keep_their_row(visit, rerender, monkeypatch):
    monkeypatch.setattr("ledger_pipelines.outputs.report.chart_data._BUDGET_BYTES", 0)
    with visit(rerender(copies(201))) as page:
        assert "only the first 200 groups have charts" in words(page, "#fleet")
        page.fill("#search", "00200")
        assert "confidence-ledger audit busy-00200 --task=t" in show(page, "busy-00200")


def test_an_empty_ledger_has_a_report(visit, ledger, tmp_path):
    text = render(ledger.build(ledger.DAY, *INPUTS), None, False)
    (tmp_path / "report.html").write_bytes(text.encode())
    with visit(tmp_path / "report.html") as page:
        assert words(page, "h1") == "There is no decision to audit."


def test_versions_that_run_side_by_side_each_have_a_line(visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        f"a,{version},0.95,{int(number < right)}"
        for version, right in (("main", 970), ("pr", 910))
        for number in range(1000)
    ]
    head = "agent_id,agent_version,claimed_confidence,correct"
    (tmp_path / "graded.csv").write_text("\n".join([head, *rows]))
    for arguments, report in (
        (["check", "graded.csv", "--report", "report.html"], "report.html"),
        (["run", "--decisions", "graded.csv"], "lake/latest/report.html"),
    ):
        assert CliRunner().invoke(cli, [*arguments, "--exact"]).exit_code == 0
        with visit(tmp_path / report) as page:
            page.get_by_text("See the versions").click()
            page.locator("#versions[open]").wait_for()
            lines = words(page, "#versions")
        assert "main 1,000/1,000 97%" in lines
        assert "pr 1,000/1,000 91%" in lines


def test_an_undated_file_gets_no_dates_and_no_news(visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "graded.csv").write_text(
        "agent_id,claimed_confidence,correct\n" + "a,0.95,1\na,0.96,0\n" * 100
    )
    result = CliRunner().invoke(cli, ["check", "graded.csv", "--report", "report.html"])
    assert result.exit_code == 0, result.output
    with visit(tmp_path / "report.html") as page:
        unfold(page)
        text = f"{page.title()} {words(page, 'body')}"
    assert "overconfident" in text
    assert not re.findall(r".{0,60}(?:\b20\d\d\b|yesterday|\bN(?:ew|EW)\b)", text)
