"""A graded file gives decisions and outcomes, and reading it again gives nothing twice."""

import shutil
from datetime import date

from ledger_pipelines.store import Lake, ledger

HEADER = "agent_id,claimed_confidence,correct\n"


def test_a_blank_verdict_is_pending_and_may_be_filled_in_or_changed(project):
    project.write("g.csv", HEADER + "a,70,1\na,80,0\na,90,\n")
    [file] = project.read("g.csv", day=date(2026, 3, 1)).files
    assert (file.kind, project.counts(file)) == ("graded", (3, 0, 0))
    assert project.verdicts() == [("a", 70, True), ("a", 80, False), ("a", 90, None)]
    for last, counts in ((True, (1, 2, 0)), (False, (3, 0, 0)), (True, (3, 0, 0))):
        project.write("g.csv", HEADER + f"a,70,TRUE\na,80.0,no\na,90,{last}\n")
        assert project.counts(*project.read("g.csv").files) == counts
        assert project.verdicts() == [("a", 70, True), ("a", 80, False), ("a", 90, last)]
    assert project.sql("select distinct decided_at::date, undated from decisions") == [
        (date(2026, 3, 1), True)
    ]
    assert project.sql(
        "select known_at::date, count(*), count(resolved_at) from outcomes group by 1 order by 1"
    ) == [(date(2026, 3, 1), 3, 0)]


def test_equal_rows_all_count_and_growth_adds_only_the_new_ones(project):
    project.write("g.csv", HEADER + "a,80,1\na,80,0.5\na,80,0\n")
    assert project.counts(*project.read("g.csv").files) == (2, 0, 1)
    project.write("g.csv", HEADER + "a,80,1\na,80,1\na,80,0\na,80,0\n")
    assert project.counts(*project.read("g.csv").files) == (2, 2, 0)
    assert project.sql("select count(*), sum(correct::int) from outcomes") == [(4, 2)]
    assert project.sql("from rejected") == []


def test_question_ids_may_repeat_across_models_and_name_a_row_where_they_do_not(project):
    rows = f"id,{HEADER}q1,a,80,1\nq1,b,70,1\nq2,a,90,\nq1,a,80,0\nq1,a,10,1\n"
    project.write("g.csv", rows)
    project.write(
        "o.csv", [project.outcome(q, False, resolved_at="2026-04-01") for q in ("q1", "q2")]
    )
    graded, _ = project.read("g.csv", "o.csv").files
    assert project.counts(graded) == (3, 0, 2)
    assert project.verdicts() == [("a", 80, True), ("a", 90, False), ("b", 70, True)]


def test_a_verdict_keeps_its_own_time_and_judge(project):
    judged = {"correct": 1, "resolved_at": "2026-03-05", "verifier": "human", "reviewer_id": "r"}
    for rows in ([project.decision(1, **judged)], [project.decision(n, **judged) for n in (1, 2)]):
        project.write("g.jsonl", rows)
        project.read("g.jsonl")
    assert (
        project.sql("select known_at::date, verifier, reviewer_id from outcomes")
        == [(date(2026, 3, 5), "human", "r")] * 2
    )


def test_the_file_is_the_same_however_it_is_named_or_moved(project, monkeypatch, tmp_path):
    rows = HEADER + "a,80,1\n"
    project.write("evals/g.csv", rows)
    (project.folder / "link").symlink_to("evals")
    monkeypatch.chdir(project.folder / "evals")

    def grow_and_read(file, *sources):
        nonlocal rows
        project.write(file, rows := rows + "a,80,1\n")
        [read] = project.run(*sources).files
        assert project.sql("select count(*) from decisions") == [(rows.count("\n") - 1,)]
        return read

    grow_and_read("evals/g.csv", project.source("decisions", "evals/g.csv"))
    relative = type(project.source("decisions", "."))(kind="decisions", path="../evals/./g.csv")
    grow_and_read(
        "evals/g.csv", relative, *(project.source("decisions", p) for p in ("link", "*/*.csv"))
    )
    project.folder = shutil.move(project.folder, tmp_path / "moved")
    project.lake = Lake(project.folder / "lake")
    grow_and_read("evals/g.csv", project.source("decisions", "evals"))
    project.lake = Lake(shutil.move(project.lake.root, tmp_path / "lake-alone"))
    grow_and_read("evals/g.csv", project.source("decisions", "evals"))
    (project.folder / "evals/g.csv").unlink()
    grow_and_read("evals/renamed.csv", project.source("decisions", "evals"))
    assert ledger.verify(project.lake) == []


