"""The two gates for CI, on simulated evaluations and with no lake."""

import json
import re
import shlex
from pathlib import Path

import polars as pl
import pytest
from scipy import stats

from tests.release.walkthrough import ROOT


def evaluation(agent, wrong, task="t", count=400):
    return pl.DataFrame(
        {
            "agent_id": agent,
            "task_type": task,
            "item_id": range(count),
            "claimed_confidence": 0.9,
            "correct": [item not in wrong for item in range(count)],
        }
    )


def gate(command, *evaluations, flags=("--exact",), status):
    pl.concat(evaluations).write_csv("eval.csv")
    flags = "--file=eval.csv", "--fail-if-worse", "--json", *flags
    return command("compare", "old", "new", *flags, status=status)


@pytest.mark.parametrize(("broken", "mended"), [(30, 5), (12, 9), (0, 0), (5, 30)])
def test_the_gate_closes_where_mcnemars_test_shows_a_fall(command, broken, mended):
    shown = broken > mended and stats.binomtest(broken, broken + mended).pvalue < 0.05
    old, new = evaluation("old", range(40)), evaluation("new", range(mended, 40 + broken))
    result = gate(command, old, new, status=3 if shown else 0)
    [task] = json.loads(result.stdout)["tasks"]
    assert task["paired"] and task["difference"] == pytest.approx((mended - broken) / 400)
    assert ("new is less accurate than old on t." in result.stderr) == shown
    assert [path.name for path in Path().iterdir()] == ["eval.csv"]


def test_a_gain_on_one_task_does_not_excuse_a_fall_on_another(command):
    falls = evaluation("old", (), "falls"), evaluation("new", range(30), "falls")
    gains = evaluation("old", range(90), "gains"), evaluation("new", (), "gains")
    assert gate(command, *falls, *gains, status=3).stderr.endswith("on falls.\n")
    gate(command, *falls, *gains, flags=("--exact", "--task=gains"), status=0)
    command("compare", "old", "new", "--file=eval.csv", "--exact")


def test_a_gate_that_could_not_close_is_not_passed(command):
    old, new = evaluation("old", ()), evaluation("new", range(200))
    unchecked = gate(command, old, new, flags=(), status=2)
    assert "--exact" in unchecked.stderr
    assert json.loads(unchecked.stdout)["tasks"][0]["commands"] == []
    ungraded = new.with_columns(correct=pl.lit(None, pl.Boolean))
    assert "no usable verdict" in gate(command, old, ungraded, status=2).stderr


def test_two_files_give_what_a_lake_of_them_gives_and_lost_rows_are_told(command):
    for name, wrong in (("old", range(20)), ("new", range(60))):
        rows = evaluation("reader", wrong).with_columns(agent_version=pl.lit(name))
        Path(f"{name}.csv").write_text(rows.write_csv() + f"reader,t,400,sure,true,{name}\n")
    asked = "compare", "reader@old", "reader@new", "--json", "--fail-if-worse"
    files = json.loads(
        command(*asked, "--file=old.csv", "--file=new.csv", "--exact", status=3).stdout
    )
    command("run", "--decisions=old.csv", "--decisions=new.csv", "--exact")
    assert files["tasks"] == json.loads(command(*asked, status=3).stdout)["tasks"]
    assert "2 rows quarantined." in files["notes"]


@pytest.mark.parametrize("flags", [["--exact"], ["--as-of=2026-03-01"], ["--file=x", "--lake=y"]])
def test_a_flag_that_would_be_ignored_is_refused(command, flags):
    assert "--file" in command("compare", "a", "b", *flags, status=2).stderr


def test_the_share_that_must_go_unreviewed(command):
    evaluation("sure", ()).write_csv("eval.csv")
    # All of it is certified, and one decision in ten is still spot-checked.
    command("check", "eval.csv", "--exact", "--fail-under=90%")
    failed = command("check", "eval.csv", "--exact", "--fail-under=0.901", "--json", status=3)
    assert "90.0% of the work can go unreviewed, and --fail-under is 90.1%." in failed.stderr
    assert json.loads(failed.stdout)["answer"].startswith("90%")
    command("check", "eval.csv", "--fail-under=1%", status=3)
    command("check", "eval.csv", "--fail-under=0")
    command("check", "eval.csv", "--exact", "--fail-under=50%", "--tolerance=0.1%", status=3)
    assert "2%" in command("check", "eval.csv", "--fail-under=50", status=2).stderr


@pytest.mark.parametrize(("wrong", "statuses"), [((), (0, 0)), (range(80), (3, 3))])
def test_the_guides_workflow(command, wrong, statuses):
    Path("evals").mkdir()
    evaluation("baseline", range(2)).write_csv("evals/baseline.csv")
    evaluation("candidate", wrong).write_csv("candidate.csv")
    guide = (ROOT / "docs/guide/gate-a-change.md").read_text("utf-8")
    steps = re.findall(r"- run: (?:>-\s+)?confidence-ledger (.*(?:\n +--.*)*)", guide)
    for step, status in zip(steps, statuses, strict=True):
        command(*shlex.split(step), status=status)
