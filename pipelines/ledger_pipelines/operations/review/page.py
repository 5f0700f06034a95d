"""The grading page's web application."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from ledger_pipelines.errors import LedgerError
from ledger_pipelines.operations.review.sitting import OutOfTurn, Sitting

USUAL_PORT = 8750
_VERDICTS = {"right": 1, "wrong": 0, "void": -1}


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