def test_an_overlap_a_reformatted_copy_and_an_edit_get_a_word_but_a_rerun_does_not(project):
    dated = [project.decision(n, correct=1) for n in range(3)]
    undated = [{"q": n, "agent_id": "b", "claimed_confidence": 80, "correct": 1} for n in range(2)]
    rerun = [undated[0], undated[1] | {"claimed_confidence": 90}]
    files = {
        "1.csv": dated[:2],
        "2.csv": dated[1:],
        "3.csv": undated,
        "4.jsonl": undated,
        "5.csv": rerun,
    }
    for name, rows in files.items():
        project.write(f"evals/{name}", rows)
    overlap, copy = project.read("evals", scale=100).notes
    assert overlap.startswith("evals/2.csv shares 1 row ")
    assert copy.startswith("evals/4.jsonl is a copy of evals/3.csv")
    project.write("evals/5.csv", [row | {"comment": "seen"} for row in rerun])
    _, edited = project.read("evals", scale=100).notes
    assert "replaces 2 rows" in edited
    assert project.sql("select count(*) from decisions where undated") == [(4,)]


def test_a_rotated_file_keeps_its_rows_and_its_successor_starts_afresh(project):
    header = "id," + HEADER
    project.write("evals/g.csv", header + "q1,a,80,1\n")
    project.read("evals")
    (project.folder / "evals/g.csv").rename(project.folder / "evals/g.csv.1")
    project.write("evals/g.csv", header + "q1,a,90,0\n")
    project.read("evals")
    assert project.verdicts() == [("a", 80, True), ("a", 90, False)]


def test_gaining_a_verdict_column_or_a_mapping_doubles_nothing(project):
    project.write("d.jsonl", [project.decision(1)])
    project.write("g.csv", "p," + HEADER + "0.5,b,80,1\n")
    project.run(*(project.source("decisions", name) for name in ("d.jsonl", "g.csv")))
    project.write("d.jsonl", [project.decision(1, correct=False)])
    report = project.run(
        project.source("decisions", "d.jsonl"),
        project.source("decisions", "g.csv", columns={"signals.p": "p"}),
    )
    assert project.verdicts() == [("a", 80, False), ("b", 80, True)]
    assert any("g.csv" in note and "withdraw" in note for note in report.notes)


def test_one_wide_file_can_be_read_once_per_forecaster(project):
    project.write("wide.csv", "x,y,obs\n0.2,70,1\n")
    sources = [
        project.source(
            "decisions",
            "wide.csv",
            columns={"claimed_confidence": n, "correct": "obs"},
            set={"agent_id": n},
        )
        for n in "xy"
    ]
    notes = [" ".join(project.run(source).notes) for source in sources]
    assert ["both readings now count" in said for said in notes] == [False, True]
    project.run(*sources)
    assert project.verdicts() == [("x", 20, True), ("y", 70, True)]
    assert all(file.unchanged for file in project.run(*sources).files)


def test_the_real_answers(project, real_data):
    columns = {"agent_id": "llm", "task_type": "qset", "claimed_confidence": "stated_confidence"}
    [file] = project.read(real_data / "llm-stated/answers.csv.gz", columns=columns).files
    assert project.counts(file) == (72_185, 0, 0)
    assert project.sql(
        """select count(*), round(avg(correct::int), 6), round(avg(claimed_confidence), 4)
        from decisions d join outcomes o on o.decision_id = d.id
        where agent_id = 'gpt-4o' and task_type = 'boolq_valid'"""
    ) == [(3247, 0.832153, 92.4133)]
