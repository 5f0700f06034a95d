"""At each limit, the recorder raises if and only if the job would quarantine the line."""

import json
from datetime import UTC, date, datetime

import pytest

from confidence_ledger import Recorder, Scorer
from ledger_pipelines.config import Config
from ledger_pipelines.config.sources import Ingest, Source
from ledger_pipelines.ingest import ingest
from ledger_pipelines.store import Lake


def decide(agent="a", task="t", signals=None, slices=None, version=None, at=None, **given):
    signals = signals or {"s": 0.9}
    score = Scorer().score(agent, task, signals, slices=slices, agent_version=version, at=at)
    return lambda recorder: recorder.decision(score, **given)


def grade(decision="d", **given):
    return lambda recorder: recorder.outcome(decision, True, **given)


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def calls():
    for name in ("n" * 200, "é" * 200, "n" * 201, "a\nb", "a\x85b", "a\u200bb"):
        yield from (decide(name), decide(task=name), decide(version=name), decide(id=name))
        yield from (decide(signals={name: 0.9}), decide(evidence_sources=[name]))
        yield from (decide(slices={name: "v"}), decide(slices={"s": name}), decide(item_id=name))
        yield from (grade(reviewer_id=name), grade(judge_version=name), grade(notes=name))
        yield lambda recorder, name=name: recorder.abstention(name)
    yield from (decide("\u200b"), grade("\ufeff"), grade("\0"))
    for count in (256, 257):
        yield decide(signals={f"s{n}": 0.9 for n in range(count)})
    for depth in (63, 64, 65):
        yield from (decide(extra={"x": nested(depth)}), decide(answer=nested(depth)))
        yield from (
            decide(item_id=json.dumps(nested(depth))),
            grade(notes=json.dumps(nested(depth))),
        )
    for year in (1899, 1900, 1970, 2199, 2201):
        moment = datetime(year, 1, 1, tzinfo=UTC)
        yield from (decide(at=moment), grade(resolved_at=moment))
    yield from (decide(extra={"x": "x" * size}) for size in (19_000, 21_000))


def test_the_recorder_raises_for_just_what_is_quarantined(tmp_path, monkeypatch):
    def quarantined(folder):
        sources = [Source(kind=k, path=str(folder / k)) for k in ("decisions", "outcomes")]
        config = Config(ingest=Ingest(max_line_bytes=20_000))
        report = ingest(Lake(folder / "lake"), config, sources, date(2026, 3, 31))
        return sum(file.quarantined for file in report.files), sum(f.stored for f in report.files)

    recorder, refused, accepted = Recorder(tmp_path / "ours", max_line_bytes=20_000), [], 0
    for call in calls():
        try:
            call(recorder)
            accepted += 1
        except ValueError:
            refused.append(call)
    assert quarantined(tmp_path / "ours") == (0, accepted) and accepted > 50

    monkeypatch.setattr(Recorder, "_check", lambda *_: None)
    monkeypatch.setattr(
        "confidence_ledger.recorder._time", lambda at, _: str(at or datetime.now(UTC))
    )
    for call in (*refused, decide(), grade()):
        call(Recorder(tmp_path / "unchecked"))
    assert quarantined(tmp_path / "unchecked") == (len(refused), 2) and len(refused) > 30


def test_the_limits_are_the_configs_own(tmp_path):
    limits = Recorder.__init__.__kwdefaults__
    assert limits == {key: getattr(Ingest(), key) for key in limits}
    with pytest.raises(ValueError, match="max_line_bytes"):
        grade(notes="x" * 17_000_000)(Recorder(tmp_path))
    assert not list(tmp_path.rglob("*.jsonl"))
