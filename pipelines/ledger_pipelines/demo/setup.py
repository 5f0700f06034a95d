"""Puts the simulated fleet's logs inside a lake, and keeps them apart from real records."""

from datetime import date, timedelta
from pathlib import Path

from ledger_pipelines.config import load_config
from ledger_pipelines.demo.fleet import FLEET, write_fleet
from ledger_pipelines.demo.simulation import DAYS
from ledger_pipelines.errors import UsageError
from ledger_pipelines.store import Lake, ledger
from ledger_pipelines.store.frames import all_groups
from ledger_pipelines.store.journal import Put, commit


def prepare_demo(lake: Lake, today: date) -> tuple[Path, date]:
    """Return the demo's config and the day to build. A later call keeps the logs and the day."""
    with lake.scratch() as scratch:
        snapshot = ledger.snapshot(lake)
        if snapshot.batches and (
            not lake.demo_config.exists() or all_groups(lake, snapshot) - FLEET.keys()
        ):
            raise UsageError(
                f"The lake at {lake.root} holds records of its own, and simulated ones would stay "
                "in it. Give the demo another folder: --lake demo-lake."
            )
        if not snapshot.batches:
            write_fleet(scratch, today - timedelta(days=1), lake="..")
            folder, files = lake.demo_config.parent, filter(Path.is_file, scratch.rglob("[!.]*"))
            commit(lake.root, [Put(folder / file.relative_to(scratch), file) for file in files])
    return lake.demo_config, load_config(lake.demo_config).first_day + timedelta(days=DAYS - 1)
