"""One lake with a group for each thing that the report must get right, and a browser."""

from contextlib import contextmanager
from datetime import timedelta

import numpy as np
import pytest

from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.outputs import report
from tests.conftest import LakeLedger
from tests.outputs.report.names import MARKUP


def log_a_busy_group(ledger, agent_id):
    """Calibrated, with every series at full length: days, lags, claims, signals and tags."""
    rng = np.random.default_rng(0)
    for index in range(1800):
        signals = {"presence": rng.beta(8, 1), MARKUP: rng.beta(6, 1), "format": rng.beta(9, 1)}
        claim = float(np.mean(list(signals.values())))
        ledger.decide(
            100 * claim,
            right=int(rng.random() < claim),
            days_ago=2 + index % 88,
            lag_hours=rng.exponential(3),
            agent_id=agent_id,
            signals=signals,
            evidence_sources=[MARKUP, "web"][: index % 3],
        )


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """Published for two days running."""
    ledger = LakeLedger(tmp_path_factory.mktemp("report"))
    log_a_busy_group(ledger, "busy")
    ledger.decide(89, n=400, right=200, agent_id="boastful")
    ledger.decide(40, n=200, right=150, agent_id="modest")
    ledger.decide(45, n=200, right=140, agent_id="shy")
    ledger.decide(95, n=12, agent_id="ungraded", zone="auto_approve")
    ledger.decide(None, n=3, agent_id="silent", abstained=True)
    ledger.decide(None, n=20, right=15, agent_id="claimless", signals={"presence": 0.5})

    # One in ten of the auto-approved is reviewed, and every one of the rest.
    drawn = {"agent_id": "sampled", "zone": "auto_approve", "review_probability": 0.1}
    ledger.decide(95, n=10, right=8, verifier="human", review_drawn=True, **drawn)
    ledger.decide(95, n=90, review_drawn=False, **drawn)
    ledger.decide(50, n=20, right=10, verifier="human", agent_id="sampled", zone="human_review")

    named = {"agent_id": MARKUP, "task_type": MARKUP, "zone": MARKUP, "experience_id": MARKUP}
    ids = ledger.decide(80, n=10, right=7, verifier="human", **named)
    ledger.grade(ids, True, judge_version=MARKUP)
    ledger.decide(80, due_at=ledger.at(5), **named)

    # On the second day one group falls overdue, one catches up, and one earns trust.
    ledger.decide(70, agent_id="late", zone="human_review", due_at=ledger.at(0))
    ids = ledger.decide(70, agent_id="caught-up", zone="human_review", due_at=ledger.at(5))
    ledger.grade(ids, True, at=ledger.at(0))
    ledger.decide(70, n=60, right=42, days_ago=1, agent_id="settling", zone="human_review")

    ledger.publish(ledger.DAY - timedelta(days=1))
    ledger.publish()
    return ledger


@pytest.fixture(scope="session")
def report_tables(fleet):
    return fleet.build(fleet.DAY, *report.INPUTS)


@pytest.fixture(scope="session")
def rerender(report_tables, tmp_path_factory):
    """Writes the report of the fleet's tables, after `change`, with no earlier day."""

    def write(change=lambda name, rows: rows):
        folder = tmp_path_factory.mktemp("rerendered")
        changed = {name: change(name, rows) for name, rows in report_tables.tables.items()}
        page = report.render(Inputs(report_tables.day, changed), None, False)
        (folder / "report.html").write_bytes(page.encode())
        return folder / "report.html"

    return write


@pytest.fixture(scope="module")
def visit(browser):
    """Opens a report offline, and fails on any console message, error, dialog or fetch."""

    @contextmanager
    def open_page(path, link="", **options):
        faults, address = [], path.resolve().as_uri()
        with browser.new_context(offline=True, **options) as context:
            page = context.new_page()
            page.on("console", lambda message: faults.append(message.text))
            page.on("pageerror", lambda error: faults.append(error.stack))
            page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
            page.on("request", lambda sent: sent.url.startswith("file:") or faults.append(sent.url))
            page.goto(address + link)
            yield page
        assert faults == []

    return open_page
