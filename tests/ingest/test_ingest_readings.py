"""Files are rewritten, copied, cut and mixed up, and the ledger still says what they say."""

import csv
import random
import shutil
from datetime import date
from pathlib import Path

import polars as pl
import pytest

from ledger_pipelines.store import ledger
from ledger_pipelines.store.frames import read_ledger

CASES = Path(__file__).parents[1] / "cases"
HEADER = "agent_id,claimed_confidence,correct\n"


def withdrawn(project, table):
    files = list(project.lake.root.glob(f"withdrawn/*/{table}-*.parquet"))
    return pl.read_parquet(files).height if files else 0


def test_a_rerun_under_the_same_name_means_what_it_holds_now(project):
    for name, day in (("first", date(2026, 3, 1)), ("second", date(2026, 3, 9))):
        path = project.write("eval.csv", (CASES / f"rerun-same-name/{name}.csv").read_text())
        project.read("eval.csv", day=day)
        rows = list(csv.DictReader(path.read_text().splitlines()))
        assert project.verdicts() == sorted(
            (r["agent_id"], round(100 * float(r["claimed_confidence"]), 6), r["correct"] == "True")
            for r in rows
        )
    assert project.sql("select distinct decided_at::date from decisions") == [(date(2026, 3, 1),)]


def test_a_replaced_reading_is_kept_and_leaves_the_rest_of_its_batch_alone(project):
    project.write("e/a.csv", f"id,p,{HEADER}q1,10,a,80,1\nq2,20,a,70,\nq3,30,a,60,1\n")
    project.write("e/b.csv", f"id,p,{HEADER}z,40,b,90,1\n")
    project.write("o.csv", [project.outcome("q2", False, resolved_at="2026-04-01")])
    project.read("e", "o.csv", scale=100)
    (project.folder / "e/a.csv").rename(project.folder / "e/c.csv")
    project.read("e", scale=100)
    project.write("e/c.csv", f"id,p,{HEADER}q1,10,a,80,\nq2,20,a,75,\n")
    project.read("e", scale=100)
    assert project.verdicts() == [("a", 75, False), ("a", 80, None), ("b", 90, True)]
    assert (withdrawn(project, "decisions"), withdrawn(project, "outcomes")) == (3, 2)
    project.read("e", scale=100, columns={"claimed_confidence": "p"})
    assert project.verdicts() == [("a", 10, None), ("a", 20, False), ("b", 40, True)]
    assert sum(tally.stored_count for tally in ledger.snapshot(project.lake).sources) == 4
    assert ledger.verify(project.lake) == []


def test_a_dated_export_keeps_the_rows_that_leave_it_and_its_copy_adds_none(project):
    rows = [project.decision(n, correct=1) for n in range(5)]
    project.write("e/a.csv", rows[:3])
    project.write("e/b.csv", rows[:3])
    project.read("e")
    project.write("e/a.csv", rows[2:])
    project.read("e")
    assert project.column("select logged_id from decisions order by 1") == list("01234")


def test_an_export_with_only_its_header_is_nobodys_copy(project):
    shutil.copytree(CASES / "empty-day", project.folder / "e")
    assert not [note for note in project.read("e").notes if "copy" in note]
    assert project.verdicts() == [("a", 80, True), ("b", 60, False)]


def test_runs_that_differ_only_in_the_middle_are_not_copies(project):
    for verdict in (0, 1):
        ends = "a,80,1\n" * 700
        project.write(f"{verdict}.csv", f"{HEADER}{ends}a,80,{verdict}\n{ends}")
        project.read(f"{verdict}.csv")
    assert len(project.verdicts()) == 2802


@pytest.mark.parametrize("seed", range(3))
def test_any_rewriting_copying_and_truncating_leaves_each_distinct_file_once(project, seed):
    rng = random.Random(seed)

    def new_run():
        return [("a", rng.randrange(11, 100), rng.random() < 0.7) for _ in range(8)]

    files = {"0": new_run()}
    for step in range(1, 7):
        name = rng.choice(sorted(files))
        change = rng.choice(["rewrite", "copy", "copy", "truncate"])
        if change == "copy":
            files[str(step)] = files[name]
        else:
            files[name] = new_run() if change == "rewrite" else files[name][:-1]
        for name, rows in files.items():
            text = HEADER + "".join(f"{a},{claim},{right}\n" for a, claim, right in rows)
            path = project.folder / f"e/{name}.csv"
            if not path.exists() or path.read_text() != text:
                project.write(path, text)
        project.read("e", scale=100)
        runs = {tuple(rows) for rows in files.values()}
        whole = [r for r in runs if not any(r != o and o[: len(r)] == r for o in runs)]
        assert project.verdicts() == sorted(row for run in whole for row in run), (step, change)
    assert ledger.verify(project.lake) == []


