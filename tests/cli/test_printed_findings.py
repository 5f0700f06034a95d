import json
import re
import sys
from pathlib import Path

import pytest

from ledger_pipelines import text
from ledger_pipelines.cli import query, terminal


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_what_is_known_is_printed_even_where_no_rate_is(command):
    decided = {"agent_id": "a", "claimed_confidence": 95, "decided_at": "2026-03-02T00:00:00Z"}
    write("d.jsonl", ({"id": number, **decided} for number in range(100)))
    report = {"correct": False, "verifier": "monitor", "resolved_at": "2026-03-03T00:00:00Z"}
    early = {**report, "decision_id": 0, "resolved_at": "2026-03-01T00:00:00Z"}
    write("o.jsonl", [early, *({"decision_id": number, **report} for number in range(71, 120))])
    output = command("run", "--decisions", "d.jsonl", "--outcomes", "o.jsonl").output
    assert "20 outcomes waiting" in output and "1 outcome timed before" in output
    assert "at least 30" in command("audit", "a").output

    repeated = command("query", "select 1 as n, 2 as n, 3 as n_1", "--json").stdout
    assert json.loads(repeated) == [{"n": 1, "n_2": 2, "n_1": 3}]


def test_undated_decisions_are_given_no_dates(command):
    row = {"agent_id": "a", "claimed_confidence": 95, "zone": "auto_approve"}
    write("eval.jsonl", (row | {"correct": number < 60} for number in range(100)))
    output = command("run", "--decisions", "eval.jsonl").output
    assert "Built: 100 decisions, 100 graded." in output and "is tolerated." in output
    assert not re.search(r"\d{4}-\d\d-\d\d", output)


def test_audit_names_only_tags_that_stand_out_among_all_tested(command):
    def rows(claim, tags, right, wrong):
        row = {"agent_id": "a", "claimed_confidence": claim, "evidence_sources": tags}
        return [row | {"correct": number < right} for number in range(right + wrong)]

    # "lucky" is 2.2 standard errors from the rest of its bucket, and "guess" over 7.
    log = rows(85, ["guess"], 100, 100) + rows(85, [], 170, 30)
    log += rows(75, ["lucky"], 160, 40) + rows(75, [], 141, 59)
    log += rows(65, list("abcdef"), 130, 70) + rows(65, [], 130, 70)
    write("eval.jsonl", log)
    command("run", "--decisions", "eval.jsonl")
    [lucky] = json.loads(
        command("query", "from evidence_audit where tag = 'lucky'", "--json").stdout
    )
    assert lucky["difference_low"] > 0
    output = command("audit", "a").output
    assert "right with “guess”" in output and "right with “lucky”" not in output


def test_a_narrow_terminal_breaks_no_word_or_number(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    columns = ["Graded", "Right of", "Verdict"]
    terminal.table(
        columns,
        [
            [
                terminal.graded_cell({"graded_count": 1363, "decisions": 11141}),
                "1,243 of 1,363",
                "overconfident",
            ]
        ],
        [0],
        ["Right of"],
    )
    assert capsys.readouterr().out.split()[-2:] == ["1,363/11,141", "overconfident"]
    query._print_table(["agent_id", "message"], [("a", "long " * 9 + "\x1b")])
    assert capsys.readouterr().out.splitlines()[:2] == [
        "agent_id  a",
        "message   " + "long " * 9 + r"\x1b",
    ]


@pytest.mark.parametrize(
    ("share", "in_a_table", "in_a_sentence"),
    [
        (0, "0.0%", "0%"),
        (0.0002, "<0.1%", "<0.1%"),
        (0.996, "99.6%", "99.6%"),
        (0.9995, ">99.9%", ">99.9%"),
        (1, "100.0%", "100%"),
    ],
)
def test_rounding_never_gives_none_or_all(share, in_a_table, in_a_sentence):
    assert (terminal.tenths(share), text.rate(share)) == (in_a_table, in_a_sentence)


def test_audit_lists_zones_by_floor_and_counts_what_is_fully_graded(command):
    write(
        "eval.jsonl",
        (
            {"agent_id": "a", "claimed_confidence": claim, "correct": number >= wrong}
            for claim, wrong in ((20, 8), (40, 6), (70, 3), (95, 1))
            for number in range(10)
        ),
    )
    command("run", "--decisions", "eval.jsonl")
    rows = re.findall(r"(\w+) \(derived\).*graded 10/10 +(\S+)", command("audit", "a").output)
    assert rows == [
        ("reject", "8"),
        ("human_review", "6"),
        ("log_and_proceed", "3"),
        ("auto_approve", "1"),
    ]


def test_the_summary_leads_with_the_worst_group_and_points_to_the_rest(command):
    write(
        "eval.jsonl",
        (
            {"agent_id": agent, "claimed_confidence": 95, "correct": number < right}
            for agent, right in zip("abcdef", range(120, 0, -20), strict=True)
            for number in range(200)
        ),
    )
    output = command("run", "--decisions", "eval.jsonl").output
    assert re.findall(r"! (\w) / default", output) == list("fedcb")
    rest = int(re.search(r"To do \((\d+)", output)[1]) - 5
    assert (
        f"The report has {rest} more, and so has: confidence-ledger query 'from actions'" in output
    )


def test_run_and_check_print_one_table_and_call_no_stale_record_safe(command):
    row = {"agent_id": "a", "claimed_confidence": 97, "decided_at": "2020-03-02T00:00:00Z"}
    write("eval.jsonl", (row | {"id": n, "correct": n >= 30} for n in range(1000)))
    for call in (["run", "--decisions"], ["check"]):
        output = command(*call, "eval.jsonl", "--exact").output
        cells = re.split(" {2,}", re.search(r"^ a .*", output, re.M)[0].strip())
        assert cells[2:6] == ["90% at the time", "97%", "97% (95–98%)", "1,000/1,000"]


def test_a_sheet_is_drawn_from_the_window_that_was_built(command):
    days = {"old": "2025-01-01", "new": "2026-01-01"}
    write(
        "log.jsonl",
        ({"id": a, "agent_id": a, "claimed_confidence": 90, "decided_at": days[a]} for a in days),
    )
    command("run", "--decisions", "log.jsonl", "--window-days", 0)
    sheet = command("review", "export", "--agent=old", "--limit=5", "--out=sheet.csv")
    assert "Wrote 1 decision" in sheet.output
