"""`review export` and `review import`, on simulated decisions."""

import csv
import io
import json
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from ledger_pipelines import clock
from ledger_pipelines.config import Config
from ledger_pipelines.config.sources import Source
from ledger_pipelines.ingest import ingest
from ledger_pipelines.operations.review.columns import make_table
from ledger_pipelines.operations.review.ids import Lookalikes
from ledger_pipelines.operations.review.sheet import render
from ledger_pipelines.store import Lake

LONG = "1234567890123456789"
IDS = [
    *("d1", "d2", "d3", "007", "7", "42", LONG, "1234567890123450000", "1e5", "100000"),
    *("3-4", "=x", "'=x", "-5", "true", "é1", "é2", "1.50", "a;b"),
]
ANSWER = '=1+1\x1b\r\n"café";\t_x0041_'


def decision(number, name):
    claim = 61.5 + number
    return {
        "id": name,
        "agent_id": "a",
        "task_type": "t",
        "decided_at": (clock.now() - timedelta(days=5)).isoformat(),
        "reply": {"text": "Paid", "p": claim / 100},
        "sureness": claim,
        "zone": "auto_approve",
        "hold": "forced",
        "trust_basis": "empirical",
        "judge_says": "pass",
        "signals": {"agreement": 0.123},
        "slices": {"country": "NO"},
        "item_id": "0012",
        "Notes": "rush",
        "row key": "theirs",
        "credit_score": 700,
        "answer": ANSWER,
        "prompt": "😀" * 20_000 if name == "d3" else "short",
    }


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sheets")
    log, graded = folder / "log.jsonl", folder / "graded.csv"
    log.write_text("".join(json.dumps(decision(*each)) + "\n" for each in enumerate(IDS)))
    graded.write_text("id,agent_id,claimed_confidence,correct\n007,g,80,\n8,g,70,yes\n")
    sources = [
        Source(kind="decisions", path=str(log), columns={"claimed_confidence": "reply.p"}),
        Source(kind="decisions", path=str(graded)),
    ]
    ingest(Lake(folder / "lake"), Config(), sources, clock.today())
    return folder / "lake"


@pytest.fixture
def lake(stored, command):
    return Lake(shutil.copytree(stored, "lake"))


@pytest.fixture(scope="module")
def table(stored):
    ids = pl.read_parquet(stored / "decisions/*.parquet").filter(logged_id="007")["id"]
    return make_table(Lake(stored), Config(), [*IDS, ids.item()], show_claim=False)


def read_csv(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))


@pytest.fixture
def rows(table):
    """The sheet as a program reads it, with its header."""
    return read_csv(render(table, ".csv"))


def save(rows, name="sheet.csv", encoding="utf-8", **dialect):
    with Path(name).open("w", newline="", encoding=encoding, errors="replace") as file:
        csv.writer(file, **dialect).writerows(rows)
    return name


def outcomes():
    found = pl.read_parquet("lake/outcomes/*.parquet").filter(source="review sheet")
    return found.sort("known_at")


def verdicts():
    return dict(outcomes().select("decision_id", "correct").rows())


@pytest.fixture
def take(command, lake):
    def call(name, reviewer="first"):
        return json.loads(
            command("review", "import", name, "--reviewer", reviewer, "--json").stdout
        )

    return call


def test_the_claim_and_all_that_tells_it_are_hidden(stored, table):
    first = dict(zip(table.header, table.rows[0], strict=True))
    assert table.header[:3] == ["decision_id", "correct", "notes"]
    assert table.header[-1] == "row_key"
    assert set(table.header[3:-1]) == {
        *("agent_id", "task_type", "decided_at", "logged_id", "item_id", "country", "reply"),
        *("log_Notes", "log_row key", "credit_score", "answer", "prompt"),
    }
    assert (first["reply"], first["country"]) == ('{"text": "Paid"}', "NO")
    assert table.hidden == ["hold", "judge_says", "reply.p", "sureness", "trust_basis"]
    shown = make_table(Lake(stored), Config(), ["d1"], show_claim=True)
    assert dict(zip(shown.header, shown.rows[0], strict=True))["claimed_confidence"] == "61.5"


