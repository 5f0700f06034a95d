"""Takes a wrongly read batch out of the ledger, or some decisions' free text out of the lake."""

from contextlib import ExitStack
from typing import Any

from msgspec.structs import replace

from ledger_pipelines import night
from ledger_pipelines.config import Config
from ledger_pipelines.config.operations import Retention
from ledger_pipelines.engine import connect
from ledger_pipelines.ingest.reviews import take_in_inbox
from ledger_pipelines.store import Lake, ledger, scrubbing
from ledger_pipelines.store.approvals import between_actions
from ledger_pipelines.store.builds import (
    ConfigOrigin,
    PublishedBuild,
    latest_build,
    recorded_config,
)
from ledger_pipelines.store.journal import Put, flush
from ledger_pipelines.store.ledger.erasure import LedgerErasure
from ledger_pipelines.store.ledger.revision import snapshot_without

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


def erase(lake: Lake, config: Config, field: str, value: str, *, confirmed: bool) -> dict[str, Any]:
    """Erase the decisions whose `field` has `value`, in one commit, or only count them.

    `remains` lists where the value still stands. It is None before a confirmation, and for an id.
    """
    lake.require()
    with ExitStack() as held:
        with lake.all_or_nothing("no text was erased"):
            held.enter_context(lake.lock())
            take_in_inbox(lake, config)
            with lake.scratch() as scratch, connect(config.engine, scratch / "spill") as sql:
                erasure = LedgerErasure(lake, config, sql, scratch)
                digests = len(erasure.erased.digests)
                erasure.draft(field, value)
                revision = erasure.revision

                def scrub() -> scrubbing.Scrubbing:
                    decisions = erasure.erased.decisions
                    built = scrubbing.Scrubbing(lake, erasure.replacements, decisions, scratch)
                    drafts = (step.content for step in built.steps if isinstance(step, Put))
                    flush([*revision.added.values(), *drafts])
                    return built

                def commit(built: scrubbing.Scrubbing) -> None:
                    if confirmed and (erasure.changes_ledger or built.steps):
                        revision.commit([*built.steps, *scrubbing.leftovers(lake)])

                built = between_actions(lake, scrub, commit)
        has_work = erasure.changes_ledger or bool(built.steps)
        # A reviewer may have written a note on one of these decisions meanwhile.
        take_in_inbox(lake, config)
        is_sought = field != "id" and (confirmed or not has_work)
        return {
            "erased": confirmed and has_work,
            "decisions": len(erasure.decisions),
            "outcomes": erasure.outcomes,
            "quarantined_lines": erasure.lines,
            "files": (len(revision.added) + len(built.files) or 1) if has_work else 0,
            "reports": sum(path.suffix == ".html" for path in built.files),
            "profiles": built.versions,
            "keeps_digest": len(erasure.erased.digests) > digests,
            "remains": between_actions(lake, lambda: scrubbing.find(lake, value))
            if is_sought
            else None,
        }
