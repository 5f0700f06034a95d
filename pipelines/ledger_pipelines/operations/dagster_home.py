"""Gives Dagster a home of its own, in which it finds nothing of the user's to upload."""

import os
import runpy
import signal
import sys
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from filelock import FileLock, Timeout

from ledger_pipelines.config.load import CONFIG_VARIABLE, find_config, load_config
from ledger_pipelines.errors import UsageError
from ledger_pipelines.ingest.guards import require_private
from ledger_pipelines.operations import starter
from ledger_pipelines.store import Lake
from ledger_pipelines.store.own_config import origin_of, require_own_config


def serve(config_file: str | None, port: int, on_start: Callable[[], None]) -> None:
    """Run Dagster in this process until it is stopped. A project has one at a time."""
    found, default_lake = find_config(config_file), Lake(load_config(config_file).lake)
    if found is None and not default_lake.demo_config.exists():
        raise UsageError(
            "There is no ledger.toml here. Pass --config, or write one with "
            "`confidence-ledger init`."
        )
    require_own_config(default_lake, load_config(config_file), origin_of(default_lake, config_file))
    config = (found or default_lake.demo_config).absolute()
    home = config.parent / ".dagster"
    require_private(load_config(config).sources, home)
    home.mkdir(exist_ok=True)
    try:
        only_one = FileLock(home / "ui.lock", fallback_to_soft=False).acquire(timeout=0)
    except Timeout:
        raise UsageError(
            f"`confidence-ledger ui` is already running for {config}, and a second one would "
            "build each night twice. Use that one, or stop it first."
        ) from None
    with only_one:
        _move_in(home, config)
        # A script starts its background jobs with SIGINT ignored, and Dagster gives SIGTERM the
        # same handler.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        on_start()
        sys.argv = ["dagster", "dev", "--host", "127.0.0.1", "--port", str(port)]
        runpy.run_module("dagster", run_name="__main__")


def _move_in(home: Path, config: Path) -> None:
    """Write the home's settings, and make it the only one that Dagster sees."""
    for name in ("dagster.yaml", "workspace.yaml"):
        (home / name).write_bytes((files(starter) / name).read_bytes())
    for name in [name for name in os.environ if name.startswith("DAGSTER_")]:
        del os.environ[name]
    os.environ.update(
        {"DAGSTER_HOME": str(home), "DAGSTER_DISABLE_TELEMETRY": "1", CONFIG_VARIABLE: str(config)}
    )
    # Anywhere else, Dagster would load that folder's `.env`.
    os.chdir(home)
