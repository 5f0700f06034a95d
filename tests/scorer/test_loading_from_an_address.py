"""Profiles from servers that the tests start on loopback."""

import gzip
import os
import pickle
import shutil
import ssl
import subprocess
import sys
import threading
import time
import traceback
from base64 import b64encode
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from confidence_ledger import ProfileError, Scorer

SECRET = "hunter2"


@pytest.fixture
def serve(monkeypatch):
    """Starts a server. Its `answer` is (status, headers, body), or a function of the handler."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    servers = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append((self.path, dict(self.headers)))
            answer = self.server.answer
            with suppress(OSError):
                if answer := answer(self) if callable(answer) else answer:
                    self.send_response(answer[0], f"about {self.path}")
                    for header in answer[1].items():
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(answer[2])

        def log_message(self, *_):
            pass

    def start(answer, tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.answer, server.asked = answer, []
        scheme, host = "https" if tls else "http", f"127.0.0.1:{server.server_port}"
        server.plain = f"{scheme}://{host}"
        server.url = f"{scheme}://me:{SECRET}@{host}/profile.json?token={SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def good(write_profile):
    return 200, {}, write_profile().read_bytes()


def zone(scorer, **given):
    return scorer.score("reader", "totals", raw=0.95, **given).zone


def refusal(url, **limits):
    with pytest.raises(ProfileError) as caught:
        Scorer.load(url, **limits)
    error = caught.value
    ours = traceback.TracebackException(
        type(error), error, error.__traceback__.tb_next, capture_locals=True
    )
    assert SECRET not in "".join(ours.format()) + repr(error.__context__)
    return str(error)


def test_the_password_and_the_token_reach_their_server(serve, good):
    server = serve(good)
    scorer = Scorer.load(server.url)
    [(path, headers)] = server.asked
    assert zone(scorer) == "auto_approve"
    assert path == f"/profile.json?token={SECRET}"
    assert headers["Authorization"] == "Basic " + b64encode(b"me:hunter2").decode()
    assert SECRET not in repr(scorer) + repr(vars(scorer))


@pytest.mark.parametrize(
    ("header", "value", "condition"),
    [
        ("ETag", '"one"', "If-None-Match"),
        ("Last-Modified", "Sun, 01 Mar 2020 10:00:00 GMT", "If-Modified-Since"),
    ],
)
def test_a_reload_asks_only_for_a_change(serve, good, write_profile, header, value, condition):
    server = serve((200, {header: value}, good[2]))
    scorer = Scorer.load(server.url)
    server.answer = 304, {}, b""
    assert scorer.reload() and zone(scorer) == "auto_approve"
    server.answer = 200, {header: "damaged"}, b"{"
    assert not scorer.reload()
    server.answer = 200, {}, write_profile(floors={}).read_bytes()
    assert scorer.reload() and zone(scorer) == "human_review"
    assert [headers.get(condition) for _, headers in server.asked] == [None, value, value, value]


def test_a_time_that_could_hide_a_second_change_is_no_condition(serve, good):
    server = serve((200, {"Last-Modified": formatdate(time.time() + 5, usegmt=True)}, good[2]))
    assert Scorer.load(server.url).reload()
    assert "If-Modified-Since" not in server.asked[1][1]


def test_a_failed_reload_keeps_the_profile_until_it_lapses(serve, good, caplog):
    server = serve(good)
    scorer = Scorer.load(server.url)
    server.answer = 503, {}, b""
    assert not scorer.reload()
    assert f"{server.plain}/profile.json cannot be read: the server answered 503" in caplog.text
    assert SECRET not in caplog.text
    assert zone(scorer) == "auto_approve"
    assert zone(scorer, at=datetime.now(UTC) + timedelta(days=16)) == "human_review"


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nX: ", b"HTTP/1.0 200 OK\r\n\r\n"])
def test_the_time_out_covers_a_server_that_drips(serve, start):
    def drip(handler):
        handler.wfile.write(start)
        for _ in range(60):
            time.sleep(0.05)
            handler.wfile.write(b" ")

    url, began = serve(drip).url, time.monotonic()
    assert "longer than 0.2 seconds" in refusal(url, timeout=0.2)
    assert time.monotonic() - began < 2


def test_scoring_goes_on_during_a_reload(serve, good):
    server, arrived, release = serve(good), threading.Event(), threading.Event()
    scorer = Scorer.load(server.url)
    server.answer = lambda _: (arrived.set(), release.wait(10), good)[2]
    reloading = threading.Thread(target=scorer.reload)
    reloading.start()
    assert arrived.wait(10) and zone(scorer) == "auto_approve" and reloading.is_alive()
    release.set()
    reloading.join()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((200, {}, b" " * 101), "larger than 100 bytes"),
        ((200, {"Content-Length": "101"}, b""), "larger than 100 bytes"),
        ((200, {}, b"<html>"), "not JSON"),
        ((304, {}, b""), "answered 304"),
        ((401, {}, b""), "answered 401 Unauthorized"),
        ((302, {"Location": f"/again?token={SECRET}"}, b""), "redirects more than"),
        ((302, {"Location": "file:profile.json"}, b""), "not HTTPS"),
        (lambda handler: handler.wfile.write(handler.path.encode()) and None, "BadStatusLine"),
    ],
)
def test_a_bad_answer_is_refused_without_the_secret(serve, answer, cause):
    assert cause in refusal(serve(answer).url, max_bytes=100)


def test_a_bad_address_is_refused_without_the_secret(serve, good):
    server = serve(good)
    for old, new in [("http", "s3"), ("//", "/"), ("@", "/x@"), ("token", "a token")]:
        assert "cannot be read" in refusal(server.url.replace(old, new))
    assert not server.asked


def test_a_redirect_takes_no_credential_to_another_server(serve, good):
    other = serve(good)

    def redirect(handler):
        near = handler.path.startswith("/profile")
        location = f"/moved?token={SECRET}" if near else f"{other.plain}{handler.path}&signed=1"
        return 302, {"Location": location}, b""

    first = serve(redirect)
    assert zone(Scorer.load(first.url)) == "auto_approve"
    assert "Authorization" in first.asked[1][1]
    [(path, headers)] = other.asked
    assert path == "/moved?signed=1"
    assert "Authorization" not in headers and SECRET not in str(headers)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_is_verified_and_never_left(serve, good, tmp_path, monkeypatch):
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 "
        "-keyout key.pem -out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    secure, plain = serve(good, tls), serve(good)
    assert "not trusted" in refusal(secure.url)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    assert zone(Scorer.load(secure.url)) == "auto_approve"
    secure.answer = 302, {"Location": plain.plain}, b""
    assert "not HTTPS" in refusal(secure.url)
    assert not plain.asked


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_pickled_or_forked_scorer_reloads(serve, good):
    server = serve(good)
    scorer = pickle.loads(pickle.dumps(Scorer.load(server.url)))
    if (child := os.fork()) == 0:
        os._exit(0 if scorer.reload() else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert scorer.reload() and len(server.asked) == 3


def test_importing_the_scorer_loads_no_network_code():
    check = "import sys, confidence_ledger; assert not {'ssl', 'urllib.request'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_an_object_that_was_uploaded_gzipped_is_unpacked_within_the_limit(serve, good):
    server = serve((200, {"Content-Encoding": "gzip"}, gzip.compress(good[2] + b" " * 50_000)))
    assert zone(Scorer.load(server.url)) == "auto_approve"
    assert "larger than 40,000 bytes" in refusal(server.url, max_bytes=40_000)


def test_a_connection_that_ends_early_is_no_damaged_profile(serve, good):
    for headers, body in (
        ({"Content-Length": len(good[2])}, good[2][:-9]),
        ({"Content-Encoding": "gzip"}, gzip.compress(good[2])[:-9]),
    ):
        assert "connection ended" in refusal(serve((200, headers, body)).url)


@pytest.mark.parametrize(("age", "warns"), [("5", False), ("7200", True)])
def test_a_copy_that_waited_in_a_cache_is_named(serve, good, caplog, age, warns):
    server = serve((200, {"ETag": "1"}, good[2]))
    scorer = Scorer.load(server.url)
    server.answer = 304, {"Age": age}, b""
    assert scorer.reload()
    assert ("Cache-Control: no-cache" in caplog.text) == warns
    assert SECRET not in caplog.text


def test_a_refused_signature_is_explained(serve):
    store = serve((403, {}, b""))
    assert "may have expired" in refusal(store.url)
    front = serve((307, {"Location": f"{store.plain}/profile.json?token={SECRET}"}, b""))
    assert "not given your query string" in refusal(front.url)


def test_neither_a_slow_reload_nor_a_stale_server_lifts_a_pause(serve, write_profile, caplog):
    def answer(sequence, paused=()):
        pauses = [{"agent_id": agent, "task_type": None} for agent in paused]
        top = {"sequence": sequence, "paused": pauses}
        path = write_profile(top, last_outcome_at=None)
        return 200, {}, path.read_bytes()

    def hold():
        return scorer.score("reader", "totals", raw=0.99).hold

    before, paused, resumed = answer(1), answer(2, ["reader"]), answer(3)
    server = serve(before)
    scorer = Scorer.load(f"http://127.0.0.1:{server.server_port}/profile.json")
    first, asked, overtaken, results = (
        scorer.profile_version,
        threading.Event(),
        threading.Event(),
        [],
    )
    server.answer = lambda _: (asked.set(), overtaken.wait(30), before)[-1]
    slow = threading.Thread(target=lambda: results.append(scorer.reload()))
    slow.start()
    assert asked.wait(30)
    server.answer = paused
    assert scorer.reload() and hold() == "paused"
    overtaken.set()
    slow.join()
    assert results == [False] and hold() == "paused"

    server.answer = before
    scorer = pickle.loads(pickle.dumps(scorer))
    assert not scorer.reload() and hold() == "paused" and "older profile" in caplog.text
    server.answer = resumed
    assert scorer.reload() and (hold(), scorer.profile_version) == (None, first)
    server.answer = before
    assert scorer.reload()
    server.answer = paused
    assert not scorer.reload() and hold() is None


def test_profiles_with_no_sequence_are_ordered_by_their_day(write_profile):
    scorer = Scorer.load(write_profile({"format": 2, "as_of": "2026-03-02"}))
    for top, taken in [
        ({"format": 2, "as_of": "2026-03-01"}, False),
        ({"format": 2, "as_of": "2026-03-03"}, True),
        ({"sequence": 1, "as_of": "2026-03-03"}, True),
        ({"format": 2, "as_of": "2026-03-04"}, False),
    ]:
        write_profile(top)
        assert scorer.reload() == taken
