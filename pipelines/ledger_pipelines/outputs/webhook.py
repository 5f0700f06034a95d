"""Posts to an address that is a secret.

urllib3 quotes hosts and paths in its exceptions and its log. So each exception is retold in fixed
words and is not kept as a cause, and what urllib3 logs while it posts is dropped.
"""

import http.client
import logging
import re
import socket
import ssl
import threading
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.exceptions import InvalidHeader, MaxRetryError, ProxyError
from urllib3.util import Url, make_headers, parse_url

from ledger_pipelines.config.operations import Notify
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.version import __version__

_LONGEST_PAUSE_SEC = 30
_PASSING_STATUSES = frozenset({408, 429, *range(500, 600)})
_LONGEST_REASON = 80
_THREAD = "confidence-ledger webhook"

_CAUSES = {
    socket.gaierror: "The webhook's host name was not found",
    ssl.SSLCertVerificationError: "The webhook's TLS certificate is not trusted",
    ssl.SSLError: "The TLS handshake with the webhook failed",
    ConnectionRefusedError: "The webhook refused the connection",
    ConnectionError: "The webhook closed the connection",
    http.client.HTTPException: "The webhook's answer was not HTTP",
    TimeoutError: "The webhook did not answer within {timeout:g} s",
}

for _module in ("connection", "connectionpool", "poolmanager", "response", "util.retry"):
    logging.getLogger(f"urllib3.{_module}").addFilter(lambda record: record.threadName != _THREAD)


class _Retry(urllib3.Retry):
    """urllib3's retries, with the pauses that the manual promises."""

    RETRY_AFTER_STATUS_CODES = _PASSING_STATUSES

    def get_backoff_time(self) -> float:
        """Return 1, 2, 4 seconds and so on. urllib3 would not pause before the first retry."""
        return float(min(2 ** (len(self.history) - 1), _LONGEST_PAUSE_SEC))

    def parse_retry_after(self, retry_after: str) -> float:
        """Return the pause that the server asks for, within bounds. Nonsense asks for none."""
        try:
            return min(super().parse_retry_after(retry_after), _LONGEST_PAUSE_SEC)
        except InvalidHeader:
            return 0


def post(address: str, body: bytes, settings: Notify) -> None:
    """Return once the webhook has answered 2xx, and raise `LedgerError` otherwise."""
    if (url := _parsed(address)) is None:
        raise LedgerError(f"${settings.webhook_env} is not an http(s) address.")
    # A socket's time-out bounds neither the name look-up nor an answer that trickles in.
    faults: list[str | None] = []
    worker = threading.Thread(
        target=lambda: faults.append(_send(url, body, settings)), name=_THREAD, daemon=True
    )
    worker.start()
    worker.join(
        settings.timeout_sec + settings.retries * (settings.timeout_sec + _LONGEST_PAUSE_SEC)
    )
    if fault := (faults[0] if faults else _CAUSES[TimeoutError]):
        raise LedgerError(f"{fault.format(timeout=settings.timeout_sec)}.")


def _parsed(address: str) -> Url | None:
    """Return the parts of an http(s) address, or None for a mistyped one."""
    try:
        url = parse_url(address)
    except ValueError:
        return None
    usable = url.scheme in ("http", "https") and url.host and url.port != 0
    return url if usable and re.fullmatch(r"[!-~]+", address) else None


def _send(url: Url, body: bytes, settings: Notify) -> str | None:
    """Post `body`, with retries, and return what went wrong, or None if it was accepted."""
    retry = _Retry(
        settings.retries,
        allowed_methods=None,
        status_forcelist=_PASSING_STATUSES,
        raise_on_status=False,
    )
    headers = {"Content-Type": "application/json", "User-Agent": f"confidence-ledger/{__version__}"}
    try:
        with _pool(url) as pool:
            answer = pool.request(
                "POST",
                url._replace(auth=None).url,
                body=body,
                headers=headers | _login(url, "basic_auth"),
                retries=retry,
                timeout=settings.timeout_sec,
                # A redirected POST becomes a GET, which would succeed and deliver nothing.
                redirect=False,
                preload_content=False,
            )
            said = answer.read(_LONGEST_REASON + 1) if answer.status >= 400 else b""
            answer.close()
    except Exception as error:
        return _cause(error) + _tries(settings.retries if isinstance(error, MaxRetryError) else 0)
    if 200 <= answer.status < 300:
        return None
    hint = "; give the address that it redirects to" if answer.status < 400 else ""
    # Only a bare code such as Slack's is repeated. Any other answer might quote the address.
    if re.fullmatch(rb"[a-z]+(_[a-z]+)+", said) and said.decode() not in unquote(url.url):
        hint = f" ({said.decode()})"
    retries = len(answer.retries.history) if answer.retries else 0
    return f"The webhook answered with status {answer.status}{hint}{_tries(retries)}"


def _pool(url: Url) -> urllib3.PoolManager:
    """Return connections to `url`, through the proxy that the environment names for it."""
    named = getproxies().get(url.scheme or "")
    if not named or proxy_bypass(url.netloc or ""):
        return urllib3.PoolManager()
    proxy = parse_url(named if "://" in named else f"http://{named}")
    return urllib3.ProxyManager(proxy.url, proxy_headers=_login(proxy, "proxy_basic_auth"))


def _login(url: Url, kind: str) -> dict[str, str]:
    """Return the header for the `user:password@` of an address, if it has one."""
    if not url.auth:
        return {}
    return make_headers(**{kind: unquote(url.auth, "latin-1")})  # type: ignore[arg-type]


def _cause(error: BaseException | None) -> str:
    """Return our words for the system's error, which urllib3 wraps in several of its own."""
    while error is not None:
        if isinstance(error, ProxyError):
            return "The proxy that the environment names could not be used"
        for kind, text in _CAUSES.items():
            if isinstance(error, kind):
                return text
        wrapped = [each for each in error.args if isinstance(each, BaseException)]
        error = wrapped[0] if wrapped else error.__cause__
    return "The webhook could not be reached"


def _tries(retries: int) -> str:
    """Return the words that count the tries, when there was more than one."""
    return f" ({retries + 1} tries)" if retries else ""
