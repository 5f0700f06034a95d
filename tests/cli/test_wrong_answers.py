"""`audit --wrong`, and every reader of an `extra` that is not strict JSON."""

import csv
import json
from datetime import timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

from ledger_pipelines import clock
from ledger_pipelines.cli import cli
from ledger_pipelines.store.ledger.extra import as_written, parse_extra

ANSWER = "[bold]x[/bold] \x1b[2J\nnext"
LOOSE = '{"loss": nan, "tries": [1, 2,], "price": 1.50,}'
DECISIONS = [
    ("id", "task_type", "claimed_confidence", "answer", "usage", "agent_version", "extra"),
    ("right", "t", 99, "", "", "v1", ""),
    ("worst", "t", 97, ANSWER, LOOSE, "v1", ""),
    ("overruled", "t", 98, "", "", "v1", ""),
    ("other", "u", 95, "start" + "x" * 5000 + "end", "", "", ""),
    ("mild", "t", 62, "", "", "v1", ""),
    ("open", "t", 91, "Oslo", LOOSE, "v1", '{"old": {"correct": false}, "notes": "bad total"}'),
]
OUTCOMES = [
    ("decision_id", "correct", "verifier", "reviewer_id", "notes"),
    ("right", 1, "human", "r1", "fine"),
    ("worst", 0, "human", "r1", "misread the total"),
    ("worst", 1, "monitor", "", "looks fine"),
    ("overruled", 0, "monitor", "", ""),
    ("overruled", 1, "human", "r1", ""),
    ("other", 0, "human", "", ""),
    ("mild", 0, "human", "", ""),
]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder, day = tmp_path_factory.mktemp("wrong"), f"{clock.today() - timedelta(3)}"
    for name, (header, *rows), added in (
        ("decisions", DECISIONS, {"agent_id": "a", "decided_at": day}),
        ("outcomes", OUTCOMES, {"resolved_at": day}),
    ):
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([(*header, *added), *((*r, *added.values()) for r in rows)])
    logs = [f"--{name}={folder / name}.csv" for name in ("decisions", "outcomes")]
    result = CliRunner().invoke(cli, ["run", *logs, f"--lake={folder / 'lake'}"])
    assert result.exit_code == 0, result.output
    return f"--lake={folder / 'lake'}"


@pytest.mark.parametrize(
    ("flags", "ids"),
    [
        (["--wrong", 10**30], ["worst", "other", "mild"]),
        (["--wrong", 1], ["worst"]),
        (["--wrong", 5, "--task", "t"], ["worst", "mild"]),
        (["--wrong", 5, "--bucket", 65], ["mild"]),
        (["--wrong", 5, "--bucket", 10], []),
    ],
)
def test_the_standing_wrong_verdicts_come_by_falling_claim(command, lake, flags, ids):
    found = json.loads(command("audit", "a", lake, "--json", *flags).stdout)
    assert [row["decision_id"] for row in found["wrong"]] == ids


def test_json_has_the_columns_and_notes_whole(command, lake):
    found = json.loads(command("audit", "a", lake, "--json", "--wrong", 1).stdout)
    assert (found["graded_count"], found["wrong_count"]) == (5, 3)
    [row] = found["wrong"]
    assert row["extra"]["answer"] == ANSWER
    assert row["extra"]["usage"] == {"loss": "nan", "tries": [1, 2], "price": 1.5}
    assert {note["text"] for note in row["notes"]} == {"misread the total", "looks fine"}


def test_text_stays_text_and_long_text_keeps_its_ends(command, lake):
    text = command("audit", "a", lake, "--wrong", 2).stdout
    assert r"answer: [bold]x[/bold] \x1b[2J\nnext" in text
    assert "Note from r1, who said wrong: misread the total" in text
    assert "startx" in text and "xend" in text and len(text) < 2000


def test_an_unknown_agent_gets_a_suggestion(command, lake):
    assert "Did you mean a?" in command("audit", "A", lake, "--wrong", 2, status=2).stderr


def test_a_loose_cell_does_not_cost_a_decision_its_version(command, lake):
    sql = "select agent_version, decisions from agent_versions"
    assert json.loads(command("query", sql, lake, "--json").stdout) == [
        {"agent_version": "v1", "decisions": 5}
    ]


@pytest.mark.parametrize("flags", [[], ["--show-claim"]])
def test_a_sheet_reads_loose_cells_and_hides_an_old_verdict_with_its_notes(command, lake, flags):
    command("review", "export", "--limit", 5, "--out", "sheet.csv", lake, *flags)
    sheet = Path("sheet.csv").read_text("utf-8-sig")
    assert "Oslo" in sheet and "nan" in sheet
    assert "bad total" not in sheet and "false" not in sheet


@pytest.mark.parametrize(
    "written", ["1.50", "-3", "1e5", "1e999", "-inf", "NaN", "true", "9" * 5000], ids=len
)
def test_a_bare_value_is_kept_as_written(written):
    parsed = parse_extra(f'{{"k": {written}, "text": "nan,}} \\" ,]",}}')
    assert (as_written(parsed["k"]), parsed["text"]) == (written, 'nan,} " ,]')
    json.dumps(parsed, allow_nan=False)
