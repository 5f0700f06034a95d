"""What may replace the profile that agents load, and what a command says when it does."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner

from confidence_ledger import Scorer
from ledger_pipelines.cli import cli
from ledger_pipelines.store import Lake, ledger
from ledger_pipelines.store.verify import verify

RELEASED = Path(__file__).parents[1] / "release/format_1"
DAY = ["--as-of", "2026-03-21"]
CONFIG = """
[[sources]]
kind = "decisions"
path = "logs"

[[zones]]
name = "human_review"
floor = 0

[[zones]]
name = "auto_approve"
floor = 0.9
review_rate = 0.1
tolerance = 0.04
"""


def log(path, agent, n):
    rows = [f"{agent},pay,95,2026-03-{1 + row % 20:02}T12:00:00Z,1,human\n" for row in range(n)]
    path.write_text(
        "agent_id,task_type,claimed_confidence,decided_at,correct,verifier\n" + "".join(rows)
    )


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built") / "project"
    (folder / "logs").mkdir(parents=True)
    log(folder / "logs/first.csv", "reader", 600)
    (folder / "ledger.toml").write_text(CONFIG)
    result = CliRunner().invoke(cli, ["run", "--config", str(folder / "ledger.toml"), *DAY])
    assert result.exit_code == 0, result.output
    return folder


@pytest.fixture
def project(built, tmp_path):
    """A project that approves its agent's work, moved here from where it was built."""
    folder = shutil.copytree(built, tmp_path / "project", symlinks=True)
    assert approves(folder / "lake")
    return folder


def approves(lake, agent="reader"):
    scorer, at = Scorer.load(lake / "latest/profile.json"), datetime(2026, 3, 22, tzinfo=UTC)
    return scorer.score(agent, "pay", raw=0.95, at=at).zone == "auto_approve"


def tolerance(lake):
    return json.loads((lake / "latest/profile.json").read_text())["zones"][-1]["tolerance"]


def batches(lake):
    return ledger.snapshot(Lake(lake)).batches


def test_withdrawing_the_evidence_closes_the_zone_before_the_batch_leaves(
    command,
    project,
    crashes,
):
    lake = project / "lake"
    with crashes(lake, lambda target: not target.startswith("history")) as copies:
        output = command("withdraw", *batches(lake), "--lake", lake).output
    assert "auto_approve closed for reader / pay" in output
    assert not approves(lake) and tolerance(lake) == 0.04
    endings = set()
    for _, copy in copies:
        assert verify(Lake(copy)) == []
        endings.add((approves(copy), len(batches(copy))))
    assert endings == {(True, 1), (False, 1), (False, 0)}
    assert "project/ledger.toml" in command("run", "--lake", lake, status=2).stderr


def test_withdrawing_keeps_what_other_evidence_shows_or_else_closes_all(command, project):
    lake, config = project / "lake", ["--config", project / "ledger.toml"]
    for agent in ("second", "third"):
        log(project / f"logs/{agent}.csv", agent, 600)
        command("run", *config, *DAY)
    first, second, third = batches(lake)
    command("withdraw", third, "--lake", lake)
    assert [approves(lake, agent) for agent in ("reader", "second", "third")] == [True, True, False]
    (lake / f"decisions/{first}.parquet").unlink()
    answer = json.loads(command("withdraw", second, *config, "--json").stdout)
    assert first in answer["closed_because"]
    assert not approves(lake, "second") and batches(lake) == (first,)


@pytest.mark.parametrize("found", [None, "", 'lake = "project/lake"'])
def test_a_config_that_nobody_named_does_not_replace_the_lakes(command, project, built, found):
    if found is not None:
        Path("ledger.toml").write_text(found)
    log(Path("more.csv"), "other", 5)
    before = batches(project / "lake")
    for call in (["run"], ["backfill", "--from", "2026-03-01", "--to", "2026-03-01"]):
        refusal = command(*call, "--decisions", "more.csv", "--lake", "project/lake", status=2)
        assert "--config" in refusal.stderr and "project/ledger.toml" in refusal.stderr
    assert batches(project / "lake") == before and tolerance(project / "lake") == 0.04


def test_the_lakes_own_config_may_be_edited_and_a_named_one_wins(command, project, monkeypatch):
    monkeypatch.chdir(project)
    Path("ledger.toml").write_text(CONFIG.replace("0.04", "0.005"))
    assert "The settings of auto_approve changed" in command("run", *DAY).output
    assert tolerance(Path("lake")) == 0.005
    Path("other.toml").write_text("")
    command("run", "--config", "other.toml", *DAY)
    assert tolerance(Path("lake")) == 0.05
    assert "other.toml" in command("run", status=2).stderr
    Path("lake/latest/manifest.json").write_text("{")
    monkeypatch.chdir(project.parent)
    assert "ledger.toml" in command("run", "--lake", "project/lake", status=2).stderr


def test_a_lake_of_the_first_release_is_known_by_its_settings(command):
    shutil.copytree(RELEASED, "project", symlinks=True)
    manifest = Path("project/lake/latest/manifest.json")
    released = manifest.read_text()
    manifest.write_text(released.replace('"tolerance": 0.25', '"tolerance": 0.005'))
    assert "settings for zones" in command("run", "--lake", "project/lake", status=2).stderr
    Path("ledger.toml").write_text("")
    command("run", "--lake", "project/lake", status=2)
    Path("ledger.toml").unlink()
    manifest.write_text(released)
    command("run", "--lake", "project/lake")


def test_a_run_says_what_it_changed_in_production(command, project):
    config = ["--config", project / "ledger.toml", *DAY]
    was = json.loads((project / "lake/latest/profile.json").read_text())["version"]
    (project / "ledger.toml").write_text(CONFIG.replace("0.04", "0.001"))
    output = command("run", *config).output
    assert f"replaced {was}" in output and "auto_approve closed for reader / pay" in output
    assert not approves(project / "lake")
    (project / "ledger.toml").write_text(CONFIG)
    [group] = json.loads(command("run", *config, "--json").stdout)["production"]["groups"]
    assert group["before"]["floors"] == {"auto_approve": None}
    assert group["after"]["floors"]["auto_approve"] <= 0.95


def test_a_run_names_a_misspelt_group_and_puts_lost_links_back(command, project):
    lake = project / "lake"
    for link in [lake / "latest", *lake.glob("history/*/*")]:
        link.unlink()
    baselines = '[[baselines]]\nagent_id = "reader"\ntask_type = "{}"\ndate = 2026-01-01\n'
    (project / "ledger.toml").write_text(CONFIG + "".join(map(baselines.format, ["pay", "Pay"])))
    # The day has no decision yet, so `pay` is found only in the ledger.
    output = command("run", "--config", project / "ledger.toml", "--as-of", "2026-02-01").output
    [line] = [line for line in output.splitlines() if "baselines" in line]
    assert "baselines[1]" in line and line.endswith('task_type = "pay"?')
    assert approves(lake) and verify(Lake(lake)) == []
