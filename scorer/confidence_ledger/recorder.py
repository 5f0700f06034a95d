"""Writes decisions and outcomes as JSON Lines that `confidence-ledger run` reads as they are."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal, Self

from confidence_ledger import checks, logfiles
from confidence_ledger.score import Score

VERIFIERS = ("human", "downstream", "monitor")

#: The key of a logged decision whose members ingest keeps in `extra`, and never reads as fields.
EXTRA_COLUMNS = "extra_columns"
#: The ledger keeps these fields in its `extra` too, so a host's key cannot have the same name.
_KEPT_IN_EXTRA = (
    "item_id",
    "agent_version",
    "hold",
    "hold_reason",
    "slices",
    "trust_basis",
)
#: The fields that hold one name each.
NAMES = (
    "agent_id",
    "task_type",
    "zone",
    "agent_version",
    "profile_version",
    "judge_version",
    "reviewer_id",
)
_INVISIBLE = " \t\n\r\0\ufeff\u200b"
_EARLIEST, _LATEST = datetime(1900, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)

Id = str | int


class Recorder:
    """Appends to `decisions/*.jsonl` and `outcomes/*.jsonl` under a folder.

    Any number of threads and processes may write to one folder. A record is with the operating
    system when its call returns, and on the disk after `close`.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        max_line_bytes: int = 16 * 2**20,
        max_nesting: int = 64,
        max_signals: int = 256,
    ) -> None:
        """Make the two folders under `folder` if they are missing.

        A record that the job would quarantine is refused at the call. The limits are those under
        `[ingest]` in the config: where you change one there, pass it here too.
        """
        self._max_line_bytes, self._max_nesting = max_line_bytes, max_nesting
        self._max_signals = max_signals
        self._folder = os.path.join(os.getcwd(), folder)
        self._written: set[str] = set()
        self._closed = False
        for kind in ("decisions", "outcomes"):
            os.makedirs(os.path.join(self._folder, kind), exist_ok=True)

    def decision(
        self,
        score: Score,
        *,
        id: Id | None = None,
        evidence_sources: Iterable[str] = (),
        due_at: datetime | None = None,
        experience_id: Id | None = None,
        item_id: Id | None = None,
        input_id: Id | None = None,
        answer: object = None,
        extra: Mapping[str, object] | None = None,
    ) -> str:
        """Record a scored decision, and return the id by which an outcome names it.

        `item_id` names what the decision is about. `extra` holds any JSON values that a reviewer
        should see, such as the question. `input_id` names exactly what was asked, and `answer` is
        any JSON value that the agent gave: decisions of one task with both equal share a verdict.
        """
        if not isinstance(score, Score):
            raise TypeError(f"score must come from Scorer.score, not {score!r}")
        if isinstance(evidence_sources, str):
            raise TypeError(
                f"evidence_sources must be a list of tags, as in [{evidence_sources!r}]"
            )
        if due_at is not None and checks.moment(due_at, "due_at") < score.scored_at:
            raise ValueError(f"due_at {due_at} is before the decision, at {score.scored_at}")
        return self._append(
            "decisions",
            id,
            agent_id=score.agent_id,
            task_type=score.task_type,
            agent_version=score.agent_version,
            claimed_confidence=round(score.raw * 100, 12) if score.has_score else None,
            # Without this, a file of claims under one point would pass for fractions.
            claimed_confidence_scale=100,
            decided_at=_time(score.scored_at, "decided_at"),
            zone=score.zone,
            evidence_sources=[
                checks.name(tag, "a tag in evidence_sources") for tag in evidence_sources
            ],
            signals=score.signals or None,
            slices=score.slices or None,
            calibrated_confidence=score.confidence if score.has_score else None,
            trust_basis=score.trust_basis,
            review_probability=score.review_probability,
            review_drawn=score.review,
            hold=score.hold,
            hold_reason=score.hold and (score.reason or "").encode(errors="replace").decode(),
            profile_version=score.profile_version,
            due_at=None if due_at is None else _time(due_at, "due_at"),
            experience_id=_optional_id(experience_id, "experience_id"),
            item_id=_optional_id(item_id, "item_id"),
            input_id=_optional_id(input_id, "input_id"),
            answer=None if answer is None else _answer(answer),
            **{EXTRA_COLUMNS: None if extra is None else _extra_columns(extra) or None},
        )

    def abstention(
        self,
        agent_id: str,
        task_type: str = "default",
        *,
        id: Id | None = None,
        decided_at: datetime | None = None,
        agent_version: Id | None = None,
    ) -> str:
        """Record that the agent gave no answer. That is counted apart, and enters no rate."""
        return self._append(
            "decisions",
            id,
            agent_id=checks.name(agent_id, "agent_id"),
            task_type=checks.name(task_type, "task_type"),
            agent_version=_optional_id(agent_version, "agent_version"),
            decided_at=_time(decided_at, "decided_at"),
            abstained=True,
        )

    def outcome(
        self,
        decision_id: Id,
        correct: bool | Literal["void"],
        verifier: str | None = None,
        *,
        id: Id | None = None,
        resolved_at: datetime | None = None,
        notes: str | None = None,
        judge_version: Id | None = None,
        reviewer_id: Id | None = None,
        run_id: Id | None = None,
        round_id: Id | None = None,
    ) -> str:
        """Record whether a decision was right, or annul it with "void". Returns the id.

        With no `verifier`, a verdict with a `reviewer_id` is `human`, and any other `downstream`.
        """
        if verifier is None:
            verifier = "downstream" if reviewer_id is None else "human"
        if correct not in (True, False, "void"):
            raise ValueError(f'correct must be True, False or "void", not {correct!r}')
        if verifier not in VERIFIERS:
            raise ValueError(f"verifier must be one of {', '.join(VERIFIERS)}, not {verifier!r}")
        return self._append(
            "outcomes",
            id,
            decision_id=checks.identifier(decision_id, "decision_id"),
            correct="void" if isinstance(correct, str) else bool(correct),
            verifier=verifier,
            resolved_at=_time(resolved_at, "resolved_at"),
            notes=None if notes is None else checks.text(notes, "notes"),
            judge_version=_optional_id(judge_version, "judge_version"),
            reviewer_id=_optional_id(reviewer_id, "reviewer_id"),
            run_id=_optional_id(run_id, "run_id"),
            round_id=_optional_id(round_id, "round_id"),
        )

    def close(self) -> None:
        """Wait until what was recorded is on the disk, and refuse further records."""
        self._closed = True
        for path in self._written.copy():
            logfiles.sync(path)

    def __enter__(self) -> Self:
        """Return this recorder."""
        return self

    def __exit__(self, *exception: object) -> None:
        """Close this recorder."""
        self.close()

    def _append(self, kind: str, given_id: Id | None, **fields: object) -> str:
        """Write one record without its empty fields, and return its id."""
        if self._closed:
            raise ValueError("this recorder is closed")
        record_id = _optional_id(given_id, "id") or os.urandom(16).hex()
        record = {"id": record_id} | {k: v for k, v in fields.items() if v is not None}
        line = json.dumps(record, separators=(",", ":"), allow_nan=False).encode() + b"\n"
        self._check(record, line)
        self._written.add(logfiles.append_line(os.path.join(self._folder, kind), line))
        return record_id

    def _check(self, record: Mapping[str, Any], line: bytes) -> None:
        """Refuse a record that the job would quarantine."""
        for field in ("decision_id", "agent_id"):
            # The job trims these characters too.
            if field in record and not record[field].strip(_INVISIBLE):
                raise ValueError(f"{field} must not be blank")
        for field in NAMES:
            checks.printed_name(record.get(field, ""), field)
        for field in ("signals", "evidence_sources", "slices"):
            for name in record.get(field, ()):
                checks.printed_name(name, f"a name in {field}")
        for value in record.get("slices", {}).values():
            checks.printed_name(value, "a value in slices")
        if len(record.get("signals", ())) > self._max_signals:
            raise ValueError(
                f"the decision has more than {self._max_signals:,} signals (max_signals)"
            )
        if len(line) > self._max_line_bytes:
            raise ValueError(f"the record is over {self._max_line_bytes:,} bytes (max_line_bytes)")
        if line.count(b"[") + line.count(b"{") > self._max_nesting:
            for field, value in record.items():
                if field != "notes" and _depth(value) > self._max_nesting:
                    raise ValueError(f"{field} nests over {self._max_nesting} deep (max_nesting)")


