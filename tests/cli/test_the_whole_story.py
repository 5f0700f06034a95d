"""From a Node agent's first logs to an erasure, through the real commands."""

import csv
import json
import threading
from contextlib import ExitStack
from datetime import UTC, datetime, time, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from confidence_ledger import Recorder, Scorer
from ledger_pipelines.clock import today
from tests.cli.serving import serving, started, within
from tests.cli.test_the_stop import stopped

CUSTOMER = "customer-to-forget"
NODE_AGENT = """
import { outcome, score } from "./ledger.mjs";

const answers = [];
for (const { correct, ...decision } of %s) {
  const scored = await score({ agent_id: "reader", task_type: "totals", ...decision });
  if (correct !== undefined) await outcome({ decision_id: scored.id, correct, verifier: "human" });
  answers.push([scored.zone, scored.hold]);
}
console.log(JSON.stringify(answers));
"""


def from_node(server, decisions):
    """Return the zone and the hold that a Node agent is given for each decision."""
    return json.loads(server.node(NODE_AGENT % json.dumps(decisions, default=str)))


class Work:
    """Simulated decisions, of which the test alone knows the truth."""

    def __init__(self):
        self.random, self.truth = np.random.default_rng(0), {}

    def of_days(self, days_ago, count):
        for day in np.repeat(days_ago, count).tolist():
            at = datetime.combine(today() - timedelta(days=day), time(), UTC)
            raw = 0.97 if self.random.random() < 0.8 else 0.5
            number = f"{len(self.truth):05}"
            customer = CUSTOMER if number.endswith("007") else f"c{number}"
            yield {"id": number, "raw": raw, "at": at, "extra": {"customer": customer}}
            self.truth[number] = self.random.random() < (0.99 if raw > 0.9 else 0.5)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "lake")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as files:
        threading.Thread(target=files.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{files.server_port}"
        files.shutdown()


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield stack.enter_context


def test_an_operators_whole_job(command, site, opened):
    def answer(*arguments):
        return json.loads(command(*arguments, "--json").stdout)

    def is_routed(zone, hold):
        within(10, lambda: from_node(trials, [{"raw": 0.97}]) == [[zone, hold]])

    work = Work()
    command("init", ".")
    with serving() as untrusting:
        first = from_node(untrusting, [*work.of_days(range(10, 3, -1), 400)])
    assert first == [["human_review", "unearned"]] * 2800
    command("run")
    # Its draws cannot be seeded, so its logs stay out of the figures below.
    trials = opened(serving("--profile", f"{site}/approved/profile.json", records="trials"))
    assert from_node(trials, [{"raw": 0.97}])[0][0] == "human_review"

    command("review", "export", "--limit", 1000, "--out", "sheet.csv")
    with Path("sheet.csv").open(encoding="utf-8-sig") as file:
        sheet = list(csv.DictReader(file))
    assert len(sheet) == 1000 and "claimed_confidence" not in sheet[0]
    reviewed = {row["decision_id"] for row in sheet[:700]}
    for row in sheet[:700]:
        row["correct"] = "Yes" if work.truth[row["decision_id"]] else "no"
    pl.DataFrame(sheet).sort("decision_id").write_csv("filled.csv", separator=";")
    assert answer("review", "import", "filled.csv", "--reviewer", "desk-1")["stored"] == 700
    command("run")
    zones = pl.read_parquet("lake/latest/zone_thresholds/*.parquet").filter(zone="auto_approve")
    assert 0.5 < zones["certified_floor"].item() <= 0.97
    is_routed("human_review", "unapproved")

    command("profile", "approve", "--by", "ops")
    is_routed("auto_approve", None)
    scorer, live = Scorer.load(f"{site}/approved/profile.json", draw=work.random.random), []
    with Recorder("records") as log:
        for each in work.of_days((3, 2, 1), 1000):
            score = scorer.score("reader", "totals", raw=each["raw"], at=each["at"])
            live.append((log.decision(score, id=each["id"], extra=each["extra"]), score))
        for number, score in live:
            if score.review:
                log.outcome(number, work.truth[number], "human", resolved_at=score.scored_at)
                reviewed.add(number)
    command("run")

    days = "--from", str(today() - timedelta(days=1)), "--to", str(today())
    with stopped("open", f"draft-{today()}/manifest.json", "backfill", *days):
        with started("profile", "pause", "reader") as pause:
            assert pause.wait(30) == 0
        is_routed("human_review", "paused")
    assert scorer.reload() and scorer.score("reader", "totals", raw=0.97).hold == "paused"
    command("profile", "resume")
    is_routed("auto_approve", None)
    command("profile", "rollback", "--by", "risk")
    within(10, lambda: from_node(trials, [{"raw": 0.97}])[0][0] == "human_review")

    for version, wrong in {"v1": range(4), "same": range(2, 6), "worse": range(30)}.items():
        asked = {"task_type": "exam", "agent_version": version, "raw": 0.97}
        from_node(trials, [asked | {"item_id": n, "correct": n not in wrong} for n in range(200)])
    gate = "--file=trials/decisions", "--outcomes=trials/outcomes", "--fail-if-worse"
    command("compare", "reader@v1", "reader@same", *gate)
    command("compare", "reader@v1", "reader@worse", *gate, status=3)

    unreviewed = [number for number, score in live if not score.review]
    month = answer("savings", "--from", today() - timedelta(days=30), "--to", today())
    assert month["reviews_saved"] == len(unreviewed) > 2000
    assert month["errors_caught"] == sum(not work.truth[number] for number in reviewed)
    escaped = sum(not work.truth[number] for number in unreviewed)
    assert month["errors_escaped_low"] <= escaped <= month["errors_escaped_high"] < 100
    explained = answer("explain", unreviewed[0])
    assert (explained["zone"], explained["approval"]["by"]) == ("auto_approve", "ops")

    command("erase", "--where", f"customer={CUSTOMER}", "--yes")
    command("run")
    command("verify")
    for file in filter(Path.is_file, Path("lake").rglob("*")):
        text = (
            pl.read_parquet(file).write_ndjson().encode()
            if file.suffix == ".parquet"
            else file.read_bytes()
        )
        assert CUSTOMER.encode() not in text, file
    assert answer("savings")["reviews_saved"] == len(unreviewed)
