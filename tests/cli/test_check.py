"""`check FILE`."""

import json
from pathlib import Path

import pytest

from ledger_pipelines import connect

ONLY_OF_A_LAKE = " This is not in force, as its newest decision names no profile from this lake."
HEADER = "id,agent_id,p,correct\n"
MAPPING = ("--column", "claimed_confidence=p")


@pytest.fixture
def log(command):
    rows = [f"{n},reader,0.99,{n >= 2}\n" for n in range(400)]
    Path("eval.csv").write_text("".join([HEADER, *rows, "400,reader,sure,true\n"]))
    return "eval.csv"


def figures_in(report):
    """A report's data, without the commands and the sentence that only a lake has."""
    data = Path(report).read_text("utf-8").split('id="data">')[1].split("</script>")[0]
    tables = json.loads(data.replace(ONLY_OF_A_LAKE, ""))["tables"]
    return {name: table | {"command": None} for name, table in tables.items()}


def test_it_says_what_stands_in_the_way_and_leaves_nothing(command, log):
    printed = command("check", log, *MAPPING).output
    assert printed.startswith("None of the work can go unreviewed yet at a tolerance of 5% wrong.")
    assert "pass `--exact`" in printed
    assert "eval.csv, line 402: claimed_confidence is not a number" in printed
    assert "review export" not in printed
    assert "remembered" not in printed
    assert [path.name for path in Path().iterdir()] == [log]


def test_its_json_and_report_agree_with_a_run(command, log):
    flags = (*MAPPING, "--exact", "--as-of", "2026-03-31", "--json")
    found = json.loads(command("check", log, *flags, "--report", "out.html").output)
    night = json.loads(command("run", "--decisions", log, *flags).output)
    for group in found["groups"]:
        group["summary"] += ONLY_OF_A_LAKE
    for key in ("as_of", "groups", "alerts", "recommendations"):
        assert found[key] == night[key]
    assert found["groups"][0]["accuracy"] == pytest.approx(398 / 400)
    assert found["answer"].startswith(
        "90% of the work can go unreviewed at a tolerance of 5% wrong. That lets out about 4 wrong"
    )
    assert [row["line"] for row in found["rejected"]] == [402]
    assert figures_in("out.html") == figures_in("lake/latest/report.html")


def test_one_refused_file_stops_it(command, log):
    Path("other.csv").write_text("a,b\n1,2\n")
    assert "other.csv: " in command("check", log, "other.csv", *MAPPING, status=2).output


def test_a_report_never_overwrites_a_log(command, log):
    command("check", log, *MAPPING, "--report", log, status=2)
    assert Path(log).read_text().startswith(HEADER)


def test_the_flags_that_a_refusal_names_read_the_file(command):
    rows = "".join(f"{n},читатель,0.9,true,01/02/2026\n" for n in range(3))
    Path("ru.csv").write_bytes(f"{HEADER[:-1]},decided_at\n{rows}".encode("cp1251"))
    flags = ["ru.csv", *MAPPING]
    assert "such as" in command("check", *flags, "--encoding", "russian!", status=2).output
    for advice in ("--encoding windows-1251", "--date-order day_first"):
        assert advice in " ".join(command("check", *flags, status=2).output.split())
        flags += advice.split()
    command("run", "--decisions", *flags)
    stored = connect("lake").sql("select distinct agent_id, month(decided_at) from decisions")
    assert stored.fetchall() == [("читатель", 2)]
