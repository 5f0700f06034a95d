"""`confidence-ledger ui` as a user types it, in a folder that `init` made."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
import pytest

CHECKOUT = Path(__file__).parents[2]

LAUNCH = """mutation($params: LaunchBackfillParams!) {
  result: launchPartitionBackfill(backfillParams: $params) {
    ... on LaunchBackfillSuccess { backfillId } ... on PythonError { message } } }"""
STATUS = """query($id: String!) {
  result: runsOrError(filter: {tags: [{key: "dagster/backfill", value: $id}]}) {
    ... on Runs { runs: results { status } } } }"""
LOCATION = """{ result: repositoriesOrError { ... on RepositoryConnection { nodes {
  name location { name } schedules { pipelineName scheduleState { status } } } } } }"""


def patiently(attempt, what, seconds=240):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := attempt():
                return result
        time.sleep(0.3)
    pytest.fail(f"gave up waiting for {what}")


def environment(home):
    """A DAGSTER_HOME to be ignored. The variable only stops uploads: events would be written."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("DAGSTER")}
    return kept | {"HOME": str(home), "DAGSTER_HOME": str(home), "DAGSTER_DISABLE_TELEMETRY": "1"}


@contextmanager
def dagster_dev(folder, home):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(query, **variables):
        assert server.poll() is None, "dagster dev stopped"
        body = json.dumps({"query": query, "variables": variables}).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{port}/graphql", body, headers)
        with opener.open(request, timeout=60) as answer:
            return json.load(answer)["data"]["result"]

    command = [sys.executable, "-m", "ledger_pipelines", "ui", "--port", str(port)]
    # As a script starts a background job.
    script = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", *command]
    place = {"cwd": folder, "env": environment(home)}
    with subprocess.Popen(script, **place, start_new_session=True) as server:
        try:
            yield ask
            second = subprocess.run(command, **place, capture_output=True, text=True, timeout=60)
            assert second.returncode == 2 and "already running" in second.stderr
            server.terminate()
            assert server.wait(120) == 0
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.1", port))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def test_a_backfill_launched_through_graphql_fills_the_lake(project, webhook, tmp_path):
    # Far from now, so that the schedule does not fire during the test.
    project.configure(f"[schedule]\nretries = 0\nhour = {(time.gmtime().tm_hour + 12) % 24}")
    project.configure('[notify]\nwebhook_env = "LEDGER_WEBHOOK"')
    ids = project.decide("a", 10, days_ago=4)
    project.grade(ids[:4], 4, days_ago=3)
    project.grade(ids[4:], 0, days_ago=1)
    project.leave_overdue("late")
    days = [project.day(2), project.day(1)]

    with dagster_dev(project.folder, tmp_path) as ask:
        [repository] = patiently(lambda: ask(LOCATION)["nodes"], "the code location")
        [schedule] = repository["schedules"]
        assert schedule == {"pipelineName": "nightly", "scheduleState": {"status": "RUNNING"}}
        selector = {
            "partitionSetName": "nightly_partition_set",
            "repositorySelector": {
                "repositoryName": repository["name"],
                "repositoryLocationName": repository["location"]["name"],
            },
        }
        # The daemon would look for a new backfill only every 30 seconds.
        params = {"selector": selector, "partitionNames": days, "forceSynchronousSubmission": True}
        launched = ask(LAUNCH, params=params)
        assert "backfillId" in launched, launched

        def finished():
            runs = [run["status"] for run in ask(STATUS, id=launched["backfillId"])["runs"]]
            return len(runs) == 2 and {"SUCCESS", "FAILURE"}.issuperset(runs) and runs

        assert patiently(finished, "the backfill") == ["SUCCESS", "SUCCESS"]

    history = project.table("history/calibration_buckets/*").filter(agent_id="a").sort("as_of")
    assert [(str(day), n) for day, n in history["as_of", "attempts"].rows()] == list(
        zip(days, [4, 10], strict=True)
    )
    assert {str(day) for day in project.table("latest/alerts")["as_of"]} == {days[-1]}
    assert project.command("verify").exit_code == 0
    assert not webhook.requests
    assert (project.folder / ".dagster/history/runs.db").exists()
    assert not list(tmp_path.rglob("event.log")), "Dagster recorded telemetry"


def test_the_checkouts_dagster_yaml_turns_telemetry_off(tmp_path):
    (tmp_path / "dagster.yaml").write_text((CHECKOUT / "dagster.yaml").read_text())
    with dg.DagsterInstance.from_config(str(tmp_path)) as instance:
        assert not instance.telemetry_enabled
