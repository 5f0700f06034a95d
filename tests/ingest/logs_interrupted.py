"""Runs one change to a copy of a lake over and over, failing it one file operation later each time.

It is a process of its own because it forks, which is unsafe once DuckDB's threads exist.

    python logs_interrupted.py PROJECT ingest|withdraw kill|full-disk|size-limit STEP
"""

import errno
import itertools
import os
import resource
import shutil
import signal
import sys
from datetime import date
from pathlib import Path

import ledger_pipelines.ingest.writing  # noqa: F401  Imported once, not in every fork.
from ledger_pipelines.config import Config
from ledger_pipelines.config.sources import Source
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.ingest import ingest
from ledger_pipelines.store import Lake, ledger

REPORTED = 3


def fail_at(point, failure):
    if failure == "size-limit":
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100 + point**2 * 40,) * 2)
        return
    count = itertools.count()

    def hook(event, arguments):
        writes = event == "open" and "w" in str(arguments[1])
        if not (writes or event in ("os.rename", "os.remove", "shutil.rmtree")):
            return
        # Whatever happens in scratch is thrown away, so one point there is as good as another.
        path = str(arguments[event == "os.rename"])
        if "scratch" not in path and "/" in path and next(count) == point:
            if failure == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, "No space left on device")

    sys.addaudithook(hook)


def change(action, folder, lake):
    if action == "withdraw":
        ledger.withdraw(lake, ledger.snapshot(lake).batches[0])
    else:
        sources = [Source(kind=kind, path=str(folder / kind)) for kind in ("decisions", "outcomes")]
        ingest(lake, Config(), sources, date(2026, 3, 31))


def main(folder, action, failure, step):
    for point in itertools.count(0, step):
        lake = Lake(shutil.copytree(folder / "lake", folder / f"failed-{point:03}"))
        if not (child := os.fork()):
            fail_at(point, failure)
            try:
                change(action, folder, lake)
            except LedgerError:
                os._exit(REPORTED)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == 0:
            shutil.rmtree(lake.root)
            return
        assert status == (-signal.SIGKILL if failure == "kill" else REPORTED), (point, status)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3], int(sys.argv[4]))
