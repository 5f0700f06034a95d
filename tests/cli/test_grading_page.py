"""`review serve` on simulated decisions, with real processes and a real browser."""

import json
import random
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import polars as pl
import pytest
import urllib3

from ledger_pipelines import clock
from ledger_pipelines.config import Config
from ledger_pipelines.config.sources import Source
from ledger_pipelines.ingest import ingest
from ledger_pipelines.ingest.reviews import take_in_inbox
from ledger_pipelines.operations.local_server import LARGEST_BODY
from ledger_pipelines.operations.review import sitting as sittings
from ledger_pipelines.operations.review.sitting import OutOfTurn, Sitting
from ledger_pipelines.store import Lake, ledger
from ledger_pipelines.store.inbox import Inbox

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
DECISIONS = 400


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("page"), random.Random(0)
    rows = (
        {
            "id": f"d{number}",
            "agent_id": "desk" if number < DECISIONS else "small",
            "task_type": "t",
            "decided_at": (clock.now() - timedelta(days=1 + number % 9)).isoformat(),
            "claimed_confidence": 90.125 + chance.randrange(10),
            "question": f"Where is parcel-{number}-x? {MARKUP} {'long' * 60}",
            "reply": {"text": "It left on Monday.", "confidence": "very sure"},
            MARKUP: 1,
        }
        for number in range(DECISIONS + 3)
    )
    (log := folder / "log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    source = Source(kind="decisions", path=str(log))
    ingest(Lake(folder / "lake"), Config(), [source], clock.today())
    return folder / "lake"


@pytest.fixture
def lake(stored, command):
    return Lake(shutil.copytree(stored, "lake"))


@pytest.fixture
def sit(lake):
    with ExitStack() as opened:
        yield lambda name="one", agent="desk": opened.enter_context(
            closing(Sitting(lake, Config(), name, agent))
        )


class Server:
    def __init__(self, reviewer, *flags):
        serve = ["review", "serve", "--reviewer", reviewer, *map(str, flags)]
        command = [sys.executable, "-m", "ledger_pipelines", *serve]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.address, self.port = re.search(
            r"http://127.0.0.1:(\d+)", self.process.stdout.readline()
        ).group(0, 1)

    def post(self, path, headers=None, **body):
        return urllib3.request("POST", f"{self.address}/{path}", json=body, headers=headers)

    def grade(self, count):
        ids = []
        for _ in range(count):
            ids.append(self.post("next").json()["card"]["id"])
            assert self.post("answer", id=ids[-1], verdict="right").status == 200
        return ids

    def stop(self, how):
        self.process.send_signal(how)
        return self.process.communicate(timeout=60)[0]


@pytest.fixture
def serve(lake):
    started = []

    def start(reviewer="one", agent="desk", port=0):
        started.append(Server(reviewer, "--agent", agent, "--port", port))
        return started[-1]

    yield start
    for server in started:
        if server.process.returncode is None:
            server.stop(signal.SIGKILL)


def outcomes():
    found = pl.read_parquet("lake/outcomes/*.parquet").filter(source="review sheet")
    return found.sort("known_at")


def grade(sitting, count=1, verdict=1, note=""):
    ids = []
    for _ in range(count):
        ids.append(sitting.view()["card"].id)
        sitting.answer(ids[-1], verdict, note)
    return ids


def test_two_reviewers_a_run_and_a_kill_lose_and_double_nothing(command, lake, serve):
    one, two, by_two = serve("one"), serve("two"), []
    other = threading.Thread(target=lambda: by_two.extend(two.grade(45)))
    with lake.lock():
        by_one = one.grade(5)
    other.start()
    by_one += one.grade(25)
    command("run")
    by_one += one.grade(10)
    other.join()
    abandoned = one.post("next").json()["card"]["id"]
    one.stop(signal.SIGKILL)
    by_two += two.grade(3)
    assert abandoned in by_two
    assert "Saved 48 answers by two" in two.stop(signal.SIGTERM)
    assert two.process.returncode == 0

    expected = [(each, "one") for each in by_one] + [(each, "two") for each in by_two]
    assert sorted(outcomes().select("decision_id", "reviewer_id").rows()) == sorted(expected)
    assert outcomes()["decision_id"].n_unique() == 88
    assert set(outcomes()["verifier"]) == {"human"}
    assert Inbox(lake).is_empty() and ledger.verify(lake) == []


def test_the_page_by_keyboard_on_a_phone(browser, serve):
    server, faults = serve(), []
    with browser.new_context(viewport={"width": 390, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith(server.address) or faults.append(r.url))

        def shown(answered):
            page.get_by_text(f"{answered} answered").wait_for()
            return page.locator(".details dd").last.inner_text()

        page.goto(server.address)
        first, text = shown(0), page.inner_text("body")
        assert text.count(MARKUP) == 2 and page.locator("main img, main b").count() == 0
        assert "It left on Monday." in page.inner_text(".said")
        assert not re.search(r"\.125|very sure", server.post("next").data.decode())
        assert page.evaluate("document.documentElement.scrollWidth") == 390

        page.keyboard.type("anyway, no\ny")
        second = shown(1)
        page.keyboard.press("u")
        assert (shown(0), page.input_value("#note")) == (first, "nyway, no")
        page.keyboard.press("n")
        assert shown(1) == second
        page.reload()
        assert shown(1) == second
        page.keyboard.press("c")
        third = shown(2)

        server.stop(signal.SIGKILL)
        page.keyboard.press("y")
        page.get_by_text("The server did not reply").wait_for()
        server = serve(port=server.port)
        page.keyboard.press("y")
        shown(1)
    server.stop(signal.SIGINT)
    assert faults == []
    assert outcomes().select("decision_id", "correct", "void", "notes").rows() == [
        (first, False, False, "nyway, no"),
        (second, None, True, None),
        (third, True, False, None),
    ]


def test_the_page_says_when_to_stop_and_is_closed_to_other_sites(browser, command, serve):
    server = serve(agent="small")
    card = server.post("next").json()["card"]["id"]
    for headers in (
        {"Host": f"rebound.example:{server.port}"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        refused = server.post("answer", headers, id=card, verdict="right")
        assert (refused.status, list(refused.json())) == (403, ["error"])
    assert server.post("answer", id=card, verdict="right", note="x" * LARGEST_BODY).status == 413
    assert server.post("answer", id=card, verdict="maybe").status == 400
    assert server.post("answer", id="another", verdict="right").status == 409
    busy = command("review", "serve", "--reviewer=x", "--port", server.port, status=2)
    assert "is in use" in busy.stderr

    with browser.new_context() as context:
        page = context.new_page()
        # To the browser, localhost is another site than 127.0.0.1.
        page.route("http://localhost*/**", lambda route: route.fulfill(body="another site"))
        page.goto(f"http://localhost:{server.port}/")
        tried = page.evaluate(
            """([url, id]) => Promise.allSettled(["cors", "no-cors"].map((mode) =>
                fetch(url, { method: "POST", mode, body: JSON.stringify({ id, verdict: "right" }) })
            ))""",
            [f"{server.address}/answer", card],
        )
        assert [each["status"] for each in tried] == ["rejected"] * 2

        page.goto(server.address)
        for answered in range(3):
            page.get_by_text(f"{answered} answered").wait_for()
            page.keyboard.type("gy")
        page.get_by_text("Nothing is left to grade").wait_for()
        assert page.inner_text("#stop .command") == "confidence-ledger run"


def test_answers_in_the_inbox_earn_a_certificate_at_the_next_run(command, sit):
    sitting, seen = sit(), []
    while (view := sitting.view())["worthwhile"] and view["card"]:
        seen.append(view["groups"])
        grade(sitting)
    changes = sum(one != other for one, other in pairwise(seen))
    assert 0 < changes <= len(seen) / sittings.ROUND and len(seen) < DECISIONS
    assert "desk" in command("run", "--dry-run").stdout and outcomes().is_empty()
    command("run")
    zones = pl.read_parquet("lake/latest/zone_thresholds/*.parquet")
    [certified] = zones.filter(agent_id="desk", zone="auto_approve")["automation_share"]
    assert certified == pytest.approx(view["groups"][0]["share"]) and certified > 0.5
    assert len(list(Path("lake/draws").iterdir())) == outcomes()["batch"].n_unique() == 1


def test_an_answer_that_a_run_took_in_can_be_changed_but_not_doubled(lake, sit):
    sitting = sit()
    first, second = grade(sitting, 2)
    with pytest.raises(OutOfTurn):
        sitting.answer(second, 1, "")
    take_in_inbox(lake, Config())
    sitting.undo(second)
    sitting.undo(first)
    assert sitting.view()["in_ledger"]
    assert grade(sitting, verdict=0) + grade(sitting) == [first, second]
    take_in_inbox(lake, Config())
    stored = outcomes().select("decision_id", "correct").rows()
    assert stored == [(first, True), (second, True), (first, False)]


def test_an_abandoned_decision_goes_to_the_next_reviewer(sit, monkeypatch):
    monkeypatch.setattr(sittings, "ABANDONED_SECONDS", 0.05)
    one, two = sit("one"), sit("two")
    left = one.view()["card"].id
    while any(Path("lake/state/holds").iterdir()):
        time.sleep(0.01)
    assert grade(two) == [left]
    assert one.view()["card"].id != left


def test_a_sheet_and_the_page_do_not_repeat_each_others_verdicts(command, sit):
    sitting = sit()
    [answered] = grade(sitting)
    command("review", "export", "--agent=desk", "--limit=3", "--out=sheet.csv")
    sheet = pl.read_csv("sheet.csv").with_columns(correct=pl.lit("yes"))
    assert answered not in sheet["decision_id"]
    sheet.write_csv("sheet.csv")
    command("review", "import", "sheet.csv", "--reviewer=two")
    assert not set(grade(sitting, 5)) & set(sheet["decision_id"])


def test_erased_text_leaves_the_inbox_and_the_page(command, lake, sit):
    sitting = sit()
    [noted] = grade(sitting, note="private-remark")
    command("erase", "--where", f"id={noted}", "--yes")
    assert sitting.undo(noted) == "" and "parcel" not in str(sitting.view())
    grade(sitting, verdict=0, note="private-remark")
    assert not any(b"private" in file.read_bytes() for file in Inbox(lake).answer_files())
    take_in_inbox(lake, Config())
    assert outcomes()["notes"].to_list() == [None, None]


def test_a_line_that_a_crash_cut_short_costs_no_other_answer(lake, sit):
    sitting = sit()
    ids = grade(sitting)
    with Inbox(lake).answer_files()[0].open("ab") as file:
        file.write(b'{"reviewer":"one","deci')
    ids += grade(sitting)
    take_in_inbox(lake, Config())
    assert outcomes()["decision_id"].to_list() == ids


def test_a_kill_while_the_ledger_takes_the_inbox_in_loses_and_doubles_nothing(lake, sit, crashes):
    ids = grade(sit(), 3)
    with crashes(lake.root) as copies:
        take_in_inbox(lake, Config())
    assert len(copies) > 5
    for _, copy in copies:
        take_in_inbox(Lake(copy), Config())
        assert pl.read_parquet(copy / "outcomes/*.parquet")["decision_id"].to_list() == ids
        assert len(list(copy.glob("draws/*"))) == 1 and Inbox(Lake(copy)).is_empty()