def test_a_csv_sheet_guards_only_the_ids_that_would_run(rows):
    guarded = {"=x": "'=x", "'=x": "''=x"}
    assert [row[0] for row in rows[1:-1]] == [guarded.get(each, each) for each in IDS]
    first = dict(zip(*rows[:2], strict=True))
    assert (first["item_id"], first["credit_score"]) == ("'0012", "700")
    assert first["answer"] == '\'=1+1\\x1b\n"café";\t_x0041_'


def test_a_workbook_has_only_text_within_excels_limit(table):
    tab = openpyxl.load_workbook(io.BytesIO(render(table, ".xlsx"))).active
    cells = [cell for row in tab.iter_rows() for cell in row if cell.value is not None]
    assert {cell.data_type for cell in cells} == {"s"}
    assert [cell.value for cell in tab["A"][1:-1]] == IDS
    longest = max((cell.value for cell in cells), key=len)
    assert longest.endswith("😀 [cut short]")
    assert len(longest.encode("utf-16-le")) <= 2 * 32_767


@pytest.mark.parametrize(
    ("encoding", "delimiter"), [("utf-8-sig", ","), ("cp1252", ";"), ("utf-16", "\t")]
)
def test_a_sheet_survives_what_spreadsheets_and_people_do(take, rows, table, encoding, delimiter):
    altered = {"007": "7", LONG: "1,23457E+18", "1e5": "100000", "3-4": "04. Mär", "true": "TRUE"}
    words = [("Yes", True), ("no ", False), ("y", True), ("N", False), ("TRUE", True), ("0", False)]
    expected = {}
    for number, row in enumerate(rows[1:]):
        row[0] = altered.get(row[0], row[0])
        row[1], expected[table.rows[number][0]] = words[number % len(words)]
    del expected["d1"]
    edited = [["Checked by", *row[:2], *row[4:]] for row in [rows[0], *sorted(rows[2:])]]
    take(save([["Week 9"], *edited], encoding=encoding, delimiter=delimiter))
    assert verdicts() == expected


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_a_sheet_survives_libreoffice(take, rows, table, tmp_path):
    expected = {row[0]: number % 2 == 0 for number, row in enumerate(table.rows)}
    book = openpyxl.load_workbook(io.BytesIO(render(table, ".xlsx")))
    for number, correct in enumerate(expected.values(), 1):
        rows[number][1] = book.active.cell(number + 1, 2).value = str(correct).upper()
    book.save("book.xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'office').as_uri()}"
    files = [save(rows, encoding="utf-8-sig"), "book.xlsx"]
    call = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "saved", *files]
    subprocess.run(call, check=True, capture_output=True, timeout=120)
    saved = {
        name: openpyxl.load_workbook(f"saved/{name}.xlsx").active for name in ("sheet", "book")
    }
    assert saved["sheet"]["A5"].value == 7, "it no longer alters 007, so this tests too little"
    assert [cell.value for cell in saved["book"]["A"][1:]] == list(expected)
    for name, tab in saved.items():
        assert not any(cell.data_type == "f" for row in tab.iter_rows() for cell in row)
        assert take(f"saved/{name}.xlsx", name)["stored"] == len(expected)
        assert verdicts() == expected


@pytest.mark.parametrize(
    ("cell", "ids", "other"),
    [
        ("7", ["7", "007"], "007"),
        ("007", ["7", "007"], None),
        ("7", ["6", "7", "8"], None),
        ("100000", ["100000", "1e5"], "1e5"),
        ("1234567890123450000", [LONG], LONG),
        ("1.23E+18", [LONG], LONG),
        ("46085", ["3-4"], "3-4"),
        ("1.5", ["1.5", "1.50"], "1.50"),
        ("TRUE", ["true"], "true"),
        ("x", ["'x"], "'x"),
        ("?1", ["é1"], "é1"),
        ("è1", ["é1", "è1"], None),
    ],
)
def test_an_id_that_may_be_another_altered_is_known(cell, ids, other):
    assert Lookalikes(ids).other_than(cell) == other


