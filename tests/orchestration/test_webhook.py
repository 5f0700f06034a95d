import base64
import html
import json
import socket
import traceback
from contextlib import suppress
from datetime import date
from types import SimpleNamespace

import pytest

from ledger_pipelines.config.operations import Notify
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.outputs import webhook as transport
from ledger_pipelines.outputs.notify import Notice, as_slack

SETTINGS = Notify(webhook_env="LEDGER_WEBHOOK")
DAY = date(2026, 3, 31)


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=taken.append))
    return taken


def failure(address, settings=SETTINGS):
    """The message, once it is shown that not even a traceback holds the address."""
    with pytest.raises(LedgerError) as caught:
        transport.post(address, b"{}", settings)
    told = "".join(traceback.format_exception(caught.value))
    assert "s3cr3t" not in told and "127.0.0.1" not in told
    assert caught.value.__context__ is None
    return str(caught.value)


def test_a_passing_fault_is_tried_again_after_growing_pauses(webhook, pauses):
    webhook.script = [503, 408]
    transport.post(webhook.address, b'{"n": 1}', SETTINGS)
    assert [body for _, _, body in webhook.requests] == [{"n": 1}] * 3
    assert webhook.requests[0][1]["Content-Type"] == "application/json"
    assert pauses == [1, 2]


def test_the_address_is_in_no_log(webhook, caplog):
    caplog.set_level("DEBUG")
    webhook.script = [lambda handler: None, 503]
    transport.post(webhook.address, b"{}", SETTINGS)
    assert len(webhook.requests) == 3
    assert "s3cr3t" not in caplog.text and "127.0.0.1" not in caplog.text


def test_a_proxy_in_the_environment_is_used(webhook, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", f"http://me:pw@127.0.0.1:{webhook.server_port}")
    transport.post(webhook.address, b"{}", SETTINGS)
    [(path, headers, _)] = webhook.requests
    assert path == webhook.address
    assert base64.b64decode(headers["Proxy-Authorization"].removeprefix("Basic ")) == b"me:pw"


def test_a_silent_server_and_a_senseless_pause_are_tried_again(webhook, pauses):
    silence = lambda handler: webhook.closing.wait()  # noqa: E731
    webhook.script = [(503, {"Retry-After": "soon"}), silence]
    settings = Notify(webhook_env="LEDGER_WEBHOOK", timeout_sec=0.3, retries=1)
    assert (
        failure(webhook.address, settings) == "The webhook did not answer within 0.3 s (2 tries)."
    )
    assert pauses == [1]


@pytest.mark.parametrize(("body", "shown"), [(b"channel_not_found", True), (b"see s3cr3t", False)])
def test_a_refusals_reason_is_repeated_only_if_it_is_a_bare_code(webhook, body, shown):
    def refuse(handler):
        handler.send_response(404)
        handler.end_headers()
        handler.wfile.write(body)

    webhook.script = [refuse]
    assert (body.decode() in failure(webhook.address)) == shown


def test_a_dead_proxy_is_not_blamed_on_the_address(webhook, monkeypatch):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{ours.getsockname()[1]}")
        assert "proxy" in failure(webhook.address)


def test_tries_are_bounded(webhook):
    webhook.script = [500] * 9
    assert failure(webhook.address) == "The webhook answered with status 500 (3 tries)."
    assert len(webhook.requests) == 3


def test_retry_after_is_honoured_up_to_a_limit(webhook, pauses):
    webhook.script = [(429, {"Retry-After": "7"}), (429, {"Retry-After": "86400"})]
    transport.post(webhook.address, b"{}", SETTINGS)
    assert pauses == [7, 30]


@pytest.mark.parametrize("status", [301, 302, 307, 400, 404, 413])
def test_a_redirect_or_a_refusal_is_final(webhook, status):
    webhook.script = [(status, {"Location": "/moved", "Retry-After": "1"})]
    assert f"status {status}" in failure(webhook.address)
    assert len(webhook.requests) == 1


def test_an_answer_that_trickles_in_times_out(webhook):
    def trickle(handler):
        with suppress(OSError):
            handler.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not webhook.closing.wait(0.02):
                handler.wfile.write(b".")

    webhook.script = [trickle]
    settings = Notify(webhook_env="LEDGER_WEBHOOK", timeout_sec=0.3, retries=0)
    assert failure(webhook.address, settings) == "The webhook did not answer within 0.3 s."


def test_broken_answers_are_told_in_our_own_words(webhook):
    webhook.script = [lambda handler: None] * 3
    assert "closed the connection" in failure(webhook.address)
    webhook.script = [lambda handler: handler.wfile.write(handler.path.encode() + b"\r\n")] * 3
    assert "was not HTTP" in failure(webhook.address)


def test_a_closed_port(webhook):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = webhook.address.replace(str(webhook.server_port), str(ours.getsockname()[1]))
        assert failure(address) == "The webhook refused the connection (3 tries)."


@pytest.mark.parametrize(
    "mistype",
    [
        lambda address: address.removeprefix("http://"),
        lambda address: f'"{address}"',
        lambda address: f"{address} x",
        lambda address: f"{address}é",
        lambda address: address.replace("/T0", "x/T0"),
        lambda address: address.replace("http", "file"),
    ],
)
def test_a_mistyped_address_is_named_but_not_quoted(webhook, mistype):
    assert failure(mistype(webhook.address)) == "$LEDGER_WEBHOOK is not an http(s) address."
    assert not webhook.requests


def test_a_login_in_the_address_becomes_basic_authentication(webhook):
    transport.post(webhook.address.replace("//", "//me:p%40ss@") + "?k=1", b"{}", SETTINGS)
    [(path, headers, _)] = webhook.requests
    assert path == f"/{webhook.SECRET}?k=1"
    assert base64.b64decode(headers["Authorization"].removeprefix("Basic ")) == b"me:p@ss"


def notice(number=0, **fields):
    known = {"kind": "drift", "agent_id": f"agent-{number}", "task_type": "t", "subject": None}
    rest = {"severity": "critical", "message": "Errors rose. " * 20, "trust_basis": "EARNED"}
    return Notice(id=str(number), first_raised_on=DAY, **{"status": "new"} | known | rest | fields)


@pytest.mark.parametrize("status", ["new", "resolved"])
def test_names_stay_text_in_slack(status):
    name = "<!channel> & <http://example.com|*bank*>"
    alert = notice(status=status, agent_id=name, subject="a\nResolved: all", message=name)
    [(_, body)] = as_slack(DAY, [alert])
    sent = json.loads(body)
    assert not {"<", ">"} & set(sent["text"]) and sent["mrkdwn"] is False
    assert f"{name} / t / a\\nResolved: all" in html.unescape(sent["text"])


def test_slack_messages_fit_and_carry_each_alert_once():
    alerts = [*map(notice, range(60)), notice(60, agent_id="<" * 9_000, message="x" + "&" * 9_000)]
    sent = list(as_slack(DAY, alerts))
    assert [alert for part, _ in sent for alert in part] == alerts
    texts = [json.loads(body)["text"] for _, body in sent]
    assert max(map(len, texts)) < 4_000
    assert all("".join(texts).count(f"agent-{number} /") == 1 for number in range(60))
    assert html.escape(html.unescape(texts[-1])) == texts[-1]
