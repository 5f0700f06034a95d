import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from ledger_pipelines.cli import cli
from ledger_pipelines.store import Lake, ledger

AWKWARD = ["../x", "o'brien", "=1+1", "[red]x[/red]", "$as_of"]


def graded_file(name="eval.csv", agents=("reader",), n=200, right=120):
    with Path(name).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["agent_id", "claimed_confidence", "decided_at", "correct"])
        for agent in agents:
            for row in range(n):
                at = f"2026-03-{1 + row % 20:02}T12:00:00Z"
                writer.writerow([agent, 85, at, int(row < right)])
    return name


def test_run_reports_and_reading_again_adds_nothing(command):
    first = command("run", "--decisions", graded_file(), "--as-of", "2026-03-31").output
    for expected in ("overconfident", "200/200", "To do", "lake/latest/report.html"):
        assert expected in first
    second = json.loads(command("run", "--decisions", "eval.csv", "--json").stdout)
    assert [file["stored"] for file in second["files"]] == [0]
    assert second["groups"][0]["accuracy"] == 0.6


def test_the_summary_says_what_the_window_left_out(command):
    flags = ["--decisions", graded_file(), "--as-of", "2026-03-15", "--window-days", "5"]
    output = command("run", *flags).output
    assert "100 older decisions" in output and "50 decisions timed after 2026-03-15" in output


def test_exit_statuses(command):
    assert "nothing to read" in command("run", status=2).stderr
    Path("bad.csv").write_text("model,p\nx,0.5\n")
    refusal = command("run", "--decisions", "bad.csv", status=2).stderr
    assert "bad.csv" in refusal and "model" in refusal and "--column" in refusal
    assert "absent.csv" in command("run", "--decisions", "absent.csv", status=2).stderr
    command("run", "--decisions", graded_file(), "--decisions", "bad.csv", status=4)
    command("run", "--fail-on-alert", status=3)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["run", "--as-of", "31/01/2026"], "2026-01-31"),
        (["run", "--column", "agent_id"], "agent_id=model"),
        (["run", "--config", "absent.toml"], "absent.toml"),
        (["run", "--exact"], "--decisions or --outcomes"),
        (["backfill", "--from", "2026-02-01", "--to", "2026-01-01"], "Swap"),
        (["audit", "reader"], "no lake"),
        (["query", "select 1"], "no lake"),
        (["verify"], "no lake"),
    ],
)
def test_a_wrong_call_says_how_to_mend_it(command, arguments, expected):
    assert expected in command(*arguments, status=2).stderr
    assert not Path("lake").exists()


def test_backfill_builds_each_day_from_what_it_knew(command):
    command("backfill", "--decisions", graded_file(), "--from", "2026-02-28", "--to", "2026-03-02")
    sql = "select as_of, attempts from history.calibration_summary order by 1"
    assert json.loads(command("query", sql, "--format", "json").stdout) == [
        {"as_of": "2026-03-01", "attempts": 10},
        {"as_of": "2026-03-02", "attempts": 20},
    ]


def test_exact_stands_until_a_flag_says_otherwise(command):
    for flags, expected in (["--exact"], True), ([], True), (["--no-exact"], False):
        command("run", "--decisions", graded_file(n=5), *flags)
        assert [tally.exact for tally in ledger.snapshot(Lake("lake")).sources] == [expected]


def test_deleting_exact_from_the_config_takes_it_back(command):
    source = f'[[sources]]\nkind = "decisions"\npath = "{graded_file(n=5)}"\n'
    for key, flags, expected in (
        ("exact = true", [], True),
        ("exact = true", ["--no-exact"], True),
        ("", [], False),
        ("", ["--exact"], False),
    ):
        Path("ledger.toml").write_text(source + key)
        command("run", *flags, status=2 if flags else 0)
        assert [tally.exact for tally in ledger.snapshot(Lake("lake")).sources] == [expected]


