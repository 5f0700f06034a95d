import doctest
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from datetime import date
from pathlib import Path

import numpy as np
import pytest

import confidence_ledger
from confidence_ledger import Recorder, Scorer
from confidence_ledger.zones import level
from ledger_pipelines.config.sources import Source
from ledger_pipelines.ingest import ingest
from ledger_pipelines.version import __version__

ROOT = Path(__file__).parents[2]


def read_logs(ledger):
    sources = [
        Source(kind, str(ledger.folder / "logs" / kind)) for kind in ("decisions", "outcomes")
    ]
    report = ingest(ledger.lake, ledger.config, sources, date.today())
    assert not [file for file in report.files if file.refusal or file.quarantined]


@pytest.mark.slow
def test_the_manuals_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (ROOT / "docs/scorer.md").read_text("utf-8")
    names, runner = {}, doctest.DocTestRunner()
    for language, block in re.findall(r"```(\w+)\n(.*?)```", manual, re.DOTALL):
        if language == "sh":
            program, *arguments = shlex.split(block)
            subprocess.run([Path(sys.executable).with_name(program), *arguments], check=True)
        else:
            test = doctest.DocTestParser().get_doctest(block, names, "scorer.md", None, 0)
            assert runner.run(test, clear_globs=False).failed == 0
            names = test.globs
    assert runner.tries > 15
    assert names["scorer"].score("invoice-reader", "totals", raw=0.9).profile_version


def test_the_job_reads_the_recorders_files_even_when_every_claim_is_low(lake_ledger):
    with Recorder(lake_ledger.folder / "logs") as log:
        ids = [
            log.decision(Scorer().score("reader", signals={"é": raw}, at=lake_ledger.at(5)))
            for raw in (0.0, 0.004, 0.01)
        ]
        read_logs(lake_ledger)  # with no outcome yet
        log.abstention("reader", decided_at=lake_ledger.at(5))
        log.outcome(ids[0], False, "human", resolved_at=lake_ledger.at(4))
        log.outcome(ids[1], "void", resolved_at=lake_ledger.at(4))
    read_logs(lake_ledger)
    verdicts = lake_ledger.table("verdicts").sort("claimed_confidence")
    assert verdicts["claimed_confidence", "status", "review_probability"].rows() == [
        (None, "abstained", None),
        (0.0, "graded", 1.0),
        (0.4, "void", 1.0),
        (1.0, "pending", 1.0),
    ]


def test_held_decisions_do_not_bias_the_corrected_accuracy(lake_ledger, write_profile):
    """Of 400 equal scores, 100 are escalated and all wrong, and 300 are right: 0.75 in truth."""
    draws = iter(np.tile(np.arange(10) / 10, 40))
    scorer = Scorer.load(write_profile(), draw=lambda: next(draws))
    with Recorder(lake_ledger.folder / "logs") as log:
        for number in range(400):
            score = scorer.score("reader", "totals", raw=0.95, at=lake_ledger.at(10))
            score = score.escalate("odd") if number < 100 else score
            decision_id = log.decision(score)
            if score.review:
                log.outcome(decision_id, number >= 100, "human", resolved_at=lake_ledger.at(9))
    read_logs(lake_ledger)
    assert lake_ledger.row("historical_accuracy")["accuracy"] == pytest.approx(0.75)
    assert lake_ledger.row("zone_audit", zone="auto_approve")["accuracy"] == 1


def test_the_scorer_and_the_ledger_remove_noise_alike(ledger):
    rng = np.random.default_rng(0)
    raws = [*rng.random(300), *rng.beta(0.1, 0.1, 300), 0.0, 0.001, 0.999, 1.0, 0.1 + 0.2]
    for raw in raws:
        ledger.decide(round(float(raw) * 100, 12))
    levels = ledger.table("decision_verdicts")["score"].to_list()
    assert [level(raw) for raw in raws] == pytest.approx(levels, abs=2e-12)


def test_the_scorer_is_released_with_the_job_and_needs_nothing():
    project = tomllib.loads((ROOT / "scorer/pyproject.toml").read_text())["project"]
    assert (confidence_ledger.__version__, project["dependencies"]) == (__version__, [])


def test_the_job_refuses_a_scorer_from_another_release(monkeypatch):
    monkeypatch.setattr(confidence_ledger, "__version__", "0.0.1")
    with pytest.raises(ImportError, match="pip uninstall confidence-ledger-scorer"):
        runpy.run_path(ROOT / "pipelines/ledger_pipelines/__init__.py")
