"""Takes a wrongly read batch out of the ledger, and out of the profile that agents load."""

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


def withdraw(
    lake: Lake, config: Config, origin: ConfigOrigin, batch: str
) -> tuple[ledger.Withdrawal, night.BuiltDay | None, str | None]:
    """Publish `latest` again without `batch`, and then withdraw it.

    In this order no crash can leave a profile that rests on withdrawn records. Returns what went,
    the new `latest` if there is one, and why that is empty if the day could not be rebuilt.
    """
    lake.require()
    with lake.lock():
        remaining, latest = snapshot_without(lake, batch), latest_build(lake)
        built, failure = None, None
        if latest and not set(latest.manifest().batches) <= set(remaining.batches):
            built, failure = _rebuild(lake, config, origin, latest, remaining)
        return ledger.withdraw(lake, batch), built, failure


def _rebuild(
    lake: Lake,
    config: Config,
    origin: ConfigOrigin,
    latest: PublishedBuild,
    remaining: ledger.Snapshot,
) -> tuple[night.BuiltDay, str | None]:
    """Build the latest day from what remains. If that fails, build it empty and return why."""
    manifest = latest.manifest()
    settings = config if origin.named else recorded_config(manifest)
    settings = replace(settings, engine=config.engine, retention=_KEEP_ALL)
    built_with = origin if origin.named else manifest.config_origin

    def publish(snapshot: ledger.Snapshot) -> night.BuiltDay:
        days = [latest.as_of]
        return night.build_days(lake, settings, days, origin=built_with, snapshot=snapshot)

    try:
        return publish(remaining), None
    except Exception as error:  # Whatever the cause, the old profile must not stay.
        return publish(ledger.Snapshot()), str(error) or type(error).__name__
