"""Takes a wrongly read batch out of the ledger, and out of the profile that agents load."""

from dataclasses import dataclass

from msgspec.structs import replace

from ledger_pipelines import night
from ledger_pipelines.config import Config
from ledger_pipelines.config.operations import Retention
from ledger_pipelines.store import Lake, ledger
from ledger_pipelines.store.builds import (
    ConfigOrigin,
    PublishedBuild,
    latest_build,
    recorded_config,
)
from ledger_pipelines.store.ledger.withdrawal import snapshot_without

# A build does not record its retention, so pruning is left to the next run.
_KEEP_ALL = Retention(history_days=0, replaced_builds=10**9)


@dataclass(frozen=True)
class Replacement:
    """What took the place of a `latest` that rested on the batch."""

    built: night.BuiltDay
    #: Why the day could not be rebuilt. Its profile then has no record, and approves nothing.
    closed_because: str | None = None


def withdraw(
    lake: Lake, config: Config, origin: ConfigOrigin, batch: str
) -> tuple[ledger.Withdrawal, Replacement | None]:
    """Publish `latest` again without `batch`, and then withdraw it.

    In this order no crash can leave a profile that rests on withdrawn records.
    """
    lake.require()
    with lake.lock():
        remaining, latest = snapshot_without(lake, batch), latest_build(lake)
        replacement = _replace_latest(lake, config, origin, latest, remaining) if latest else None
        return ledger.withdraw(lake, batch), replacement


def _replace_latest(
    lake: Lake,
    config: Config,
    origin: ConfigOrigin,
    latest: PublishedBuild,
    remaining: ledger.Snapshot,
) -> Replacement | None:
    """Build the latest day from what remains, unless it was built from no more than that."""
    manifest = latest.manifest()
    if set(manifest.batches) <= set(remaining.batches):
        return None
    settings = config if origin.named else recorded_config(manifest)
    settings = replace(settings, engine=config.engine, retention=_KEEP_ALL)
    built_with = origin if origin.named else manifest.config_origin

    def publish(snapshot: ledger.Snapshot) -> night.BuiltDay:
        days = [latest.as_of]
        return night.build_days(lake, settings, days, origin=built_with, snapshot=snapshot)

    try:
        return Replacement(publish(remaining))
    except Exception as error:  # Whatever the cause, the old profile must not stay.
        return Replacement(publish(ledger.Snapshot()), str(error) or type(error).__name__)
