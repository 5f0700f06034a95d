"""Fields that the files keep inside `extra`."""

import json
import sqlite3
from contextlib import closing

import duckdb
import polars as pl
import pytest

from ledger_pipelines.schema import FIELDS_IN_EXTRA
from ledger_pipelines.store import ledger


def extras(project):
    return [
        json.loads(e or "{}") for e in project.column("select extra from decisions order by id")
    ]


@pytest.mark.parametrize(
    "field", [name for name in FIELDS_IN_EXTRA if name not in ("input_id", "answer")]
)
@pytest.mark.parametrize("name", ["d.csv", "d.jsonl"])
def test_they_are_found_mapped_and_set_like_any_field(project, field, name):
    header = field.replace("_", " ").title()
    # The keys of JSON Lines are numbered in alphabetical order.
    keys = [*project.decision(0), field, "doc"]
    place = (keys if name == "d.csv" else sorted(keys)).index(field) + 1
    cases = [
        ({field: 17}, {}, {field: "17"}),
        ({header: " x "}, {}, {header: " x ", field: "x"}),
        ({"doc": 7}, {"columns": {field: "doc"}}, {"doc": "7", field: "7"}),
        ({"m": {"v": 2}}, {"columns": {field: "m.v"}}, {"m": {"v": 2}, field: "2"}),
        ({}, {"set": {field: 7}}, {field: "7"}),
        ({field: "n/a"}, {"set": {field: "v7"}}, {field: "v7"}),
        (
            {field: "own", "doc": "d"},
            {"columns": {field: "doc"}},
            {f"{field}_{place}": "own", "doc": "d", field: "d"},
        ),
    ]
    sources = []
    for number, (cells, keys, _) in enumerate(cases):
        path = project.write(f"{number}/{name}", [project.decision(number, **cells)])
        sources.append(project.source("decisions", path, **keys))
    project.run(*sources)
    assert extras(project) == [expected for _, _, expected in cases]
    seen = ledger.relations(project.lake, ledger.snapshot(project.lake))["decisions"]
    values = duckdb.sql(f"select {field} from ({seen}) order by id").fetchall()
    assert values == [(expected[field],) for _, _, expected in cases]


def test_a_large_clean_file_has_them_too(project):
    rows = pl.DataFrame([project.decision(n, doc=n // 3) for n in range(9000)])
    rows.write_parquet(project.write("d.parquet", b""))
    project.read("d.parquet", columns={"item_id": "doc"}, set={"agent_version": "v7"})
    query = """select count(*) from decisions
        where (extra ->> 'item_id') = (id::integer // 3)::varchar
            and (extra ->> 'agent_version') = 'v7'"""
    assert project.column(query) == [9000]


def test_outcomes_ignore_them(project):
    project.write("d.csv", [project.decision(1, doc="x")])
    project.write("o.csv", [project.outcome(1)])
    report = project.read("d.csv", "o.csv", columns={"item_id": "doc"}, set={"agent_version": "v"})
    assert [project.counts(file) for file in report.files] == [(1, 0, 0)] * 2
    assert project.column("select extra from outcomes") == [None]


def test_a_joined_export_with_the_column_twice_is_read(project):
    project.write("d.csv", "item_id,agent_id,claimed_confidence,correct,item_id\nx,a,80,1,x\n")
    project.read("d.csv")
    assert extras(project) == [{"item_id": "x", "item_id_5": "x"}]


def test_a_database_maps_them(project):
    with closing(sqlite3.connect(project.write("l.db", b""))) as database:
        database.executescript(
            """create table decisions (id, agent_id, claimed_confidence, decided_at, doc);
            create table outcomes (decision_id, correct, resolved_at);
            insert into decisions values (1, 'a', 80, '2026-03-01', 7)"""
        )
    project.run(project.source("sqlite", "l.db", columns={"item_id": "doc"}))
    assert extras(project) == [{"doc": "7", "item_id": "7"}]
