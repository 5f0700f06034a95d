"""One fleet, built whole, in shards, and on a real cluster: every table must come out the same."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

import dask.config
import polars as pl
import pytest
from click.testing import CliRunner
from distributed import LocalCluster
from polars.testing import assert_frame_equal

from ledger_pipelines.build import cluster, runner, shards
from ledger_pipelines.build.builder import Builder
from ledger_pipelines.build.joining import with_twins
from ledger_pipelines.cli import cli
from ledger_pipelines.config import Config
from ledger_pipelines.config.operations import Engine
from ledger_pipelines.demo.fleet import write_fleet
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.models import catalog
from tests.conftest import profile_text, without_lake_flags

DAY = date(2026, 3, 31)
ODD_NAMES = ["'", "$as_of", "--", "Z", "a", "a\nb", "é", "\uffff", "😀"]

# Once armed, the worker dies after it has written a shard and before it has said so.
DOOM = """
import os, signal
from pathlib import Path
from ledger_pipelines.build import shards

save = shards.saved

def save_and_die(frames, scratch):
    files = save(frames, scratch)
    if Path({armed!r}).exists() and "verdicts" in files:
        os.kill(os.getpid(), signal.SIGKILL)
    return files

def dask_setup(worker):
    shards.saved = save_and_die
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The demo fleet, and an undated graded file with many tasks whose ids an outcome names."""
    folder = tmp_path_factory.mktemp("scale")
    write_fleet(folder, DAY)
    for plain_agent in ("invoice-reader", "ticket-router", "address-matcher", "contract-analyst"):
        for file in folder.glob(f"logs/*/{plain_agent}.*"):
            file.unlink()
    rows = [
        {
            "id": f"q{n}",
            "agent_id": "o'clock",
            "task_type": f"task {n % 9}",
            "claimed_confidence": 50 + n % 50,
            "correct": None if n == 0 else n % 7 > 1,
        }
        for n in range(9_000)
    ]
    pl.DataFrame(rows).write_ndjson(folder / "logs/decisions/graded.jsonl")
    late = {"correct": True, "resolved_at": f"{DAY}T12:00:00Z"}
    (folder / "logs/outcomes/late.jsonl").write_text(
        "".join(json.dumps({"decision_id": name, **late}) + "\n" for name in ("q0", "unknown"))
    )
    return folder


def run(project, lake, *flags):
    # A short window leaves history before it, which drift reads from the ledger.
    fixed = ["run", "--as-of", str(DAY), "--window-days", "60", "--json"]
    where = ["--config", str(project / "ledger.toml"), "--lake", str(project / lake)]
    return CliRunner().invoke(cli, [*fixed, *where, *flags], catch_exceptions=False)


def built(project, lake, *flags):
    result = run(project, lake, *flags)
    assert result.exit_code == 0, result.output
    return project / lake / "latest"


@pytest.fixture(scope="module")
def whole(project):
    return built(project, "whole")


def verdict_files(latest):
    return len(list((latest / "verdicts").iterdir()))


def assert_same_results(latest, expected):
    tables = sorted(folder.name for folder in expected.glob("*/"))
    assert {"verdicts", "calibrators", "alerts"} < set(tables)
    for table in tables:
        frames = [pl.read_parquet(sorted((each / table).iterdir())) for each in (latest, expected)]
        if table == "verdicts":
            frames = [frame.sort("decision_id") for frame in frames]
        assert_frame_equal(*map(without_lake_flags, frames), check_exact=True)
    assert profile_text(latest) == profile_text(expected)


def test_a_small_ledger_is_not_cut(whole):
    assert verdict_files(whole) == 1


def test_shards_give_the_same_results(project, whole, monkeypatch):
    monkeypatch.setattr(shards, "BYTES_PER_DECISION", 420_000)
    latest = built(project, "sharded")
    assert verdict_files(latest) > 4
    assert_same_results(latest, whole)


def test_a_shard_may_have_no_outcomes_no_answers_or_nothing_in_the_window(
    ledger, tmp_path, monkeypatch
):
    monkeypatch.setattr(shards, "BYTES_PER_DECISION", 10**10)
    ledger.decide(80, n=10, right=7, agent_id="graded")
    ledger.decide(80, n=5, agent_id="pending")
    ledger.decide(80, n=3, right=3, agent_id="retired", days_ago=400)
    ledger.decide(None, n=2, abstained=True, agent_id="silent")
    names = [name for name, each in catalog.tables().items() if each.published]
    found, expected = {}, {}

    def receive(into):
        def keep(table, parts, seconds):
            if table.published:
                into[table.name] = pl.collect_all(parts)

        return keep

    ledger.flush()
    Builder(ledger.frames(), ledger.config).build(DAY, (), names, receive(expected))
    Builder(ledger.frames(), ledger.config, tmp_path).build(DAY, (), names, receive(found))
    assert [part.height for part in found["verdicts"]] == [10, 5, 0, 2]
    for name in names:
        frames = pl.concat(found[name]), pl.concat(expected[name])
        assert_frame_equal(*frames, check_exact=True, check_row_order=name != "verdicts")
    counts = pl.concat(found["daily_accuracy"]).select("agent_id", "decisions", "correct_count")
    assert counts.rows()[:2] == [("graded", 10, 7), ("pending", 5, 0)]


@pytest.mark.parametrize("count", [2, 7])
def test_every_group_is_in_exactly_its_shard(count, ledger, tmp_path, monkeypatch):
    groups = sorted((agent, task) for agent in ODD_NAMES for task in ODD_NAMES)
    for agent, task in groups:
        ledger.decide(80, right=1, agent_id=agent, task_type=task)
    ledger.flush()
    monkeypatch.setattr(shards, "_shards_wanted", lambda size, settings: count)
    cut = shards.cut(with_twins(ledger.frames(), Config()), Engine(), tmp_path)
    assert len(cut) == count
    assert [group for shard in cut for group in shard.groups.rows()] == groups
    graded = "select agent_id, task_type from decisions join outcomes on decision_id = decisions.id"
    for shard in cut:
        assert sorted(shard.rows().query(graded).rows()) == shard.groups.rows()


@contextmanager
def scheduler():
    with LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as local:
        yield local


@dataclass(frozen=True)
class TwoWorkers:
    address: str
    doomed: subprocess.Popen
    armed: Path


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "doom.py").write_text(DOOM.format(armed=str(folder / "armed")))
    with scheduler() as local, ExitStack() as running:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        command += ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
        command += ["--no-nanny", "--nthreads=1", f"--local-directory={folder}"]
        for flags in ([], [f"--preload={folder / 'doom.py'}"]):
            worker = running.enter_context(subprocess.Popen([*command, *flags], cwd=folder))
            running.callback(worker.kill)
        with local.get_client() as client:
            client.wait_for_workers(2, timeout=180)
        yield TwoWorkers(local.scheduler_address, worker, folder / "armed")


def test_a_cluster_gives_the_same_results(project, whole, two_workers, monkeypatch):
    # The workers are other processes, and keep these functions.
    monkeypatch.delattr("ledger_pipelines.ingest.read.staging._Stager")
    monkeypatch.delattr(runner, "join")
    latest = built(project, "clustered", "--scheduler", two_workers.address)
    assert verdict_files(latest) == 2
    assert_same_results(latest, whole)


def join_task(workers, scratch):
    """A task that fails when it is run, since its decisions' file is not there."""
    work = partial(shards.loaded, scratch / "vanished.arrow")
    return runner.ShardTask(work, Engine(scheduler=workers.address), scratch)


