"""Each record is stored once, every row is accounted for, and a batch can be taken back."""

import os
import pickle
import random
from datetime import date, timedelta

import duckdb
import polars as pl
import pytest

from ledger_pipelines.errors import LedgerError, UsageError
from ledger_pipelines.ingest.read import staging
from ledger_pipelines.store import ledger
from validation.harness import Pipeline


def table(project, name, day=None):
    pipeline = Pipeline(project.folder)
    pipeline.lake, pipeline.config = project.lake, project.config
    return pipeline.table(name, day or project.DAY).to_dicts()


def parquet_files(project):
    return {path: path.read_bytes() for path in project.lake.root.rglob("*.parquet")}


def test_a_repeat_is_stored_once_and_a_conflict_is_quarantined(project):
    first = project.decision(
        7, signals={"x": 0.5, "y": 1}, evidence_sources=["p", "q"], exported="Mon"
    )
    project.write("a.jsonl", [first | {"id": 7}, first])
    assert project.counts(*project.read("a.jsonl").files) == (1, 1, 0)
    before = parquet_files(project)
    respelled = first | {
        "signals": {"y": 1.0, "x": 0.50, "z": None},
        "evidence_sources": ["q", "p"],
        "decided_at": "2026-03-01 11:00+01:00",
        "exported": "Tue",
    }
    others = [first | {"claimed_confidence": 81}, first | {"signals": {"x": 0.6, "y": 1}}]
    project.write(
        "b.csv", [respelled, *others, project.decision(8), project.decision(8, agent_id="b")]
    )
    assert project.counts(*project.read("b.csv").files) == (1, 1, 3)
    assert project.sql("select id, agent_id, claimed_confidence from decisions order by 1") == [
        ("7", "a", 80),
        ("8", "a", 80),
    ]
    assert project.sql(
        r"select line, regexp_extract(reason, 'another (\w+)', 1) from rejected"
    ) == [
        (3, "claimed_confidence"),
        (4, "signals"),
        (6, "agent_id"),
    ]
    kept = {path: content for path, content in before.items() if path.parent.name != "rejected"}
    assert kept.items() <= parquet_files(project).items()


def test_a_change_to_any_field_is_a_conflict(project):
    changes = {
        "task_type": "other",
        "decided_at": "2026-02-01T00:00:00Z",
        "zone": "reject",
        "calibrated_confidence": 0.5,
        "review_probability": 0.5,
        "review_drawn": True,
        "profile_version": "v",
        "due_at": "2026-04-01T00:00:00Z",
        "abstained": True,
        "experience_id": "e",
        "evidence_sources": ["p"],
    }
    first = project.decision(1)
    project.write("d.jsonl", [first, *(first | {name: new} for name, new in changes.items())])
    assert project.counts(*project.read("d.jsonl").files) == (1, 0, len(changes))
    named = r"select regexp_extract(reason, 'another (\w+)', 1) from rejected order by line"
    assert project.column(named) == list(changes)


def test_the_first_file_stands_whatever_the_formats(project):
    for name, key, claim in (("a.csv", 0, 10), ("b.jsonl", 1, 20), ("c.csv", 1, 30)):
        project.write(f"logs/{name}", [project.decision(key, claimed_confidence=claim)])
    project.read("logs")
    assert project.column("select claimed_confidence from decisions order by id") == [10, 20]


def test_outcomes_repeat_only_when_all_of_them_does(project):
    project.write("d.csv", [project.decision("s1"), project.decision("twice")])
    monday = project.outcome("s1", id="s1", resolved_at="2026-03-02")
    tuesday = project.outcome("s1", False, id="s1", resolved_at="2026-03-03")
    project.write(
        "o.csv", [monday, tuesday, monday, *(project.outcome("twice", id=n) for n in "xy")]
    )
    assert project.counts(project.read("d.csv", "o.csv").files[1]) == (4, 1, 0)
    for day, s1 in ((2, True), (3, False)):
        verdicts = table(project, "verdicts", date(2026, 3, day))
        assert sorted((v["decision_id"], v["correct"]) for v in verdicts) == [
            ("s1", s1),
            ("twice", True),
        ]


