"""Inspect's logs, as `.eval` or `.json`. Each epoch of a sample is a decision."""

import io
import json
import math
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from string import digits
from typing import Any, cast

from confidence_ledger.signals import token_probability
from ledger_pipelines.config.sources import Ingest
from ledger_pipelines.ingest.find import BESIDE_INSPECT_LOGS
from ledger_pipelines.ingest.read.fetching import check_unpacked_size, zstd_blocks
from ledger_pipelines.ingest.read.tools.evaluations import Sample
from ledger_pipelines.ingest.read.tools.records import Grade, Record, Span, find, parse_time, text
from ledger_pipelines.ingest.rows import Refusal

_KEY_SCORERS = ("match", "includes", "exact", "pattern", "answer", "choice", "math")
_NUMBERS = {"C": 1, "P": 0.5, "I": 0, "N": 0}
_ZSTD_METHOD = 93
_LETTERS = re.compile(r"(?i)ANSWER\s*:\s*([A-Z\d](?:, ?[A-Z\d])*)\b")


def parse(path: Path, limits: Ingest) -> Iterator[Sample]:
    """Yield a log's samples. A sample's line is its position in the log."""
    if path.name in BESIDE_INSPECT_LOGS:
        return
    try:
        documents = _unzipped(path, limits) if zipfile.is_zipfile(path) else _whole(path)
        run = next(documents)["eval"]
        samples = [_sample(line, run, sample) for line, sample in enumerate(documents, 1)]
    except (
        *(LookupError, TypeError, ValueError, AttributeError, RuntimeError, EOFError),
        *(zipfile.BadZipFile, zlib.error, struct.error),
    ):
        raise Refusal(
            "it is not a whole Inspect log. Pass the .eval or .json file as Inspect wrote it."
        ) from None
    # One kind of claim for the whole log, since a stated one and a probability do not mix.
    stated = any(find(s.span.record, "metadata.confidence") is not None for s in samples)
    for sample in samples:
        claim = find(sample.span.record, "metadata.confidence" if stated else "token_probability")
        fields = {**(sample.span.defaults or {}), "claimed_confidence": claim}
        fields |= {} if stated else {"claimed_confidence_scale": 1}
        yield sample._replace(span=sample.span._replace(defaults=fields))


def _whole(path: Path) -> Iterator[Any]:
    """Yield a `.json` log, and then its samples."""
    log = json.loads(path.read_bytes())
    yield log
    yield from log.get("samples") or ()


def _unzipped(path: Path, limits: Ingest) -> Iterator[Any]:
    """Yield the header of an `.eval` log, and then its samples."""
    with path.open("rb") as raw, zipfile.ZipFile(raw) as archive:
        # A member that was written again stands in for the earlier one.
        members = {member.filename: member for member in archive.infolist()}
        header = members.get("header.json") or members["_journal/start.json"]
        samples = [m for name, m in members.items() if name.startswith("samples/")]
        unpacked, packed = 0, path.stat().st_size
        for member in (header, *samples):
            content = bytearray()
            if member.compress_type == _ZSTD_METHOD:
                # `zipfile` reads zstd only from Python 3.14, so skip the member's own header.
                raw.seek(member.header_offset + 26)
                raw.seek(sum(struct.unpack("<HH", raw.read(4))), io.SEEK_CUR)
                for block in zstd_blocks(io.BytesIO(raw.read(member.compress_size))):
                    content += block
                    check_unpacked_size(unpacked + len(content), packed, limits)
            else:
                check_unpacked_size(unpacked + member.file_size, packed, limits)
                content += archive.read(member)
            if zlib.crc32(content) != member.CRC:
                raise zipfile.BadZipFile
            unpacked += len(content)
            yield json.loads(content)


def _sample(line: int, run: Record, sample: Record) -> Sample:
    """Return a sample without its transcript."""
    own_id = text(sample, "uuid") or f"{run['task_id']}/{sample['id']}/{sample['epoch']}"
    started_at = parse_time(sample.get("started_at") or run["created"])
    scores, grades = sample.get("scores") or {}, []
    judges, scored_at = _scoring(sample)
    # `inspect score` leaves the sample's own times as they were.
    ended_at = parse_time(sample.get("completed_at")) or started_at
    scored_at = {name: _latest(ended_at, scored_at.get(name)) for name in scores}
    for scorer, score in scores.items():
        edits = [find(edit, "provenance.timestamp") for edit in score.get("history") or ()]
        given_at = _latest(scored_at[scorer], *edits, find(sample, "invalidation.timestamp"))
        several = isinstance(score["value"], dict)
        for part, value in score["value"].items() if several else [("", score["value"])]:
            name, label = f"{scorer}.{part}" if several else scorer, None
            if isinstance(value, str):
                label, value = value, _NUMBERS.get(value, value)
            unscored = value is None or (isinstance(value, float) and math.isnan(value))
            record = {"metadata": score.get("metadata")}
            grade = Grade(name, own_id, given_at, record, value, label)
            withdrawn = unscored or bool(sample.get("invalidation"))
            grades.append(grade._replace(id=f"{own_id}/{name}", withdrawn=withdrawn))
    record = {
        **{name: sample.get(name) for name in ("id", "epoch", "metadata", "store")},
        "score_metadata": {scorer: score.get("metadata") for scorer, score in scores.items()},
        "token_probability": _token_probability(sample),
        "eval": run,
    }
    fields = {"task_type": run["task"], "item_id": f"{run['task']}/{sample['id']}"}
    span = Span(own_id, own_id, run["task"], started_at, record, agent_id=run["model"])
    keys = [name for name in scores if name.rstrip(digits) in _KEY_SCORERS and name not in judges]
    # Scoring again adds `match1` beside `match`.
    repeats = [name for name in keys if name.rstrip(digits) == keys[0].rstrip(digits)]
    keys = [*sorted(repeats, key=scored_at.__getitem__, reverse=True), *keys]
    return Sample(line, span._replace(defaults=fields), grades, keys)


def _latest(*times: object) -> Any:
    """Return the latest of the times that are given."""
    return max(cast(Any, parse_time(time)) for time in times if time)


def _scoring(sample: Record) -> tuple[set[str | None], dict[str | None, Any]]:
    """Return the scorers that called a model, whatever they are named, and when each scored."""
    judges, scored_at, scorer = set(), {}, None
    for event in sample.get("events") or ():
        if event.get("type") == "scorer":
            scorer = event.get("name")
        elif event.get("event") == "model":
            judges.add(scorer)
        elif event.get("event") == "score":
            scored_at[event.get("scorer") or scorer] = event.get("timestamp")
    return judges, scored_at


def _token_probability(sample: Record) -> float | None:
    """Return the probability of the chosen letters, or else the geometric mean over the answer."""
    tokens = find((find(sample, "output.choices") or [{}])[0], "logprobs.content") or ()
    if sample.get("choices"):
        # The words around the letters are dictated by the prompt, and so are nearly certain.
        owners = [number for number, token in enumerate(tokens) for _ in token["token"]]
        if found := list(_LETTERS.finditer("".join(token["token"] for token in tokens))):
            chosen = set(owners[slice(*found[-1].span(1))])
            return math.prod(token_probability([tokens[n]["logprob"]]) or 0 for n in chosen)
    return token_probability(token["logprob"] for token in tokens)