def test_only_the_whole_of_a_half_written_line_counts(project):
    claims = "id,agent_id,decided_at,claimed_confidence\n1,a,2026-03-01,0.5\n12,a,2026-03-01,0.97"
    verdicts = "correct,resolved_at,decision_id\n0,2026-03-02,12"
    graded = "id,agent_id,decided_at,correct,claimed_confidence\nq,b,2026-03-01,1,0.97"
    for cuts in ((-3, -1, -3), (-1, -1, -1), (None, None, None)):
        project.write("d/d.csv", claims[: cuts[0]])
        project.write("o.csv", verdicts[: cuts[1]])
        project.write("d/g.csv", graded[: cuts[2]])
        project.read("d", "o.csv", scale=1)
    assert project.verdicts() == [("a", 50, None), ("a", 97, False), ("b", 97, True)]
    assert project.sql("from rejected") == []


def test_two_systems_that_count_alike_grade_nothing_until_one_has_a_prefix(project):
    for system, right in (("a", False), ("b", True)):
        project.write(f"{system}.csv", [project.decision(n, agent_id=system) for n in (1, 2)])
        project.write(f"{system}-o.csv", [project.outcome(n, right) for n in (1, 2)])
        report = project.read(f"{system}.csv", f"{system}-o.csv")
    assert "id_prefix" in report.files[0].refusal
    project.read("a.csv")
    assert project.verdicts() == [("a", 80, None)] * 2
    built = read_ledger(project.lake, ledger.snapshot(project.lake))
    assert built.query("from outcomes join decisions on decisions.id = decision_id").is_empty()
    project.read("b.csv", "b-o.csv", id_prefix="b-")
    assert project.verdicts() == [("a", 80, False)] * 2 + [("b", 80, True)] * 2
    assert project.sql("select count(*) from outcomes") == [(4,)]


def test_folders_below_the_source_give_fields_that_the_file_lacks(project):
    root = "zone=above/e"
    shutil.copytree(CASES / "partitioned", project.folder / root)
    project.write(f"{root}/task_type=a%2Fb/agent_id=x/p.csv", HEADER + "own,0.5,0\n")
    project.read(root)
    assert project.sql(
        """select task_type, agent_id, zone, sum(correct::int), count(*)
        from decisions d join outcomes on decision_id = d.id group by all order by all"""
    ) == [
        ("a/b", "own", None, 0, 1),
        ("north", "router", None, 2, 2),
        ("south", "router", None, 1, 2),
    ]


def test_epochs_are_refused_with_all_the_flags_that_read_them(project):
    project.write("e.csv", (CASES / "epochs.csv").read_text())
    words = {"correct": ["C"], "wrong": ["I"]}
    assert project.read("e.csv").files[0].refusal.endswith("--wrong WORD --key epoch")
    assert project.read("e.csv", **words).files[0].refusal.endswith(": --key epoch")
    assert "`seed`" in project.read("e.csv", key=["seed"], **words).files[0].refusal
    project.read("e.csv", key=["epoch"], **words)
    assert project.sql(
        """select count(*), sum(correct::int), count(distinct d.extra ->> 'item_id')
        from decisions d join outcomes on decision_id = d.id"""
    ) == [(9, 6, 3)]


def test_a_reading_that_is_refused_replaces_nothing(project):
    unfinished = "id,agent_id,decided_at,claimed_confidence\n1,a,2026-03-01,80"
    project.write("d.csv", unfinished)
    project.read("d.csv", scale=100)
    project.write("d.csv", f"{unfinished}\n2,a,2026-03-01,70\n")
    [file] = project.read("d.csv", scale=100, columns={"claimed_confidence": "missing"}).files
    assert file.refusal
    assert (project.verdicts(), withdrawn(project, "decisions")) == ([("a", 80, None)], 0)


def test_a_new_mapping_applies_to_a_half_written_line_too(project):
    unfinished = "id,agent_id,decided_at,p,q\n1,a,2026-03-01,60,10\n2,a,2026-03-01,70,20"
    for text, column in ((unfinished, "p"), (f"{unfinished}\n3,a,2026-03-01,80,30\n", "q")):
        project.write("d.csv", text)
        project.read("d.csv", scale=100, columns={"claimed_confidence": column})
    assert project.column("select claimed_confidence from decisions order by id") == [10, 20, 30]
    assert withdrawn(project, "decisions") == 2


def test_an_id_that_looks_like_another_with_its_prefix_is_not_replaced(project):
    for keys in (["1", "b-1"], ["b-1", "1", "2"]):
        project.write("d.csv", [project.decision(key) for key in keys])
        project.read("d.csv", id_prefix="b-")
    assert project.column("select id from decisions order by id") == ["b-1", "b-2", "b-b-1"]
    assert withdrawn(project, "decisions") == 0


def test_the_new_rows_of_a_replaced_reading_are_no_fresher_than_the_old(project):
    for row, day in (("q1,a,80,1", date(2026, 3, 1)), ("q2,a,70,0", date(2026, 3, 9))):
        project.write("e.csv", f"id,{HEADER}{row}\n")
        project.read("e.csv", day=day, scale=100)
    assert project.sql("select logged_id, decided_at::date from decisions") == [
        ("q2", date(2026, 3, 1))
    ]
