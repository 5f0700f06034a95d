"""An ordinary file gives what a clean one gives, and a bad line costs only itself."""

import csv
import gzip
import io
import json
import os
import re
from datetime import datetime

import numpy as np
import openpyxl
import polars as pl
import pytest

ROWS = [
    {
        "id": "007",
        "agent_id": "José",
        "claimed_confidence": 79.6,
        "decided_at": "2026-03-01T10:00:00Z",
    },
    {
        "id": "7",
        "agent_id": 'a, "b"',
        "claimed_confidence": 100,
        "decided_at": "2026-03-13T00:00:00Z",
    },
    {
        "id": "4.10",
        "agent_id": "€",
        "claimed_confidence": 12.5,
        "decided_at": "2026-03-02T23:59:59Z",
    },
]


def workbook(rows, *, percent=False):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    tab = book.create_sheet("log")
    for line in (["Export of 31 March"], [], list(rows[0])):
        tab.append(line)
    for row in rows:
        claim = row["claimed_confidence"] / (100 if percent else 1)
        tab.append(
            [row["id"], row["agent_id"], claim, datetime.fromisoformat(row["decided_at"][:-1])]
        )
        tab.cell(tab.max_row, 3).number_format = "0.0%" if percent else "General"
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def parquet(frame):
    frame.write_parquet(saved := io.BytesIO())
    return saved.getvalue()


def spellings(project):
    """For each file name, how to write the rows under it."""
    text, lines = project.as_csv, project.as_lines

    def changed(rows, name, change):
        return [row | {name: change(row[name])} for row in rows]

    def headed(rows, *names):
        return [dict(zip(names, row.values(), strict=True)) for row in rows]

    def dated(rows, pattern):
        return changed(rows, "decided_at", lambda at: datetime.fromisoformat(at).strftime(pattern))

    claim = "claimed_confidence"
    return {
        "plain.csv": text,
        "plain.jsonl": lines,
        "zipped.csv.gz": lambda r: gzip.compress(text(r).encode()),
        "rotated.jsonl.2.gz": lambda r: gzip.compress(lines(r).encode()),
        "tabs.tsv": lambda r: text(r, delimiter="\t"),
        "bars.CSV": lambda r: text(r, delimiter="|", quoting=csv.QUOTE_ALL),
        "commas.csv": lambda r: text(
            changed(r, claim, lambda c: str(c).replace(".", ",")), delimiter=";"
        ),
        "percent.csv": lambda r: text(changed(r, claim, "{}%".format)),
        "marked.csv": lambda r: text(r, lineterminator="\r\n").encode("utf-8-sig"),
        "marked.jsonl": lambda r: lines(r).encode("utf-8-sig"),
        "wide.csv": lambda r: text(r, delimiter="\t").encode("utf-16"),
        "wide-unmarked.jsonl": lambda r: lines(r).encode("utf-16-be"),
        "windows.csv": lambda r: text(r).encode("cp1252"),
        "windows.jsonl": lambda r: "\n".join(json.dumps(x, ensure_ascii=False) for x in r).encode(
            "cp1252"
        ),
        "mac.csv": lambda r: text(r, lineterminator="\r"),
        "mac.jsonl": lambda r: lines(r).replace("\n", "\r"),
        "mixed-ends.csv": lambda r: text(r).replace("\n", "\r\n", 2).rstrip(),
        "titled.csv": lambda r: "sep=,\nExport, March\n\n" + text(r).replace("\n", "\n\n \n,,,\n"),
        "trailing.csv": lambda r: text(r).replace("\n", ",,\n"),
        "padded.csv": lambda r: text(r, delimiter=";").replace(";", " ; "),
        "words.csv": lambda r: text(
            headed(r, "ID", " Agent Id", "Claimed confidence", "DECIDED-AT")
        ),
        "camel.jsonl": lambda r: lines(
            headed(r, "Id", "agentId", "claimedConfidence", "decidedAt")
        ),
        "two-spellings.jsonl": lambda r: lines(r).replace('"agent_id"', '"agentId"', 1),
        "decomposed.csv": lambda r: text(r).replace("é", "e\u0301"),
        "array.json": json.dumps,
        "array-with-nan.json": lambda r: json.dumps([x | {"zone": float("nan")} for x in r]),
        "indented.json": lambda r: json.dumps(r, indent=2),
        "one-after-another.json": lambda r: "\n".join(json.dumps(x, indent=1) for x in r),
        "spaced.jsonl": lambda r: "\n" + lines(r).replace("}\n", "}\n \n"),
        "day-first.csv": lambda r: text(dated(r, "%d/%m/%Y %H:%M:%S")),
        "month-first.csv": lambda r: text(dated(r, "%m/%d/%Y %I:%M:%S %p")),
        "book.xlsx": workbook,
        "percent.xlsx": lambda r: workbook(r, percent=True),
        "typed.parquet": lambda r: parquet(
            pl.DataFrame(r).with_columns(
                pl.col(claim).cast(pl.Float32),
                pl.col("decided_at")
                .str.to_datetime(time_zone="UTC")
                .dt.convert_time_zone("Asia/Tokyo"),
            )
        ),
        "misnamed.csv": lines,
        "a[1]*'; --.csv": text,
        "a1.csv": text,
        "id=9/back\\slash.csv": text,
        "agent_id=x/in-folder.parquet": lambda r: parquet(pl.DataFrame(r)),
        os.fsdecode(b"caf\xe9.csv"): text,
    }


