"""Refuses a run that has nothing to work on, or that would put logs or records at risk."""

import os
from collections.abc import Sequence
from pathlib import Path

from ledger_pipelines.config.sources import Source
from ledger_pipelines.errors import UsageError
from ledger_pipelines.ingest.find.discovery import is_remote, source_root
from ledger_pipelines.ingest.find.recognition import local_path
from ledger_pipelines.store import Lake, ledger
from ledger_pipelines.store.builds import builds_by_day
from ledger_pipelines.store.ledger.manifest import load_manifest


def require_input(lake: Lake, sources: Sequence[Source]) -> None:
    """Refuse a run with nothing to do, before taking the lock would make an empty lake."""
    if dagster_home := os.environ.get("DAGSTER_HOME"):
        require_private(sources, Path(dagster_home).expanduser())
    if not sources and not lake.exists():
        raise UsageError(
            f"There is nothing to read, and no lake at {lake.place} to rebuild. Pass --decisions "
            "PATH, or name [[sources]] in ledger.toml (`confidence-ledger init` writes one)."
        )


def require_private(sources: Sequence[Source], dagster_home: Path) -> None:
    """Refuse sources that lie where Dagster uploads and deletes files, taking them for its own."""
    exposed = (dagster_home / "logs").resolve()
    for source in sources:
        root = Path(source_root(source))
        if not is_remote(source.path) and (
            root.is_relative_to(exposed) or (exposed.is_relative_to(root) and exposed.is_dir())
        ):
            raise UsageError(
                f"The source {source.path} has files in {exposed}. Dagster takes what lies there "
                "for its own telemetry, and may upload and delete it. Move the logs, or point "
                "DAGSTER_HOME at another folder; `confidence-ledger ui` makes one of its own."
            )


def keep_demo_apart(lake: Lake, sources: Sequence[Source]) -> None:
    """Refuse to read other logs into a lake that holds only the demo's."""
    demo = lake.demo_config.parent.resolve()
    if not lake.demo_config.exists() or all(
        Path(s.path).resolve().is_relative_to(demo) for s in sources
    ):
        return
    # A lake in which the two are mixed already has nothing left to protect.
    logs = [log for log in load_manifest(lake).logs if log.stored]
    if all(local_path(lake, log).is_relative_to(demo) for log in logs):
        raise UsageError(
            f"{lake.root} holds the demo's simulated records, which would enter the figures for "
            "your logs. Nothing was read. Run the same command with `--lake my-lake`, or delete "
            "the demo's lake first."
        )


def is_blank(lake: Lake) -> bool:
    """Return whether there is nothing to build. A withdrawal leaves tables to be emptied."""
    return not (ledger.snapshot(lake).batches or builds_by_day(lake))