def test_a_half_written_line_gets_in_once_it_is_whole(project):
    whole = project.as_lines([project.decision(n) for n in range(4)])
    project.write("d.jsonl", whole[: whole.index('"2"') + 8])
    assert project.counts(*project.read("d.jsonl").files) == (2, 0, 1)
    assert project.column("select line from rejected") == [3]
    project.write("d.jsonl", whole)
    assert project.counts(*project.read("d.jsonl").files) == (2, 2, 0)
    assert project.column("select id from decisions order by 1") == list("0123")
    assert project.sql("from rejected") == []
    [quality] = table(project, "data_quality")
    assert (quality["rows_read"], quality["stored_count"], quality["problem"]) == (4, 4, None)


def test_a_file_that_grows_while_it_is_read_loses_nothing(project, monkeypatch):
    path = project.write("d.jsonl", [project.decision(1)])
    select_cells, late = staging.select_cells, [project.decision(2, zone="late")]

    def grow_first(*arguments):
        with path.open("a") as file:
            file.write(project.as_lines(late))
        late.clear()
        return select_cells(*arguments)

    monkeypatch.setattr(staging, "select_cells", grow_first)
    project.read("d.jsonl")
    assert project.sql("select id, zone from decisions order by 1") == [("1", None), ("2", "late")]


def test_the_quarantine_follows_its_file_and_clears_when_the_mapping_is_mended(project):
    project.write("o/a.csv", [project.outcome(1), project.outcome(2, verifier="qa")])
    project.write("o/b.csv", [project.outcome(3), project.outcome(4, "maybe")])
    project.read(outcomes="o")
    (project.folder / "o/a.csv").rename(project.folder / "o/a.csv.1")
    project.read(outcomes="o")
    assert project.sql("select source_file, line from rejected") == [
        ("o/a.csv.1", 3),
        ("o/b.csv", 3),
    ]
    project.read(outcomes="o", verifiers={"qa": "human"})
    assert project.column("select source_file from rejected") == ["o/b.csv"]
    assert project.column("select decision_id from outcomes order by 1") == list("123")


def test_unchanged_files_are_not_opened_and_any_change_is_seen(project, monkeypatch):
    path = project.write("d.csv", [project.decision(1)])
    project.read("d.csv")
    pinned, files = ledger.snapshot(project.lake), parquet_files(project)
    with monkeypatch.context() as patch:
        for module in ("read.fetching", "find.recognition"):
            patch.setattr(f"ledger_pipelines.ingest.{module}.open_log", None)
        [file] = project.read("d.csv").files
    assert file.unchanged
    assert (ledger.snapshot(project.lake), parquet_files(project)) == (pinned, files)
    status = path.stat()
    project.write("d.csv", [project.decision(2)])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert project.counts(*project.read("d.csv").files) == (1, 0, 0)
    assert duckdb.sql(ledger.relations(project.lake, pinned)["decisions"]).shape[0] == 1


def test_hundreds_of_files_add_a_few_and_the_lake_is_no_source(project):
    for n in range(300):
        optional = {"zone": "z"} if n % 2 else {}
        project.write(f"day-{n // 100}/{n}.jsonl", [project.decision(n, **optional)])
    for clutter in (".hidden.csv", "~$open.xlsx", "half.csv.part", "README.md"):
        project.write(clutter, "not a log")
    report = project.read(".")
    assert [project.counts(file) for file in report.files] == [(1, 0, 0)] * 300
    assert "README.md" in report.notes[0]
    assert len(parquet_files(project)) == 3
    assert project.sql(
        "select count(*) from decisions where suffix(source_file, '/' || id || '.jsonl')"
    ) == [(300,)]
    assert [file.unchanged for file in project.read(".").files] == [True] * 300


