"""What a build is told beside the rows: which sources are exact, and what is in quarantine."""

import shutil
from datetime import timedelta
from pathlib import Path

from ledger_pipelines.config.sources import Ingest, Source
from ledger_pipelines.frames import REJECTED_SCHEMA
from ledger_pipelines.ingest.recipe import make_recipe
from ledger_pipelines.store import Lake, ledger
from ledger_pipelines.store.frames import read_ledger

RELEASED = Path(__file__).parents[1] / "release/format_1/lake"


def given(lake):
    return read_ledger(lake, ledger.snapshot(lake))


def write(project, name, *keys):
    return project.write(name, [project.outcome(key) for key in keys])


def exact(project):
    """The decisions whose outcomes a build takes as exact."""
    rows = given(project.lake)
    found = rows.query("from outcomes").join(rows.source_tallies.filter("exact"), on="source")
    return "".join(sorted(found["decision_id"]))


def test_it_covers_only_the_runs_sources_and_is_remembered_until_taken_back(project):
    write(project, "key/1.csv", "a")
    write(project, "judge.csv", "j")
    project.read(outcomes="judge.csv")
    project.read(outcomes="key")
    assert exact(project) == ""
    assert project.read(outcomes="key", exact=True).files[0].unchanged
    assert exact(project) == "a"
    write(project, "key/2.csv", "b")
    assert "as remembered" in project.read(outcomes="key").notes[0]
    project.read(outcomes="judge.csv")
    assert exact(project) == "ab"
    (project.folder / "key/1.csv").unlink()
    project.read(outcomes="key", exact=False)
    write(project, "key/3.csv", "c")
    project.read(outcomes="key")
    assert exact(project) == ""


def test_it_follows_a_file_that_is_reached_by_another_path(project):
    write(project, "logs/1.csv", "a")
    project.read(outcomes="logs/1.csv")
    write(project, "logs/1.csv", "a", "b")
    project.read(outcomes="logs")
    project.read(outcomes="logs/*.csv", exact=True)
    assert exact(project) == "ab"
    project.read(outcomes="logs/1.csv", exact=False)
    assert exact(project) == ""


def test_one_files_word_never_covers_its_neighbours(project):
    write(project, "logs/key.csv", "a")
    project.read(outcomes="logs")
    project.read(outcomes="logs/key.csv", exact=True)
    assert exact(project) == "a"
    write(project, "logs/judge.csv", "j")
    [note] = project.read(outcomes="logs").notes
    assert "logs/judge.csv" in note and exact(project) == ""


def test_withdrawing_all_of_a_source_forgets_it(project):
    write(project, "key.csv", "a")
    [file] = project.read(outcomes="key.csv", exact=True).files
    ledger.withdraw(project.lake, file.batch)
    project.read(outcomes="key.csv")
    assert project.column("select decision_id from outcomes") == ["a"] and exact(project) == ""


def test_files_that_the_first_release_read_are_not_read_again():
    source = Source(kind="decisions", path="logs", exact=True)
    assert make_recipe(source, [source], Ingest()).digest == "adf0d23c6d614919"


def test_quarantined_rows_come_with_their_source_and_the_day_last_read(project):
    def log(name, *verdicts):
        rows = [f"{name}{n},{verdict},2026-03-02\n" for n, verdict in enumerate(verdicts)]
        project.write(f"logs/{name}.csv", "".join(["decision_id,correct,resolved_at\n", *rows]))

    later = project.DAY + timedelta(days=3)
    log("old", 1, "meh")
    log("grows", 1, "hm")
    log("mended", 1, "eh")
    project.read(outcomes="logs")
    log("grows", 1, "hm", 0)
    log("mended", 1, 0)
    log("refused", "what")
    project.read(outcomes="logs", day=later)
    rejected = given(project.lake).rejected.collect()
    assert rejected.schema == REJECTED_SCHEMA
    assert rejected.rows() == [
        ("logs", "grows1,hm,2026-03-02", later),
        ("logs", "old1,meh,2026-03-02", project.DAY),
        ("logs", "refused0,what,2026-03-02", later),
    ]


def test_rows_that_the_first_release_quarantined_have_no_day(tmp_path):
    lake = Lake(shutil.copytree(RELEASED, tmp_path / "lake", symlinks=True))
    [(source, raw, read_on)] = given(lake).rejected.collect().rows()
    assert (source, read_on) == ("logs/decisions", None) and "high" in raw
