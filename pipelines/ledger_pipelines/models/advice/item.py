"""One row of `recommendations`."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from ledger_pipelines.models.policy.remedies import shortage
from ledger_pipelines.text import command, rounded_up

#: The rows to ask for where no count is known, and the most to ask for at once.
_FIRST_SHEET, _LONGEST_SHEET = 300, 2000


@dataclass(frozen=True, kw_only=True)
class Advice:
    agent_id: str
    task_type: str
    kind: Literal["calibrator", "weights", "threshold", "unblock", "collect_labels", "slice"]
    #: What within the group it is about, such as a zone. Unique per group and kind.
    subject: str
    #: `change` something, `keep` what is there, or `collect` labels.
    action: Literal["change", "keep", "collect"]
    #: Short text or JSON for the setting now and as proposed.
    current: str | None = None
    proposed: str | None = None
    #: Measured on held-out decisions, in `gain_unit`; None where nothing was measured.
    expected_gain: float | None = None
    gain_unit: str | None = None
    #: Roughly how many of the window's decisions it would serve better. It ranks advice across
    #: kinds: gain per decision (log loss, share rerouted) times the group's decisions.
    impact: float = 0.0
    #: A few words that say what is to happen.
    title: str
    #: Plain sentences, which need not name the group.
    reason: str
    #: What a person types to do it.
    command: str | None = None
    #: The labels that it asks people for; 0 where it asks for some and cannot say how many.
    labels: int | None = None
    #: The further decisions that it takes to supply them, where only some scores will do.
    decisions: int | None = None

    def within_reach(self, ungraded: int) -> "Advice":
        """Return advice that asks for labels with its command, given the rows left to grade."""
        if self.labels is None:
            return self
        if not ungraded:
            return replace(
                self,
                title=f"Log and grade more decisions{''.join(self.title.partition(',')[1:])}",
                reason=f"{self.reason} {shortage(self.labels, ungraded, self.decisions)}",
            )
        wanted = min(rounded_up(self.labels or _FIRST_SHEET), ungraded)
        return replace(
            self,
            reason=f"{self.reason} {shortage(self.labels, ungraded, self.decisions)}".rstrip(),
            command=sheet_command(self.agent_id, self.task_type, wanted),
        )

    @property
    def done_by(self) -> str:
        """Return `profile` for what the next profile does or keeps by itself, and else `person`."""
        in_profile = self.kind in ("calibrator", "threshold") or self.subject in (
            "weights",
            "learned score",
        )
        return (
            "profile"
            if self.action == "keep" or (in_profile and self.action == "change")
            else "person"
        )


def sheet_command(agent_id: str, task_type: str, labels: int | None = None) -> str:
    """Return the command that writes a sheet of one group's decisions to grade."""
    limit = min(labels or _FIRST_SHEET, _LONGEST_SHEET)
    group = f"--agent={agent_id}", f"--task={task_type}"
    # Each group has a file of its own, or the second command would overwrite the first's sheet.
    name = re.sub(r"\W+", "-", f"sheet {agent_id[:25]} {task_type[:25]}")
    return command("review", "export", *group, "--limit", limit, "--out", f"{name}.xlsx")
