"""The grading page: its web application, and one reviewer's sitting with what was answered."""

import io
import secrets
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from filelock import FileLock, Timeout
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from ledger_pipelines import clock
from ledger_pipelines.config import Config
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.ingest.reviews import stored_answers, take_in_inbox
from ledger_pipelines.models.sheets.fleet_queue import Progress
from ledger_pipelines.operations.review.columns import Card, make_cards
from ledger_pipelines.operations.review.drawing import open_queue
from ledger_pipelines.operations.review.ids import row_key
from ledger_pipelines.store import Lake
from ledger_pipelines.store.inbox import Answer, Inbox, standing_answers
from ledger_pipelines.store.ledger import erased
from ledger_pipelines.store.ledger.manifest import MANIFEST, load_manifest
from ledger_pipelines.text import exact_rate, printable, rate, rounded_up

#: The plan, and the progress that is shown, are renewed after this many answers.
ROUND = 20
#: A decision that has been on the screen for this long is offered to other reviewers.
ABANDONED_SECONDS = 600.0
_GROUPS_SHOWN = 5
#: A finish line that is this near would tempt a reviewer to pass answers, so it is not shown.
_NEAR = 50


USUAL_PORT = 8750
_VERDICTS = {"right": 1, "wrong": 0, "void": -1}


class OutOfTurn(Exception):
    """A page asked about a decision from which the sitting has moved on."""