def test_a_worker_that_lacks_the_lake_or_this_release_is_named(two_workers, tmp_path, monkeypatch):
    task = join_task(two_workers, tmp_path / "unmounted")
    with pytest.raises(LedgerError, match=r"worker tcp://.* does not see .*unmounted"):
        cluster.run(repr, [task])
    monkeypatch.setattr(cluster, "__version__", "0.0.1")
    with pytest.raises(LedgerError, match=r"worker tcp://.* and this job 0\.0\.1"):
        cluster.run(repr, [task])


def test_a_failed_task_names_its_worker_and_the_cause(two_workers, tmp_path):
    with pytest.raises(LedgerError, match=r"worker tcp://.* failed.*vanished"):
        cluster.run(runner.ShardTask.run, [join_task(two_workers, tmp_path)])


def test_a_killed_worker_changes_nothing(project, whole, two_workers):
    two_workers.armed.touch()
    latest = built(project, "survivor", "--scheduler", two_workers.address)
    assert two_workers.doomed.wait(30) == -signal.SIGKILL
    assert_same_results(latest, whole)
    assert CliRunner().invoke(cli, ["verify", "--lake", str(latest.parent)]).exit_code == 0


def test_a_closed_port_is_an_error_and_nothing_is_stored(project):
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        result = run(project, "unreached", "--scheduler", address)
    assert result.exit_code == 1
    assert f"Could not reach the Dask scheduler at {address}" in result.stderr
    assert not list((project / "unreached").rglob("*.parquet"))


def test_a_cluster_without_workers_is_an_error(project):
    with scheduler() as local, dask.config.set({"distributed.comm.timeouts.connect": "2s"}):
        result = run(project, "idle", "--scheduler", local.scheduler_address)
    assert result.exit_code == 1
    assert "has had no worker for 2 s" in result.stderr


def test_a_missing_extra_is_named(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = run(project, "plain", "--scheduler", "tcp://127.0.0.1:1")
    assert result.exit_code == 2
    assert "confidence-ledger[dask]" in result.stderr


@pytest.mark.parametrize("address", ["127.0.0.1", "http://127.0.0.1:1", "tcp://:1"])
def test_a_malformed_address_is_a_wrong_call(project, address):
    result = run(project, "plain", "--scheduler", address)
    assert result.exit_code == 2
    assert "tcp://HOST:PORT" in result.stderr


def test_tls_without_a_certificate_is_a_wrong_call(project):
    result = run(project, "plain", "--scheduler", "tls://127.0.0.1:1")
    assert result.exit_code == 2
    assert "distributed.comm.tls.ca-file" in result.stderr
