import re
import shutil
import tomllib
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner

from docs import generate
from ledger_pipelines import connect
from ledger_pipelines.cli import cli
from ledger_pipelines.config import Config
from ledger_pipelines.models import catalog
from tests.release.walkthrough import BLOCK, WALKTHROUGHS, agrees, follow

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert found
    return found


def test_the_generated_pages_are_current():
    for page, text in generate.pages().items():
        assert page.read_text("utf-8") == text, "run `python docs/generate.py`"


def test_the_dictionary_has_every_column_of_every_published_table(documented_tables):
    assert documented_tables == {
        table.name: (list(table.key), {column.name: column.kind for column in table.columns})
        for table in catalog.tables().values()
        if table.published
    }


def test_the_config_examples_load():
    example, zones = (
        msgspec.convert(tomllib.loads(t), Config) for t in examples("docs/config.md", "toml")
    )
    assert example.costs.review == 0.8
    assert zones == Config()


def test_the_notebook_recipes_run(demo_folder, monkeypatch, capsys):
    monkeypatch.chdir(demo_folder)
    for recipe in examples("docs/tables.md", "python"):
        exec(recipe, {})
        assert "invoice-reader" in capsys.readouterr().out


def test_the_four_audits_find_something_in_the_demo(demo_folder):
    ledger = connect(demo_folder / "lake")
    assert [bool(ledger.sql(sql).fetchall()) for sql in examples("docs/tables.md", "sql")] == [
        True
    ] * 4


def test_real_logs_in_the_demos_lake_are_refused(demo_folder, tmp_path, monkeypatch):
    shutil.copytree(demo_folder / "lake", tmp_path / "lake", symlinks=True)
    monkeypatch.chdir(tmp_path)
    Path("eval.csv").write_text("agent_id,claimed_confidence,correct\nmine,80,1\n")
    refused = CliRunner().invoke(cli, ["run", "--decisions", "eval.csv"])
    assert refused.exit_code == 2
    assert "--lake my-lake" in refused.output
    assert not connect("lake").sql("from decisions where agent_id = 'mine'").fetchall()


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", WALKTHROUGHS, ids=name_of)
def test_the_examples_give_the_output_shown(page, tmp_path):
    text = page.read_text("utf-8")
    assert follow(text, tmp_path) == text, f"run `python -m tests.release.walkthrough {page}`"


@pytest.mark.parametrize(
    ("shown", "same"),
    [
        ("Built 2026-01-31:\n  12 rows\nDone\n", True),
        ("...\nDone\n", True),
        ("Built 2026-03-14: 13 rows\n...\n", False),
        ("Built 2026-03-14: 1\n...\n", False),
        ("Built 2026-03-14: 12 rows\n", False),
        ("", False),
    ],
)
def test_only_dates_wrapping_and_omitted_lines_may_differ(shown, same):
    assert agrees(shown, "Built 2026-03-14: 12 rows\nDone\n") is same


def test_stale_output_is_put_right_and_omitted_lines_stay_out(tmp_path):
    page = "```pycon\n>>> print(*'abc', 1 + 1, sep='\\n')\n...\nc\n{}\n```\n"
    assert follow(page.format(3), tmp_path) == page.format(2)


def test_the_guides_settings_load():
    text = "".join(page.read_text("utf-8") for page in WALKTHROUGHS)
    settings = [body for language, body in BLOCK.findall(text) if language == "toml"]
    assert settings
    for each in settings:
        assert msgspec.convert(tomllib.loads(each), Config) != Config()


def test_the_sample_config_runs(tmp_path):
    shutil.copytree(ROOT / "data", tmp_path / "data", ignore=shutil.ignore_patterns("lake"))
    result = CliRunner().invoke(cli, ["run", "--config", str(tmp_path / "data/ledger.toml")])
    assert result.exit_code == 0, result.output
    assert "overconfident" in result.output


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8")):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