def test_ordinary_files_give_the_same_records(project):
    writers = list(spellings(project).items())
    for number, (name, write) in enumerate(writers):
        project.write(
            f"logs/{name}", write([row | {"id": f"{number}:{row['id']}"} for row in ROWS])
        )
    report = project.read("logs")
    assert {file.path: project.counts(file) for file in report.files} == {
        file.path: (3, 0, 0) for file in report.files
    }
    stored = project.sql(
        """select id, agent_id, claimed_confidence, strftime(decided_at, '%Y-%m-%dT%H:%M:%SZ')
        from decisions"""
    )
    assert set(stored) == {
        (f"{number}:{row['id']}", *list(row.values())[1:])
        for number in range(len(writers))
        for row in ROWS
    }
    assert any("windows.csv" in note and "Windows-1252" in note for note in report.notes)


def test_a_row_with_an_extra_field_after_a_thousand_good_ones(project):
    good = project.as_csv([project.decision(n) for n in range(1000)])
    project.write("d.csv", good + "x,a,80,2026-03-01,surplus\n")
    assert project.counts(*project.read("d.csv").files) == (1000, 0, 1)
    assert project.sql("from rejected") == [
        ("d.csv", 1002, "it has 5 fields where the header has 4", "x,a,80,2026-03-01,surplus")
    ]


@pytest.mark.parametrize("name", ["d.csv", "d.jsonl"])
def test_nothing_is_decided_from_a_sample(project, name):
    rows = [project.decision(n) | {"id": n} for n in range(50_000)]
    late = [
        project.decision("007", claimed_confidence=79.6),
        project.decision("x", zone="z", cost=3),
    ]
    project.write(name, rows + late)
    assert project.counts(*project.read(name).files) == (50_002, 0, 0)
    assert project.sql(
        """select id, claimed_confidence, zone, extra from decisions
        where id in ('007', '7', 'x') order by 1"""
    ) == [("007", 79.6, None, None), ("7", 80, None, None), ("x", 80, "z", '{"cost":"3"}')]


@pytest.mark.parametrize(
    "odd",
    [None, "late key", "late required key", "blank line", "bad line", "deep line", "other case"],
)
def test_large_json_files_read_together_keep_their_rows_and_their_rare_keys(project, odd):
    days = {day: [project.decision(f"{day}{n}") for n in range(1000 + ord(day))] for day in "abc"}
    days["a"][0] |= {"id": 7, "claimed_confidence": 79.6}
    days["c"][-2]["claimed_confidence"] = "high"
    if odd == "late required key":
        days["b"] = [{"id": row["id"], "remark": "x" * 80} for row in days["b"][:-1]]
        days["b"].append(project.decision("last"))
    late = days["b"][-1]
    late |= {"late key": {"hold": "forced"}, "other case": {"ID": "x"}}.get(odd, {})
    inserted = {
        "blank line": "\n",
        "bad line": '{"id": "cut\n',
        "deep line": '{"id": "deep", "decided_at": ' + "[" * 10**5 + "]" * 10**5 + "}\n",
    }.get(odd, "")
    for day, rows in days.items():
        between = inserted if day == "b" else ""
        text = project.as_lines(rows[:-1]) + between + project.as_lines(rows[-1:])
        project.write(f"logs/{day}.jsonl", text)
    report = project.read("logs")
    sound = {f"logs/{day}.jsonl": rows for day, rows in days.items()}
    assert set(project.sql("select source_file, id, claimed_confidence from decisions")) == {
        (name, str(row["id"]), row["claimed_confidence"])
        for name, rows in sound.items()
        for row in rows
        if row.get("claimed_confidence", "high") != "high"
    }
    lost = {"bad line": 1, "deep line": 1, "late required key": len(days["b"]) - 1}.get(odd, 0)
    assert [file.quarantined for file in report.files] == [0, lost, 1]
    assert project.column("select line from rejected where source_file = 'logs/c.jsonl'") == [
        len(days["c"]) - 1
    ]
    extra = {"late key": ['{"hold":"forced"}'], "other case": ['{"ID":"x"}']}.get(odd, [])
    assert project.column("select extra from decisions where extra is not null") == extra


