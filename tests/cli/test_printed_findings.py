import json
from pathlib import Path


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
