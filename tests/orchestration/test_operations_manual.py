"""Runs the examples of docs/operations.md."""

import json
import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import dagster as dg
import msgspec
from click.testing import CliRunner

from ledger_pipelines.cli import cli
from ledger_pipelines.config import Config
from ledger_pipelines.config.operations import Notify
from ledger_pipelines.outputs.notify import Notice

MANUAL = (Path(__file__).parents[2] / "docs" / "operations.md").read_text("utf-8")


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def test_the_settings_shown_are_the_defaults():
    shown = msgspec.convert(tomllib.loads("".join(examples("toml"))), Config)
    assert shown == Config(notify=Notify(webhook_env="LEDGER_WEBHOOK"))


def test_the_payload_has_the_fields_that_are_sent():
    [alert] = json.loads(*examples("json"))["alerts"]
    assert tuple(alert) == Notice.__struct_fields__


def test_the_merged_code_location_loads(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    module = {}
    exec(*examples("python"), module)
    dg.Definitions.validate_loadable(module["defs"])
    assert module["defs"].resolve_asset_graph().has(dg.AssetKey(["ledger", "verdicts"]))
    assert module["defs"].executor is None


def test_the_commands_run_and_a_copied_lake_stands_alone(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.decide("a", 3, decided_at="2026-01-10T12:00:00Z")
    # The first example starts a server, which has a test of its own.
    for line in "".join(examples("sh")[1:]).splitlines():
        if "BATCH" in line:
            line = line.replace("BATCH", project.table("decisions/**")["batch"][0])
        # One day of the month's backfill is enough.
        program, *arguments = shlex.split(line.replace("2026-01-01", "2026-01-31"))
        if program == "confidence-ledger":
            result = CliRunner().invoke(cli, arguments)
            assert result.exit_code == 0, result.output
        else:
            subprocess.run([program, *arguments], check=True)

    shutil.rmtree(project.lake.root)
    backup = project.folder / "backup"
    metrics = (backup / "latest" / "metrics.prom").read_text()
    for name in re.findall(r"confidence_ledger_\w+", *examples("promql")):
        assert f"# TYPE {name} gauge" in metrics
    layout = MANUAL.partition("## The lake")[2].partition("###")[0]
    assert all(f"`{entry.name}" in layout for entry in backup.iterdir())

    for folder in ("builds", "history", "staging"):
        shutil.rmtree(backup / folder)
    (backup / "latest").unlink()
    assert project.command("run", "--lake", backup).exit_code == 0
    assert project.command("verify", "--lake", backup).exit_code == 0
    assert project.table(backup / "latest" / "verdicts").height == 3
