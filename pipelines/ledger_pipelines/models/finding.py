"""A finding is an alert or a piece of advice: a kind, the row of facts that shows it, and its words."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from datetime import date
from typing import Literal

import polars as pl

from ledger_pipelines.models.inputs import GROUP, Inputs, Row
from ledger_pipelines.text import counted

#: The kinds of alert from cause to effect, each with what to do about it.
ALERT_KINDS = {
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
class Finding:
    kind: str
    #: The row that shows it.
    facts: Row

    @property
    def agent_id(self) -> str | None:
        """Return the agent that it is about, if any."""
        return self.facts.get("agent_id")

    @property
    def task_type(self) -> str | None:
        """Return the task that it is about, if any."""
        return self.facts.get("task_type")


@dataclass(frozen=True)
class Alert(Finding):
    """A row of `alerts`."""

    first_raised_on: date
    #: Whole sentences, which need not name the group.
    message: str
    #: What tells it from others of its kind and group. It must not change while the alert is open.
    subject: str | None = None
    critical: bool = False

    @property
    def severity(self) -> str:
        """Return `critical` or `warning`."""
        return "critical" if self.critical else "warning"


@dataclass(frozen=True)
class Advice(Finding):
    """A row of `recommendations`, whose spec describes the fields that are published."""

    subject: str
    action: Literal["change", "keep", "collect"]
    title: str
    #: Whole sentences, which need not name the group.
    detail: str
    _: KW_ONLY
    current: str | None = None
    proposed: str | None = None
    expected_gain: float | None = None
    gain_unit: str | None = None
    command: str | None = None
    #: Roughly how many of the window's decisions it would serve better. It ranks advice across
    #: kinds: gain per decision (log loss, share rerouted) times the group's decisions.
    impact: float = 0.0
    #: The next profile makes the change by itself.
    by_profile: bool = False
    #: The labels that it asks people for; 0 where it asks for some and cannot say how many.
    labels: int | None = None
    #: The further decisions that it takes to supply them, where only some scores will do.
    decisions: int | None = None
    #: What those labels are for, as the end of the title, such as "to test its claims".
    purpose: str | None = None

    @property
    def done_by(self) -> str:
        """Return `profile` for what the next profile does or keeps by itself, and else `person`."""
        return "profile" if self.by_profile or self.action == "keep" else "person"


def label_request(facts: Row, subject: str, purpose: str, detail: str, labels: int) -> Advice:
    """Return the advice to grade more of a group's work. `labels` is 0 if their number is unknown."""
    proposed = counted(labels, "more label") if labels else None
    advice = Advice("collect_labels", facts, subject, "collect", "Grade more of its work", detail)
    return replace(advice, purpose=purpose, proposed=proposed, labels=labels)


def findings_table(inputs: Inputs, findings: Sequence[Finding], *fields: str) -> pl.DataFrame:
    """Return these fields of each finding with its group's trust basis, without retired groups."""
    types = {"first_raised_on": pl.Date, "expected_gain": pl.Float64, "impact": pl.Float64}
    schema = {name: types.get(name, pl.String) for name in ("kind", *GROUP, "subject", *fields)}
    rows = pl.DataFrame(
        {name: [getattr(each, name) for each in findings] for name in schema}, schema
    )
    trust = inputs.frame("historical_accuracy", *GROUP, "trust_basis")
    return inputs.without_retired(rows).join(trust, on=GROUP, how="left")
