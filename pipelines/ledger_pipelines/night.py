"""The one driver of a night: ingest, build, write the outputs, publish, notify.

The command line calls `run`. Dagster calls its two halves, `ingest` and `build_days`, each
under `locked`.
"""

import importlib
import json
import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ledger_pipelines.clock import now, today
from ledger_pipelines.config import Config
from ledger_pipelines.config.sources import Source
from ledger_pipelines.config.typos import near_twins, unmatched_entries
from ledger_pipelines.engine import side_by_side
from ledger_pipelines.errors import LedgerError, UsageError
from ledger_pipelines.ingest import IngestReport, ingest
from ledger_pipelines.ingest.find.discovery import is_remote, source_root
from ledger_pipelines.ingest.find.recognition import local_path
from ledger_pipelines.store import Lake, ledger
from ledger_pipelines.store.approvals import between_actions, read_approved, read_latest, read_log
from ledger_pipelines.store.builds import (
    PROFILE,
    BuildFacts,
    ConfigOrigin,
    PublishedBuild,
    builds_by_day,
    latest_build,
)
from ledger_pipelines.store.journal import Step
from ledger_pipelines.store.ledger.manifest import load_manifest
from ledger_pipelines.store.own_config import flags_to_find, require_own_config
from ledger_pipelines.store.profiles import numbered, sealed
from ledger_pipelines.store.publishing import becomes_latest, publish, restore_links, twin_of

if TYPE_CHECKING:
    from ledger_pipelines.build.builder import Builder
    from ledger_pipelines.build.runner import Receiver
    from ledger_pipelines.outputs.approved import Approved
    from ledger_pipelines.outputs.notify import Delivery

Progress = Callable[[str], None]


@dataclass(frozen=True)
class BuiltDay:
    build: PublishedBuild
    is_latest: bool
    #: Wall time by step and table. Tables overlap.
    seconds: dict[str, float]
    #: What was sent to the webhook, if one is configured and was called.
    delivery: "Delivery | None"
    #: The version of the profile that was `latest` before, if any.
    replaced_profile: str | None
    #: A sentence for each name, in the config or the logs, that is probably mistyped.
    unmatched_entries: list[str]
    #: What became of the approved profile, if the day became `latest`.
    approved: "Approved | None" = None
    #: What a further command needs in order to find the lake.
    lake_flags: tuple[str, ...] = ()

    @property
    def approval_hint(self) -> str | None:
        """Return what waits for approval and the command that approves it, if anything waits."""
        return self.approved.hint(self.lake_flags) if self.approved else None


def run(
    lake: Lake,
    config: Config,
    sources: Sequence[Source],
    days: Sequence[date],
    *,
    origin: ConfigOrigin | None,
    ingest_day: date,
    notify: bool,
    progress: Progress,
    lake_flags: tuple[str, ...] | None = None,
) -> tuple[IngestReport, BuiltDay]:
    """Read what is new in the logs, publish `days`, and return what came of each half."""
    with ThreadPoolExecutor(1) as background, locked(lake, config, sources, origin, progress):
        # Polars and SciPy load while DuckDB reads the logs.
        loading = background.submit(importlib.import_module, "ledger_pipelines.outputs.draft")
        began = time.perf_counter()
        if not becomes_latest(lake, ingest_day, today()):
            # Dated in the future, undated rows would be missing from every night until then.
            ingest_day = min(ingest_day, today())
        read = ingest(lake, config, sources, ingest_day, progress)
        require_usable(lake, read)
        ingest_seconds = time.perf_counter() - began
        loading.result()
        built = build_days(
            lake,
            config,
            days,
            origin=origin,
            notify=notify,
            progress=progress,
            lake_flags=lake_flags,
        )
    built.seconds["ingest"] = ingest_seconds
    return read, built


@contextmanager
def locked(
    lake: Lake,
    config: Config,
    sources: Sequence[Source],
    origin: ConfigOrigin | None,
    progress: Progress = lambda text: None,
) -> Iterator[None]:
    """Hold the lake's lock for a run, or refuse one that would put the lake or the logs at risk."""
    require_input(lake, sources)
    with lake.lock(on_wait=lambda: progress("Waiting for another run on this lake")):
        require_own_config(lake, config, origin)
        keep_demo_apart(lake, sources)
        yield


@contextmanager
def rehearsal(
    lake: Lake, config: Config, sources: Sequence[Source], origin: ConfigOrigin
) -> Iterator[Lake]:
    """Lend a throwaway twin of the lake to `run` in, after the checks that a real run makes."""
    checked = locked(lake, config, sources, origin) if lake.exists() else nullcontext()
    with checked, twin_of(lake) as twin:
        yield twin


def require_usable(lake: Lake, read: IngestReport) -> None:
    """Stop a run whose ingest has left it nothing to build from."""
    if read.nothing_usable or is_blank(lake):
        told = "\n".join([*read.refusals, *read.notes])
        raise UsageError(told or "The logs hold no record yet.")


