"""Rows that files share count once or get a file refused, unless they are shared by chance."""

import random
from datetime import datetime, timedelta

import numpy as np
import pytest

from ledger_pipelines.ingest.check.overlaps import beyond_chance

CLAIMS = {"one": [0.9], "few": [0.8, 0.9, 0.95], "many": [n / 10_000 for n in range(5000, 9999)]}


def work(claims, count, dates=None, seed=0):
    rng = random.Random(seed)
    rows = [
        {"agent_id": "a", "claimed_confidence": rng.choice(claims), "correct": rng.random() > 0.06}
        for _ in range(count)
    ]
    for n, row in enumerate(rows if dates else ()):
        row["decided_at"] = f"{datetime(2026, 3, 1) + timedelta(minutes=7 * n + 1):{dates}}"
    return rows


def exports(rows, how):
    if how == "rolling":
        return [rows[start : start + 1000] for start in range(0, 1001, 250)]
    # Each copy lacks four rows, of days that another copy has in full.
    return [[r for n, r in enumerate(rows) if n // 400 != copy or n % 100] for copy in range(5)]


def read(project, files, nightly=False):
    for number, rows in enumerate(files):
        project.write(f"e/{number}.csv", rows)
        if nightly:
            project.read("e", scale=1)
    return project.read("e", scale=1)


def totals(project):
    verdicts = [right for *_, right in project.verdicts()]
    return len(verdicts), verdicts.count(False)


def totals_of(rows):
    return len(rows), sum(row["correct"] is False for row in rows)


@pytest.mark.parametrize(
    ("claims", "how", "nightly"),
    [("one", "rolling", True), ("few", "copies", False), ("many", "rolling", False)],
)
def test_undated_files_that_repeat_another_are_refused(project, claims, how, nightly):
    files = exports(work(CLAIMS[claims], 2000), how)
    first, *others = read(project, files, nightly).files
    assert not first.refusal
    assert all("than chance explains" in file.refusal for file in others)
    assert totals(project) == totals_of(files[0])


@pytest.mark.parametrize(
    ("claims", "how", "dates", "nightly"),
    [
        ("one", "rolling", "%F %T", True),
        ("few", "rolling", "%F", True),
        ("one", "copies", "%F", False),
        ("many", "copies", "%F %T", False),
    ],
)
def test_dated_rows_count_once(project, claims, how, dates, nightly):
    rows = work(CLAIMS[claims], 2000, dates)
    read(project, exports(rows, how), nightly)
    assert totals(project) == totals_of(rows)
    project.read("e", scale=1, set={"agent_id": "unused", "task_type": "t"})
    assert totals(project) == totals_of(rows)


@pytest.mark.parametrize("dates", [None, "%F"])
def test_a_column_that_each_export_fills_anew_hides_nothing(project, dates):
    rows = work(CLAIMS["few"], 400, dates)
    files = [[row | {"exported": n} for row in rows[100 * n :][:300]] for n in range(2)]
    assert bool(read(project, files).files[1].refusal) == (not dates)
    assert totals(project) == totals_of(rows if dates else rows[:300])


def test_a_later_export_grades_the_rows_that_it_shares(project):
    rows = work(CLAIMS["few"], 30, "%F %T", seed=1)
    read(project, [[row | {"correct": None} for row in rows[:20]], rows], nightly=True)
    assert totals(project) == totals_of(rows)
    assert project.sql("select count(*) from outcomes") == [(30,)]


@pytest.mark.parametrize(
    ("claims", "dates"), [("one", None), ("many", None), ("few", "%F"), ("few", "%F 12:00")]
)
def test_rows_that_are_equal_by_chance_all_count(project, claims, dates):
    files = [work(CLAIMS[claims], 500, dates, seed) for seed in range(4)]
    assert not read(project, files).notes
    assert totals(project) == totals_of([row for rows in files for row in rows])


@pytest.mark.parametrize("dates", [None, "%F"])
def test_two_runs_on_the_same_questions_both_count(project, dates):
    runs = [work(CLAIMS["one"], 200, dates, seed) for seed in range(2)]
    runs = [[row | {"id": n} for n, row in enumerate(rows)] for rows in runs]
    read(project, runs)
    assert totals(project) == totals_of(runs[0] + runs[1])


def test_naming_the_question_lifts_a_refusal(project):
    runs = [work(CLAIMS["one"], 200, seed=seed) for seed in range(2)]
    report = read(project, [[row | {"q": n} for n, row in enumerate(rows)] for rows in runs])
    assert "--column item_id=" in report.files[1].refusal
    project.read("e", scale=1, columns={"item_id": "q"})
    assert totals(project) == totals_of(runs[0] + runs[1])


@pytest.mark.parametrize("arrange", [np.asarray, np.sort])
def test_independent_samples_are_not_taken_for_copies(arrange):
    rng = np.random.default_rng(0)
    for _ in range(300):
        values = rng.integers(2**63, size=rng.choice([2, 6, 100, 3000]), dtype=np.uint64)
        chances = rng.dirichlet(np.ones(len(values)))
        pair = (arrange(rng.choice(values, rng.integers(1, 2000), p=chances)) for _ in range(2))
        assert not beyond_chance(*pair)