class Sitting:
    """Requests only read the plan. A thread of its own renews it, and alone uses the queue."""

    def __init__(
        self,
        lake: Lake,
        config: Config,
        reviewer: str,
        agent_id: str | None = None,
        task_type: str | None = None,
        only_drawn: bool = False,
    ) -> None:
        """Read the ledger, and plan the first decisions."""
        self._lake, self._config, self._inbox = lake, config, Inbox(lake)
        self._reviewer, self._only_drawn = reviewer, only_drawn
        self._name = f"{time.time_ns()}{secrets.token_hex(3)}"
        with lake.lock():
            take_in_inbox(lake, config)
            self._queue = open_queue(lake, config, agent_id=agent_id, task_type=task_type)
            self._batches = {batch.id for batch in load_manifest(lake).batches}
        self._stamp: tuple[int, int] | None = None
        self._erasure: tuple[str, ...] = ()
        self._erased: set[str] = set()
        # Everyone's verdicts since the queue was opened, and those that have reached each place.
        self._verdicts: dict[str, int | None] = {}
        self._stored: dict[str, int | None] = {}
        self._in_queue: dict[str, int | None] = {}
        self._planned_on: dict[str, int | None] = {}
        self._plan: list[Card] = []
        #: The decisions that this reviewer was given, with the one on the screen last.
        self._hand: list[Card] = []
        self._holds: dict[str, FileLock] = {}
        self._answered: list[tuple[Card, str]] = []
        self._progress: dict[str, Any] = {}
        self._progress_at, self._active_at = -ROUND, time.monotonic()
        self._wants_plan, self._is_over, self._fault = False, False, ""
        self._turn = threading.Condition()
        with self._caught_up():
            pass
        self._renew_plan()
        self._planner = threading.Thread(target=self._keep_planning, daemon=True)
        self._planner.start()

    def view(self) -> dict[str, Any]:
        """Return what the page shows now. This gives the reviewer a decision if they have none."""
        with self._turn:
            while not self._deal() and self._verdicts != self._planned_on:
                self._ask_for_plan()
                self._turn.wait_for(lambda: not self._wants_plan)
                if self._fault:
                    break
            if len(self._verdicts) >= len(self._planned_on) + ROUND:
                self._ask_for_plan()
            card = self._hand[-1] if self._hand else None
            return {
                "reviewer": self._reviewer,
                "answered": len(self._answered),
                "last": self._answered[-1][0].id if self._answered else None,
                "card": card,
                "in_ledger": card is not None and card.id in self._stored,
                "fault": self._fault,
                **self._progress,
            }

    def answer(self, decision_id: str, verdict: int, notes: str) -> None:
        """Put the answer to the decision on the screen on the disk."""
        with self._caught_up():
            # A page that outlived its server answers a decision that this one has yet to deal.
            if not self._hand:
                self._hand = [c for c in self._plan if c.id == decision_id and self._claim(c)]
            if not self._hand or self._hand[-1].id != decision_id:
                raise OutOfTurn
            notes = "" if decision_id in self._erased else notes
            self._inbox.add(Answer(self._reviewer, decision_id, verdict, notes, clock.now()))
            self._answered.append((self._hand.pop(), notes))
            self._release(decision_id)

    def undo(self, decision_id: str) -> str:
        """Take back the last answer, put its decision on the screen again, and return its note."""
        with self._caught_up():
            if not self._answered or self._answered[-1][0].id != decision_id:
                raise OutOfTurn
            self._inbox.add(Answer(self._reviewer, decision_id, None, "", clock.now()))
            self._hold(decision_id)
            card, notes = self._answered.pop()
            self._hand.append(card)
            return notes

    def close(self) -> int:
        """Give up the decisions in hand, and return how many were answered."""
        with self._turn:
            self._is_over = True
            self._turn.notify_all()
            self._release(*self._holds)
        self._planner.join()
        return len(self._answered)

    @contextmanager
    def _caught_up(self) -> Iterator[None]:
        """Keep other reviewers waiting, and learn what they, a sheet or an erasure have done."""
        with self._turn, self._inbox.lock():
            # The inbox is read first, since an answer leaves it only once it is in the ledger.
            waiting = standing_answers(self._inbox.answer_files())
            self._follow_ledger()
            self._verdicts = self._stored | {each.decision_id: each.verdict for each in waiting}
            self._active_at = time.monotonic()
            yield

    def _follow_ledger(self) -> None:
        """Read the verdicts and erasures that the ledger has gained. This needs no lock."""
        status = (self._lake.root / MANIFEST).stat()
        if (stamp := (status.st_ino, status.st_mtime_ns)) == self._stamp:
            return
        manifest = load_manifest(self._lake)
        new = [batch for batch in manifest.batches if batch.id not in self._batches]
        self._stored |= {a.decision_id: a.verdict for a in stored_answers(self._lake, new)}
        self._batches |= {batch.id for batch in new}
        if (erasure := manifest.files_of(erased.FOLDER)) != self._erasure:
            found = erased.load_erased(self._lake, manifest)
            self._erasure, self._erased = erasure, found.names() if found else set()
            self._plan, self._hand = self._scrubbed(self._plan), self._scrubbed(self._hand)
            self._answered = [
                (self._scrubbed([card])[0], "" if card.id in self._erased else notes)
                for card, notes in self._answered
            ]
        self._stamp = stamp

    def _scrubbed(self, cards: list[Card]) -> list[Card]:
        """Return the cards, with no text on those of erased decisions."""
        return [Card(c.id, c.heading, [], [], []) if c.id in self._erased else c for c in cards]

    def _deal(self) -> bool:
        """See that the reviewer holds the first decision that is free, and say whether one is."""
        with self._caught_up():
            self._hand = [c for c in self._hand if c.id in self._holds or self._claim(c)]
            if not self._hand and (card := next(filter(self._claim, self._plan), None)):
                self._hand.append(card)
            return bool(self._hand)

    def _claim(self, card: Card) -> bool:
        """Hold a decision, unless it has a verdict or another reviewer holds it."""
        return card.id not in self._verdicts and self._hold(card.id)

    def _hold(self, decision_id: str) -> bool:
        """Keep a decision from other reviewers, if none has it. A hold dies with its process."""
        file = self._lake.state / "holds" / row_key(decision_id)
        hold = FileLock(file, thread_local=False, fallback_to_soft=False)
        with suppress(Timeout):
            hold.acquire(timeout=0)
            self._holds[decision_id] = hold
        return decision_id in self._holds

    def _release(self, *decision_ids: str) -> None:
        """Let other reviewers have these decisions."""
        with self._inbox.lock():
            for each in self._holds.keys() & decision_ids:
                self._holds.pop(each).release()
                (self._lake.state / "holds" / row_key(each)).unlink(missing_ok=True)

    def _ask_for_plan(self) -> None:
        self._wants_plan = True
        self._turn.notify_all()

    def _keep_planning(self) -> None:
        """Plan when asked to, and give up what the reviewer has abandoned, until the end."""
        while True:
            with self._turn:
                self._turn.wait_for(
                    lambda: self._wants_plan or self._is_over, ABANDONED_SECONDS / 20
                )
                if self._is_over:
                    return
                if self._holds and time.monotonic() - self._active_at > ABANDONED_SECONDS:
                    self._release(*self._holds)
                if not self._wants_plan:
                    continue
            try:
                self._renew_plan()
                fault = ""
            except Exception as error:
                # Another command may have replaced a file meanwhile. The next request tries again.
                fault = f"The next decisions could not be chosen: {error}"
            with self._turn:
                self._wants_plan, self._fault = False, fault
                self._turn.notify_all()

    def _renew_plan(self) -> None:
        """Choose the next decisions in the light of all verdicts so far, and record their draw."""
        verdicts = self._verdicts
        for each in self._in_queue.keys() - verdicts.keys():
            self._queue.forget(each)
        for each, verdict in verdicts.items() - self._in_queue.items():
            self._queue.record(each, None if verdict == -1 else bool(verdict))
        self._in_queue = verdicts
        draw = self._queue.choose(3 * ROUND, only_drawn=self._only_drawn)
        cards = make_cards(self._lake, self._config, draw.decision_ids)
        if draw.strata.height:
            draw.strata.write_parquet(file := io.BytesIO())
            self._inbox.add_draw(self._name, file.getvalue())
        # Progress that followed each verdict, or an undo, would show what an answer earns.
        progress = self._progress
        if len(verdicts) >= self._progress_at + ROUND or not cards:
            progress = {"worthwhile": draw.worthwhile, **_describe(self._queue.progress())}
            self._progress_at = len(verdicts)
        with self._turn:
            self._plan, self._planned_on, self._progress = self._scrubbed(cards), verdicts, progress


