"""Every command that is suggested runs as copied, and does what its sentence says."""

import html
import json
import re
import shlex
import shutil
import subprocess
import sys

import polars as pl
import pytest
from openpyxl import load_workbook

from ledger_pipelines import text

LAKE = "last night's lake"
LOGS = "--decisions", "decisions.jsonl", "--outcomes", "outcomes.jsonl"


def in_terminal(printed):
    return re.findall(r"confidence-ledger \w.*", printed)


def in_report(path):
    """The commands in the page's text, and those in the data from which it draws a group."""
    page = path.read_text("utf-8")
    tables = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["tables"]
    drawn = [call for columns in tables.values() for call in columns.get("command", []) if call]
    return [*map(html.unescape, re.findall(r"<code>(confidence-ledger.*?)</code>", page)), *drawn]


def table(lake, name):
    return pl.read_parquet(lake / "latest" / name / "*.parquet")


def words_of(call):
    """The arguments that a real shell makes of a command."""
    split = subprocess.run(["sh", "-c", f"printf '%s\\0' {call}"], capture_output=True, check=True)
    program, *words = split.stdout.decode().split("\0")[:-1]
    assert program == "confidence-ledger"
    return words


def after(flag, words):
    return words[words.index(flag) + 1]


def ids_on(sheet):
    head, *rows = load_workbook(sheet).worksheets[0].values
    return {row[head.index("decision_id")] for row in rows}


def follow(action, command, lake):
    """Run an action's command, and hold what it does against the lake's tables."""
    words, kind = words_of(action["command"]), action["kind"]
    printed = " ".join(command(*words).stdout.split())
    if words[0] == "query":
        assert action["subject"].split()[-1] in printed
        return
    group = {name: action[name] for name in ("agent_id", "task_type")}
    verdicts = table(lake, "verdicts").filter(**group)
    if words[:2] == ["review", "export"]:
        drawn = ids_on(after("--out", words))
        assert drawn <= set(verdicts["decision_id"])
        if kind == "overdue":
            assert drawn == set(verdicts.filter("overdue")["decision_id"])
        elif kind == "review_backlog":
            assert drawn
        else:
            # A sheet that comes back short cannot bring the labels that the sentence asks for.
            assert len(drawn) == int(after("--limit", words)), action
    elif "--wrong" in words:
        shown = set(re.findall(r"UTC \((\S+)\)", printed))
        assert len(shown) == 10
        assert shown <= set(verdicts.filter(correct=False)["decision_id"])
    elif kind == "bad_slice":
        assert re.search(
            rf" {action['subject'].partition('=')[2]} [^a-z]+graded \S+ worse", printed
        )
    else:
        assert " / ".join(group.values()) in printed
        assert action["title"] in printed


@pytest.fixture
def demo(command, tmp_path):
    """What the demo printed, in a process of its own, and its lake."""
    arguments = [sys.executable, "-m", "ledger_pipelines", "demo", "--lake", LAKE]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    return done.stdout, tmp_path / LAKE


def test_every_command_that_the_demo_suggests_does_what_it_says(demo, command, tmp_path):
    printed, lake = demo
    actions = table(lake, "actions").drop_nulls("command")
    assert {"zone_error_rate", "bad_slice", "unblock", "overdue"} <= set(actions["kind"])
    for action in actions.to_dicts():
        follow(action, command, lake)
    # No sheet was written over another.
    exports = actions.filter(pl.col("command").str.contains("review export"))
    assert len([*tmp_path.glob("*.xlsx")]) == exports.n_unique(["agent_id", "task_type"])

    told, shown = in_terminal(printed), in_report(lake / "latest" / "report.html")
    assert actions["command"][0] in told
    assert set(actions["command"]) <= set(shown)
    advised = table(lake, "recommendations")["command"].drop_nulls()
    others = {*told, *shown, *advised} - set(actions["command"])
    answers = {"from actions": actions["kind"][0], "show tables": "zone_thresholds"}
    for words in map(words_of, sorted(others)):
        said = command(*words).stdout
        assert (answers[words[1]] if words[0] == "query" else "Wrote") in said
    assert not (tmp_path / "lake").exists()


def log(folder, agent):
    """An agent that is half wrong where its work goes ahead, and has work left to grade."""
    at = "2026-03-01T10:00:00Z"
    decision = {"agent_id": agent, "task_type": "--lake", "claimed_confidence": 0.95}
    decision |= {"decided_at": at, "zone": "auto_approve"}
    outcome = {"resolved_at": at, "verifier": "human"}
    for name, rows in (
        ("decisions", [decision | {"id": f"d{n}"} for n in range(220)]),
        ("outcomes", [outcome | {"decision_id": f"d{n}", "correct": n < 100} for n in range(200)]),
    ):
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize("agent", ["-rf", "--", "--lake", "it's $HOME; `x` *"])
def test_any_name_can_be_copied(agent, command, tmp_path):
    log(tmp_path, agent)
    printed = command("run", *LOGS, "--lake=-x", "--as-of", "2026-03-05").stdout
    actions = table(tmp_path / "-x", "actions").drop_nulls("command").to_dicts()
    assert actions[0]["command"] in in_terminal(printed)
    for action in actions:
        follow(action, command, tmp_path / "-x")


def test_a_dry_run_and_a_moved_lake_suggest_the_lake_that_was_named(command, tmp_path):
    log(tmp_path, "-rf")
    run = "run", *LOGS, "--lake", "here", "--as-of", "2026-03-05"
    command(*run)
    tried = json.loads(command(*run, "--dry-run", "--json").stdout)["actions"]
    assert after("--lake", words_of(tried[0]["command"])) == "here"

    shutil.move("here", "there")
    told = in_terminal(command("audit", "--lake", "there", "--", "-rf").stdout)
    assert "most confident" in command(*words_of(told[0])).stdout


def test_a_lake_that_the_folder_finds_by_itself_is_not_named(command, tmp_path):
    log(tmp_path, "a")
    (tmp_path / "ledger.toml").write_text('lake = "elsewhere"')
    command("run", *LOGS, "--as-of", "2026-03-05")
    action = table(tmp_path / "elsewhere", "actions").row(0, named=True)
    assert not {"--lake", "--config"} & set(shlex.split(action["command"]))
    follow(action, command, tmp_path / "elsewhere")


def test_a_report_with_no_lake_offers_no_command(command, tmp_path):
    log(tmp_path, "a")
    found = json.loads(command("check", *LOGS[1:], "--report", "out.html", "--json").stdout)
    assert {row["command"] for row in [*found["actions"], *found["recommendations"]]} == {None}
    assert found["actions"][0]["title"] in (tmp_path / "out.html").read_text("utf-8")
    assert in_report(tmp_path / "out.html") == []


def test_a_sheet_whose_name_starts_with_a_dash_can_be_imported():
    call = text.command("review", "import", name="-a.csv", flags=["--reviewer", "ann"])
    assert words_of(call) == ["review", "import", "--reviewer", "ann", "--", "-a.csv"]


def test_the_command_that_shows_a_hidden_slice_is_printed_once(command, tmp_path):
    rows = (
        {"id": n, "agent_id": "a", "claimed_confidence": 95, "correct": n % 10 > 0}
        | {"slices": {"language": "en" if n % 5 else "th"}}
        for n in range(1000)
    )
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for printed in (command("run", "--decisions", "log.jsonl", "--exact"), command("audit", "a")):
        [call] = [call for call in in_terminal(printed.stdout) if "--by=language" in call]
        assert f"To see which:\n    $ {call}\n" in printed.stdout
