"""An open alert, and the kinds that there are."""

from dataclasses import dataclass
from datetime import date

from ledger_pipelines.models.inputs import Row

#: The kinds of alert from cause to effect, each with what to do about it.
KINDS = {
    "waived_zone": "Stop waiving certification",
    "drift": "Find out why its errors have risen",
    "bad_slice": "Mend it on the work that it gets wrong",
    "confidence_collapse": "Check its inputs: its confidence has collapsed",
    "constant_confidence": "Mend its confidence score",
    "zone_error_rate": "Read its mistakes in {subject}",
    "floor_too_low": "Raise its floor for {subject}",
    "floor_closed": "Find out why {subject} has closed",
    "low_confidence": "Check its inputs: its confidence is low",
    "miscalibration": "Do not take its confidence at face value",
    "data_quality": "Mend the log {subject}",
    "stale_source": "Check the feed of {subject}",
    "agent_silent": "Check why it has stopped logging",
    "judge_disagrees": "Mend or replace its judge",
    "reviewer_outlier": "Look into the reviews of {subject}",
    "review_backlog": "Clear its review queue",
    "judge_changed": "Confirm the new judge",
    "overdue": "Grade its overdue decisions",
}


@dataclass(frozen=True)
class Alert:
    #: One of `KINDS`.
    kind: str
    #: The row that shows it. Its `agent_id` and `task_type`, where it has them, are the alert's.
    facts: Row
    first_raised_on: date
    #: Whole sentences, which need not name the group.
    message: str
    #: What tells it from others of its kind and group. It must not change while the alert is open.
    subject: str | None = None
    critical: bool = False

    def as_row(self) -> Row:
        """Return its row of `alerts`, without the trust basis."""
        return vars(self) | {
            "agent_id": self.facts.get("agent_id"),
            "task_type": self.facts.get("task_type"),
            "severity": "critical" if self.critical else "warning",
        }