def _describe(groups: Sequence[Progress]) -> dict[str, Any]:
    """Return the groups that are nearest their next step, and how many more there are."""
    nearest = sorted(groups, key=lambda each: (not each.worthwhile, each.labels_needed or 10**9))
    shown = [
        {
            "name": printable(" / ".join(filter(None, (g.agent_id, g.task_type, g.agent_version)))),
            "share": g.certified_share,
            "next_share": g.next_share if g.worthwhile else None,
            "proved": rate(g.certified_share),
            "claim": f"of its work is shown to be at most {exact_rate(g.tolerance)} wrong.",
            "next_step": _next_step(g),
        }
        for g in nearest[:_GROUPS_SHOWN]
    ]
    return {"groups": shown, "more_groups": len(groups) - len(shown)}


def _next_step(group: Progress) -> str:
    """Return a sentence on what more answers may prove."""
    if not group.worthwhile:
        return "More answers would add next to nothing."
    if not group.labels_needed or group.next_share is None:
        return "It is too early to say how many answers the next step takes."
    step = f"If the agent is good enough, {rate(group.next_share)} takes"
    if group.labels_needed < _NEAR:
        return f"{step} probably fewer than {4 * _NEAR} more answers."
    low, about, high = (rounded_up(round(group.labels_needed * n)) for n in (0.25, 1, 4))
    return f"{step} about {about:,} more answers, and perhaps anything from {low:,} to {high:,}."


class _Undo(msgspec.Struct):
    id: str


class _Answer(_Undo):
    verdict: Literal["right", "wrong", "void"]
    note: Annotated[str, msgspec.Meta(max_length=10_000)] = ""


def make_app(sitting: Sitting, run_command: str) -> Starlette:
    """Return the application for a sitting. `run_command` is what publishes its answers."""

    def answer(body: bytes) -> dict[str, Any]:
        given = msgspec.json.decode(body, type=_Answer)
        sitting.answer(given.id, _VERDICTS[given.verdict], given.note.strip())
        return {}

    def undo(body: bytes) -> dict[str, Any]:
        return {"note": sitting.undo(msgspec.json.decode(body, type=_Undo).id)}

    def reply(act: Callable[[bytes], dict[str, Any]], body: bytes) -> tuple[int, dict[str, Any]]:
        """Act, and return the status and what the page shows next."""
        try:
            try:
                status, result = 200, act(body)
            except OutOfTurn:
                status, result = 409, {}
            return status, {**sitting.view(), **result, "command": run_command}
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return 400, {"error": f"The request cannot be read: {error}."}
        except (OSError, LedgerError) as error:
            return 503, {"error": f"The lake cannot be used: {error}"}

    def endpoint(
        act: Callable[[bytes], dict[str, Any]],
    ) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            status, content = await run_in_threadpool(reply, act, await request.body())
            return Response(msgspec.json.encode(content), status, media_type="application/json")

        return respond

    return Starlette(
        routes=[
            Route("/next", endpoint(lambda body: {}), methods=["POST"]),
            Route("/answer", endpoint(answer), methods=["POST"]),
            Route("/undo", endpoint(undo), methods=["POST"]),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ]
    )
