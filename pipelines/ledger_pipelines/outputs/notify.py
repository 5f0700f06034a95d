"""Sends each new and each resolved alert, once, to a webhook, as JSON or as Slack messages."""

import hashlib
import html
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

import msgspec
from msgspec.structs import replace

from ledger_pipelines.config.operations import Notify
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.outputs.findings import read_findings
from ledger_pipelines.store import Lake
from ledger_pipelines.store.builds import PublishedBuild, recorded_config
from ledger_pipelines.store.journal import write_atomically
from ledger_pipelines.text import counted, printable

_RECORD = "delivered_alerts.json"
_IDENTITY = ("kind", "agent_id", "task_type", "subject")
_JSON_NOTICES = 100
# Slack splits a text at 4,000 characters, also in the middle of an escape.
_SLACK_CHARACTERS, _SLACK_NAME, _SLACK_MESSAGE = 3_500, 200, 2_000
# Slack takes about one message a second.
_SLACK_PAUSE_SEC = 1.0


class Notice(msgspec.Struct, frozen=True, kw_only=True):
    """An alert that opened or closed. A resolved one repeats what was sent when it opened."""

    #: The same in every try and in the resolution, so that a receiver can match and drop repeats.
    id: str
    status: Literal["new", "resolved"]
    kind: str
    agent_id: str | None
    task_type: str | None
    subject: str | None
    severity: str
    first_raised_on: date
    message: str
    trust_basis: str | None


#: The open alerts that were delivered, by id.
Delivered = dict[str, Notice]
#: The notices that a request carries, and its body.
Message = tuple[Sequence[Notice], bytes]


@dataclass(frozen=True)
class Delivery:
    #: The alerts that the webhook accepted.
    new: int
    resolved: int
    #: Why the rest was not sent, or None when nothing is left.
    error: str | None

    def __str__(self) -> str:
        """Return the sentence that a run's summary prints."""
        sent = f"Sent {counted(self.new, 'new alert')} and {self.resolved:,} resolved."
        if not self.error:
            return sent if self.new or self.resolved else "No alert is new or resolved."
        failed = f"Delivery failed. {self.error} The next run tries again."
        return f"{sent} {failed}" if self.new or self.resolved else failed


def deliver_alerts(lake: Lake, settings: Notify, latest: PublishedBuild) -> Delivery | None:
    """Send what changed since the last delivery. Return None when no webhook is configured.

    A failure is returned, not raised: the day is published whether or not anyone hears of it.
    """
    if settings.webhook_env is None:
        return None
    # Imported here because a run without a webhook should not wait for the TLS library.
    from ledger_pipelines.outputs.webhook import post

    compose = as_slack if settings.format == "slack" else as_json
    sent: list[Notice] = []
    error = None
    try:
        if not (address := os.environ.get(settings.webhook_env, "").strip()):
            raise LedgerError("The environment variable that notify.webhook_env names is not set.")
        with lake.lock():
            delivered = _load_delivered(lake)
            for part, body in compose(latest.as_of, pending(latest, delivered)):
                if sent and settings.format == "slack":
                    time.sleep(_SLACK_PAUSE_SEC)
                post(address, body, settings)
                sent += part
                _mark_delivered(lake, delivered, part)
    except LedgerError as failure:
        error = str(failure)
    except OSError as failure:
        error = f"Cannot keep the record of deliveries in {lake.state}: {failure.strerror}."
    new = sum(notice.status == "new" for notice in sent)
    return Delivery(new, len(sent) - new, error)


def pending(build: PublishedBuild, delivered: Delivered) -> list[Notice]:
    """Return the notices still to send: new alerts, the most urgent first, then resolved ones."""
    standing = {}
    for alert in read_findings(build).alerts:
        identity = msgspec.json.encode([alert[field] for field in _IDENTITY])
        key = hashlib.sha256(identity).hexdigest()[:16]
        standing[key] = msgspec.convert({**alert, "id": key, "status": "new"}, Notice)
    shown = recorded_config(build.manifest()).report.show_slices
    return [
        *(notice for key, notice in standing.items() if key not in delivered),
        *(_resolved(old, shown) for key, old in delivered.items() if key not in standing),
    ]


def _resolved(sent: Notice, show_slices: tuple[str, ...]) -> Notice:
    """Return the notice that closes one that was sent. It repeats no value that is now hidden."""
    field, _, value = (sent.subject or "").partition("=")
    named = sent.kind == "bad_slice" and not re.fullmatch(r"\(hidden( \d+)?\)", value)
    if named and field not in show_slices:
        message = "The slice's value is no longer named."
        sent = replace(sent, subject=f"{field}=(hidden)", message=message)
    return replace(sent, status="resolved")


def _load_delivered(lake: Lake) -> Delivered:
    """Return the open alerts that the webhook has accepted."""
    try:
        return msgspec.json.decode((lake.state / _RECORD).read_bytes(), type=Delivered)
    except FileNotFoundError:
        return {}
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise LedgerError(
            f"{lake.state / _RECORD} is damaged. Delete it, and every open alert is sent again."
        ) from None


def _mark_delivered(lake: Lake, delivered: Delivered, sent: Iterable[Notice]) -> None:
    """Enter the notices that were `sent` in `delivered`, and in the lake's copy of it."""
    for notice in sent:
        if notice.status == "new":
            delivered[notice.id] = notice
        else:
            del delivered[notice.id]
    write_atomically(lake.state / _RECORD, msgspec.json.encode(delivered))


def as_json(as_of: date, notices: Sequence[Notice]) -> Iterator[Message]:
    """Yield the requests that carry the notices as JSON, a hundred at a time."""
    for start in range(0, len(notices), _JSON_NOTICES):
        part = notices[start : start + _JSON_NOTICES]
        yield part, msgspec.json.encode({"as_of": as_of, "alerts": part})


def as_slack(as_of: date, notices: Sequence[Notice]) -> Iterator[Message]:
    """Yield the requests that carry the notices as Slack messages, each short enough for Slack."""
    title = f"confidence-ledger alerts, {as_of}"
    part: list[Notice] = []
    text = title
    for notice in notices:
        line = f"\n\n{_slack_line(notice)}"
        if part and len(text) + len(line) > _SLACK_CHARACTERS:
            yield part, _slack_body(text)
            part, text = [], f"{title}, continued"
        part.append(notice)
        text += line
    if part:
        yield part, _slack_body(text)


def _slack_body(text: str) -> bytes:
    """Return the body of a Slack message that shows `text` unformatted."""
    # Slack has no escape for * _ ~ or `, so its formatting is turned off.
    plain = {"mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
    return msgspec.json.encode({"text": text, **plain})


def _slack_line(notice: Notice) -> str:
    """Return the words for one notice in Slack."""
    names = filter(None, [notice.agent_id, notice.task_type, notice.subject])
    place = " / ".join(_escaped(name, _SLACK_NAME) for name in names)
    what = f"{notice.kind} in {place}" if place else notice.kind
    if notice.status == "resolved":
        return f"Resolved: {what}, first raised on {notice.first_raised_on}."
    trust = f" ({notice.trust_basis})" if notice.trust_basis else ""
    return f"New, {notice.severity}: {what}{trust}\n{_escaped(notice.message, _SLACK_MESSAGE)}"


def _escaped(text: str, limit: int) -> str:
    """Return text escaped and cut for Slack, where `<!channel>` would page everyone."""
    escaped = html.escape(printable(text), quote=False)
    if len(escaped) <= limit:
        return escaped
    return html.escape(html.unescape(escaped[:limit]), quote=False) + "…"
