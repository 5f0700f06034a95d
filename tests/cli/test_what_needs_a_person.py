"""The terminal's list of things to do is true of what happened."""

import json
from pathlib import Path

import polars as pl
import pytest


def write(name, count, claim=95, wrong_every=None, first=0):
    rows = pl.DataFrame({"id": range(first, first + count)}).with_columns(
        agent_id=pl.lit("a"), claimed_confidence=claim, decided_at=pl.lit("2026-03-01T10:00:00Z")
    )
    if wrong_every:
        rows = rows.with_columns(correct=pl.col("id") % wrong_every > 0)
    rows.write_csv(name)


@pytest.mark.parametrize("verdicts", ["sheet", "outcomes", "another file"])
def test_verdicts_that_all_say_right_tell_nothing_of_rows_that_nobody_graded(command, verdicts):
    write("log.csv", 600)
    command("run", "--decisions", "log.csv")
    flags = []
    if verdicts == "sheet":
        command("review", "export", "--limit", 80, "--out", "sheet.csv")
        pl.read_csv("sheet.csv").with_columns(correct=pl.lit("yes")).write_csv("sheet.csv")
        command("review", "import", "sheet.csv", "--reviewer", "checker")
    elif verdicts == "outcomes":
        graded = pl.DataFrame({"decision_id": range(80), "correct": True})
        graded.with_columns(resolved_at=pl.lit("2026-02-28T23:00:00Z")).write_csv("verdicts.csv")
        flags = ["--outcomes", "verdicts.csv"]
    else:
        write("graded.csv", 80, wrong_every=10_000, first=1000)
        flags = ["--decisions", "graded.csv"]
    found = json.loads(command("run", *flags, "--json").stdout)
    assert found["groups"][0]["attempts"] == 80
    assert "correct=false" not in json.dumps(found)


def test_an_alert_that_fails_the_run_is_named(command):
    write("log.csv", 2000, claim=91 + pl.col("id") % 3, wrong_every=200)
    text = command(
        "run",
        "--decisions",
        "log.csv",
        "--exact",
        "--as-of=2026-03-02",
        "--fail-on-alert",
        status=3,
    ).stdout
    assert "To look at: 1 open alert" in text and "Underconfident" in text
    assert text.endswith("Exit status 3, for 1 open alert: miscalibration of a / default.\n")


@pytest.mark.parametrize(
    ("count", "wrong_every", "severity"),
    [(1000, 8, "critical"), (100, 15, "warning"), (60, 99, None)],
)
def test_a_waiver_is_challenged_once_the_verdicts_speak_against_it(
    command, count, wrong_every, severity
):
    def waived():
        found = json.loads(command("run", "--decisions", "log.csv", "--exact", "--json").stdout)
        return [each for each in found["actions"] if each["kind"] == "waived_zone"]

    write("log.csv", count, claim=92, wrong_every=wrong_every)
    Path("ledger.toml").write_text("[scorer]\nwaive_certification = true\n")
    assert [(each["priority"], each["severity"]) for each in waived()] == [(1, severity)] * bool(
        severity
    )
    Path("ledger.toml").write_text("")
    assert waived() == []


@pytest.mark.parametrize("claim", [80, 92])
@pytest.mark.parametrize("closed_before", [False, True])
def test_a_waiver_is_critical_in_whichever_zone_the_errors_lie(ledger, claim, closed_before):
    ledger.decide(claim, 1000, right=880, verifier="human")
    if closed_before:
        ledger.decide(claim, days_ago=0, profile_version=ledger.ship_profile())
    ledger.configure(scorer={"waive_certification": True})
    assert ledger.row("actions", kind="waived_zone")["severity"] == "critical"
