import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

from ledger_pipelines.outputs import profile
from validation.harness import InMemory, Pipeline

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"
#: The `groups` of a config that opens a looser middle band.
MIDDLE_BAND = [{"tolerance": {"log_and_proceed": 0.25}}]


def without_lake_flags(table):
    """The table without the part of each suggested command that names the lake."""
    return table.with_columns(pl.col("^(command|reason)$").str.replace(r" --lake \S+", ""))


def profile_text(folder):
    """The folder's profile without its sequence, which tells when it was published."""
    return re.sub(r', "sequence": \d+', "", (folder / "profile.json").read_text())


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return REAL_DATA


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    """A folder in which `confidence-ledger demo` was run. Copy it before changing anything."""
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run([sys.executable, "-m", "ledger_pipelines", "demo"], cwd=folder, check=True)
    return folder


@pytest.fixture(autouse=True)
def no_ambient_config(monkeypatch):
    monkeypatch.delenv("CONFIDENCE_LEDGER_CONFIG", raising=False)


class _FewRows:
    """A ledger that is filled a few rows at a time.

    ledger.decide(80, n=10, right=7)
    assert ledger.row("calibration_buckets")["empirical_rate"] == 0.7
    """

    DAY = date(2026, 3, 31)

    def __init__(self, *arguments, **config):
        super().__init__(*arguments, **config)
        self.new_decisions, self.new_outcomes, self._count = [], [], 0

    def at(self, days_ago, hour=12):
        midnight = datetime.combine(self.DAY, datetime.min.time(), UTC)
        return midnight + timedelta(days=-days_ago, hours=hour)

    def decide(
        self, claim, n=1, *, right=None, days_ago=10, lag_hours=1, verifier="downstream", **fields
    ):
        """Logs `n` decisions, and returns their ids. With `right`, all of them are graded."""
        decided_at = fields.setdefault("decided_at", self.at(days_ago))
        fields = {k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in fields.items()}
        ids = [f"d{self._count + index}" for index in range(n)]
        self._count += n
        common = {"agent_id": "a", "task_type": "t", "claimed_confidence": claim, **fields}
        self.new_decisions += [{"id": each, **common} for each in ids]
        if right is not None:
            at = decided_at + timedelta(hours=lag_hours)
            self.grade(ids[:right], True, at=at, verifier=verifier)
            self.grade(ids[right:], False, at=at, verifier=verifier)
        return ids

    def grade(self, ids, correct, *, at=None, verifier="downstream", **fields):
        """Logs one outcome for each id; `correct` is True, False or "void"."""
        outcome = {"correct": self._as_logged(correct), "verifier": verifier, **fields}
        outcome["resolved_at"] = at or self.at(9)
        self.new_outcomes += [{"decision_id": each, **outcome} for each in ids]

    def flush(self):
        logs, self.new_decisions, self.new_outcomes = (
            (self.new_decisions, self.new_outcomes),
            [],
            [],
        )
        if any(logs):
            self.add(*(pl.DataFrame(rows, infer_schema_length=None) for rows in logs))

    def build(self, as_of, *names):
        self.flush()
        return super().build(as_of, *names)

    def table(self, name, as_of=DAY):
        return super().table(name, as_of)

    def rows(self, name, as_of=DAY, **where):
        table = self.table(name, as_of)
        return (table.filter(**where) if where else table).to_dicts()

    def row(self, name, as_of=DAY, **where):
        (only,) = self.rows(name, as_of, **where)
        return only


class Ledger(_FewRows, InMemory):
    """Builds from frames, with no ingest and no lake."""

    def _as_logged(self, correct):
        return None if correct == "void" else correct

    def decide(self, *arguments, hold=None, **fields):
        extra = {"extra": {"hold": hold}} if hold else {}
        return super().decide(*arguments, **fields, **extra)

    def ship_profile(self, as_of=_FewRows.DAY):
        """Stores the day's profile as publishing would, and returns its version."""
        return self.store_profile(profile.compose(self.build(as_of, *profile.INPUTS)))


class LakeLedger(_FewRows, Pipeline):
    """Ingests its rows into a lake, for tests that publish or that read logs."""

    def _as_logged(self, correct):
        return str(correct).lower()

    def publish(self, as_of=_FewRows.DAY):
        self.flush()
        return super().publish(as_of)


@pytest.fixture
def ledger():
    return Ledger()


@pytest.fixture
def lake_ledger(tmp_path):
    return LakeLedger(tmp_path)


@pytest.fixture
def crashes(tmp_path):
    """Copies a lake just before each rename, as a kill at that instant would have left it.

    Every lasting change to a lake is a rename. It yields (the rename's target, the copy) pairs.
    """

    @contextmanager
    def watch(root, wanted=lambda target: True):
        copies = []

        def copying(rename):
            def call(origin, target, **options):
                name = os.path.relpath(target, root)
                if not name.startswith(("..", "staging")) and wanted(name):
                    copy = tmp_path / f"crash-{len(copies)}"
                    copies.append((name, shutil.copytree(root, copy, symlinks=True)))
                return rename(origin, target, **options)

            return call

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "rename", copying(os.rename))
            patch.setattr(os, "replace", copying(os.replace))
            yield copies

    return watch


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    names = (os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, filter(None, names))), None)
    if path is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("no Chromium on PATH; install it, or name it in $CHROMIUM")
    quiet = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    quiet += ["--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=quiet)
        yield browser
        browser.close()
