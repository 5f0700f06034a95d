"""Runs a web application for this machine alone, out of reach of other sites in a browser."""

import errno
import re
import signal
import socket
from collections.abc import Callable

import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ledger_pipelines.errors import UsageError

HOST = "127.0.0.1"
LARGEST_BODY = 2**20

# The port is free, since a tunnel may give the server another.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?", re.I)
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


def listen(port: int | None, usual_port: int) -> socket.socket:
    """Return a socket on `port`. With none, it is on the usual one or else on any that is free."""
    try:
        listener = socket.create_server((HOST, usual_port if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0, usual_port)
        reason = "is in use" if error.errno == errno.EADDRINUSE else "cannot be opened"
        raise UsageError(f"Port {port} {reason}. Give --port another number.") from None
    # Otherwise a reply's body waits some 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(app: ASGIApp, listener: socket.socket, announce: Callable[[str], None]) -> None:
    """Announce the address, and answer requests until Ctrl-C or SIGTERM. Then return."""
    settings = uvicorn.Config(
        _guarded(app), log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=5
    )
    server = uvicorn.Server(settings)
    # Once it has stopped, uvicorn raises the signal again, which would end the process.
    usual = {n: signal.signal(n, server.handle_exit) for n in (signal.SIGINT, signal.SIGTERM)}
    try:
        announce(f"http://{HOST}:{listener.getsockname()[1]}")
        server.run([listener])
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def _is_foreign(scope: Scope) -> bool:
    """Say whether a request names another host, or was made by another site's page."""
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    is_link = scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
    return (
        not _OWN_HOST.fullmatch(host)
        or headers.get("origin", f"http://{host}") != f"http://{host}"
        or not (is_link or headers.get("sec-fetch-site", "none") in ("none", "same-origin"))
    )


def _guarded(app: ASGIApp) -> ASGIApp:
    """Return the application, refusing foreign requests and large bodies."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def receive_within_limit() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > LARGEST_BODY:
                raise HTTPException(413, f"A request may have at most {LARGEST_BODY:,} bytes.")
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = {"error": f"This server answers only programs and its own pages, at {HOST}."}
        answering = JSONResponse(refusal, 403) if _is_foreign(scope) else app
        await answering(scope, receive_within_limit, send_with_headers)

    return guarded
