"""Runs tasks on the workers of a Dask cluster that shares the lake's storage.

A task writes only new files in a scratch folder, and its result names them. So when a worker dies
and Dask runs its tasks again, whatever the first try left is never read.
"""

import contextlib
import dataclasses
import logging
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar

from msgspec.structs import replace

from ledger_pipelines.config.operations import Engine
from ledger_pipelines.errors import LedgerError, UsageError
from ledger_pipelines.version import __version__

_ADDRESS = re.compile(r"((tcp|tls)://)?([\w.-]+|\[[\da-fA-F:.]+\]):\d{1,5}")
_POLL_SEC = 0.05
_GUESSED_WORKERS = 2
_SAME_RELEASE = f"Install confidence-ledger[dask]=={__version__} on the scheduler and every worker."


class Task(Protocol):
    """A dataclass that can be pickled."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def engine(self) -> Engine:
        """Return the settings of the engine that runs the task."""

    @property
    def scratch(self) -> Path | None:
        """Return the folder of the task's working files."""


_T = TypeVar("_T", bound=Task)
_R = TypeVar("_R")


def capacity(settings: Engine) -> int:
    """Return how many tasks run at once. An adaptive cluster has no worker until it has tasks."""
    with _connect(settings) as client:
        return int(sum(client.nthreads().values())) or _GUESSED_WORKERS


def run(work: Callable[[_T], _R], tasks: Sequence[_T]) -> list[_R]:
    """Return `work(task)` for each task, in order, from the cluster that their engine names."""
    if not tasks:
        return []
    settings = tasks[0].engine
    with _connect(settings) as client:
        futures = [client.submit(_on_worker, work, task, __version__, pure=False) for task in tasks]
        while not all(future.done() for future in futures):
            for future in futures:
                if future.status in ("error", "cancelled"):
                    future.result()
            # Dask itself would wait for ever on a cluster whose last worker has gone.
            _wait_for_workers(client, settings)
            time.sleep(_POLL_SEC)
        return [future.result() for future in futures]


def _on_worker(work: Callable[[_T], _R], task: _T, version: str) -> _R:
    """Run one task on a Dask worker, after checking that the worker can do this job."""
    from distributed import get_worker

    worker = get_worker()
    if version != __version__:
        raise LedgerError(
            f"The Dask worker {worker.address} has confidence-ledger {__version__}, and this job "
            f"{version}. Install the same release on both."
        )
    if task.scratch and not task.scratch.is_dir():
        raise LedgerError(
            f"The Dask worker {worker.address} does not see {task.scratch}. Mount the lake and "
            "any local logs at the same paths on every worker."
        )
    if not task.engine.memory_limit and (limit := worker.memory_manager.memory_limit):
        # Dask kills a worker that passes its limit, so DuckDB must spill before that.
        share = f"{limit // worker.state.nthreads // 10**6}MB"
        task = dataclasses.replace(task, engine=replace(task.engine, memory_limit=share))
    try:
        return work(task)
    except Exception as error:
        logging.getLogger("distributed.worker").exception("A confidence-ledger task failed")
        failure = f"{type(error).__name__}: {error}"
    # Only text goes back: Dask's client waits for ever on an error that it cannot unpickle.
    raise LedgerError(
        f"The Dask worker {worker.address} failed, and its log has the details. {failure}"
    )


@contextlib.contextmanager
def _connect(settings: Engine) -> Iterator[Any]:
    """Yield a client of the scheduler, and turn Dask's failures into errors that say the fix."""
    if not _ADDRESS.fullmatch(settings.scheduler or ""):
        raise UsageError(
            f'"{settings.scheduler}" is not the address of a Dask scheduler. Write --scheduler or '
            "engine.scheduler as tcp://HOST:PORT or tls://HOST:PORT."
        )
    try:
        import dask.config
        import distributed
    except ImportError:
        raise UsageError(
            "A scheduler needs the `dask` extra: pip install 'confidence-ledger[dask]'. To run in "
            "this process, leave out --scheduler and engine.scheduler."
        ) from None
    # It logs tracebacks as it tries to reconnect; the errors below say what happened.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    scheduler = f"the Dask scheduler at {settings.scheduler}"
    if str(settings.scheduler).startswith("tls:") and not dask.config.get(
        "distributed.comm.tls.ca-file", None
    ):
        raise UsageError(
            f"There is no certificate with which to reach {scheduler}. Set "
            "distributed.comm.tls.ca-file and distributed.comm.tls.client in Dask's own config."
        )
    try:
        client: Any = distributed.Client(  # type: ignore[no-untyped-call]
            settings.scheduler, set_as_default=False
        )
    except (OSError, TypeError, ValueError) as error:
        raise LedgerError(
            f"Could not reach {scheduler}: {error}. Start it, or correct --scheduler or "
            "engine.scheduler."
        ) from None
    try:
        yield client
    except distributed.KilledWorker:
        raise LedgerError(
            f"A task was given up after it killed several workers of {scheduler}. See their logs: "
            "they probably need more memory, or a lower engine.memory_limit."
        ) from None
    except (CancelledError, OSError):
        raise LedgerError(f"Lost {scheduler}. Run again once it is back.") from None
    except (ImportError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "deserialization" not in str(error):
            raise
        raise LedgerError(f"The cluster cannot load this job's code. {_SAME_RELEASE}") from None
    finally:
        with contextlib.suppress(OSError):
            client.close()


def _wait_for_workers(client: Any, settings: Engine) -> None:
    """Wait for a worker as long as Dask would for a connection."""
    import dask.config
    import dask.utils

    patience = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    deadline = time.monotonic() + patience
    while not client.nthreads():
        if time.monotonic() > deadline:
            raise LedgerError(
                f"The Dask scheduler at {settings.scheduler} has had no worker for {patience:g} s. "
                f"Start one with `dask worker {settings.scheduler} --nthreads 1`, and run again."
            )
        time.sleep(_POLL_SEC)