@pytest.mark.parametrize("rows", [3, 3000])
@pytest.mark.parametrize("ending", [",}", ',"signals":{"a":1,}}', ',"evidence_sources":["a",]}'])
def test_a_trailing_comma_is_quarantined_in_a_file_of_any_size(project, rows, ending):
    lines = project.as_lines(project.decision(n) for n in range(rows)).splitlines()
    lines[-2] = lines[-2][:-1] + ending
    project.write("d.jsonl", "\n".join(lines) + "\n")
    assert project.counts(*project.read("d.jsonl").files) == (rows - 1, 0, 1)
    assert project.column("select line from rejected") == [rows - 1]


def test_csv_lines_are_lines_and_an_open_quote_costs_one_row(project):
    project.write(
        "d.csv",
        "id,agent_id,claimed_confidence,decided_at,remark\n"
        '1,a,80,2026-03-01,"two\nlines"\n\n'
        "2,a,high,2026-03-01,\n"
        '3,a,80,2026-03-01,"open\n'
        '4,a,80,2026-03-01,5" pipe\n'
        "5,a,80\n"
        "6,a,80,2026-03-01,\n",
    )
    assert project.counts(*project.read("d.csv").files) == (3, 0, 3)
    assert project.sql("select id, extra ->> 'remark' from decisions order by 1") == [
        ("1", "two\nlines"),
        ("4", '5" pipe'),
        ("6", None),
    ]
    assert project.sql("select line, raw from rejected") == [
        (5, "2,a,high,2026-03-01,"),
        (6, '3,a,80,2026-03-01,"open'),
        (8, "5,a,80"),
    ]


def test_a_file_of_open_quotes_is_read_to_its_end(project):
    rows = [project.decision(1, remark=""), project.decision(2, remark="two\nlines")]
    header, first, last = project.as_csv(rows).split("\n", 2)
    project.write("d.csv", f"{header}\n{first}\n" + 'a",b,"c\n' * 20_000 + last)
    project.read("d.csv")
    assert project.column("select id from decisions where id = '1'") == ["1"]
    assert project.sql("select count(*) from rejected where line between 3 and 20002") == [
        (20_000,)
    ]


def test_bad_json_lines_keep_their_numbers_and_spare_their_neighbours(project):
    lines = [json.dumps(project.decision(n, remark="x" * 100)) for n in range(4000)]
    bad = {
        0: 'd_at": "2026"}',
        10: '{"id": "cut", "agent_id": "a',
        2500: "[1, 2]",
        2501: "null",
        2600: "// a comment",
        2700: lines[2700] + ",",
        2800: lines[2800] * 2,
        3000: json.dumps(project.decision("t", claimed_confidence=True)),
        3001: json.dumps(project.decision("i", claimed_confidence=float("inf"))),
        3999: "{}",
    }
    for index, line in (bad | {20: ""}).items():
        lines[index] = line
    lines[30] = lines[30].replace('"remark"', '"cost": NaN, "remark"')
    project.write("d.jsonl", "\n".join(lines) + "\n")
    stored, _, quarantined = project.counts(*project.read("d.jsonl").files)
    assert (stored, quarantined) == (4000 - len(bad) - 1, len(bad))
    assert project.sql("select line - 1, raw from rejected") == list(bad.items())


def test_a_damaged_byte_in_utf8_is_not_read_as_another_encoding(project):
    rows = [project.decision(n, agent_id="José") for n in range(3)]
    project.write("d.csv", project.as_csv(rows).encode().replace(b"1,Jos", b"1,J\xffs"))
    assert project.counts(*project.read("d.csv").files) == (2, 0, 1)
    assert project.column("select distinct agent_id from decisions") == ["José"]


def test_a_declared_encoding(project):
    project.write(
        "d.csv", project.as_csv([project.decision(1, agent_id="請求")]).encode("shift_jis")
    )
    project.read("d.csv", encoding="shift_jis")
    assert project.column("select agent_id from decisions") == ["請求"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda whole: whole[:-20], "No magic bytes found"),
        (lambda whole: whole[:4] + b"\xff" * 40 + whole[44:], "TProtocolException|don't know"),
    ],
    ids=["cut short", "bad page"],
)
def test_an_unreadable_parquet_file_is_refused_with_the_cause(project, damage, cause):
    project.write("logs/bad.parquet", damage(parquet(pl.DataFrame(ROWS[:1]))))
    project.write("logs/good.parquet", parquet(pl.DataFrame(ROWS[1:2])))
    bad, good = project.read("logs").files
    assert re.search(rf"unfinished Parquet file \(.*({cause}).*\)\. Export it again", bad.refusal)
    assert project.counts(good) == (1, 0, 0)