def test_staging_can_run_elsewhere_in_any_order_and_twice(project, monkeypatch):
    def elsewhere(stage, tasks):
        sent = pickle.loads(pickle.dumps(tasks))
        stage(sent[0])
        return pickle.loads(pickle.dumps([stage(task) for task in sent[::-1]]))[::-1]

    project.write("d.csv", [project.decision(1), project.decision(2, claimed_confidence="?")])
    project.write("o.csv", [project.outcome(1)])
    project.configure(engine={"scheduler": "tcp://127.0.0.1:1"})
    monkeypatch.setattr("ledger_pipelines.build.cluster.run", elsewhere)
    project.read("d.csv", "o.csv")
    assert project.verdicts() == [("a", 80, True)]
    assert project.column("select line from rejected") == [3]


@pytest.mark.parametrize(
    ("second", "fault"),
    [
        ({"claimed_confidence": "secret"}, "claimed_confidence is not a number"),
        ({"claimed_confidence": 850.25}, "claimed_confidence is not between 0 and 100"),
        ({"zone": "other"}, "it conflicts with an earlier row"),
    ],
)
def test_the_place_of_a_problem_shows_no_cell(project, second, fault):
    project.write("d.jsonl", [project.decision("secret"), project.decision("secret", **second)])
    project.read("d.jsonl")
    [source] = ledger.snapshot(project.lake).sources
    assert "secret" in source.problem or "850.25" in source.problem
    assert source.problem_place == f"d.jsonl, line 2: {fault}."


def test_data_quality_accounts_for_every_row(project):
    sources = {"decisions": "d", "outcomes": "o.csv", "sqlite": "gone.db"}
    project.configure(
        sources=[{"kind": k, "path": str(project.folder / p)} for k, p in sources.items()]
    )
    project.write("d/1.csv", [project.decision(n) for n in range(1000)])
    early = [project.outcome(0, resolved_at="2026-02-01")]
    project.write("o.csv", [*early, *(project.outcome(n) for n in range(1, 1200))])
    project.run(*project.config.sources)
    assert [row["waiting_outcomes"] for row in table(project, "data_quality")] == [0, 0, 200]
    late = [project.decision(n, decided_at="2026-03-02") for n in range(1000, 1200)]
    project.write(
        "d/2.csv", [*late, project.decision(0), *[project.decision("", agent_id="")] * 49]
    )
    project.run(*project.config.sources, day=project.DAY + timedelta(days=1))

    decisions, gone, outcomes = table(project, "data_quality")
    counts = ("files", "rows_read", "stored_count", "duplicate_count", "quarantined_count")
    assert [decisions[name] for name in counts] == [2, 1250, 1200, 1, 49]
    assert decisions["quarantined_share"] == 49 / 1250
    assert decisions["latest_quarantined_share"] == 49 / 250
    assert decisions["problem"] == "d/2.csv, line 203: agent_id is missing"
    assert (decisions["first_read_on"], decisions["problem_since"]) == (
        project.DAY,
        date(2026, 4, 1),
    )
    assert decisions["last_record_at"].date() == date(2026, 3, 2)
    assert (outcomes["waiting_outcomes"], outcomes["misdated_outcomes"]) == (0, 1)
    assert (gone["configured"], gone["refused_files"], gone["quarantined_share"]) == (True, 1, None)
    assert [verdict for *_, verdict in project.verdicts()] == [True] * 1200


def test_a_small_undated_file_leaves_earlier_groups_in_the_tables(project):
    project.write("d.csv", [project.decision(n, decided_at="2024-01-01") for n in range(100)])
    project.write("g.csv", "agent_id,claimed_confidence,correct\nb,80,1\nb,80,0\n")
    project.run(*(project.source("decisions", name) for name in ("d.csv", "g.csv")))
    assert [row["agent_id"] for row in table(project, "groups")] == ["a", "b"]