def _depth(value: object) -> int:
    """Return how deep a field's lists and objects nest. The job reads JSON in a text as JSON."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError):
            value = json.loads(value)
    depth, level = 0, [value]
    while nested := [each for each in level if isinstance(each, dict | list | tuple)]:
        depth += 1
        level = [v for each in nested for v in (each.values() if isinstance(each, dict) else each)]
    return depth


def _extra_columns(extra: Mapping[str, object]) -> dict[str, object]:
    """Return the host's own values, checked. A key that the ledger uses gets a prefix."""
    if not isinstance(extra, Mapping):
        raise TypeError(f"extra must be a dict, not a {type(extra).__name__}")
    columns = {}
    for key, value in extra.items():
        name = checks.text(key, "a key of extra")
        while name in _KEPT_IN_EXTRA or (name != key and name in extra):
            name = f"extra.{name}"
        try:
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        except TypeError as error:
            raise TypeError(f"extra[{key!r}] must be a JSON value: {error}") from None
        except ValueError:
            raise ValueError(f"extra[{key!r}] must hold finite numbers and valid Unicode") from None
        columns[name] = value
    return columns


def _answer(answer: object) -> str:
    """Return an answer as text that is the same for equal answers."""
    if isinstance(answer, str):
        return checks.text(answer, "answer")
    return json.dumps(answer, sort_keys=True, ensure_ascii=False, allow_nan=False)


def _time(given: datetime | None, what: str) -> str:
    """Return the given time, or else the present, as ISO text in UTC."""
    moment = datetime.now(UTC) if given is None else checks.moment(given, what)
    if not _EARLIEST <= moment <= _LATEST or moment.timestamp() == 0:
        raise ValueError(
            f"{what} is before 1900, after 2200 or the zero of computer time: {moment}"
        )
    return moment.isoformat(timespec="microseconds")


def _optional_id(given: Id | None, what: str) -> str | None:
    """Return a checked id as text, or None when none was given."""
    return None if given is None else checks.identifier(given, what)