def test_audit(command):
    command("run", "--decisions", graded_file())
    sentence = command("audit", "reader").output.splitlines()[0]
    assert sentence == (
        "reader / default is overconfident: it claims 85.0% on average and is right 60.0% of the "
        "time (graded 200/200)."
    )
    assert "120 of 200" in command("audit", "reader", "--bucket", "85").output
    assert "no claim in the 70 bucket" in command("audit", "reader", "--bucket", "70").output
    assert "Did you mean reader?" in command("audit", "Raeder", status=2).stderr
    assert "default" in command("audit", "reader", "--task", "x", status=2).stderr
    [group] = json.loads(command("audit", "reader", "--json").stdout)["groups"]
    assert group["buckets"][0]["correct_count"] == 120


def test_names_stay_text(command, tmp_path):
    output = command("run", "--decisions", graded_file(agents=[*AWKWARD, "\x1b[2Jx"])).output
    assert "200 quarantined" in output
    assert "[red]x[/red]" in output and "\x1b" not in output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["eval.csv", "lake"]
    for name in AWKWARD:
        assert "overconfident" in command("audit", "--", name).output
    sql = "select agent_id, gap from calibration_summary"
    exported = list(csv.reader(io.StringIO(command("query", sql, "--format", "csv").stdout)))
    assert ["'=1+1", "-0.25"] in exported
    rows = json.loads(command("query", sql, "--json").stdout)
    assert sorted(row["agent_id"] for row in rows) == sorted(AWKWARD)


def test_query_cannot_write(command):
    command("run", "--decisions", graded_file())
    before = sorted(Path("lake").rglob("*"))
    for sql in (
        "copy (select 1) to 'lake/x.csv'",
        "select 1; copy (select 1) to 'lake/x.csv'",
        "explain analyze copy (select 1) to 'lake/x.csv'",
        "attach 'lake/x.db'",
        "from enable_logging(storage = 'file', storage_path = 'lake/logs')",
        "selec 1",
    ):
        command("query", sql, status=2)
    assert sorted(Path("lake").rglob("*")) == before
    sql = "select (select count(*) from decisions) as d, (select count(*) from rejected) as r"
    assert json.loads(command("query", sql, "--json").stdout) == [{"d": 200, "r": 0}]
    assert json.loads(command("query", "from rejected", "--json").stdout) == []


def test_withdraw_names_the_days_and_frees_the_rows(command):
    run = json.loads(
        command("run", "--decisions", graded_file(), "--as-of", "2026-03-31", "--json").stdout
    )
    output = command("withdraw", run["files"][0]["batch"]).output
    assert "backfill --from 2026-03-31 --to 2026-03-31" in output
    assert json.loads(command("run", "--json").stdout)["groups"] == []
    command("verify")


def test_a_damaged_ledger_file_is_named_without_a_traceback(command):
    command("run", "--decisions", graded_file())
    [file] = Path("lake/decisions").rglob("*.parquet")
    file.write_bytes(file.read_bytes()[:100])
    assert file.name in command("verify", status=1).output
    assert file.name in command("run", status=1).stderr


def test_damage_that_keeps_a_files_size_points_to_verify(command):
    command("run", "--decisions", graded_file())
    [file] = Path("lake/decisions").rglob("*.parquet")
    file.write_bytes(file.read_bytes()[::-1])
    assert "confidence-ledger verify" in command("run", status=1).stderr


def test_a_newer_lake_is_refused_untouched(command):
    Path("lake").mkdir()
    Path("lake/lake.json").write_text('{"format": 99}')
    for arguments in (
        ["run", "--decisions", graded_file()],
        ["verify"],
        ["query", "select 1"],
        ["demo"],
    ):
        assert "format 99" in command(*arguments, status=1).stderr
    assert [path.name for path in Path("lake").iterdir()] == ["lake.json"]


def test_help_has_examples_and_loads_no_engine(command):
    for name in cli.list_commands(None):
        assert "Example" in command(name, "--help").output
    script = (
        "import sys; from ledger_pipelines.cli import cli; cli(['--help'], standalone_mode=False);"
        "sys.exit(bool({'duckdb', 'polars', 'numpy', 'dagster'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