def test_typed_parquet(project):
    frame = pl.DataFrame(
        {
            "id": [7.0, 8.0, 9.0, 10.0],
            "agent_id": "a",
            "claimed_confidence": np.array([0.7, 0.29, 0.9, np.nan], dtype=np.float32),
            "decided_at": datetime(2026, 3, 1),
            "signals": [{"x": 0.5, "y": None}] * 3 + [None],
            "evidence_sources": [["a", "b"]] * 4,
            "file_index": 5,
            "file_row_number": 6,
        }
    )
    project.write("d.parquet", parquet(frame))
    assert project.counts(*project.read("d.parquet").files) == (3, 0, 1)
    assert project.sql(
        "select id, claimed_confidence, signals, evidence_sources from decisions"
    ) == [
        (key, claim, '{"x":0.5,"y":null}', '["a","b"]')
        for key, claim in (("7", 70), ("8", 29), ("9", 90))
    ]
    [(line, reason, raw)] = project.sql("select line, reason, raw from rejected")
    assert (line, reason, json.loads(raw)["id"]) == (4, "claimed_confidence is missing", "10")


def test_unknown_columns_are_kept_whatever_their_names(project):
    odd = {"": "1", 'a"b': "2", "A": "3", "a": "4", "file_index": "5", "c0": "6", "x'); --": "=1+1"}
    project.write("d.jsonl", [project.decision(1, **odd, meta={"k": [1]}, nothing=None)])
    project.read("d.jsonl")
    [extra] = map(json.loads, project.column("select extra from decisions"))
    assert extra.pop("meta") == {"k": [1]}
    assert extra == {key or "column_5": value for key, value in odd.items()}


REFUSED = {
    "no-agent.csv": ("id,model,conf,decided_at\n1,m,80,2026-03-01\n", "--column agent_id=model"),
    "swapped.csv": ("decision_id,correct,resolved_at\n1,1,2026-03-01\n", "--outcomes"),
    "twice.csv": ("agent_id,correct,claimed_confidence,correct\na,1,80,0\n", "two columns"),
    "all-bad.csv": (
        "agent_id,claimed_confidence,correct\na,high,1\n",
        'line 2: claimed_confidence is not a number: "high"',
    ),
    "either.csv": ("id,agent_id,claimed_confidence,decided_at\n1,a,80,01/02/2026\n", "date_order"),
    "both.csv": (
        "id,agent_id,claimed_confidence,decided_at\n2,a,80,13/02/2026\n3,a,80,02/13/2026\n",
        "day first and others the month",
    ),
    "cut.json": ('[\n{"id": 1},\n{"id": ', "line 3"),
    "cut.csv.gz": (gzip.compress(b"id\n" * 1000)[:20], "gzip"),
    "cut.parquet": (parquet(pl.DataFrame(ROWS))[:-9], "Parquet"),
    "names.parquet": (parquet(pl.DataFrame(ROWS)).replace(b"agent_id", b"agent\xffid"), "Parquet"),
    "cut.xlsx": (b"PK\x03\x04" + b"x" * 50, "xlsx"),
    "base.csv": (b"SQLite format 3\0", "--sqlite"),
    "noise.csv": (np.random.default_rng(1).bytes(5000), "not text"),
}


def test_a_refusal_names_the_file_and_the_cause_and_spares_the_others(project):
    for name, (content, _) in REFUSED.items():
        project.write(f"logs/{name}", content)
    project.write("logs/good.csv", [project.decision("good")])
    report = project.read("logs")
    refusals = {file.path: file.refusal for file in report.files if file.refusal}
    assert sorted(refusals) == sorted(f"logs/{name}" for name in REFUSED)
    for name, (_, cause) in REFUSED.items():
        assert refusals[f"logs/{name}"].startswith(f"logs/{name}: ")
        assert cause in refusals[f"logs/{name}"]
    assert "id ('1'), model ('m'), conf ('80')" in refusals["logs/no-agent.csv"]
    assert project.column("select id from decisions") == ["good"]
    assert not report.nothing_usable


def test_declared_date_order_and_zone(project):
    project.write("d.csv", [project.decision(1, decided_at="01/02/2026 09:00")])
    project.read("d.csv", date_order="month_first", timezone="Europe/Berlin")
    assert project.column("select decided_at::varchar from decisions") == ["2026-01-02 08:00:00+00"]


def test_empty_feeds_are_no_fault_but_an_empty_file_of_decisions_is(project):
    project.write("d/full.csv", [project.decision(1)])
    project.write("d/new.jsonl", "")
    project.write("d/started.jsonl", '{"id": "2", "age')
    project.write("o.csv", "decision_id,correct,resolved_at\n")
    assert not any(file.refusal for file in project.read("d", "o.csv").files)
    assert project.sql("select count(*) from outcomes") == [(0,)]
    for path in ("d/new.jsonl", "absent.csv", "absent/*.csv"):
        assert project.read(path).nothing_usable
