"""A project's files: those that `init` writes, and a private home for the Dagster of `ui`."""

import os
import runpy
import signal
import sys
from collections.abc import Callable
from datetime import date, timedelta
from importlib.resources import files
from pathlib import Path
from string import Template

import msgspec
from filelock import FileLock, Timeout

from ledger_pipelines.config import Config
from ledger_pipelines.config.load import CONFIG_VARIABLE, find_config, load_config
from ledger_pipelines.errors import UsageError
from ledger_pipelines.night import require_private
from ledger_pipelines.store import Lake
from ledger_pipelines.store.own_config import origin_of, require_own_config

#: The folder in a new project that the recorder writes to.
RECORDS = "records"


def write_project(config_file: Path, lake: Path | None, today: date) -> dict[Path, bool]:
    """Write the config and the files beside it. Return, for each path, whether it is new."""
    folder, defaults = config_file.parent, Config()
    # Dagster takes a folder called logs for its own. One that is in use already is still read.
    records = "logs" if (folder / "logs" / "decisions").is_dir() else RECORDS
    config = Template(_template("ledger.toml")).substitute(
        # A JSON string is a TOML string.
        lake=msgspec.json.encode(os.path.relpath(lake, folder) if lake else defaults.lake).decode(),
        records=records,
        first_day=today - timedelta(days=defaults.window_days),
    )
    contents: dict[Path, str | None] = {
        config_file: config,
        folder / "workspace.yaml": _template("workspace.yaml"),
        folder / "dagster.yaml": _template("dagster.yaml") + "\n" + _template("run_history.yaml"),
        folder / ".env": _template("dotenv"),
    }
    if not os.path.lexists(config_file):
        contents |= dict.fromkeys([folder / records / "decisions", folder / records / "outcomes"])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return {path: _create(path, text) for path, text in contents.items()}
    except OSError as error:
        in_the_way = isinstance(error, FileExistsError | NotADirectoryError)
        fault = "a file is in the way" if in_the_way else error.strerror
        raise UsageError(f"Cannot make {error.filename}: {fault}. Name another folder.") from None


def _template(name: str) -> str:
    """Return the text of one of the files that ship in this package."""
    return (files(__name__) / name).read_text("utf-8")


def _create(path: Path, text: str | None) -> bool:
    """Make a file, or with no text a folder. Return False if something has that name."""
    try:
        if text is None:
            path.mkdir(parents=True)
        else:
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
    except FileExistsError:
        return False
    return True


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
        (home / name).write_bytes((files(__name__) / name).read_bytes())
    for name in [name for name in os.environ if name.startswith("DAGSTER_")]:
        del os.environ[name]
    os.environ.update(
        {"DAGSTER_HOME": str(home), "DAGSTER_DISABLE_TELEMETRY": "1", CONFIG_VARIABLE: str(config)}
    )
    # Anywhere else, Dagster would load that folder's `.env`.
    os.chdir(home)
