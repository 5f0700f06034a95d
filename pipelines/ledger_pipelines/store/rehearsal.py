"""A throwaway twin of a lake, in which a night can be tried."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ledger_pipelines.store.builds import latest_build
from ledger_pipelines.store.folder import Lake
from ledger_pipelines.store.journal import turn
from ledger_pipelines.store.links import link_tree

#: A night needs none of these, apart from the latest build.
_LEFT_OUT = ("builds", "history", "latest", "staging", "state", "withdrawn", "demo")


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
