"""Which zone a raw score falls in. The pipeline imports it to replay decisions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Zone(NamedTuple):
    """A band of raw scores. One with a tolerance is used only above a certified floor."""

    name: str
    floor: float
    review_rate: float
    tolerance: float | None = None


DEFAULT_ZONES = (
    Zone("reject", 0.0, 1.0),
    Zone("human_review", 0.30, 1.0),
    Zone("log_and_proceed", 0.60, 0.30, 0.05),
    Zone("auto_approve", 0.91, 0.10, 0.05),
)

#: The zones open to a group, highest first, each with the floor in force.
Ladder = tuple[Zone, ...]


def floors_in_force(
    zones: Sequence[Zone], certified: Mapping[str, float | None], waive: bool
) -> Ladder:
    """Return the open zones with their floors. One that lacks a certificate needs a waiver."""
    ladder = []
    for zone in reversed(zones):
        floor = certified.get(zone.name)
        if floor is not None:
            ladder.append(zone._replace(floor=floor))
        elif waive or zone.tolerance is None:
            ladder.append(zone)
    # The lowest zone takes whatever no other does, certified or not.
    return (*(zone for zone in ladder if zone.name != zones[0].name), zones[0])


def level(raw: float) -> float:
    """Return a raw score without floating-point noise."""
    # Token probabilities crowd at the ends of the scale, so more places are kept there.
    steps = 1e6 if 0.001 <= raw <= 0.999 else 1e12
    return int(raw * steps + 0.5) / steps


def route(ladder: Ladder, raw: float) -> Zone:
    """Return the highest open zone whose floor the score reaches."""
    score = level(raw)
    for zone in ladder:
        if score >= zone.floor:
            return zone
    return ladder[-1]


def rejecting_zones(zones: Sequence[Zone]) -> frozenset[str]:
    """Return the names of the zones under the review zone, out of which no hold lifts a score."""
    floor = review_zone(zones).floor
    return frozenset(zone.name for zone in zones if zone.floor < floor and zone.tolerance is None)


def review_zone(zones: Sequence[Zone]) -> Zone:
    """Return where held decisions go: `human_review`, else the highest most reviewed zone.

    It is never one that promises an error rate.
    """
    unpromised = [zone for zone in zones if zone.tolerance is None] or [zones[0]]
    return max(
        unpromised, key=lambda zone: (zone.name == "human_review", zone.review_rate, zone.floor)
    )
