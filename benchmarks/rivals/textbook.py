"""The textbook ledger: two SQLite tables, four indexes and four audit queries. It fits nothing.

The load is one unsynced transaction, and the indexes are made after it.

    python -m benchmarks.rivals.textbook LOGS OUTPUT
"""

import sqlite3
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.stopwatch import Stopwatch

_TABLES = """
pragma journal_mode = off;
pragma synchronous = off;
pragma cache_size = -500000;
create table decisions (
    id integer primary key, agent_id text, task_type text, claimed_confidence real,
    evidence_sources text, zone text, decided_at text, resolution_lag_sec integer
);
create table outcomes (
    id integer primary key, decision_id integer references decisions, correct integer,
    verifier text, resolved_at text, notes text
);
"""

_INDEXES = """
create index decisions_by_group on decisions (agent_id, task_type);
create index decisions_by_time on decisions (decided_at);
create index decisions_by_zone on decisions (zone);
create index outcomes_by_decision on outcomes (decision_id);
"""

_AUDITS = {
    "buckets": """
        select agent_id, task_type, min(cast(claimed_confidence / 10 as integer), 9) * 10,
            count(*), avg(correct), avg(claimed_confidence)
        from decisions d join outcomes o on o.decision_id = d.id
        group by 1, 2, 3""",
    "lag": """
        select agent_id, task_type, count(o.id), count(*) - count(o.id),
            avg(julianday(resolved_at) - julianday(decided_at)) * 24,
            max(julianday(resolved_at) - julianday(decided_at)) * 24
        from decisions d left join outcomes o on o.decision_id = d.id
        group by 1, 2""",
    "drift": """
        select agent_id, task_type,
            decided_at >= (select date(max(decided_at), '-6 days') from decisions),
            count(*), avg(correct)
        from decisions d join outcomes o on o.decision_id = d.id
        where decided_at >= (select date(max(decided_at), '-29 days') from decisions)
        group by 1, 2, 3""",
    "zones": """
        select agent_id, task_type, zone, count(*), avg(correct), sum(verifier = 'human')
        from decisions d left join outcomes o on o.decision_id = d.id
        group by 1, 2, 3""",
}


def records(folder: Path) -> Iterator[dict[str, Any]]:
    decoder = msgspec.json.Decoder()
    for file in sorted(folder.glob("*.jsonl")):
        with file.open("rb") as lines:
            yield from map(decoder.decode, lines)


def main(logs: Path, output: Path) -> None:
    watch = Stopwatch()
    database = sqlite3.connect(output / "ledger.db")
    database.executescript(_TABLES)
    # Such a ledger numbers its decisions in order of arrival, which keeps its joins local.
    numbers: dict[str, int] = {}
    with database:
        database.executemany(
            "insert into decisions (id, agent_id, task_type, claimed_confidence, zone, decided_at) "
            "values (:number, :agent_id, :task_type, :claimed_confidence, :zone, :decided_at)",
            (
                row | {"number": numbers.setdefault(row["id"], len(numbers))}
                for row in records(logs / "decisions")
            ),
        )
        database.executemany(
            "insert into outcomes (decision_id, correct, verifier, resolved_at) "
            "values (:number, :correct, :verifier, :resolved_at)",
            (row | {"number": numbers[row["decision_id"]]} for row in records(logs / "outcomes")),
        )
    watch.lap("load")
    database.executescript(_INDEXES)
    watch.lap("index")
    results = {}
    for name, query in _AUDITS.items():
        results[name] = database.execute(query).fetchall()
        watch.lap(name)
    database.close()
    watch.report(attempts=sum(bucket[3] for bucket in results["buckets"]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
