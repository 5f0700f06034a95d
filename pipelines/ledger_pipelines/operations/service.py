"""The scorer and the recorder over HTTP. Every rule is theirs; only JSON is handled here."""

import inspect
import logging
import threading
import time
from collections.abc import Callable
from dataclasses import fields
from datetime import datetime
from typing import Annotated, Any

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from confidence_ledger import ProfileError, Recorder, Score, Scorer
from confidence_ledger.scorer import profile_of
from confidence_ledger.signals import RedFlag
from ledger_pipelines import clock
from ledger_pipelines.errors import UsageError

# A pause then arrives within ten seconds, even just behind a fetch that hangs.
_RELOAD_SECONDS, _FETCH_SECONDS = 1, 4

Json = dict[str, Any]


class _Flag(msgspec.Struct, forbid_unknown_fields=True):
    value: float
    red_flag: str


_Time = Annotated[datetime, msgspec.Meta(tz=True)] | None
#: The arguments whose type in JSON is not the one in their signature.
_JSON_TYPES: Json = {
    "raw": float | _Flag | None,
    "signals": Json | None,
    "slices": Json | None,
    "evidence_sources": list[str],
    **dict.fromkeys(("at", "due_at", "decided_at", "resolved_at"), _Time),
}
_SCORE_FIELDS = [field.name for field in fields(Score) if not field.name.startswith("_")]
_SCORE_ARGUMENTS = [*inspect.signature(Scorer.score).parameters][1:]


class LiveScorer:
    """A scorer that reloads by itself, in a thread so that no request waits for it."""

    def __init__(self, profile: str | None) -> None:
        try:
            self.scorer = (
                Scorer() if profile is None else Scorer.load(profile, timeout=_FETCH_SECONDS)
            )
        except ProfileError as error:
            raise UsageError(f"{error}\nTo serve with no profile, leave out --profile.") from None
        self._read_at = None if profile is None else time.monotonic()
        if profile is not None:
            threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        """Reload for ever. A run of failures is told once."""
        works = True
        logging.getLogger("confidence_ledger").addFilter(lambda warning: works)
        while True:
            time.sleep(_RELOAD_SECONDS)
            if works := self.scorer.reload():
                self._read_at = time.monotonic()

    def health(self) -> Json:
        """Return the profile's version, the time since its day ended, and since it was read."""
        profile, read_at = profile_of(self.scorer), self._read_at
        end = profile.day_end
        return {
            "profile_version": profile.version,
            "profile_age_seconds": end and max(round((clock.now() - end).total_seconds()), 0),
            "seconds_since_reload": read_at and round(time.monotonic() - read_at, 1),
        }


def make_app(live: LiveScorer, recorder: Recorder) -> Starlette:
    """Return the application. A record is with the operating system before its answer is sent."""

    def score(raw: Any, signals: Json | None, **given: Any) -> Json:
        found = live.scorer.score(
            raw=_number(raw, "raw"),
            signals=signals and {k: _number(v, f"signals.{k}") for k, v in signals.items()},
            **{name: given.pop(name) for name in _SCORE_ARGUMENTS if name in given},
        )
        answer = {name: getattr(found, name) for name in _SCORE_FIELDS}
        # In JSON a placeholder would lose its red flag, and pass for a score.
        unknown = {} if found.has_score else {"raw": None, "confidence": None}
        return {"id": recorder.decision(found, **given), **answer, **unknown}

    async def health(request: Request) -> Response:
        return _reply(live.health())

    async def refuse(request: Request, error: Any) -> Response:
        return _reply({"error": error.detail}, error.status_code)

    return Starlette(
        routes=[
            _post("/score", score, Scorer.score, Recorder.decision),
            _post("/outcome", lambda **given: {"id": recorder.outcome(**given)}, Recorder.outcome),
            _post(
                "/abstention",
                lambda **given: {"id": recorder.abstention(**given)},
                Recorder.abstention,
            ),
            Route("/health", health),
        ],
        exception_handlers={HTTPException: refuse},
    )


def _post(path: str, act: Callable[..., Json], *methods: Callable[..., object]) -> Route:
    """Return a route whose body holds the arguments of these methods, which `act` is given."""
    arguments: list[Any] = [
        (name, _JSON_TYPES.get(name, each.annotation))
        + (() if each.default is each.empty else (each.default,))
        for method in methods
        for name, each in inspect.signature(method).parameters.items()
        if name not in ("self", "score")
    ]
    body = msgspec.defstruct("Body", arguments, kw_only=True, forbid_unknown_fields=True)
    decode = msgspec.json.Decoder(body).decode

    async def respond(request: Request) -> Response:
        try:
            return _reply(act(**msgspec.structs.asdict(decode(await request.body()))))
        except (ValueError, TypeError, OverflowError, RecursionError, msgspec.DecodeError) as error:
            return _reply({"error": f"Nothing was logged: {error}"}, 400)
        except OSError as error:
            return _reply({"error": f"The record cannot be written: {error}"}, 503)
        except ClientDisconnect:
            return Response(status_code=400)

    return Route(path, respond, methods=["POST"])


def _number(given: object, field: str) -> float | None:
    """Return a number, or the red flag that `{"value": ..., "red_flag": ...}` stands for."""
    if given is None or isinstance(given, float | bool):
        return given
    try:
        found: float | _Flag = msgspec.convert(given, float | _Flag)
    except msgspec.ValidationError as error:
        raise ValueError(f"{field} must be a number or a red flag. {error}") from None
    return RedFlag(found.value, found.red_flag) if isinstance(found, _Flag) else found


def _reply(content: Json, status: int = 200) -> Response:
    """Return a JSON response, in which a red flag is its number."""
    body = msgspec.json.encode(content, enc_hook=float)
    return Response(body, status, media_type="application/json")
