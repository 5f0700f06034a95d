"""Each case runs its programs, and yields what it found beside the target."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from timeit import repeat

from benchmarks.cluster import local_cluster
from benchmarks.logs import LAST_DAY
from benchmarks.workbench import Production, Run, Workbench

MILLION = 1_000_000


@dataclass(frozen=True)
class Figure:
    measure: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None


def cold_5m(bench: Workbench) -> Iterator[Figure]:
    """A cold run on 5 million decisions, beside the notebook and the floor."""
    logs = bench.logs(5 * MILLION)
    # A shared machine's speed wanders, so the floor is timed just before and just after.
    before = bench.rival("floor", logs)
    ours, _ = bench.cold(logs)
    floor = (before.seconds + bench.rival("floor", logs).seconds) / 2
    yield Figure("peak memory", ours.peak_gb, " GB", at_most=2)
    yield Figure("time over the floor", ours.seconds / floor, "×", at_most=7.5)
    yield Figure("faster than the notebook", _speed_up(bench, "notebook", logs), "×", at_least=2.5)


def production(bench: Workbench) -> Iterator[Figure]:
    """A cold run on 5 million with a judge, reviewers, items, slices, spare text and profiles."""
    logs = bench.logs(5 * MILLION, production=Production())
    before = bench.rival("floor", logs)
    ours, _ = bench.cold(logs)
    floor = (before.seconds + bench.rival("floor", logs).seconds) / 2
    yield Figure("peak memory", ours.peak_gb, " GB", at_most=2.5)
    yield Figure("time over the floor", ours.seconds / floor, "×", at_most=6)


def scaling(bench: Workbench) -> Iterator[Figure]:
    """Ten times each thing in turn, from 180,000 production-like decisions in 36 groups."""

    def seconds(decisions: int = 180_000, groups: int = 36, **shape: int) -> float:
        production = Production(**{"decisions_an_item": 20} | shape)
        return bench.cold(bench.logs(decisions, groups=groups, production=production))[0].seconds

    for name, shape in {
        "decisions": {"decisions": 1_800_000},
        "groups": {"groups": 360},
        "items": {"decisions_an_item": 2},
        "slice values": {"slice_values": 200},
        "reviewers": {"reviewers": 200},
    }.items():
        yield Figure(f"ten times the {name}", seconds(**shape) / seconds(), "×", at_most=12)


def dask(bench: Workbench) -> Iterator[Figure]:
    """Two Dask workers of one thread each, beside one worker and one process, on 5 million."""
    logs, runs = bench.logs(5 * MILLION), []
    _, alone = bench.cold(logs)
    for workers in (1, 2):
        with local_cluster(workers) as address:
            # Under this limit both build the same two shards. With none, one worker builds none.
            settings = f'[engine]\nscheduler = "{address}"\nthreads = 1\nmemory_limit = "2GB"\n'
            # A standing cluster has loaded its libraries.
            bench.night("warming up", bench.project(bench.exact_logs(1000, 1, 4), settings))
            project = bench.project(logs, settings)
            runs.append(bench.night(f"{workers} of them", project))
    yield Figure(
        "two workers, faster than one", runs[0].seconds / runs[1].seconds, "×", at_least=1.5
    )
    differing = bench.program(
        "compared", "benchmarks.same_tables", alone / "lake", project / "lake"
    )
    yield Figure(
        "tables that differ from one process's", len(differing.output["tables"]), "", at_most=0
    )


def cold_1m(bench: Workbench) -> Iterator[Figure]:
    """The same on 1 million."""
    logs = bench.logs(MILLION)
    ours, _ = bench.cold(logs)
    yield Figure("time over the floor", ours.seconds / bench.rival("floor", logs).seconds, "×")
    yield Figure("faster than the notebook", _speed_up(bench, "notebook", logs), "×", at_least=3)


def textbook(bench: Workbench) -> Iterator[Figure]:
    """Both cold runs beside the SQLite ledger."""
    for millions in (1, 5):
        speed_up = _speed_up(bench, "textbook", bench.logs(millions * MILLION))
        yield Figure(f"faster than SQLite, {millions} million", speed_up, "×")


def fits(bench: Workbench) -> Iterator[Figure]:
    """Temperature and isotonic for 1,000 groups, beside scikit-learn."""
    _, project = bench.cold(bench.logs(5 * MILLION))
    stages = bench.program("fits", "benchmarks.fits", project / "lake").stages
    speed_up = stages["scikit-learn"] / (stages["temperature"] + stages["isotonic"])
    yield Figure("faster than scikit-learn", speed_up, "×", at_least=30)


def lookups(bench: Workbench) -> Iterator[Figure]:
    """The share of the Parquet that a look-up reads."""
    _, project = bench.cold(bench.logs(5 * MILLION))
    shares = bench.program("look-ups", "benchmarks.lookups", project / "lake").output["shares"]
    for name, (rows, share) in shares.items():
        yield Figure(f"read for {name} ({rows:,} rows)", 100 * share, "%", at_most=50)


def grading(bench: Workbench) -> Iterator[Figure]:
    """From a key to the next decision in Chromium, for 200 answers on a lake of a million."""
    for groups in (1000, 1):
        _, project = bench.cold(bench.logs(MILLION, groups=groups))
        copy = shutil.copytree(project, bench.folder() / "copy", symlinks=True)
        waits = bench.program("200 answers", "benchmarks.grading", copy).output["milliseconds"]
        yield Figure(f"median wait, groups: {groups:,}", median(waits), " ms", at_most=100)
        yield Figure(f"longest wait, groups: {groups:,}", max(waits), " ms", at_most=100)


def serve(bench: Workbench) -> Iterator[Figure]:
    """`serve` on one core with 1,000 groups: at 1,000 a second, flat out, and killed."""
    found = bench.program("requests", "benchmarks.serving", bench.folder()).output
    yield Figure("at 1,000 a second, 99% are answered within", found["p99"], " ms", at_most=10)
    yield Figure("the median", found["median"], " ms")
    yield Figure("the server's CPU time for each", found["cpu"], " ms", at_most=1)
    yield Figure("requests a second, flat out", found["rate"], "", at_least=1000)
    yield Figure("acknowledged, and lost to SIGKILL", found["lost"], "", at_most=0)


def night(bench: Workbench) -> Iterator[Figure]:
    """One new night on a year's ledger and on 90 days, with a profile named each day."""
    quarter, year = (_third_night(bench, days) for days in (90, 365))
    yield Figure("a year over 90 days", year.seconds / quarter.seconds, "×", at_most=1.4)
    read = sum(not file["unchanged"] for file in year.output["files"])
    yield Figure("files read, with 2 new", read, "", at_most=2)


