"""The scorer's weights and zones, and policy for changing them."""

from ledger_pipelines.config.section import Fraction, NonNegative, OpenFraction, Section


class Zone(Section, frozen=True):
    #: The zone's name, as logged.
    name: str
    #: The lowest raw score in the zone.
    floor: Fraction
    #: The share of the zone's decisions drawn for review.
    review_rate: Fraction = 1.0
    #: The highest tolerated error rate. Zones without one are not automated.
    tolerance: OpenFraction | None = None


DEFAULT_ZONES = (
    Zone("reject", 0.0),
    Zone("human_review", 0.30),
    Zone("log_and_proceed", 0.60, 0.30, 0.25),
    Zone("auto_approve", 0.91, 0.10, 0.05),
)


def check_zones(zones: tuple[Zone, ...]) -> None:
    floors = [zone.floor for zone in zones]
    if not floors or floors[0] != 0 or floors != sorted(set(floors)):
        raise ValueError("zones must start at floor 0 and be listed by rising floor")
    if len({zone.name for zone in zones}) < len(zones):
        raise ValueError("each zone needs a name of its own")


class ScorerSettings(Section, frozen=True):
    #: The signal weights in force now.
    weights: dict[str, NonNegative] = {}


class Weights(Section, frozen=True):
    """Policy for proposing signal weights."""


class Floors(Section, frozen=True):
    """Policy for certifying zone floors."""


class Costs(Section, frozen=True):
    """What reviews and missed errors cost."""
