"""What the config says about one agent, one task, or one agent on one task."""

from typing import Annotated

import msgspec

from ledger_pipelines.config.scoring import Costs
from ledger_pipelines.config.section import Fraction, OpenFraction, Section


class GroupPolicy(Section, frozen=True):
    """Each entry sets keys for one agent, one task, or one agent on one task."""

    #: One agent; left out, all of them. For each key the most specific entry that sets it wins.
    agent_id: str | None = None
    #: One task; left out, all of them.
    task_type: str | None = None
    #: One tolerance for all of its work that goes ahead, or a table of them by zone. Where an
    #: agent's entry and a task's both apply, the lower one holds.
    tolerance: OpenFraction | dict[str, OpenFraction] = {}
    #: Review rates by zone. Where an agent's entry and a task's both apply, the higher one holds.
    review_rate: dict[str, Fraction] = {}
    #: `review` and `missed_error`, as under `[costs]`.
    costs: Costs = Costs()
    #: Marks the group as out of service. It gets no alerts and no advice, and the scorer sends its
    #: work to review.
    retired: bool | None = None
    #: The graded decisions were picked at random, or by their score alone, although no draw is
    #: logged. Never say so of reviews that follow a complaint or a hunch.
    random_sample: bool | None = None
    #: Its decisions are voided for reasons that have nothing to do with being wrong, such as
    #: duplicates. Otherwise a certificate counts each void decision as an error.
    harmless_voids: bool | None = None
    #: Its versions were not tuned on inputs that were graded before they first ran. Verdicts that
    #: they share with those earlier decisions then count for a certificate.
    untuned: bool | None = None
    #: The scorer asks for about this many verdicts a day, where they prove the most, in place of
    #: the zones' review rates. Work that is not certified still goes to `human_review`.
    reviews_per_day: Annotated[float, msgspec.Meta(ge=1, le=1e9)] | None = None
    #: The log's column that says which decisions are about one item, or "" if none are. Left out,
    #: it is `item_id`, or else it is looked for.
    item: str | None = None
    #: Further columns of the log to treat as slices, such as a language. Stored rows count too.
    slices: tuple[str, ...] | None = None
    #: Other names that the logs have for this task or, in an entry with no task, for this agent.
    #: Their decisions join its record.
    formerly: tuple[str, ...] = ()

    def tolerance_in(self, zone: str) -> float | None:
        """Return the tolerance that the entry sets for a zone in which work goes ahead, if any."""
        return self.tolerance.get(zone) if isinstance(self.tolerance, dict) else self.tolerance

    def __post_init__(self) -> None:
        if self.costs.currency:
            raise ValueError("set the currency once, under [costs], so that amounts can be added")
        if self.formerly and self.agent_id is None and self.task_type is None:
            raise ValueError("`formerly` needs the agent_id or the task_type that is the name now")