def test_ids_alone_will_do_where_they_are_beyond_doubt(take):
    take(save([["Decision ID", "Correct"], ["d1", "yes"], ["007", "no"], ["d2", "void"]]))
    assert verdicts() == {"d1": True, "007": False, "d2": None}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda row, rows: [row[0], "maybe", *row[2:]], "row 3: 'maybe' in `correct`"),
        (lambda row, rows: ["d9", *row[1:-1], ""], "row 3: this lake has no decision 'd9'"),
        (lambda row, rows: [*row[:-1], "row-1"], "row 3: this lake has no decision 'd2'"),
        (lambda row, rows: ["d9", *row[1:]], "row 3: its `decision_id` is 'd9'"),
        (lambda row, rows: ["é1", *row[1:-1], rows[17][-1]], "`row_key` is that of 'é2'"),
        (lambda row, rows: ["7", *row[1:-1], ""], "row 3: '7' may be what a spreadsheet made"),
        (lambda row, rows: ["d1", "no", *rows[1][2:]], "'no' here, and 'yes' in row 2"),
        (lambda row, rows: row[:2], "line 4: it has 2 fields"),
    ],
)
def test_a_faulty_row_is_named_and_nothing_is_stored(command, lake, rows, edit, message):
    rows[1][1] = rows[2][1] = "yes"
    rows[2] = edit(rows[2], rows)
    error = command("review", "import", save(rows), "--reviewer", "first", status=2).stderr
    assert "sheet.csv, " in error
    assert message in error
    assert outcomes().is_empty()


def test_a_wrong_file_or_name_is_refused(command, lake):
    for name, reviewer, message in [
        ("none.csv", "first", "There is no file none.csv"),
        (save([["decision_id", "ok"], ["d1", "yes"]]), "first", "has no column `correct`"),
        (save([["correct", "x"], ["yes", "1"]], "b.csv"), "first", "has no column `decision_id`"),
        (save([["decision_id", "correct", "Correct"]], "c.csv"), "first", "2 columns called"),
        (save([], "d.csv"), "first", "has no column `correct`"),
        ("sheet.csv", " ", "--reviewer needs a name"),
    ]:
        assert message in command("review", "import", name, "--reviewer", reviewer, status=2).stderr


def test_importing_again_adds_only_what_changed(take, rows, monkeypatch):
    moment = datetime(2030, 1, 1, tzinfo=UTC)
    monkeypatch.setattr(clock, "now", lambda: moment)
    rows[1][1:3], rows[3][1] = ["yes", "it's fine"], "no"
    first = take(save(rows))
    assert [first[key] for key in ("stored", "blank", "skipped")] == [2, len(rows) - 3, 1]
    assert take(save(rows, "copy.csv"))["batch"] is None
    for word in ("no", "yes"):
        rows[1][1] = word
        again = take(save(rows, f"{word}.csv"))
        assert [again[key] for key in ("stored", "changed", "unchanged")] == [1, 1, 1]
    assert take("copy.csv", "second")["stored"] == 2
    mine = outcomes().filter(decision_id="d1", reviewer_id="first")
    assert mine["correct"].to_list() == [True, False, True]
    assert mine["known_at"].n_unique() == 3
    columns = ("verifier", "resolved_at", "known_at", "notes", "source_file")
    assert mine.select(columns).row(0) == ("human", None, moment, "it's fine", "sheet.csv")


def test_an_import_is_a_source_and_can_be_withdrawn(command, take, rows):
    rows[1][1] = rows[2][1] = "yes"
    batch = take(save(rows))["batch"]
    command("run", "--as-of", clock.today() + timedelta(days=9))
    quality = pl.read_parquet("lake/latest/data_quality/*.parquet").filter(source="review sheet")
    columns = ("kind", "files", "stored_count", "waiting_outcomes")
    assert quality.select(columns).rows() == [("outcomes", 1, 2, 0)]
    assert "review sheet" not in pl.read_parquet("lake/latest/alerts/*.parquet")["subject"]
    command("verify")
    command("withdraw", batch)
    assert outcomes().is_empty()
    assert take("sheet.csv")["stored"] == 2


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_an_export_may_be_repeated_but_spares_a_file_that_was_touched(command, take, name):
    export = ("review", "export", "--agent", "a", "--limit", 5, "--out", name)
    assert "leave no gaps" in command(*export).stdout
    again = json.loads(command(*export, "--json").stdout)
    assert (again["rows"], again["drawn_before"]) == (5, 5)
    assert take(name)["blank"] == 5
    if name.endswith(".csv"):
        save([[*row, "mine"] for row in read_csv(Path(name).read_bytes())], name)
    else:
        book = openpyxl.load_workbook(name)
        book.active["B2"] = "yes"
        book.save(name)
    touched = Path(name).read_bytes()
    assert "may have verdicts" in command(*export, status=2).stderr
    assert Path(name).read_bytes() == touched


