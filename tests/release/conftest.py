import json
import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from ledger_pipelines.cli import cli


def columns_of(section):
    return dict(re.findall(r"^\| `(\w+)` \| (\w+) \|", section, re.MULTILINE))


def listed(label, section):
    found = re.search(rf"^{label}: ([^.]*)\.", section, re.MULTILINE)
    return re.findall(r"`(\w+)`", found[1]) if found else []


@pytest.fixture(scope="session")
def documented_tables():
    """For each built table in the manual: the columns of its key, and each column's type."""
    page = (Path(__file__).parents[2] / "docs/tables.md").read_text("utf-8")
    sections = {text.partition("\n")[0]: text for text in page.split("\n### ")[1:]}
    shared, tables = columns_of(sections["Shared columns"]), {}
    for name, section in sections.items():
        if key := listed("Key", section):
            columns = {each: shared.get(each) for each in key + listed("Shared columns", section)}
            tables[name] = key, columns | columns_of(section)
    assert len(tables) >= 26
    return tables


@pytest.fixture
def command(request, tmp_path, monkeypatch):
    """Call the command line in a copy of the project that the test's module names as STORED."""
    shutil.copytree(request.module.STORED, tmp_path / "project", symlinks=True)
    monkeypatch.chdir(tmp_path / "project")

    def call(*arguments):
        result = CliRunner().invoke(cli, [*arguments, "--json"], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return call
