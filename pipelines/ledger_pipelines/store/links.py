"""The journal's steps that point `latest` and `history/` at builds, and a lake's linked copy."""

import errno
import os
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

from ledger_pipelines.errors import LedgerError
from ledger_pipelines.store.builds import builds_by_day, latest_build
from ledger_pipelines.store.folder import Lake
from ledger_pipelines.store.journal import Put, Remove, Step, turn

#: A night needs none of these, apart from the latest build.
_LEFT_OUT = ("builds", "history", "latest", "staging", "state", "withdrawn", "demo")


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
