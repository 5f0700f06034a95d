"""Brings the webhook up to date with a build, and says how that went."""

import os
import time
from dataclasses import dataclass

from ledger_pipelines.config.operations import Notify
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.outputs.notify import messages, notices
from ledger_pipelines.store import Lake
from ledger_pipelines.store.builds import PublishedBuild
from ledger_pipelines.text import counted

# Slack takes about one message a second.
_SLACK_PAUSE_SEC = 1.0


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
    from ledger_pipelines.outputs.notify.webhook import post

    compose = messages.as_slack if settings.format == "slack" else messages.as_json
    sent: list[notices.Notice] = []
    error = None
    try:
        if not (address := os.environ.get(settings.webhook_env, "").strip()):
            raise LedgerError("The environment variable that notify.webhook_env names is not set.")
        with lake.lock():
            delivered = notices.load_delivered(lake)
            for part, body in compose(latest.as_of, notices.pending(latest, delivered)):
                if sent and settings.format == "slack":
                    time.sleep(_SLACK_PAUSE_SEC)
                post(address, body, settings)
                sent += part
                notices.mark_delivered(lake, delivered, part)
    except LedgerError as failure:
        error = str(failure)
    except OSError as failure:
        error = f"Cannot keep the record of deliveries in {lake.state}: {failure.strerror}."
    new = sum(notice.status == "new" for notice in sent)
    return Delivery(new, len(sent) - new, error)
