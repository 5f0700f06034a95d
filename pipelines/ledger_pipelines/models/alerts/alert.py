"""One row of `alerts`."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

Kind = Literal[
    "drift",
    "miscalibration",
    "zone_error_rate",
    "floor_too_low",
    "low_confidence",
    "confidence_collapse",
    "constant_confidence",
    "judge_changed",
    "judge_disagrees",
    "reviewer_outlier",
    "review_backlog",
    "floor_closed",
    "waived_zone",
    "bad_slice",
    "overdue",
    "agent_silent",
    "stale_source",
    "data_quality",
]
Severity = Literal["critical", "warning"]


@dataclass(frozen=True, kw_only=True)
class Alert:
    kind: Kind
    agent_id: str | None = None
    task_type: str | None = None
    #: What tells it from others of its kind and group. It must not change while the alert is open.
    subject: str | None = None
    severity: Severity
    first_raised_on: date
    #: Whole sentences, which need not name the group.
    message: str
