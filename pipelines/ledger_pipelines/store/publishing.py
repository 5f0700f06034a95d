"""The last step of a day: a finished draft becomes a build, and `latest` is switched to it."""

import shutil
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import msgspec

from ledger_pipelines.config.operations import Retention
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.store import journal, links
from ledger_pipelines.store.builds import (
    MANIFEST,
    PROFILE,
    BuildFacts,
    BuildManifest,
    PublishedBuild,
    builds_by_day,
    latest_build,
    next_build,
    require_latest,
)
from ledger_pipelines.store.files import describe, write_atomically
from ledger_pipelines.store.folder import Lake
from ledger_pipelines.store.journal import Put, Step
from ledger_pipelines.store.marker import FORMAT_VERSION
from ledger_pipelines.store.retention import prune
from ledger_pipelines.version import __version__


def becomes_latest(lake: Lake, as_of: date, today: date) -> bool:
    """Return whether a build of `as_of` should replace `latest`.

    `latest` never moves back, unless it stands on a day that has not come.
    """
    latest = latest_build(lake)
    return latest is None or latest.as_of <= as_of or latest.as_of > today


def publish(
    lake: Lake, draft: Path, facts: BuildFacts, retention: Retention, also: Sequence[Step] = ()
) -> PublishedBuild:
    """Move `draft` into the lake as a build, add its day to `history/`, and return the build.

    `draft` is a folder inside `lake.scratch()` with one folder of Parquet files for each table.
    If `facts` names a profile, the draft also holds `profile.json`, and it becomes `latest`.
    The steps in `also` are part of the same commit.
    """
    with lake.scratch() as scratch:
        _finish_marked_days(lake, scratch)
        build = next_build(lake, facts.as_of)
        _write_manifest(draft, build, facts)
        _commit(lake, draft, build, facts, also, scratch)
        prune(lake, retention, build)
    return build


def replace_profile(lake: Lake, version: str, profile: bytes, also: Sequence[Step]) -> None:
    """Publish `latest` again with another profile. A build never changes, so this is a new one."""
    with lake.scratch() as scratch:
        old, draft = require_latest(lake), scratch / "draft"
        build, manifest = next_build(lake, old.as_of), old.manifest()
        links.link_tree(old.path, draft)
        # Written into, the two links would change the old build too.
        write_atomically(draft / PROFILE, profile)
        # The other files keep their recorded checksums, so that damage to them still shows.
        files = manifest.files | {PROFILE: describe(draft / PROFILE)}
        manifest = msgspec.structs.replace(
            manifest, build=build.path.name, profile_version=version, files=files
        )
        write_atomically(draft / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)))
        _commit(lake, draft, build, manifest, also, scratch)


def _commit(
    lake: Lake,
    draft: Path,
    build: PublishedBuild,
    facts: BuildFacts,
    also: Sequence[Step],
    scratch: Path,
) -> None:
    """Move a draft that has its manifest into the lake, and point the links at it."""
    steps = [
        Put(build.path, draft),
        *links.link_day(lake, build, facts.history_tables, draft, scratch),
        *also,
    ]
    if version := facts.profile_version:
        # Whoever finds a profile in `latest` must also find it under its version.
        steps.insert(0, Put(lake.profile_path(version), (draft / PROFILE).read_bytes()))
        steps.append(links.point(lake.latest, build.path, draft, scratch))
    journal.commit(lake.root, steps)


def restore_links(lake: Lake) -> None:
    """Put back the links that a copy of the lake has lost."""
    with lake.scratch() as scratch:
        lost = links.lost_links(lake).items()
        journal.commit(lake.root, [links.point(link, to, to, scratch) for link, to in lost])


def _finish_marked_days(lake: Lake, scratch: Path) -> None:
    """Link the days that release 1.0 left half linked, and clear what it left in `staging/`."""
    for day in links.half_linked_days(lake):
        try:
            build = builds_by_day(lake)[day]
            tables = build.manifest().history_tables
            steps = links.link_day(lake, build, tables, build.path, scratch)
        except (KeyError, LedgerError):
            steps = links.unlink_day(lake, day)
        journal.commit(lake.root, steps)
    for folder in ("unlinked", "builds"):
        shutil.rmtree(lake.staging / folder, ignore_errors=True)


def _write_manifest(draft: Path, build: PublishedBuild, facts: BuildFacts) -> None:
    """Write the manifest into `draft`, with the size and checksum of each of its files."""
    manifest = BuildManifest(
        **msgspec.structs.asdict(facts),
        format=FORMAT_VERSION,
        product_version=__version__,
        build=build.path.name,
        files={
            path.relative_to(draft).as_posix(): describe(path)
            for path in sorted(draft.rglob("[!.]*"))
            if path.is_file()
        },
    )
    (draft / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))