def backfill(bench: Workbench) -> Iterator[Figure]:
    """Thirty days, beside one night that has a day's logs to read."""
    logs = bench.logs(5 * MILLION)
    project = _project_before(bench, logs, LAST_DAY)
    _deliver(logs, project, LAST_DAY)
    one = bench.night("one night", project)
    first = LAST_DAY - timedelta(days=29)
    month = bench.ours("30 days", project, "backfill", "--from", first, "--to", LAST_DAY)
    yield Figure("30 days over one night", month.seconds / one.seconds, "×", at_most=15)


def small(bench: Workbench) -> Iterator[Figure]:
    """1,000 decisions and their outcomes, start to finish; the median of five runs."""
    logs = bench.exact_logs(1000, 1, 4)
    times = sorted(bench.night("1,000 rows", bench.project(logs)).seconds for _ in range(5))
    yield Figure("1,000 rows", times[2], " s", at_most=1.5)


def notebook(bench: Workbench) -> Iterator[Figure]:
    """`audit(frame)` on 3,000 graded rows and its display, once imported; medians of five."""
    runs = [bench.program("3,000 rows", "benchmarks.notebook").stages for _ in range(5)]
    for stage, target in (("first audit", 1), ("second audit", 1), ("every other table", None)):
        yield Figure(stage, median(run[stage] for run in runs), " s", at_most=target)


