"""What the scorer says of one decision."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, make_dataclass, replace
from datetime import datetime
from typing import Any

from confidence_ledger import checks
from confidence_ledger.profile import percent
from confidence_ledger.weighting import LearnedScore


class RedFlag(float):
    """A number that also sends the decision to review, whatever the score."""

    reason: str

    def __new__(cls, value: float, reason: str) -> "RedFlag":
        """Return `value` as a number that carries `reason`."""
        flag = super().__new__(cls, value)
        flag.reason = reason
        return flag

    def __reduce__(self) -> tuple[type["RedFlag"], tuple[float, str]]:
        """Return what pickle needs to keep the reason."""
        return RedFlag, (float(self), self.reason)

    def __repr__(self) -> str:
        """Return the call that would make this flag."""
        return f"RedFlag({float(self)!r}, {self.reason!r})"

    def __str__(self) -> str:
        """Return the number alone, as any other would be written."""
        return str(float(self))


@dataclass(frozen=True, slots=True, eq=False)
class Score:
    """A scored and routed decision. Act on `zone`; when `review` is true, have it graded.

    Under a forced hold `raw` and `confidence` are red flags, so whatever is scored or combined
    from them is held too. So they are where `has_score` is false.
    """

    agent_id: str
    task_type: str
    #: The score before the calibrator. Floors apply to it, and it is logged as the claim.
    raw: float
    #: The calibrated score: the estimated chance of being right.
    confidence: float
    trust_basis: str
    graded_count: int
    #: The zone applied, which for a held decision is the review zone.
    zone: str
    review: bool
    #: The chance that `review` had of being true. The pipeline's estimates rest on it.
    review_probability: float
    #: Why the decision was kept from its score's zone, in one word; None if it was not.
    hold: str | None
    #: Why it was held, or else why it is UNEARNED, in a sentence.
    reason: str | None
    #: Labels missing before that reason goes; None where no count is known to mend it.
    labels_needed: int | None
    #: The values that were present, with the history signal if it was filled in.
    signals: Mapping[str, float]
    profile_version: str | None
    scored_at: datetime
    #: The model, prompt or workflow, as the caller named it.
    agent_version: str | None
    #: The slices that the caller gave, as text.
    slices: Mapping[str, str]
    _weights: Mapping[str, float] = field(repr=False)
    _held_zone: str = field(repr=False)
    _caveat: str = field(repr=False)
    _learned: LearnedScore | None = field(repr=False)
    #: False until a score is learned from signals outside 0 to 1. `raw` and `confidence` are then
    #: placeholders, and no claim is logged.
    has_score: bool

    def __str__(self) -> str:
        """Return the confidence with its trust basis and the size of its record."""
        basis = f"{self.trust_basis}, {self.graded_count} graded{self._caveat}"
        return f"{percent(self.confidence if self.has_score else None)} ({basis})"

    def escalate(self, reason: str) -> "Score":
        """Return a copy that is sure to be reviewed, and is recorded as such.

        Decide without looking at `review`: escalating only undrawn decisions skews the sample.
        """
        reason = checks.name(reason, "reason")
        if self.hold == "forced":
            reason = f"{self.reason}; {reason}"
        return replace(
            self,
            raw=RedFlag(self.raw, reason),
            confidence=RedFlag(self.confidence, reason),
            zone=self._held_zone,
            review=True,
            review_probability=1.0,
            hold="forced",
            reason=reason,
            labels_needed=None,
        )

    def explain(self) -> str:
        """Return the score signal by signal, then its zone and the reason for any hold."""
        version = f", version {self.agent_version}" if self.agent_version else ""
        lines = [f"{self.agent_id} / {self.task_type}{version}: {self}"]
        details = self._details()
        width = max(map(len, details), default=0)
        lines += [f"  {name:<{width}}  {detail}" for name, detail in details.items()]
        if self._learned:
            lines.append(f"  the learned score starts from log-odds {self._learned.intercept:+.3f}")
        raw = f"raw {self.raw:.3f}" if self.has_score else "no score"
        drawn = "drawn" if self.review else "not drawn"
        lines.append(
            f"  {raw}, zone {self.zone}, "
            f"{drawn} for review at probability {self.review_probability:g}"
        )
        if self.reason:
            lines.append(f"  {'held' if self.hold else 'note'}: {self.reason}")
        return "\n".join(lines)

    def _details(self) -> dict[str, str]:
        """Return each signal's value and its part in the raw score, in words."""
        details = {name: f"{value:g}" for name, value in self.signals.items()}
        if self._learned:
            for name, part in self._learned.parts(self.signals).items():
                details[name] = f"{details.get(name, 'missing')} adds {part:+.3f}"
        elif self.has_score:
            total = sum(self._weights.get(name, 0.0) for name in self.signals)
            for name, value in self.signals.items():
                share = self._weights.get(name, 0.0) / total
                details[name] = f"{value:.3f} x weight {share:.3f} = {value * share + 0.0:.3f}"
            for name in self._weights:
                details.setdefault(name, "missing: its weight goes to the others")
        return details


_Draft = make_dataclass(
    "_Draft", [each.name for each in fields(Score)], slots=True, eq=False, repr=False
)


def new_score(*values: Any) -> Score:
    """Return `Score(*values)`, several times quicker than a frozen class can fill itself in."""
    score: Score = _Draft(*values)
    score.__class__ = Score
    return score
