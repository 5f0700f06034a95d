"""`serve` as a real process, on simulated decisions."""

import json
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import urllib3
from click.testing import CliRunner
from playwright.sync_api import sync_playwright

from confidence_ledger import Recorder, Scorer
from confidence_ledger.signals import RedFlag
from ledger_pipelines import clock
from ledger_pipelines.cli import cli
from ledger_pipelines.operations.local_server import LARGEST_BODY
from tests.cli.serving import GUIDE, javascript, serving, within

SURE = {"agent_id": "invoice-reader", "task_type": "totals", "raw": 0.97}


def logged(folder, kind="*"):
    files = sorted(Path(folder).glob(f"{kind}/*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


@pytest.fixture(scope="module")
def certified(tmp_path_factory):
    """A lake in which an agent that is never wrong may skip review."""
    folder, at = tmp_path_factory.mktemp("serve"), clock.now() - timedelta(days=1)
    with Recorder(folder / "logs") as log:
        for _ in range(400):
            log.outcome(log.decision(Scorer().score(**SURE, at=at)), True, "human", resolved_at=at)
    flags = [f"--{kind}={folder}/logs/{kind}" for kind in ("decisions", "outcomes")]
    result = CliRunner().invoke(cli, ["run", *flags, f"--lake={folder}/lake"])
    assert result.exit_code == 0, result.output
    return folder / "lake"


@pytest.fixture(scope="module")
def server(certified):
    records = certified.parent / "records"
    with serving("--profile", certified / "latest/profile.json", records=records) as server:
        server.records = records
        yield server


def test_it_answers_and_logs_what_the_python_classes_do(server, certified, tmp_path):
    at = clock.now()
    asked = {"agent_version": None, "slices": {"language": "de", "vip": True, "tier": 2}}
    more = {
        "id": 7,
        "evidence_sources": ["scan"],
        "item_id": "invoice-1",
        "input_id": "q-1",
        "answer": {"total": 12.5, "currency": "€"},
        "extra": {"question": "What is the total?\n"},
    }
    score = Scorer.load(certified / "latest/profile.json").score(**SURE, **asked, at=at)
    with Recorder(tmp_path) as log:
        log.decision(score, **more)
        log.outcome(7, "void", id="o", reviewer_id="desk-1", resolved_at=at)
        log.abstention("invoice-reader", id="a", decided_at=at)

    now = at.isoformat()
    found = server.post("/score", SURE | asked | more | {"at": now})
    verdict = {"decision_id": 7, "correct": "void", "reviewer_id": "desk-1", "resolved_at": now}
    assert server.post("/outcome", verdict | {"id": "o"}) == {"id": "o"}
    server.post("/abstention", {"agent_id": "invoice-reader", "id": "a", "decided_at": now})

    assert (found["id"], found["zone"]) == ("7", "auto_approve")
    for name in found.keys() - {"id", "review", "scored_at"}:
        assert found[name] == getattr(score, name), name
    ours = {record["id"]: record for record in logged(server.records)}
    assert ours["7"]["review_drawn"] is found["review"]
    for record in logged(tmp_path):
        assert ours[record["id"]] | {"review_drawn": 0} == record | {"review_drawn": 0}


@pytest.mark.parametrize("as_signal", [False, True])
def test_a_red_flag_forces_a_review(server, as_signal):
    def claim(value):
        return {"raw": None, "signals": {"a": value, "b": 1}} if as_signal else {"raw": value}

    found = server.post("/score", SURE | claim({"value": 0.97, "red_flag": "a new supplier"}))
    own = Scorer().score(**SURE | claim(RedFlag(0.97, "a new supplier")))
    assert (found["zone"], found["hold"], found["review"]) == ("human_review", "forced", True)
    assert (found["reason"], found["raw"]) == (own.reason, own.raw)


def test_a_placeholder_is_not_given_as_a_score(server):
    found = server.post("/score", {"agent_id": "new", "signals": {"tokens": 512}})
    assert (found["has_score"], found["raw"], found["confidence"]) == (False, None, None)


@pytest.mark.parametrize(
    ("path", "content", "named"),
    [
        ("/score", {"raw": 0.5}, "agent_id"),
        ("/score", SURE | {"agent_id": " "}, "agent_id"),
        ("/score", SURE | {"task_type": 3}, "task_type"),
        ("/score", SURE | {"raw": 97}, "raw"),
        ("/score", SURE | {"raw": "0.9"}, "raw"),
        ("/score", SURE | {"raw": 10**400}, "raw"),
        ("/score", SURE | {"raw": None}, "raw"),
        ("/score", SURE | {"raw": {"value": 0.5}}, "red_flag"),
        ("/score", SURE | {"confidence": 0.5}, "confidence"),
        ("/score", SURE | {"at": "2026-03-01T10:00:00"}, "$.at"),
        ("/score", SURE | {"due_at": "2001-01-01T00:00:00Z"}, "due_at"),
        ("/score", SURE | {"id": 1.5}, "$.id"),
        ("/score", SURE | {"slices": {"language": ["de"]}}, "slices"),
        ("/score", SURE | {"evidence_sources": "scan"}, "evidence_sources"),
        ("/score", SURE | {"evidence_sources": [""]}, "evidence_sources"),
        ("/score", SURE | {"extra": [1]}, "extra"),
        ("/score", SURE | {"task_type": "t" * 300}, "task_type"),
        ("/score", {"agent_id": "a", "signals": [0.5]}, "signals"),
        ("/score", {"agent_id": "a", "signals": {}}, "signals"),
        ("/score", {"agent_id": "a", "signals": {"": 0.5}}, "signals"),
        ("/score", {"agent_id": "a", "signals": {"prior": "high"}}, "signals.prior"),
        ("/score", {"agent_id": "a", "signals": {"prior": 10**400}}, "signals.prior"),
        ("/score", b'{"agent_id": "a", "raw": NaN}', "JSON"),
        ("/score", b'{"agent_id": "\xff", "raw": 1}', "UTF-8"),
        ("/score", b'{"answer": ' + b"[" * 50_000, "depth"),
        ("/score", b"[]", "object"),
        ("/outcome", {"correct": True}, "decision_id"),
        ("/outcome", {"decision_id": "d", "correct": "false"}, "correct"),
        ("/outcome", {"decision_id": "d", "correct": True, "verifier": "me"}, "verifier"),
        ("/abstention", SURE, "raw"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_bad_input_is_named_and_not_logged(server, path, content, named):
    before = logged(server.records)
    assert named in server.post(path, content, 400)["error"]
    assert logged(server.records) == before


@pytest.mark.parametrize("chunked", [False, True])
def test_a_request_has_a_size_limit(server, chunked):
    body = json.dumps(SURE).encode().ljust(LARGEST_BODY)
    server.post("/score", body, chunked=chunked)
    before = logged(server.records)
    assert "1,048,576 bytes" in server.post("/score", body + b" ", 413, chunked=chunked)["error"]
    assert logged(server.records) == before


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A file server on the test's folder, which hangs once after `stall` is set."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    stall, over = threading.Event(), threading.Event()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if stall.is_set():
                stall.clear()
                over.wait()
            else:
                super().do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as files:
        threading.Thread(target=files.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{files.server_port}", stall
        over.set()
        files.shutdown()


def test_a_web_page_cannot_post(server, site):
    before = logged(server.records)
    with sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page()
        page.goto(site[0])
        with page.expect_response(f"{server.address}/outcome") as response:
            # A form needs no permission from the server, and can be made to send JSON.
            page.set_content(
                f"<form method=post enctype=text/plain action={server.address}/outcome>"
                """<input name='{"decision_id": "d", "correct": true, "notes": "' value='"}'>"""
                "</form><script>document.forms[0].submit()</script>"
            )
        assert response.value.status == 403
    server.post("/score", SURE, 403, headers={"Host": "rebound.example"})
    assert logged(server.records) == before


def test_no_acknowledged_record_is_lost_to_sigkill(command):
    acknowledged = []

    def agent():
        with suppress(urllib3.exceptions.HTTPError):
            while True:
                acknowledged.append(decision := server.post("/score", SURE)["id"])
                verdict = {"decision_id": decision, "correct": True}
                acknowledged.append(server.post("/outcome", verdict)["id"])

    for enough in (50, 200, 400):
        with ThreadPoolExecutor(4) as threads, serving() as server:
            agents = [threads.submit(agent) for _ in range(4)]
            within(60, lambda enough=enough: len(acknowledged) > enough)
        assert [each.result() for each in agents] == [None] * 4 and server.process.returncode == -9
    assert {record["id"] for record in logged("records")} >= {*acknowledged}


def test_a_decision_that_cannot_be_logged_gets_no_score(command):
    with serving() as server:
        assert server.health()["profile_version"] is None
        Path("records/decisions").rmdir()
        Path("records/decisions").touch()
        assert [*server.post("/score", SURE, 503)] == ["error"]
        Path("records/decisions").unlink()
        assert server.post("/score", SURE)["hold"] == "unearned"
        server.process.terminate()
        assert (server.process.wait(), server.process.stderr.read()) == (0, "")


def test_a_pause_arrives_within_ten_seconds_behind_a_fetch_that_hangs(certified, command, site):
    address, stall = site
    shutil.copytree(certified, "lake", symlinks=True)
    with serving("--profile", f"{address}/lake/latest/profile.json") as server:
        stall.set()
        within(10, lambda: not stall.is_set())
        assert server.post("/score", SURE)["zone"] == "auto_approve"
        command("profile", "pause", "invoice-reader")
        within(10, lambda: server.post("/score", SURE)["hold"] == "paused")


def test_a_damaged_profile_is_told_once_and_the_last_one_serves(certified, command):
    document = json.loads(Path(shutil.copy(certified / "latest/profile.json", ".")).read_text())
    with serving("--profile", "profile.json") as server:
        Path("profile.json").write_text("{")
        time.sleep(3.2)
        health = server.health()
        assert health["seconds_since_reload"] > 2
        assert (health["profile_version"], health["profile_age_seconds"]) == (
            document["version"],
            0,
        )
        assert server.post("/score", SURE)["zone"] == "auto_approve"

        server.process.terminate()
        assert server.process.stderr.read().count("Keeping profile") == 1


def test_a_missing_profile_or_a_busy_port_stops_it_at_the_start(command):
    failed = command("serve", "--records=records", "--profile=none.json", status=2)
    assert "none.json" in failed.stderr and "leave out --profile" in failed.stderr
    with socket.create_server(("127.0.0.1", 0)) as busy:
        failed = command("serve", "--records=records", "--port", busy.getsockname()[1], status=2)
    assert "is in use" in failed.stderr


def test_the_guides_agent_prints_what_the_guide_shows(command):
    with serving() as server:
        assert server.address.startswith("http://127.0.0.1:")
        assert f"```text\n{server.node(javascript()[1])}```" in GUIDE.read_text("utf-8")
    [decision], [outcome] = logged("records", "decisions"), logged("records", "outcomes")
    assert outcome["decision_id"] == decision["id"]
