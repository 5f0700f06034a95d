"""The files that `confidence-ledger init` writes."""

import os
from datetime import date, timedelta
from importlib.resources import files
from pathlib import Path
from string import Template

import msgspec

from ledger_pipelines.config import Config
from ledger_pipelines.errors import UsageError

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