def test_withdraw_frees_the_ids_and_forgets_the_scale(project):
    rows = [project.decision(n, claimed_confidence=1) for n in range(2)]
    project.write("d.csv", rows)
    project.write("overlap.csv", [*rows[1:], project.decision(2, claimed_confidence=1)])
    project.write("o.csv", [project.outcome(0)])
    wrong = project.read("d.csv", "o.csv", scale=100).files[0].batch
    assert project.counts(*project.read("overlap.csv", scale=1).files) == (1, 0, 1)
    for day in ("2026-02-28", "2026-03-01", "2026-03-09"):
        (project.lake.builds / f"{day}_000001").mkdir(parents=True)

    gone = ledger.withdraw(project.lake, wrong)
    assert (gone.decisions, gone.outcomes, gone.log_files) == (2, 0, ("d.csv",))
    assert gone.days == (date(2026, 3, 1), date(2026, 3, 9))
    assert pl.read_parquet(gone.kept_in / "*.parquet")["id"].to_list() == ["0", "1"]
    assert project.column("select id from decisions") == ["2"]
    assert ledger.verify(project.lake) == []

    assert project.counts(*project.read("overlap.csv", scale=1).files) == (1, 1, 0)
    assert project.counts(*project.read("d.csv").files) == (1, 1, 0)
    assert project.verdicts() == [("a", 100, True), ("a", 100, None), ("a", 100, None)]
    with pytest.raises(UsageError, match="The newest are"):
        ledger.withdraw(project.lake, wrong)


def test_withdrawing_the_only_batch_leaves_a_lake_that_can_be_read(project):
    project.write("g.csv", "agent_id,claimed_confidence,correct\na,80,1\n")
    ledger.withdraw(project.lake, project.read("g.csv").files[0].batch)
    assert project.sql("select count(*) from decisions, outcomes") == [(0,)]
    assert ledger.snapshot(project.lake).sources[0].duplicate_count == 0
    project.read("g.csv")
    assert project.verdicts() == [("a", 80, True)]


def test_verify_names_each_damaged_file_and_ingest_adds_nothing_to_them(project):
    project.write("d.csv", [project.decision(1)])
    project.write("o.csv", [project.outcome(1)])
    project.read("d.csv", "o.csv")
    missing, cut, altered = sorted(parquet_files(project))
    missing.rename(stray := missing.with_name("stray.parquet"))
    cut.write_bytes(cut.read_bytes()[:-1])
    altered.write_bytes(altered.read_bytes().replace(b"reason", b"Reason"))
    found = dict(line.split(" ", 1) for line in ledger.verify(project.lake))
    expected = {missing: "is missing", cut: "is cut", altered: "was altered", stray: "is not in"}
    assert len(found) == 4
    for path, damage in expected.items():
        assert found[f"{path.parent.name}/{path.name}"].startswith(damage)
    project.write("d.csv", [project.decision(n) for n in (1, 2)])
    with pytest.raises(LedgerError, match=missing.name):
        project.read("d.csv")
    (project.lake.root / "ledger/manifest.json").unlink()
    assert "manifest.json is missing" in ledger.verify(project.lake)[0]


def test_look_ups_skip_most_of_a_large_batch(project):
    path = project.write("d.parquet", b"")
    duckdb.sql(
        f"""copy (select md5(i::varchar) as id, 80 as claimed_confidence,
            'agent-' || hash(i) % 50 as agent_id,
            ['auto', 'log', 'review'][(hash(i, 1) % 3)::int + 1] as zone,
            timestamp '2026-01-01' + to_hours((hash(i, 2) % 2160)::int) as decided_at
        from range(300000) as t(i)) to '{path}'"""
    )
    project.read("d.parquet")
    [file] = project.lake.root.glob("decisions/*.parquet")
    assert project.sql("select count(*), count(distinct id) from decisions") == [(300_000, 300_000)]
    for column, value in (("agent_id", "agent-17"), ("zone", "log"), ("decided_at", "2026-02-14")):
        [(share,)] = duckdb.sql(
            f"""select avg(('{value}' between stats_min_value and stats_max_value)::int)
            from parquet_metadata('{file}') where path_in_schema = '{column}'"""
        ).fetchall()
        assert 0 < share < 0.5, column
    probe = f"from parquet_bloom_probe('{file}', 'id', md5('5'))"
    assert duckdb.sql(f"select avg(bloom_filter_excludes::int) {probe}").fetchall()[0][0] > 0.9
    project.write("small.csv", [project.decision(1)])
    project.read("small.csv")
    both = pl.read_parquet(project.lake.root / "decisions/**/*.parquet")
    assert (both.height, both.schema["agent_id"]) == (300_001, pl.String)


