"""The demo's report, used as a reader would, and checked against the lake's tables."""

import re

import polars as pl
import pytest

from ledger_pipelines.text import rate
from tests.outputs.report.reading import agents, series, show, unfold, wait_for_group, words

SHARES = "estimated_unreviewed_share", "unreviewed_share"


@pytest.fixture(scope="module")
def path(demo_folder):
    return demo_folder / "lake" / "latest" / "report.html"


@pytest.fixture(scope="module")
def table(path):
    return lambda name: pl.read_parquet(path.parent / name / "*.parquet")


@pytest.fixture(scope="module")
def page(visit, path):
    with visit(path, viewport={"width": 1280, "height": 900}) as page:
        yield page


def bottom(locator):
    box = locator.bounding_box()
    return box["y"] + box["height"]


def bars(page, part):
    """The lengths of each tolerance's two bars: with more labels, and now."""
    return page.locator(f"{part} .bar").evaluate_all(
        "bars => bars.map(bar => [...bar.children].map(each => each.value))"
    )


def approx(shares):
    return [pytest.approx(row, abs=1e-5) for row in shares.rows()]


@pytest.mark.parametrize(("width", "height"), [(1280, 900), (390, 844), (320, 568)])
def test_the_first_screen_pictures_the_choice(visit, path, table, width, height):
    weighted = (pl.col(SHARES).fill_null(0) * pl.col("decisions")).sum() / pl.sum("decisions")
    wanted = table("automation_by_tolerance").group_by("tolerance").agg(weighted).sort("tolerance")
    size = {"width": width, "height": height}
    with visit(path, viewport=size, java_script_enabled=False) as page:
        assert bottom(page.locator("#choice")) <= height
        names = page.locator("#choice tbody th").all_inner_texts()
        assert names == ["1%", "2%", "5% (yours)", "10%"]
        assert bars(page, "#choice") == approx(wanted.select(SHARES))
        assert words(page, "#choice .own td >> nth=1") == words(page, "h1").split()[0]


def test_the_first_screen_has_the_answer_and_every_critical_action(page, table):
    shares = table("automation")
    safe, today = (
        (shares[name] * shares["decisions"]).sum() / shares["decisions"].sum()
        for name in ("safe_share", "current_share")
    )
    assert re.findall(r"\d+%", words(page, "h1")) == [f"{safe:.0%}", "5%"]
    assert f"{today:.0%}" in words(page, "#last-week")
    escaped = table("savings")["errors_escaped"].sum()
    assert words(page, "#escaped").startswith(f"About {escaped:,.0f} errors escaped")
    critical = table("actions").filter(severity="critical").height
    assert bottom(page.locator("#to-do li").nth(critical - 1)) <= 900


def test_every_action_is_listed_in_its_order(page, table):
    for part, doer in (("#to-do", "person"), ("#by-itself", "profile")):
        wanted = table("actions").filter(done_by=doer).sort("priority")
        for selector, column in (
            ("li b", "title"),
            (".why", "detail"),
            (".command code", "command"),
        ):
            shown = page.locator(f"{part} {selector}").all_text_contents()
            assert shown == wanted[column].drop_nulls().str.replace_all("`", "").to_list()


def test_each_group_has_its_tables_figures_in_its_row_and_in_its_view(page, table):
    group = ["agent_id", "task_type"]
    rows = table("calibration_summary").join(table("automation"), on=group)
    for row in rows.join(
        table("savings").drop("as_of", "trust_basis", strict=False), on=group
    ).to_dicts():
        link = f"#{row['agent_id']}/{row['task_type']}"
        cells = page.locator(f"#groups tr:has(a[href='{link}']) td").all_inner_texts()
        page.evaluate(
            "link => new Promise(done => { onhashchange = () => done(); location.hash = link })",
            link,
        )
        unfold(page)
        facts, text = words(page, ".facts"), words(page, "#group")
        safe = rate(row["safe_share"]) if row["safe_share"] else "not yet shown"
        today = rate(row["current_share"]) if row["current_share"] else "none"
        error = rate(row["ece"])
        assert cells[1].split() == f"{safe} at 5% wrong last week {today}".split()
        assert f"Went unreviewed {today}" in facts
        assert words(page, "#group .lede") == row["summary"]
        # No agent of the demo loads the profile.
        assert "not in force" in row["summary"] and "if this agent loaded it" in text
        own = table("automation_by_tolerance").filter(**{name: row[name] for name in group})
        assert bars(page, "#group") == approx(own.sort("tolerance").select(SHARES).fill_null(0))
        assert not re.search(r"(?i)\bsafe|`|\bnull\b|\d (Oct|Nov|Dec)\b", words(page, "body"))
        assert cells[2] == row["assessment"]
        claim, right = cells[3], cells[4].split()[0]
        assert float(claim[:-1]) == pytest.approx(100 * row["weighted_confidence"], abs=0.5)
        assert float(right[:-1]) == pytest.approx(100 * row["accuracy"], abs=0.5)
        assert f"it claims {claim} on average and is right {right}" in text
        assert cells[5].split()[0] == error
        assert f"Calibration error {error}" in facts
        low, high = row["errors_escaped_low"], row["errors_escaped_high"]
        if low < high:
            escaped = row["errors_escaped"]
            figure = "unknown" if escaped is None else f"about {escaped:,.0f}"
            assert f"{figure} ({low:,} to {high:,})" in facts
        assert not re.search(r"log loss|pooled|ECE|\((UN)?EARNED|significant|\d,\d{3} days", text)


def test_the_scripts_write_a_share_as_python_does(page):
    shares = [n / 1600 for n in range(1601)] + [1e-4, 0.0005, 0.9995, 0.99999]
    assert page.evaluate("shares => shares.map(percent)", shares) == list(map(rate, shares))


