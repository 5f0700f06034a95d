"""The scorer's weights and zones, and policy for changing them."""

from functools import lru_cache
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from confidence_ledger import checks
from confidence_ledger import zones as scorer_zones
from confidence_ledger.scopes import Scope
from ledger_pipelines.config.section import (
    Days,
    Fraction,
    NonNegative,
    OpenFraction,
    PositiveCount,
    Section,
)

Labels = Annotated[int, msgspec.Meta(ge=10, le=10**9)]


class Zone(Section, frozen=True):
    """Each entry is a band of scores whose decisions are all treated alike."""

    #: The zone's name, as logged.
    name: str
    #: The lowest raw score in the zone.
    floor: Fraction
    #: The share of the zone's decisions drawn for review.
    review_rate: Fraction = 1.0
    #: The highest tolerated error rate, if the zone has one of its own. Otherwise a zone in which
    #: work goes ahead takes that of the zone above it, and the top zone takes `tolerance`.
    tolerance: OpenFraction | None = None
    #: With "zone", the tolerance is a share of the zone's own decisions. With "all", it is a share
    #: of all the group's decisions, reviewed ones included, as in an end-to-end accuracy target.
    tolerance_of: Literal["zone", "all"] = "zone"


DEFAULT_ZONES = tuple(Zone(z.name, z.floor, z.review_rate) for z in scorer_zones.DEFAULT_ZONES)


@lru_cache(maxsize=1024)
def with_tolerances(zones: tuple[Zone, ...], tolerance: float) -> tuple[Zone, ...]:
    """Return the zones with a tolerance on each in which work goes ahead.

    Work goes ahead in a zone that lies above the review queue and is not reviewed in full.
    """
    queue = scorer_zones.review_zone(
        [scorer_zones.Zone(z.name, z.floor, z.review_rate, z.tolerance) for z in zones]
    )
    ladder = []
    for zone in reversed(zones):
        if zone.tolerance is not None or (zone.floor > queue.floor and zone.review_rate < 1):
            tolerance = zone.tolerance or tolerance
            zone = replace(zone, tolerance=tolerance)
        ladder.append(zone)
    return tuple(reversed(ladder))


def is_redundant(zones: tuple[Zone, ...], position: int) -> bool:
    """Return whether a zone is no looser than the one just above it, and so stays closed.

    All the work that it could take, the zone above can take too. To test it as well would only
    give a bad agent a second chance.
    """
    zone, *higher = zones[position:]
    if not higher or zone.tolerance is None or higher[0].tolerance is None:
        return False
    looser_kind = zone.tolerance_of == "all" and higher[0].tolerance_of == "zone"
    return zone.tolerance <= higher[0].tolerance and not looser_kind


def check_zones(zones: tuple[Zone, ...]) -> None:
    """Raise a ValueError unless the zones form a ladder that starts at floor 0."""
    floors = [zone.floor for zone in zones]
    if not floors or floors[0] != 0 or floors != sorted(set(floors)):
        raise ValueError("zones must start at floor 0 and be listed by rising floor")
    if len({zone.name for zone in zones}) < len(zones):
        raise ValueError("each zone needs a name of its own")
    if zones[0].tolerance is not None:
        raise ValueError(
            f"zone {zones[0].name!r} takes whatever no other zone does, so it cannot promise a "
            "tolerance: list a zone without one before it"
        )


class WeightOverride(Section, frozen=True):
    """Each entry gives some agents or tasks signal weights of their own."""

    #: The signal weights in force for this agent, this task, or both.
    weights: dict[str, NonNegative]
    #: One agent; left out, all of them.
    agent_id: str | None = None
    #: One task; left out, all of them.
    task_type: str | None = None

    def __post_init__(self) -> None:
        checks.weights(self.weights)
        if self.scope == (None, None):
            raise ValueError("name an agent_id or a task_type; [scorer.weights] serves everyone")

    @property
    def scope(self) -> Scope:
        """Return the agent and the task, spelled as the ledger stores them."""
        return (
            None if self.agent_id is None else checks.name(self.agent_id, "agent_id"),
            None if self.task_type is None else checks.name(self.task_type, "task_type"),
        )


class ScorerSettings(Section, frozen=True):
    """These keys tell the scorer, which runs inside the agents, how to score and route."""

    #: The signal weights in force now. Only their proportions matter.
    weights: dict[str, NonNegative] = {}
    #: Weights for an agent or a task. Agent and task beats agent, which beats task.
    overrides: tuple[WeightOverride, ...] = ()
    #: Where no weights are set, the share of the score that comes from the group's past accuracy,
    #: once it has earned trust.
    history_weight: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.7
    #: Opens a zone at its configured floor even when no floor is certified. Work then goes
    #: unreviewed with no evidence that it meets the tolerance.
    waive_certification: bool = False

    def __post_init__(self) -> None:
        if self.weights:
            checks.weights(self.weights)
        if len({each.scope for each in self.overrides}) < len(self.overrides):
            raise ValueError("give each agent and task one [[scorer.overrides]] entry")

    @property
    def scoped_weights(self) -> dict[Scope, dict[str, float]]:
        """Return every set of weights by its agent and task, where None stands for all."""
        scoped = {each.scope: each.weights for each in self.overrides}
        scoped[None, None] = self.weights
        return {scope: checks.weights(weights) for scope, weights in scoped.items() if weights}


class Weights(Section, frozen=True):
    """These keys govern when the job fits new signal weights, and when it proposes them."""

    #: A group needs this many labels for a fit of its own, and an agent for one that its thin
    #: groups share.
    min_labels: Labels = 300
    #: A group with too few labels for a fit of its own needs this many to use its agent's fit.
    min_shared_labels: Labels = 30
    #: Weights, and the calibrators of new scores, are fitted on a sample. All groups together
    #: get this many labels.
    sample_budget: Labels = 300_000
    #: Each group's sample may have this many labels, whatever the budget.
    min_sample: Labels = 1000
    #: No group's sample has more labels than this.
    max_sample: Labels = 10_000
    #: Weights are not fitted for a group with more signals than this.
    max_signals: PositiveCount = 50
    #: No fitted weight goes under this.
    min_weight: OpenFraction = 0.01
    #: The pull towards the current weights, in nats per unit of squared distance.
    ridge: NonNegative = 1.0
    #: New weights must cut the held-out log loss by this share.
    min_gain: Fraction = 0.001
    #: The gain of new weights must exceed this many standard errors, unless `decisive_level` is
    #: met.
    min_z: NonNegative = 1.28
    #: New weights also pass if the earlier labels reject the current ones at this significance
    #: level. Weights that came from a profile are replaced only when `min_z` is met too.
    decisive_level: Fraction = 0.05
    #: The share of the weight that must move for a change to be worth making.
    min_shift: Fraction = 0.05


class Floors(Section, frozen=True):
    """These keys govern certified floors: the lowest scores at which work may go unreviewed."""

    #: The scorer stops using a profile's floors this many days after the day that it was built for.
    #: 0 means never.
    lapse_days: Days = 14


class Costs(Section, frozen=True):
    """These prices let the job state its advice and the savings in money."""

    #: What one review costs. With `missed_error`, it puts money on advice about floors.
    review: NonNegative | None = None
    #: What one wrong answer costs when nobody reviews it.
    missed_error: NonNegative | None = None
    #: Printed after an amount.
    currency: str = ""