def build_days(
    lake: Lake,
    config: Config,
    days: Sequence[date],
    *,
    origin: ConfigOrigin | None = None,
    snapshot: ledger.Snapshot | None = None,
    notify: bool = False,
    progress: Progress = lambda text: None,
    receiver: "Receiver" = lambda table, parts, seconds: None,
    lake_flags: tuple[str, ...] | None = None,
) -> BuiltDay:
    """Publish each of `days` from one snapshot, and return the last. Only it can become latest.

    Args:
        origin: Where `config` was found. The build records it.
        snapshot: What to build from, in place of the whole ledger. The caller holds the lock.
        lake_flags: What suggested commands get, if `lake` only stands in for the user's.
    """
    from ledger_pipelines.outputs.approved import refresh
    from ledger_pipelines.outputs.draft import Circumstances, write_draft
    from ledger_pipelines.outputs.notify import deliver_alerts

    with lake.scratch() as scratch:
        restore_links(lake)
        between_actions(lake, lambda: read_log(lake))  # A damaged log stops the night early.
        progress("Joining outcomes to decisions")
        began = time.perf_counter()
        snapshot = snapshot or _whole_ledger(lake, config)
        flags = flags_to_find(lake, origin) if lake_flags is None else lake_flags
        builder = _builder(lake, config, snapshot, scratch, flags)
        builder.join()
        seconds = {"join": time.perf_counter() - began}

        def draft(day: date, as_latest: bool) -> tuple[Path, BuildFacts]:
            earlier = {each: build for each, build in builds_by_day(lake).items() if each < day}
            previous = earlier[max(earlier)] if earlier else None
            circumstances = Circumstances(
                snapshot, as_latest, previous, lake.demo_config.exists(), str(lake.root)
            )
            folder = scratch / f"draft-{day}"
            facts = write_draft(builder, day, circumstances, folder, seconds, receiver)
            return folder, replace(facts, config_origin=origin)

        # One day's fits, which hold the interpreter, run beside another's counting, which does not.
        pool = ThreadPoolExecutor(1 if config.engine.memory_limit else side_by_side(config.engine))
        try:
            for number, drafted in enumerate(pool.map(lambda day: draft(day, False), days[:-1]), 1):
                publish(lake, *drafted, config.retention)
                progress(f"Built {number} of {len(days)} days")
        finally:
            pool.shutdown(cancel_futures=True)
        progress(f"Building {days[-1]}")
        is_latest = becomes_latest(lake, days[-1], today())
        drafted, began = draft(days[-1], is_latest), time.perf_counter()
        approved, replaced = None, None

        def complete() -> tuple[str, Sequence[Step]]:
            nonlocal approved, replaced
            path, log, replaced = drafted[0] / PROFILE, read_log(lake), _latest_profile(lake)
            latest = sealed(json.loads(path.read_bytes()), log.pauses())
            path.write_bytes(numbered(latest, read_latest(lake)))
            approved, steps = refresh(lake, log, read_approved(lake), latest)
            return latest["version"], steps

        build = publish(lake, *drafted, config.retention, complete if is_latest else None)
        seconds["publish"] = time.perf_counter() - began
        delivery = deliver_alerts(lake, config.notify, build) if notify and is_latest else None
        unmatched = _mistyped_names(lake, config, build)
    return BuiltDay(build, is_latest, seconds, delivery, replaced, unmatched, approved, flags)


def _whole_ledger(lake: Lake, config: Config) -> ledger.Snapshot:
    """Return the ledger, once it has taken in the answers from the grading page."""
    from ledger_pipelines.ingest.reviews import take_in_inbox

    take_in_inbox(lake, config)
    return ledger.snapshot(lake)


def _latest_profile(lake: Lake) -> str | None:
    """Return the version of the profile in `latest`, if there is one and its manifest is whole."""
    with suppress(LedgerError):
        if latest := latest_build(lake):
            return latest.manifest().profile_version
    return None


def _mistyped_names(lake: Lake, config: Config, build: PublishedBuild) -> list[str]:
    """Return a sentence for each name, in the config or the logs, that is probably mistyped."""
    from ledger_pipelines.store.frames import all_groups

    groups = build.table("historical_accuracy").select("agent_id", "task_type").rows()
    # The whole ledger is searched only for an entry that the day's window does not have.
    known = {*groups, *all_groups(lake)} if unmatched_entries(config, groups) else groups
    return [*unmatched_entries(config, known), *near_twins(groups)]


def try_tables(
    lake: Lake, config: Config, day: date, names: Collection[str], receiver: "Receiver"
) -> None:
    """Build some of a day's tables and hand them to `receiver`. Nothing is published."""
    with lake.scratch() as scratch:
        snapshot = _whole_ledger(lake, config)
        builder = _builder(lake, config, snapshot, scratch, flags_to_find(lake, None))
        builder.build(day, (), names, receiver)


def _builder(
    lake: Lake,
    config: Config,
    snapshot: ledger.Snapshot,
    scratch: Path,
    lake_flags: tuple[str, ...],
) -> "Builder":
    """Return a builder of days on the ledger as it stood at `snapshot`."""
    from ledger_pipelines.build.builder import Builder
    from ledger_pipelines.store.frames import read_ledger

    return Builder(read_ledger(lake, snapshot), config, scratch, now(), lake_flags)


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
