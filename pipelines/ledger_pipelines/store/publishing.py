"""The last step of a day: a draft becomes a build, and `latest` and `history/` are linked to it."""

import errno
import os
import shutil
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec.structs import replace

from ledger_pipelines import clock
from ledger_pipelines.config.operations import Retention
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.store import journal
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
from ledger_pipelines.store.folder import Lake
from ledger_pipelines.store.journal import (
    FORMAT_VERSION,
    Put,
    Remove,
    Step,
    describe,
    turn,
    write_atomically,
)
from ledger_pipelines.version import __version__

#: Folders that earlier releases kept, and that nothing reads.
_OLD_CACHES = ("staging/unlinked", "staging/builds", "staging/summaries", "ledger/ids")


#: A night needs none of these, apart from the latest build.
_LEFT_OUT = ("builds", "history", "latest", "staging", "state", "withdrawn", "demo")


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
        link_tree(old.path, draft)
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
        *(point(lake.history / t / day, build.path / t, draft / t, scratch) for t in tables),
        *unlink_day(lake, build.as_of, but=tables),
        *also,
    ]
    if version := facts.profile_version:
        # Whoever finds a profile in `latest` must also find it under its version.
        steps.insert(0, Put(lake.profile_path(version), (draft / PROFILE).read_bytes()))
        steps.append(point(lake.latest, build.path, draft, scratch))
    return steps


def restore_links(lake: Lake) -> None:
    """Put back the links that a copy of the lake has lost."""

    def relink(lost: dict[Path, Path]) -> None:
        journal.commit(lake.root, [point(link, to, to, scratch) for link, to in lost.items()])

    with lake.scratch() as scratch:
        between_actions(lake, lambda: lost_links(lake), relink)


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
            steps += [*unlink_day(lake, build.as_of), Remove(build.path)]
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


def point(link: Path, target: Path, content: Path, scratch: Path) -> Put:
    """Return the step that makes `link` show `target`, whose files are now at `content`.

    The link is relative, so that the lake can be moved. Where links are refused it is a folder.
    """
    draft = scratch / uuid.uuid4().hex
    try:
        draft.symlink_to(os.path.relpath(target, link.parent), target_is_directory=True)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        link_tree(content, draft)
    return Put(link, draft)


def link_tree(source: Path, target: Path) -> None:
    """Give a file, or each file of a folder, a second name at `target`. It may not exist."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # Not `copytree`, which sets each folder's mode and times, as SMB may not allow.
    for path in (source, *sorted(source.rglob("[!.]*"))):
        if path.is_dir():
            (target / path.relative_to(source)).mkdir()
        elif path.exists():
            _link_or_copy(path, target / path.relative_to(source))


def unlink_day(lake: Lake, day: date, but: Collection[str] = ()) -> list[Step]:
    """Return the steps that take `day` out of `history/`, for all tables `but` these."""
    links = (table / day.isoformat() for table in lake.history.glob("*/") if table.name not in but)
    return [Remove(link) for link in links if os.path.lexists(link)]


def lost_links(lake: Lake) -> dict[Path, Path]:
    """Return each link that does not show its build, with the folder that it should show.

    Tools that cannot copy a link leave it out, or leave an empty folder or a small file. A crash
    of release 1.0 could leave one on the build before.
    """
    wanted = {}
    for day, build in builds_by_day(lake).items():
        with suppress(LedgerError):
            for name in build.manifest().history_tables:
                wanted[lake.history / name / day.isoformat()] = build.path / name
    if latest := latest_build(lake):
        wanted[lake.latest] = latest.path
    return {link: to for link, to in wanted.items() if _names(to) and not _names(to) & _names(link)}


def _names(folder: Path) -> set[str]:
    """Return the names in a folder, or none if the path leads to no folder."""
    return {path.name for path in folder.iterdir()} if folder.is_dir() else set()


def _link_or_copy(source: Path, target: Path) -> None:
    """Give a file a second name, or copy it where the file system has no hard links."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


@contextmanager
def twin_of(lake: Lake) -> Iterator[Lake]:
    """Lend a lake that starts with this one's files, and is deleted afterwards.

    The files are hard links. That is safe, since a lake replaces files and never writes into one.
    """
    with lake.scratch() if lake.exists() else TemporaryDirectory() as folder:
        twin = Lake(Path(folder, "lake"), place=lake.root)
        if lake.exists():
            paths = {path for path in lake.root.iterdir() if path.name not in _LEFT_OUT}
            # The rows are many, and only the holder of the lake's lock changes them.
            rows = {lake.root / name for name in ("decisions", "outcomes", "rejected")}
            with turn(lake.root):
                latest = latest_build(lake)
                for path in (*(paths - rows), *([latest.path] if latest else [])):
                    link_tree(path, twin.root / path.relative_to(lake.root))
            for path in rows:
                link_tree(path, twin.root / path.relative_to(lake.root))
        yield twin
