"""What the config says of a group reaches the scorer, and the host's columns reach the ledger."""

import json
from itertools import product

import msgspec
import polars as pl
import pytest

from confidence_ledger import Recorder, Scorer
from confidence_ledger.decoding import parse_profile
from confidence_ledger.scorer import scorer_of
from ledger_pipelines.config import Config
from ledger_pipelines.config.sources import Source
from ledger_pipelines.frames import Ledger
from ledger_pipelines.ingest import ingest
from ledger_pipelines.outputs import profile
from ledger_pipelines.schema import FIELDS_IN_EXTRA
from ledger_pipelines.store import Lake

GROUPS = [
    {"review_rate": {"reject": 0.2}},
    {"agent_id": "a", "review_rate": {"auto_approve": 0.4}, "formerly": ["older", "old"]},
    {"task_type": "t", "review_rate": {"auto_approve": 0.3, "reject": 0.5}, "formerly": ["u"]},
    {"task_type": "refunds", "tolerance": {"auto_approve": 0.01}, "formerly": ["returns"]},
    {"agent_id": "a", "task_type": "w", "formerly": ["t2", "refunds"]},
    {"agent_id": "gone", "retired": True},
    {"agent_id": "gone", "task_type": "kept", "retired": False},
]


def test_the_scorer_applies_each_groups_own_settings(ledger):
    ledger.config = config = msgspec.convert({"groups": GROUPS}, Config)
    ledger.decide(95, n=400, right=400, verifier="human")
    document = profile.compose(ledger.build(ledger.DAY, *profile.INPUTS), paused=[("b", "u")])
    read = parse_profile(document)
    names = list(product(["a", "old", "b", "gone"], ["t", "u", "t2", "refunds", "returns", "kept"]))
    for group in names:
        assert [(z.review_rate, z.tolerance) for z in read.zones_of(*group)] == [
            (z.review_rate, z.tolerance) for z in config.zones_of(*group)
        ]
    rows = pl.DataFrame(names, ["agent_id", "task_type"], orient="row").with_row_index("id")
    renamed = Ledger.of(rows, pl.DataFrame()).renamed(config)
    renamed = renamed.query("select agent_id, task_type from decisions order by id::integer").rows()
    assert [read.former_names.group(*group) for group in names] == renamed

    def routed(agent, task, raw, **given):
        score = scorer_of(read).score(agent, task, raw=raw, at=ledger.at(0), **given)
        return score.zone, score.review_probability, score.hold

    assert routed("a", "t", 0.95) == routed("old", "u", 0.95) == ("auto_approve", 0.4, None)
    assert routed("new", "t", 0.1) == ("reject", 0.5, None)
    assert routed("gone", "kept", 0.1) == ("reject", 0.2, None)
    assert routed("gone", "unseen", 0.1) == routed("b", "t", 0.1) == ("reject", 1, "paused")
    assert routed("b", "t", 0.95, agent_version="unseen") == ("human_review", 1, "paused")


def test_extra_reaches_the_ledger_and_is_never_a_field(tmp_path, ledger):
    plain = {"correct": True, "id": "x", "zone": "EU", "Agent ID": 7, "signals.a": 2, "Hold": 1}
    plain |= {
        "answer": {"hold": "forced", "é": [1.5, None]},
        "extra_columns": "12",
        "extra.hold": 0,
    }
    # `input_id` and `answer` mean the same in `extra` as they do as keywords.
    reserved = FIELDS_IN_EXTRA.keys() - {"input_id", "answer"}
    clashing = dict.fromkeys([*reserved, "slices", "trust_basis"], "forced")
    score = Scorer().score("a", "t", raw=0.9)
    with Recorder(tmp_path / "logs") as log:
        log.decision(score, id="1", item_id=17, extra=plain | clashing)
        log.decision(Scorer().score("a", "t", raw=0.1), id="2")
    lake, source = Lake(tmp_path / "lake"), Source("decisions", str(tmp_path / "logs/decisions"))
    ingest(lake, Config(), [source], ledger.DAY, lambda _: None)
    rows = pl.read_parquet(lake.root / "decisions/**/*.parquet").sort("id")
    assert rows.select("id", "agent_id", "zone", "signals").row(0) == ("1", "a", score.zone, None)
    assert pl.read_parquet(lake.root / "outcomes/**/*.parquet").is_empty()
    first, second = map(json.loads, rows["extra"])
    ours = {"item_id": "17", "hold": "unearned", "hold_reason": score.reason}
    moved = {f"extra.{key}": "forced" for key in clashing} | {"extra.extra.hold": "forced"}
    assert first | {"item_id": str(first["item_id"])} == moved | plain | ours | second
    assert second == {"trust_basis": "UNEARNED"}


@pytest.mark.parametrize("extra", [{"a": float("nan")}, {"a": {1}}, {1: 1}, {"a": "\ud800"}, "a"])
def test_extra_that_cannot_be_stored_fails_at_the_call(tmp_path, extra):
    with pytest.raises((TypeError, ValueError), match="extra"):
        Recorder(tmp_path).decision(Scorer().score("a", raw=0.9), extra=extra)
    assert not list(tmp_path.glob("*/*"))
