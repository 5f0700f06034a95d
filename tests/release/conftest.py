import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    """A folder in which `confidence-ledger demo` was run, as a process of its own."""
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run([sys.executable, "-m", "ledger_pipelines", "demo"], cwd=folder, check=True)
    return folder
