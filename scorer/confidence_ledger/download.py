"""Fetches a profile over HTTP or HTTPS. It is imported only then, as urllib is slow to import.

An address may hold a password or a token, and a server or a library may repeat it. So a failure
is described in our own words, and the exception behind it never leaves the fetching thread.
"""

import logging
import ssl
import sys
import threading
import time
import zlib
from base64 import b64encode
from email.message import Message
from email.utils import parsedate_tz
from http.client import HTTPResponse, responses
from urllib import request
from urllib.parse import SplitResult, unquote_plus, unquote_to_bytes, urljoin, urlsplit

from confidence_ledger.profile import ProfileError

_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 5
_MOST_SECONDS_CACHED = 300
_SCHEMES = ("http", "https")

#: The request headers that ask for a profile only if it has changed.
Conditions = dict[str, str]


class _Failure(Exception):
    """A cause that is safe to print."""


class Address:
    """Where a profile is served. It prints without its user, password and query string."""

    def __init__(self, url: str, timeout: float, max_bytes: int) -> None:
        """Keep the address and the limits. Nothing is checked until it is fetched."""
        self._url, self._timeout, self._max_bytes = url.strip(), timeout, max_bytes

    def __repr__(self) -> str:
        """Return the part of the address that is no secret."""
        parts = _split(self._url)
        # A later @ may mean that the password has a / or a ?, and was taken for the host.
        if parts is None or "@" in parts.path + parts.query + parts.fragment:
            return "The profile's address"
        return _without_user(parts)._replace(query="").geturl()

    def fetch(self, conditions: Conditions) -> tuple[bytes, Conditions] | None:
        """Return the content and the conditions for the next fetch, or None if it is unchanged."""
        results: list[tuple[bytes, Conditions] | str | None] = []

        def work() -> None:
            try:
                results.append(self._follow(conditions, time.monotonic() + self._timeout))
            except Exception as error:
                results.append(self._cause(error))

        # A socket's own time-out covers neither the name look-up nor a server that drips bytes.
        worker = threading.Thread(target=work, name="confidence-ledger-profile", daemon=True)
        worker.start()
        worker.join(self._timeout)
        result = results[0] if results else self._cause(TimeoutError())
        if isinstance(result, str):
            raise ProfileError(f"{self} cannot be read: {result}.")
        return result

    def _follow(self, conditions: Conditions, deadline: float) -> tuple[bytes, Conditions] | None:
        """Ask for the profile, and follow the redirects that are safe."""
        if (first := _split(self._url)) is None:
            raise _Failure(
                "it must start with http:// or https:// and a host, and any /, ? or # in a "
                "password must be percent-encoded"
            )
        # With only these handlers, urllib follows no redirect and raises for no status.
        opener = request.OpenerDirector()
        # Asking macOS for its own proxies can crash a forked process.
        proxies = request.getproxies_environment() if sys.platform == "darwin" else None
        opener.add_handler(request.ProxyHandler(proxies))
        for handler in (request.HTTPHandler, request.HTTPSHandler):
            opener.add_handler(handler())
        target = first
        for _ in range(_MOST_REDIRECTS + 1):
            # A pause must not wait in a cache.
            headers = {"Cache-Control": "no-cache", "User-Agent": "confidence-ledger", **conditions}
            if "@" in first.netloc and _is_same_server(first, target):
                user = unquote_to_bytes(f"{first.username}:{first.password or ''}")
                headers["Authorization"] = f"Basic {b64encode(user).decode()}"
            asked = request.Request(_without_user(target).geturl(), headers=headers)
            with opener.open(asked, timeout=self._timeout) as response:
                self._warn_if_cached(response.headers.get("Age", ""))
                if response.status == 200:
                    return self._read(response, deadline), _conditions(response.headers)
                if response.status == 304 and conditions:
                    return None
                if response.status not in _REDIRECTS:
                    status = f"{response.status} {responses.get(response.status, '')}".strip()
                    if first.query and response.status in (400, 401, 403):
                        status += (
                            "; if the address is signed, it may have expired"
                            if _is_same_server(first, target)
                            else " after a redirect to another server, which is not given your "
                            "query string; use an address that is signed for that server"
                        )
                    raise _Failure(f"the server answered {status}")
                target = _redirected(first, target, response.headers.get("Location", ""))
        raise _Failure(f"it redirects more than {_MOST_REDIRECTS} times")

    def _warn_if_cached(self, age: str) -> None:
        """Warn of a cache that has long not asked the server. CDNs ignore a client's `no-cache`."""
        if age.isdecimal() and int(age) > _MOST_SECONDS_CACHED:
            logging.getLogger("confidence_ledger").warning(
                "%s came from a cache and is %s seconds old, so a pause would arrive late. "
                "Serve it with the header Cache-Control: no-cache.",
                str(self),
                age,
            )

    def _read(self, response: HTTPResponse, deadline: float) -> bytes:
        """Return the body, unless it is too large, too slow or cut short."""
        content = bytearray()
        # An object store sends what was uploaded gzipped as it is, whatever the request accepts.
        is_packed = response.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip")
        unpacker = zlib.decompressobj(wbits=31) if is_packed else None
        while len(content) + (response.length or 0) <= self._max_bytes:
            if time.monotonic() > deadline:
                raise TimeoutError
            if not (chunk := response.read1(1 << 16)):
                if response.length or (unpacker and not unpacker.eof):
                    raise _Failure("the connection ended before all of it had arrived")
                return bytes(content)
            room = int(self._max_bytes) + 1 - len(content)
            content += unpacker.decompress(chunk, room) if unpacker else chunk
        raise _Failure(f"it is larger than {self._max_bytes:,} bytes, which max_bytes= allows")

    def _cause(self, error: BaseException) -> str:
        """Return what went wrong, in words that cannot hold the address."""
        reason = getattr(error, "reason", None)
        error = reason if isinstance(reason, BaseException) else error
        if isinstance(error, _Failure):
            return str(error)
        if isinstance(error, TimeoutError):
            return f"it took longer than {self._timeout:g} seconds, which timeout= allows"
        if isinstance(error, ssl.SSLCertVerificationError):
            return "its certificate is not trusted; SSL_CERT_FILE can name your own authority's"
        if isinstance(error, OSError) and error.strerror:
            return error.strerror
        return f"the request failed ({type(error).__name__})"


