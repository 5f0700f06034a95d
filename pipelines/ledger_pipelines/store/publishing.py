"""The last step of a day: a finished draft becomes a build, and `latest` is switched to it."""

import shutil
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ledger_pipelines import clock
from ledger_pipelines.config.operations import Retention
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.store import journal, links
from ledger_pipelines.store.approvals import between_actions
from ledger_pipelines.store.builds import (
    MANIFEST,
    PROFILE,
    BuildFacts,
    BuildManifest,
    PublishedBuild,
    all_builds,
    builds_by_day,
    latest_build,
    next_build,
    require_latest,
)
from ledger_pipelines.store.files import describe, write_atomically
from ledger_pipelines.store.folder import Lake
from ledger_pipelines.store.journal import FORMAT_VERSION, Put, Remove, Step
from ledger_pipelines.version import __version__

#: Folders that earlier releases kept, and that nothing reads.
_OLD_CACHES = ("staging/unlinked", "staging/builds", "staging/summaries", "ledger/ids")


def becomes_latest(lake: Lake, as_of: date, today: date) -> bool:
    """Return whether a build of `as_of` should replace `latest`.

    `latest` never moves on to a day that has not come, and never back unless it stands on one.
    """
    if (latest := latest_build(lake)) is None or latest.as_of == as_of:
        return True
    return as_of <= today and not as_of < latest.as_of <= today


def publish(
    lake: Lake,
    draft: Path,
    facts: BuildFacts,
    retention: Retention,
    complete: Callable[[], tuple[str, Sequence[Step]]] | None = None,
) -> PublishedBuild:
    """Move `draft` into the lake as a build, add its day to `history/`, and return the build.

    `draft` is a folder inside `lake.scratch()` with one folder of Parquet files for each table.
    If `facts` names a profile, the draft also holds `profile.json`, and it becomes `latest`.
    `complete` brings that file up to date with what people have done, as often as they act. It
    returns the version, and further steps for the same commit.
    """

    def prepare() -> tuple[PublishedBuild, list[Step]]:
        version, also = complete() if complete else (facts.profile_version, ())
        build, final = next_build(lake, facts.as_of), replace(facts, profile_version=version)
        _write_manifest(draft, build, final)
        journal.flush([draft])
        return build, _steps(lake, draft, build, final, also, scratch)

    with lake.scratch() as scratch:
        for folder in _OLD_CACHES:
            shutil.rmtree(lake.root / folder, ignore_errors=True)
        build, _ = between_actions(lake, prepare, lambda made: journal.commit(lake.root, made[1]))
        with journal.turn(lake.root):
            _prune(lake, retention, build)
    return build


def replace_profile(lake: Lake, version: str, profile: bytes, also: Sequence[Step]) -> None:
    """Publish `latest` again with another profile. A build never changes, so this is a new one.

    The caller holds a turn, and need not hold the lake's lock.
    """
    scratch = lake.staging / "turn"
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        old, draft = require_latest(lake), scratch / "draft"
        build, manifest = next_build(lake, old.as_of), old.manifest()
        links.link_tree(old.path, draft)
        # Written into, the two links would change the old build too.
        write_atomically(draft / PROFILE, profile)
        # The other files keep their recorded checksums, so that damage to them still shows.
        files = manifest.files | {PROFILE: describe(draft / PROFILE)}
        manifest = replace(manifest, build=build.path.name, profile_version=version, files=files)
        write_atomically(draft / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)))
        journal.commit(lake.root, _steps(lake, draft, build, manifest, also, scratch))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _steps(
    lake: Lake,
    draft: Path,
    build: PublishedBuild,
    facts: BuildFacts,
    also: Sequence[Step],
    scratch: Path,
) -> list[Step]:
    """Return the steps that move a draft with its manifest into the lake, and link to it."""
    day, tables = build.as_of.isoformat(), facts.history_tables
    steps = [
        Put(build.path, draft),
        *(links.point(lake.history / t / day, build.path / t, draft / t, scratch) for t in tables),
        *links.unlink_day(lake, build.as_of, but=tables),
        *also,
    ]
    if version := facts.profile_version:
        # Whoever finds a profile in `latest` must also find it under its version.
        steps.insert(0, Put(lake.profile_path(version), (draft / PROFILE).read_bytes()))
        steps.append(links.point(lake.latest, build.path, draft, scratch))
    return steps


def restore_links(lake: Lake) -> None:
    """Put back the links that a copy of the lake has lost."""

    def point(lost: dict[Path, Path]) -> None:
        journal.commit(lake.root, [links.point(link, to, to, scratch) for link, to in lost.items()])

    with lake.scratch() as scratch:
        between_actions(lake, lambda: links.lost_links(lake), point)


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
            if path.is_file() and path != draft / MANIFEST
        },
    )
    (draft / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))


def _prune(lake: Lake, retention: Retention, newest: PublishedBuild) -> None:
    """Delete the days and the replaced builds that `retention` no longer keeps.

    The ledger and the published profiles are never pruned.
    """
    latest = latest_build(lake)
    builds = [build for build in all_builds(lake) if build not in (latest, newest)]
    standing = builds_by_day(lake)
    # A reader may still be on a build that was just replaced.
    replaced = [b for b in builds if b != standing[b.as_of] or (b.path / PROFILE).exists()]
    spared = replaced[-retention.replaced_builds :]
    # Days that have not come do not count, or one mistyped year would empty the history.
    recent = max((day for day in standing if day <= clock.today()), default=date.min)

    steps: list[Step] = []
    for build in builds:
        if 0 < retention.history_days <= (recent - build.as_of).days:
            steps += [*links.unlink_day(lake, build.as_of), Remove(build.path)]
        elif build in spared:
            continue
        elif build != standing[build.as_of]:
            steps.append(Remove(build.path))
        elif build in replaced:
            steps += _all_but_history(build)
    journal.commit(lake.root, steps)


def _all_but_history(build: PublishedBuild) -> list[Remove]:
    """Return the steps that leave a build only its manifest and what `history/` links to."""
    try:
        kept = {MANIFEST, *build.manifest().history_tables}
    except LedgerError:
        return []
    return [Remove(entry) for entry in build.path.iterdir() if entry.name not in kept]