def test_the_chart_of_a_drift_draws_what_its_alert_says(page, table):
    [drift] = table("drift_status").filter(agent_id="product-tagger").to_dicts()
    errors, outcomes = drift["errors_since_change"], drift["outcomes_since_change"]
    text = show(page, "product-tagger")
    assert set(re.findall(r"(\d+) of (\d+) outcomes", text)) == {(str(errors), str(outcomes))}
    began = (drift["change_began_on"] - drift["as_of"]).days
    drawn = series(page, "Errors over time")
    for name, count in (
        ("Since then", errors),
        ("Predicted", drift["expected_errors_since_change"]),
    ):
        start, _ = drawn[f"{name}: {count / outcomes:.0%}"]
        assert start == pytest.approx([began, count / outcomes], abs=1e-5)
    assert [x for x, _ in drawn["3"]] == [began, began]


def test_a_link_names_its_group_in_a_new_tab_and_an_unknown_one_says_so(visit, path):
    with visit(path) as page:
        link = page.locator("#to-do a:has-text('product-tagger')")
        assert link.get_attribute("href") == "#product-tagger/categories"
        with page.context.expect_page() as opened:
            link.click(modifiers=["ControlOrMeta"])
        wait_for_group(opened.value, "product-tagger")
        assert "#" not in page.url
        for unknown in ("g7", "group", "gone/intent", "100%/x"):
            page.evaluate("link => location.hash = link", unknown)
            page.get_by_text(f"no group called “{unknown.replace('/', ' / ')}”").wait_for()
            assert abs(page.locator("#group").bounding_box()["y"]) < 400
            assert page.locator("#group canvas").count() == 0


def test_filter_sort_focus_and_place_outlast_next_and_a_reload(visit, path, table):
    summary = table("calibration_summary").filter(assessment="overconfident")
    wanted = summary.sort("ece", descending=True)["agent_id"].to_list()
    with visit(path) as page:
        focused = lambda: page.evaluate("document.activeElement.id")  # noqa: E731
        page.select_option("#filter", label="Overconfident")
        page.focus("#sort-ece")
        page.keyboard.press("Enter")
        page.keyboard.press("Space")
        assert (agents(page), focused()) == (wanted, "sort-ece")

        page.keyboard.press("Tab")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        page.wait_for_function("document.activeElement.id === 'group'")
        page.click("#claims-summary")
        page.focus("#next")
        for agent in (*wanted[1:], wanted[-1]):
            page.keyboard.press("Enter")
            wait_for_group(page, agent)
        place = page.evaluate("scrollY")

        page.reload()
        wait_for_group(page, wanted[-1])
        page.wait_for_function("place => Math.abs(scrollY - place) < 2", arg=place)
        assert (agents(page), focused()) == (wanted, "next")
        assert page.locator("#claims table").first.is_visible()
        page.click("#back")
        assert page.evaluate("document.activeElement.textContent").startswith(wanted[-1])
        page.go_back()
        page.go_back()
        wait_for_group(page, wanted[-2])


def test_the_fleet_ranks_by_safe_share_and_narrows_to_a_task(page, table):
    page.click("#sort-safe_share")
    page.click("#sort-safe_share")
    best = table("automation").sort("safe_share", descending=True).head(5)
    assert agents(page)[:5] == best["agent_id"].to_list()
    page.select_option("#task", "routing")
    assert agents(page) == ["ticket-router"]
    page.select_option("#task", "")


@pytest.mark.parametrize("points", [1, 2, 5, 10])
def test_the_fleet_ranks_at_any_of_the_four_tolerances(visit, path, table, points):
    wanted = table("automation_by_tolerance").filter(tolerance=points / 100).fill_null(0)
    wanted = wanted.sort(SHARES[::-1], descending=True)
    with visit(path) as page:
        cells = lambda: page.locator("#groups td:nth-child(3)").all_inner_texts()  # noqa: E731
        own = sorted(cells())
        page.select_option("#tolerance", label=f"Rank at {points}% wrong")
        page.reload()
        assert agents(page)[0] == wanted["agent_id"][0]
        assert [cell.split()[:4] for cell in cells()] == [
            [rate(share) if share else "none", "at", f"{points}%", "wrong"]
            for share in wanted["unreviewed_share"]
        ]
        page.select_option("#tolerance", "")
        assert sorted(cells()) == own


def test_a_phone_shows_every_figure_of_the_evidence_under_its_head(visit, path):
    with visit(path, viewport={"width": 390, "height": 844}) as page:
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        cells = page.locator("#evidence td + td").evaluate_all(
            """cells => cells.map(cell => [
                cell.getBoundingClientRect().left + cell.scrollWidth,
                getComputedStyle(cell, "::before").content,
                cell.closest("table").rows[0].cells[cell.cellIndex].textContent.trim()])"""
        )
    assert len(cells) > 100
    assert max(right for right, _, _ in cells) <= 390 - 16 + 1
    assert [shown for _, shown, _ in cells] == [f'"{head}"' for _, _, head in cells]


def test_a_phone_shows_the_first_action_and_copies_its_command(visit, path, table):
    with visit(path, viewport={"width": 390, "height": 844}) as page:
        assert bottom(page.locator("#to-do li").first) <= 844
        page.set_viewport_size({"width": 320, "height": 568})
        page.locator(".copy").first.click()
        page.focus("#search")
        page.keyboard.press("ControlOrMeta+V")
        assert page.input_value("#search") == table("actions").sort("priority")["command"][0]
        page.fill("#search", "")
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 320
