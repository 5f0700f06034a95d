"""Step 2 parses each file into typed rows in scratch, and gives each invalid row its problem."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ledger_pipelines.build import cluster
from ledger_pipelines.ingest.find.state import Reading, Run
from ledger_pipelines.ingest.read.staging import Staged, Task, stage, stage_on
from ledger_pipelines.store.ledger.manifest import new_batch_id

# A task is large enough to pay for its queries, and small enough to share out.
_TASK_BYTES = 3 * 2**25
_TASK_FILES = 1_000
_MOST_TASKS_AT_ONCE = 8


def read(run: Run) -> Staged:
    """Return the staged rows of all readings, and note on each reading if it was refused."""
    merged = Staged()
    tasks = list(_make_tasks(run))
    if run.config.engine.scheduler:
        run.progress("Reading logs on the cluster")
        results = cluster.run(stage, tasks)
    else:
        results = list(_stage_here(run, tasks))
    for staged in results:
        merged.parts += staged.parts
        merged.logs |= staged.logs
        merged.notes |= staged.notes
        for number, refusal in staged.refusals.items():
            run.readings[number].refuse(refusal)
    return merged


def _make_tasks(run: Run) -> Iterator[Task]:
    """Yield tasks, each of files that are read alike. A tool's files stay in one task."""
    alike: dict[tuple[str, str], list[Reading]] = defaultdict(list)
    for reading in run.readings:
        # Stores differ in their options, which the digest leaves out.
        alike[reading.recipe.digest, repr(reading.recipe.source.storage_options)].append(reading)
    digests = dict.fromkeys(digest for digest, _ in alike)
    first = run.manifest.batches_made + 1
    batches = {digest: new_batch_id(number) for number, digest in enumerate(digests, first)}
    for group in alike.values():
        recipe, size = group[0].recipe, 0
        task = Task(recipe, {}, {}, batches[recipe.digest], run.scratch, run.config.engine)
        for reading in group:
            if (size >= _TASK_BYTES or len(task.files) >= _TASK_FILES) and not recipe.is_tool:
                yield task
                task, size = replace(task, files={}, sources={}), 0
            task.files[reading.number] = reading.file.log
            task.sources[reading.number] = reading.source
            size += reading.file.log.size
        yield task


def _stage_here(run: Run, tasks: Sequence[Task]) -> Iterator[Staged]:
    """Yield each task's result, working in this process."""

    def on_cursor(task: Task) -> Staged:
        """Stage a task on a cursor of its own."""
        with run.connection.cursor() as cursor:
            return stage_on(cursor, task)

    # A query that numbers its rows runs on one core, so each of DuckDB's threads gets a task.
    [(threads,)] = run.fetch("select current_setting('threads')")
    pool = ThreadPoolExecutor(max_workers=min(threads, _MOST_TASKS_AT_ONCE))
    try:
        for task, staging in [(task, pool.submit(on_cursor, task)) for task in tasks]:
            first, *others = task.files.values()
            more = f" and {len(others):,} more" if others else ""
            run.progress(f"Reading {first.name}{more}")
            yield staging.result()
    finally:
        pool.shutdown(cancel_futures=True)
