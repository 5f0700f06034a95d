"""What the webhook has been told, and what it has yet to hear."""

import hashlib
from collections.abc import Iterable
from datetime import date
from typing import Literal

import msgspec
from msgspec.structs import replace

from ledger_pipelines.errors import LedgerError
from ledger_pipelines.models.alerts.errors import shown_subject
from ledger_pipelines.outputs.findings import read_findings
from ledger_pipelines.store import Lake
from ledger_pipelines.store.builds import PublishedBuild, recorded_config
from ledger_pipelines.store.files import write_atomically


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

_RECORD = "delivered_alerts.json"
_IDENTITY = ("kind", "agent_id", "task_type", "subject")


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
    subject = shown_subject(sent.kind, sent.subject, show_slices)
    message = sent.message if subject == sent.subject else "The slice's value is no longer named."
    return replace(sent, status="resolved", subject=subject, message=message)


def load_delivered(lake: Lake) -> Delivered:
    """Return the open alerts that the webhook has accepted."""
    try:
        return msgspec.json.decode((lake.state / _RECORD).read_bytes(), type=Delivered)
    except FileNotFoundError:
        return {}
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise LedgerError(
            f"{lake.state / _RECORD} is damaged. Delete it, and every open alert is sent again."
        ) from None


def mark_delivered(lake: Lake, delivered: Delivered, sent: Iterable[Notice]) -> None:
    """Enter the notices that were `sent` in `delivered`, and in the lake's copy of it."""
    for notice in sent:
        if notice.status == "new":
            delivered[notice.id] = notice
        else:
            del delivered[notice.id]
    write_atomically(lake.state / _RECORD, msgspec.json.encode(delivered))
