"""The reasons for which a score is not trusted, or not let into the zone that it reaches."""

from datetime import datetime
from typing import NamedTuple

from confidence_ledger.profile import Group, Policy, Profile, Scale
from confidence_ledger.zones import Zone, level


class Hold(NamedTuple):
    """One reason: its logged word, its sentence, and the words printed after the confidence."""

    kind: str
    reason: str
    labels_needed: int | None = None
    caveat: str = ""


UNWEIGHTED = Hold(
    "unweighted",
    "none of the signals given has a weight, so the record says nothing about their mean",
    caveat=", signals unweighted",
)
OTHER_FORMULA = Hold(
    "unfamiliar",
    "the record is of scores given as raw=, and says nothing yet of scores made from signals",
    caveat=", none scored from signals",
)


def doubt_of_record(group: Group, now: datetime) -> Hold | None:
    """Why none of this group's scores is EARNED, if so."""
    if not group.earned:
        needed = group.labels_needed
        since = " since its accuracy drifted" if group.drift_open else ""
        reason = f"this agent has not earned trust on this task{since}; labels missing: {needed}"
        return Hold("unearned", reason, needed, f", {needed} more needed")
    if group.stale_at is not None and now >= group.stale_at:
        reason = f"the record went stale on {group.stale_at:%Y-%m-%d}: grade new work and reload"
        return Hold("stale", reason, caveat=", stale")
    return None


def doubt_of_score(scale: Scale, raw: float, policy: Policy) -> Hold | None:
    """Why a trusted group's record does not cover this score, if so."""
    score = level(raw)
    for low, high in scale.earned_ranges:
        if low <= score <= high:
            return None
    needed = policy.min_nearby
    reason = f"too few graded claims lie near {raw:.2f}; labels missing: at most {needed}"
    return Hold("unfamiliar", reason, needed, ", too few near this score")


def missing_certificate(profile: Profile, scale: Scale, raw: float, routed: Zone) -> Hold | None:
    """Why a score stays under a zone whose configured floor it reaches, if it does."""
    score = level(raw)
    for zone in reversed(profile.zones):
        if zone.name == routed.name:
            break
        if score < zone.floor:
            continue
        for opened in scale.ladder:
            if opened.name == zone.name:
                return Hold("uncertified", f"{zone.name} is certified only from {opened.floor:g}")
        needed = scale.floor_labels_needed.get(zone.name)
        advice = "see zone_thresholds" if needed is None else f"labels missing: about {needed}"
        return Hold("uncertified", f"{zone.name} has no certified floor; {advice}", needed)
    return None
