import pytest
from click.testing import CliRunner

from ledger_pipelines.cli import cli


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Calls the command line in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return call