def check(bench: Workbench) -> Iterator[Figure]:
    """`check` on 1,000 decisions and their outcomes, start to finish; the median of five runs."""
    logs = bench.exact_logs(1000, 1, 4)
    files = [logs / "decisions", "--outcomes", logs / "outcomes", "--as-of", str(LAST_DAY)]
    command = [sys.executable, "-m", "ledger_pipelines", "check", *files]
    times = repeat(lambda: subprocess.run(command, check=True, capture_output=True), number=1)
    yield Figure("1,000 rows", median(times), " s", at_most=1.5)


def scorer(bench: Workbench) -> Iterator[Figure]:
    """The scorer's import and calls, which it prints beside their own targets."""
    subprocess.run([sys.executable, Path(__file__).with_name("scorer_speed.py")], check=True)
    yield from ()


def cold_50m(bench: Workbench) -> Iterator[Figure]:
    """50 million decisions under a limit of 4 GB. The logs take 15 GB of disk."""
    base, _ = bench.cold(bench.logs(5 * MILLION))
    project = bench.project(bench.logs(50 * MILLION), '[engine]\nmemory_limit = "4GB"\n')
    large = bench.night("ten times the decisions, limited to 4 GB", project)
    shutil.rmtree(project)
    yield Figure("peak memory", large.peak_gb, " GB", at_most=4)
    yield Figure("time over 5 million", large.seconds / base.seconds, "×", at_most=12)


CASES: dict[str, Callable[[Workbench], Iterator[Figure]]] = {
    case.__name__.replace("_", "-"): case
    for case in (
        small,
        notebook,
        check,
        scorer,
        cold_1m,
        cold_5m,
        production,
        scaling,
        dask,
        textbook,
        fits,
        lookups,
        grading,
        serve,
        night,
        backfill,
        cold_50m,
    )
}


def _speed_up(bench: Workbench, rival: str, logs: Path) -> float:
    ours, theirs = bench.cold(logs)[0], bench.rival(rival, logs)
    attempts = sum(group["attempts"] for group in ours.output["groups"])
    if attempts != theirs.output["attempts"]:
        sys.exit(f"We counted {attempts} verdicts, and the {rival} {theirs.output['attempts']}.")
    return theirs.seconds / ours.seconds


def _third_night(bench: Workbench, days: int) -> Run:
    logs, eve = bench.logs(5 * MILLION, days=days, profiles=True), LAST_DAY - timedelta(days=1)
    project = _project_before(bench, logs, eve)
    for day in (eve, LAST_DAY):
        _deliver(logs, project, day)
        run = bench.night(f"night of {day} on {days} days", project, day)
    shutil.rmtree(project)
    return run


def _project_before(bench: Workbench, logs: Path, day: date) -> Path:
    """A project that has read and built everything before `day`."""
    project = bench.project(Path("logs"))
    if (logs / "profiles").exists():
        shutil.copytree(logs / "profiles", project / "lake" / "profiles")
    earlier = [date.fromisoformat(file.stem) for file in (logs / "decisions").iterdir()]
    for each in filter(day.__gt__, earlier):
        _deliver(logs, project, each)
    bench.night(f"first run, {logs.name}", project, day - timedelta(days=1))
    return project


def _deliver(logs: Path, project: Path, day: date) -> None:
    for kind in ("decisions", "outcomes"):
        (project / "logs" / kind).mkdir(parents=True, exist_ok=True)
        (project / "logs" / kind / f"{day}.jsonl").hardlink_to(logs / kind / f"{day}.jsonl")
