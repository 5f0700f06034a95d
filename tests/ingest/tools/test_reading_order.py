"""A lake that read its sources as they changed equals one that reads them as they are now."""

import math
import random
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date

import pytest

from ledger_pipelines.config.sources import Source
from ledger_pipelines.ingest import ingest
from tests.ingest.tools import test_langfuse_export as langfuse
from tests.ingest.tools import test_mlflow_export as mlflow
from tests.ingest.tools import test_otlp_export as otlp
from tests.ingest.tools.conftest import Exports

DAY, START = date(2026, 3, 31), "2026-03-20T10:00:00+00:00"


@dataclass
class Case:
    """One decision as its tool now has it."""

    number: int
    correct: bool | None = None
    edits: int = 0
    #: The verdicts that were taken back.
    taken_back: list = field(default_factory=list)

    @property
    def claim(self):
        return (self.number + 1) / 64

    @property
    def at(self):
        return f"2026-03-24T10:{self.edits:02}:00+00:00"

    @property
    def decision(self):
        return {
            "id": f"d{self.number}",
            "agent_id": "a",
            "claimed_confidence": self.claim,
            "decided_at": START,
        }

    @property
    def verdict(self):
        return {"correct": self.correct, "resolved_at": self.at}


def judged(cases):
    return [case for case in cases if case.correct is not None]


def plain(lake, cases, name):
    lake.write(f"d/{name}.jsonl", *(c.decision for c in cases))
    lake.write(
        f"o/{name}.jsonl", *({"decision_id": f"d{c.number}"} | c.verdict for c in judged(cases))
    )
    return [
        Source(kind=k, path=str(lake.folder / k[0]), scale=1) for k in ("decisions", "outcomes")
    ]


def graded(lake, cases, name, without=()):
    rows = [c.decision | (c.verdict if c in judged(cases) else {"correct": None}) for c in cases]
    path = lake.write("graded.jsonl", *({k: r[k] for k in r if k not in without} for r in rows))
    return [Source(kind="decisions", path=str(path), scale=1)]


def undated(lake, cases, name):
    return graded(lake, cases, name, without=("id", "decided_at", "resolved_at"))


def database(lake, cases, name):
    with closing(sqlite3.connect(lake.folder / "agents.db")) as db, db:
        db.executescript(
            """create table if not exists decisions (
                id primary key, agent_id, claimed_confidence, decided_at);
            create table if not exists outcomes (decision_id primary key, correct, resolved_at)"""
        )
        db.executemany(
            "replace into decisions values (?, ?, ?, ?)", [[*c.decision.values()] for c in cases]
        )
        db.executemany(
            "replace into outcomes values (?, ?, ?)",
            [(f"d{c.number}", c.correct, c.at) for c in judged(cases)],
        )
    return [lake.source("sqlite", id_prefix="", scale=1)]


def in_langfuse(lake, cases, name):
    spans = [langfuse.observation(f"o{c.number}", f"t{c.number}", c.claim) for c in cases]
    scores = [
        langfuse.score(f"s{c.number}", int(c.correct), trace_id=f"t{c.number}", updated_at=c.at)
        for c in judged(cases)
    ]
    lake.write(f"langfuse/{name}.jsonl", *spans, *scores)
    return [lake.source("langfuse")]


def in_phoenix(lake, cases, name):
    def row(c):
        span = {"span_id": f"s{c.number}", "start_time": START, "attributes.agent.name": "a"}
        score = {"id": f"a{c.number}", "annotation_name": "correctness", "updated_at": c.at}
        span["attributes.metadata"] = {"task": "t", "confidence": c.claim}
        return span if c.correct is None else span | score | {"result.score": int(c.correct)}

    lake.write(f"phoenix/{name}.jsonl", *map(row, cases))
    return [lake.source("phoenix")]


def in_otlp(lake, cases, name):
    def span(c):
        event = None if c.correct is None else otlp.result(value=int(c.correct))
        made = otlp.plain_span(
            c.number + 1, "a1", otlp.CLAIM | {"app.confidence": c.claim}, event=event
        )
        for event in made["events"]:
            event["timeUnixNano"] += c.edits * 10**9
        return made

    lake.write(f"otel/{name}.json", otlp.batch(*map(span, cases)))
    return [lake.source("otlp")]