@pytest.mark.parametrize("seed", range(3))
def test_any_order_split_and_repetition_gives_the_same_ledger(new_project, seed):
    draw = random.Random(seed)
    tidy, messy = new_project("tidy"), new_project("messy")
    records = {
        "decisions": [
            tidy.decision(
                f"{n:0{draw.randint(1, 4)}}",
                agent_id=draw.choice(["a", "é", "o'brien, jr"]),
                claimed_confidence=round(draw.uniform(20, 100), draw.randint(0, 12)),
                decided_at=f"2026-03-{draw.randint(1, 20):02}T10:00:00Z",
                **draw.choice(
                    [{}, {"zone": "z", "evidence_sources": ["x"]}, {"remark": "two\nlines"}]
                ),
            )
            for n in range(60)
        ]
    }
    records["outcomes"] = [
        tidy.outcome(row["id"], draw.choice([True, False, "void"]), id=f"o{n}")
        for n, row in enumerate(draw.choices(records["decisions"], k=70))
    ]
    tidy.read(*(tidy.write(f"{kind}.jsonl", rows) for kind, rows in records.items()))

    files = []
    for kind, rows in records.items():
        rows = draw.sample(rows, len(rows)) + draw.choices(rows, k=40)
        cuts = sorted(draw.sample(range(1, len(rows)), 3))
        for start, end in zip([0, *cuts], [*cuts, len(rows)], strict=True):
            path = messy.write(f"{kind}/{start}.{draw.choice(['csv', 'jsonl'])}", rows[start:end])
            files.append(messy.source(kind, path))
    files = draw.sample(files, len(files)) + draw.sample(files, 2)
    reports = [messy.run(*files[start : start + 4]) for start in range(0, len(files), 4)]

    assert sum(messy.counts(file)[0] for report in reports for file in report.files) == 130
    for kind in records:
        assert messy.records(kind) == tidy.records(kind)


def test_a_hold_is_a_column_of_queries_and_never_makes_a_row_look_changed(project):
    rows = [
        project.decision(1, hold="forced"),
        project.decision(2, remark='"hold": "forced"', meta={"hold": "forced"}),
        project.decision(3),
    ]
    project.write("d.jsonl", rows)
    project.read("d.jsonl")
    project.write("again.csv", [row | {"hold": "paused"} for row in rows])
    assert project.counts(*project.read("again.csv").files) == (0, 3, 0)
    seen = ledger.relations(project.lake, ledger.snapshot(project.lake))["decisions"]
    holds = duckdb.sql(f"select id, hold from ({seen}) order by id").fetchall()
    assert holds == [("1", "forced"), ("2", None), ("3", None)]


def test_a_repeat_is_found_in_any_batch(project):
    for night in range(3):
        project.write(f"{night}.csv", [project.decision(f"{night}-{n}") for n in range(50)])
        project.read(f"{night}.csv")
    again = [project.decision(f"0-{n}") for n in range(50)]
    project.write("again.csv", [*again, project.decision("2-7", zone="z"), project.decision("new")])
    assert project.counts(*project.read("again.csv").files) == (1, 50, 1)


def test_a_run_too_large_to_hold_its_hashes_finds_the_same_repeats(project, monkeypatch):
    monkeypatch.setattr("ledger_pipelines.ingest.check.deduplication._MOST_HASHES_HELD", 1)
    for keys, counts in (([1, 2, 2], (2, 1, 0)), ([2, 3, 4], (2, 1, 0))):
        project.write("d.csv", [project.decision(key) for key in keys])
        project.write("o.csv", [project.outcome(key) for key in keys])
        assert [project.counts(f) for f in project.read("d.csv", "o.csv").files] == [counts] * 2