def _split(url: str) -> SplitResult | None:
    """Return the parts of an HTTP or HTTPS address, or None if it is no such thing."""
    try:
        parts = urlsplit(url)
        return parts if parts.scheme in _SCHEMES and parts.hostname and parts.port != 0 else None
    except ValueError:
        return None


def _without_user(parts: SplitResult) -> SplitResult:
    """Return the address as it is sent: without user, password and fragment."""
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="")


def _is_same_server(first: SplitResult, target: SplitResult) -> bool:
    """Return whether both name one host and port. A move to HTTPS on the usual port counts."""
    return (first.hostname, first.port) == (target.hostname, target.port)


def _redirected(first: SplitResult, current: SplitResult, location: str) -> SplitResult:
    """Return where a redirect leads, without the first address's query if it is another server."""
    target = _split(urljoin(_without_user(current).geturl(), location))
    if target is None or (current.scheme, target.scheme) == ("https", "http"):
        raise _Failure("it redirects to an address that is not HTTPS")
    if _is_same_server(first, target):
        return target
    # Servers often copy the query into a redirect. Whatever they add to it is theirs to give.
    ours = {unquote_plus(pair) for pair in first.query.split("&")}
    theirs = (pair for pair in target.query.split("&") if unquote_plus(pair) not in ours)
    return target._replace(query="&".join(theirs))


def _conditions(headers: Message) -> Conditions:
    """Return the headers with which to ask whether this response is still current."""
    if tag := headers.get("ETag"):
        return {"If-None-Match": tag}
    modified, sent = (parsedate_tz(headers.get(name)) for name in ("Last-Modified", "Date"))
    # Times are in whole seconds, so a file may change again within the one in which it was sent.
    if modified and sent and modified[:6] < sent[:6]:
        return {"If-Modified-Since": headers["Last-Modified"]}
    return {}