def in_mlflow(lake, cases, name):
    def trace(c):
        given = [(value, False) for value in c.taken_back] + [(c.correct, True)]
        return mlflow.trace(
            c.claim,
            *(
                mlflow.feedback(
                    f"a{c.number}-{n}", value, "HUMAN", valid=valid, last_update_time=c.at
                )
                | {"source": {"source_type": "HUMAN", "source_id": f"person-{n}"}}
                for n, (value, valid) in enumerate(given)
                if value is not None
            ),
        )

    lake.write(f"mlflow/{name}.jsonl", *map(trace, cases))
    return [lake.source("mlflow", id_prefix="eu-")]


def in_inspect(lake, cases, name):
    def sample(c):
        mark = c.correct if c.correct is not None or not c.taken_back else c.taken_back[-1]
        return {
            "id": c.number, "epoch": 1, "uuid": f"u{c.number}", "completed_at": START,
            "metadata": {"confidence": c.claim},
            "scores": {} if mark is None else {"match": {"value": "C" if mark else "I"}},
            "events": [{"event": "score", "scorer": "match", "timestamp": c.at}],
            "invalidation": {"timestamp": c.at} if mark != c.correct else None,
        }  # fmt: skip

    run = {"task": "t", "model": "m", "created": START}
    lake.write(f"logs/{name}.json", {"eval": run, "samples": [*map(sample, cases)]})
    return [lake.source("inspect", scale=1)]


def in_harness(lake, cases, name):
    def row(c):
        shares = [(1 + c.claim) / 2, (1 - c.claim) / 2]
        marks = {} if c.correct is None else {"acc": float(c.correct)}
        return {"doc_id": c.number, "filtered_resps": [[math.log(s)] for s in shares]} | marks

    run = {
        "date": 1_774_000_000,
        "model_name": "m",
        "configs": {"t": {"output_type": "multiple_choice"}},
    }
    lake.write("results/results_T.json", run)
    lake.write("results/samples_t_T.jsonl", *map(row, cases))
    return [lake.source("lm_eval")]


CAN_TAKE_BACK = (undated, in_mlflow, in_inspect, in_harness)
ONE_FILE = (graded, undated, database, in_harness)
MANY_FILES = (plain, in_langfuse, in_phoenix, in_otlp, in_mlflow, in_inspect)


def change(cases, rng, can_take_back, keeps_time):
    for case in rng.sample(cases, len(cases) // 2):
        if can_take_back and case.correct is not None and rng.random() < 0.6:
            case.taken_back.append(case.correct)
            case.correct = rng.choice([None, not case.correct])
        else:
            case.correct = rng.random() < 0.5
        case.edits += not (keeps_time and rng.random() < 0.5)
    cases += [Case(len(cases) + n, rng.choice([True, False, None])) for n in range(3)]


def read(lake, sources):
    files = ingest(lake.lake, lake.config, sources, DAY).files
    assert [file for file in files if file.refusal or file.quarantined] == []


@pytest.mark.parametrize(
    ("write", "old_files"),
    [(write, "overwritten") for write in (*ONE_FILE, *MANY_FILES)]
    + [(write, fate) for write in MANY_FILES for fate in ("kept", "removed")],
)
def test_the_order_of_reading_does_not_matter(exports, tmp_path_factory, write, old_files):
    rng = random.Random(f"{write.__name__} {old_files}")
    cases = [Case(number, rng.random() < 0.5) for number in range(12)]
    for night in range(3):
        change(cases, rng, write in CAN_TAKE_BACK, keeps_time=old_files == "overwritten")
        for path in [*exports.folder.glob("*/export-*")] * (old_files == "removed"):
            path.unlink()
        # The names run backwards, so that their order cannot be what decides.
        sources = write(exports, cases, "export-" + str(9 - night * (old_files != "overwritten")))
        read(exports, sources)
    fresh = Exports(tmp_path_factory.mktemp("fresh"))
    read(fresh, sources)
    assert exports.verdicts() == fresh.verdicts()
    assert [correct for _, correct, _ in fresh.verdicts()] == [case.correct for case in cases]


@pytest.mark.parametrize("write", MANY_FILES)
def test_what_a_rolling_export_no_longer_holds_stays(exports, write):
    cases = [Case(number, number % 2 == 0) for number in range(6)]
    for window in (cases[:4], cases[2:]):
        read(exports, write(exports, window, "export"))
    assert exports.stored("outcomes", "count(*), count(*) filter (correct)") == [(6, 3)]
