"""Input far beyond real use is turned away, and the message names the setting."""

import gzip
import json
import zipfile

import pytest


@pytest.mark.parametrize("name", ["d.jsonl", "d.csv"])
def test_rows_over_a_limit_are_quarantined(project, name):
    project.configure(ingest={"max_line_bytes": 300_000})
    deep = json.loads("[" * 65 + "]" * 65)
    rows = [
        project.decision(
            "fine", remark="x" * 200_000, tree=deep[0], signals={f"s{n}": 0 for n in range(256)}
        ),
        project.decision("long", remark="x" * 900_000),
        project.decision("deep", tree=deep),
        project.decision("many", signals={f"s{n}": 0 for n in range(257)}),
        project.decision("abyss", tree=["?"], signals={"s": 1}),
        project.decision("broad", tree=[[n, "[[["] for n in range(500)]),
    ]
    text = project.write(name, rows).read_text()
    project.write(
        name,
        text.replace('""?""', "?").replace('"?"', "?").replace("?", "[" * 100_000 + "]" * 100_000),
    )
    project.read(name)
    assert project.column("select id from decisions order by 1") == ["broad", "fine"]
    settings = project.column(
        r"select regexp_extract(reason, 'ingest\.(\w+)', 1) from rejected order by line"
    )
    assert settings == ["max_line_bytes", "max_nesting", "max_signals", "max_nesting"]


def test_files_over_a_limit_are_refused(project):
    limits = {
        "max_groups": 10,
        "max_columns": 20,
        "max_unpacked_bytes": 10**6,
        "max_line_bytes": 1000,
    }
    project.configure(ingest=limits)
    project.write("logs/max_groups.csv", [project.decision(n, task_type=n) for n in range(11)])
    project.write(
        "logs/max_columns.jsonl", [project.decision(n, **{f"k{n}": 1}) for n in range(30)]
    )
    project.write("logs/max_unpacked_bytes.csv.gz", gzip.compress(b"\n" * (10**6 + 1)))
    project.write("logs/max_line_bytes.json", '[{"id": "' + "x" * 10**6)
    project.write("logs/max_nesting.json", '[{"id": ' + "[" * 10**5)
    with zipfile.ZipFile(
        project.folder / "logs/max_unpacked_bytes.xlsx", "w", zipfile.ZIP_DEFLATED
    ) as book:
        book.writestr("xl/sharedStrings.xml", " " * (10**6 + 1))
    files = project.read("logs").files
    assert len(files) == 6
    for file in files:
        assert f"ingest.{file.path.removeprefix('logs/').split('.')[0]}" in file.refusal


def test_a_gzip_bomb_is_refused_long_before_it_is_unpacked(project):
    project.write("d.csv.gz", gzip.compress(b"0" * 2**24) * 1000)
    [file] = project.read("d.csv.gz").files
    assert "ingest.max_unpacked_ratio" in file.refusal


def test_the_widest_allowed_file_is_read(project):
    project.configure(ingest={"max_columns": 1100})
    row = {"agent_id": "a", "claimed_confidence": 80, "correct": 1}
    project.write("d.csv", [row | {f"k{n}": n for n in range(1097)}])
    assert project.counts(*project.read("d.csv").files) == (1, 0, 0)