def test_an_export_that_cannot_be_written_draws_nothing(command, lake):
    Path("file").touch()
    export = ("review", "export", "--limit", 5, "--out")
    assert "must end in .csv or .xlsx" in command(*export, "out.txt", status=2).stderr
    assert "nothing was drawn" in command(*export, "file/out.csv", status=2).stderr
    assert json.loads(command(*export, "out.csv", "--json").stdout)["drawn_before"] == 0


def test_a_sheet_appears_only_once_its_draw_is_stored(command, lake, monkeypatch):
    def killed(lake, strata):
        assert strata.height and not Path("out.csv").exists()
        raise KeyboardInterrupt

    monkeypatch.setattr("ledger_pipelines.operations.review.drawing.store_draw", killed)
    command("review", "export", "--limit", 5, "--out", "out.csv", status=1)
    assert [path.name for path in Path().iterdir()] == ["lake"]


def test_a_sheet_is_drawn_and_counted_on_the_day_given(command, lake):
    day = clock.today() - timedelta(days=2)
    said = command("review", "export", "--limit", 5, "--out", "out.csv", "--as-of", day).stdout
    assert f"--as-of {day}" in said
    assert set(pl.read_parquet("lake/draws/*.parquet")["drawn_at"].dt.date()) == {day}
    for word in ("yes", "no"):
        save([["decision_id", "correct"], ["d1", word]])
        command("review", "import", "sheet.csv", "--reviewer", "first", "--as-of", day)
    assert set(outcomes()["known_at"].dt.date()) == {day}
    assert outcomes()["known_at"].n_unique() == 2 and verdicts() == {"d1": False}


def test_notes_in_an_unknown_alphabet_get_advice_that_works(command, take):
    filled = [["decision_id", "correct", "notes"], ["d1", "no", "неверная сумма"]]
    refused = command("review", "import", save(filled, encoding="cp1251"), "--reviewer=x", status=2)
    assert "CSV UTF-8" in refused.stderr and "sources" not in refused.stderr
    take(save(filled, encoding="utf-8-sig"))
    assert outcomes()["notes"].to_list() == ["неверная сумма"]


def annotation(word, note=None, by=1, minute=0, **more):
    result = [{"from_name": "correct", "type": "choices", "value": {"choices": [word]}}]
    result += [{"from_name": "tone", "type": "choices", "value": {"choices": ["rude"]}}]
    if note:
        result += [{"from_name": "notes", "type": "textarea", "value": {"text": [note]}}]
    return {"result": result, "completed_by": by, "updated_at": f"2026-01-01T10:0{minute}Z", **more}


def label_studio(rows, *annotations):
    """Tasks as Label Studio exports them, newest first. It reads the id 007 as a number."""
    tasks = []
    for number, (row, given) in enumerate(zip(rows[1:], annotations, strict=False), 1):
        data = dict(zip(rows[0], row, strict=True)) | {"correct": None}
        data |= {"decision_id": 7} if row[0] == "007" else {}
        tasks += [{"id": number, "data": data, "annotations": given, "predictions": []}]
    Path("tasks.json").write_text(json.dumps(tasks[::-1]))
    return "tasks.json"


def test_label_studios_export_is_read(take, rows):
    exported = label_studio(
        rows,
        [annotation("No", "wrong total", minute=2), annotation("Yes", minute=1)],
        [annotation("Yes", was_cancelled=True)],
        [annotation("void")],
        [annotation("Yes"), annotation("Yes", by={"id": 2})],
        [],
    )
    done = take(exported)
    assert verdicts() == {"d1": False, "d3": None, "007": True}
    assert outcomes().filter(decision_id="d1")["notes"].item() == "wrong total"
    assert (done["blank"], done["skipped"]) == (2, 1)
    assert take(exported)["stored"] == 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([annotation("Perhaps")], "task 1: 'Perhaps'"),
        ([annotation("Yes"), annotation("No", by=2)], "task 1: the decision 'd1' has"),
        ([{"result": 3}], "Export it again as JSON"),
    ],
)
def test_a_faulty_task_is_named_and_nothing_is_stored(command, lake, rows, given, message):
    refused = command("review", "import", label_studio(rows, given), "--reviewer=x", status=2)
    assert message in " ".join(refused.stderr.split()) and outcomes().is_empty()
