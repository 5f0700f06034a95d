"""The profile that the nightly job publishes, as the scorer holds it. `decoding.py` reads it."""

from bisect import bisect_right
from collections.abc import Mapping
from datetime import datetime
from math import inf
from typing import NamedTuple

from confidence_ledger.scopes import FormerNames, OwnSettings, Scope
from confidence_ledger.weighting import LearnedScore, most_specific
from confidence_ledger.zones import (
    DEFAULT_ZONES,
    Ladder,
    Zone,
    floors_in_force,
    rejecting_zones,
    review_zone,
)

EARNED = "EARNED"
UNEARNED = "UNEARNED"

# No record supports certainty. Finer than any calibrator's own limit, so that it bends none.
_MARGIN = 1e-6

_AS_THE_ZONES = OwnSettings()

Weights = Mapping[str, float]


class ProfileError(Exception):
    """A profile is missing, damaged, or of a newer format."""


class Policy(NamedTuple):
    """The config's figures that the scorer applies, with the values for a scorer on its own."""

    min_outcomes: int = 50
    min_nearby: int = 10
    stale_after_days: float = 30
    waive_certification: bool = False
    history_weight: float = 0.7
    #: Floors stay open for this many days after the profile's own day. 0 is for ever.
    lapse_days: float = 14


class ReviewPlan(NamedTuple):
    """The chances of review by which a group keeps to its `reviews_per_day`."""

    #: Verdicts prove the most from this raw score up.
    cut: float
    below: float
    above: float
    #: The chance for a version with no record, of whose scores nothing is known.
    even: float


class FormulaRecord(NamedTuple):
    """What a group's record says of raw scores made by one formula."""

    ladder: Ladder
    floor_labels_needed: Mapping[str, int | None]
    knots_x: tuple[float, ...] = (0.0, 1.0)
    knots_y: tuple[float, ...] = (0.0, 1.0)
    earned_ranges: tuple[tuple[float, float], ...] = ()
    #: For each blocked zone, the names of what keeps it closed.
    blocked_by: Mapping[str, tuple[str, ...]] = {}
    #: Where there is one, it takes the place of the zones' review rates.
    review_plan: ReviewPlan | None = None

    def calibrate(self, raw: float) -> float:
        """Return the chance of being right: linear between knots, flat beyond, never 0 or 1."""
        xs, ys = self.knots_x, self.knots_y
        above = bisect_right(xs, raw)
        if above == 0:
            value = ys[0]
        elif above == len(xs):
            value = ys[-1]
        else:
            below = above - 1
            value = ys[below] + (raw - xs[below]) / (xs[above] - xs[below]) * (
                ys[above] - ys[below]
            )
        if _MARGIN <= value <= 1.0 - _MARGIN:
            return value
        return _MARGIN if value < _MARGIN else 1.0 - _MARGIN


class Group(NamedTuple):
    """The record of one version of an agent on one task.

    `weighted` serves a score made from signals, and `as_logged` a score that the caller gives.
    """

    weighted: FormulaRecord
    as_logged: FormulaRecord
    labels_needed: int
    graded_count: int = 0
    earned: bool = False
    #: When the newest graded decision was made. Format 1 has the time of the newest verdict.
    last_outcome_at: datetime | None = None
    historical_accuracy: float | None = None
    weights: Weights | None = None
    drift_open: bool = False
    #: No weighting of signals gave the claims on record, so `weighted` describes no such score.
    raw_only: bool = False
    #: The scorer made the claims on record from signals, so they describe no given score.
    raw_unknown: bool = False
    #: The names of the signals on record, or None if the profile does not say.
    signals: frozenset[str] | None = None
    #: Each is a set of signals that enough graded decisions lacked together.
    may_lack: tuple[frozenset[str], ...] = ()
    agent_version: str | None = None
    #: On a group's main record, the records of the versions that run beside it.
    other_versions: tuple["Group", ...] = ()
    #: A baseline date after the profile's day, from which this record no longer applies.
    new_record_from: datetime | None = None
    #: On a blank record that stands in for a group's own, why none of those applies.
    new_version: str | None = None
    #: In the approved profile, no person has approved this record as it now stands.
    unapproved: bool = False
    #: For each slice field, the `slice_digest` of each value that goes to review.
    held_slices: Mapping[str, frozenset[str]] = {}
    #: Where there is one, it makes the raw score in place of any weights.
    learned: LearnedScore | None = None
    #: The lowest and highest value of each signal for which a learned score is trusted.
    signal_ranges: Mapping[str, tuple[float, float]] = {}


class Lesson(NamedTuple):
    """The evidence for a reusable lesson. Its confidence is a rule of thumb, never calibrated."""

    confidence: float | None
    status: str
    support_count: int
    contradiction_count: int
    heuristic_version: str
    trust_basis: str = UNEARNED

    def __str__(self) -> str:
        """Return the confidence with the evidence behind it."""
        return (
            f"{percent(self.confidence)} ({self.trust_basis}, {self.status}, "
            f"{self.support_count} for, {self.contradiction_count} against)"
        )


class Profile(NamedTuple):
    """One published version, whole. It is never changed, so threads can share it."""

    version: str | None
    policy: Policy
    zones: tuple[Zone, ...]
    review_zone: Zone
    weights: Mapping[Scope, Weights]
    groups: Mapping[tuple[str, str], Group]
    unknown_group: Group
    lessons: Mapping[str, Lesson]
    #: The end of the day that the profile was built for.
    day_end: datetime | None = None
    rejecting_zones: frozenset[str] = frozenset()
    own_settings: Mapping[Scope, OwnSettings] = {}
    former_names: FormerNames = FormerNames()
    paused: frozenset[Scope] = frozenset()
    #: Rises with each profile that the lake publishes. Formats 1 and 2 have none.
    sequence: int = 0

    def is_older_than(self, other: "Profile") -> bool:
        """Return whether this was published before the other. With no sequence, the day tells."""
        if self.sequence == other.sequence and self.day_end and other.day_end:
            return self.day_end < other.day_end
        return self.sequence < other.sequence

    def settings_of(self, agent_id: str, task_type: str) -> OwnSettings:
        """Return a group's own review rates and tolerances, and whether it is retired."""
        own = self.own_settings
        return (most_specific(own, agent_id, task_type) if own else None) or _AS_THE_ZONES

    def zones_of(self, agent_id: str, task_type: str) -> tuple[Zone, ...]:
        """Return the zones with a group's own review rates and tolerances."""
        own = self.settings_of(agent_id, task_type)
        return tuple(
            zone._replace(
                review_rate=own.review_rate.get(zone.name, zone.review_rate),
                tolerance=own.tolerance.get(zone.name, zone.tolerance),
            )
            for zone in self.zones
        )

    def group(
        self,
        agent_id: str,
        task_type: str,
        agent_version: str | None = None,
        at: datetime | None = None,
    ) -> Group:
        """Return a version's record, or a blank one where none applies at the time `at`.

        A caller that names no version gets the record that names none, or else the only record.
        """
        main = self.groups.get((agent_id, task_type))
        if main is None:
            return self.unknown_group
        if agent_version is None and not main.other_versions:
            found = main
        else:
            for found in (main, *main.other_versions):
                if found.agent_version == agent_version:
                    break
            else:
                return self._new_version(main, _no_record_of(agent_version, main))
        if at and found.new_record_from and at >= found.new_record_from:
            day = found.new_record_from.date()
            return self._new_version(found, f"a new record began on {day}: grade work and reload")
        return found

    def weights_for(
        self, agent_id: str, task_type: str, agent_version: str | None = None
    ) -> Weights | None:
        """Return the record's own weights, else the config's, or None where the default applies."""
        own = self.group(agent_id, task_type, agent_version).weights
        return own or most_specific(self.weights, agent_id, task_type)

    def _new_version(self, known: Group, reason: str) -> Group:
        """Return a blank record that keeps only the formula and the budget of a known one."""
        plan = known.weighted.review_plan
        blank = self.unknown_group.weighted._replace(
            review_plan=plan and plan._replace(cut=inf, below=plan.even)
        )
        return self.unknown_group._replace(
            weighted=blank,
            as_logged=blank,
            weights=known.weights,
            learned=known.learned,
            new_version=reason,
        )


def _no_record_of(agent_version: str | None, main: Group) -> str:
    """Return the sentence that says why none of a group's records serves this version."""
    if agent_version is not None:
        return f"version {agent_version!r} has no record on this task: grade its work and reload"
    known = ", ".join(repr(each.agent_version) for each in (main, *main.other_versions))
    return f"the versions {known} each have a record: pass agent_version= to say which this is"


def is_stale(last_outcome_at: datetime | None, stale_after_days: float, now: datetime) -> bool:
    """Return whether a record's newest graded decision is `stale_after_days` old or more.

    A lifetime of 0 never ends, and a record with nothing graded has nothing to go stale.
    """
    if last_outcome_at is None or not stale_after_days:
        return False
    return (now - last_outcome_at).total_seconds() >= stale_after_days * 86_400


def percent(confidence: float | None) -> str:
    """Return a confidence in whole points, except that doubt is never rounded to certainty."""
    if confidence is None:
        return "unknown"
    if 0 < confidence < 0.01:
        return "<1%"
    return ">99%" if 0.99 < confidence < 1 else f"{confidence:.0%}"


def blank_profile(policy: Policy, zones: tuple[Zone, ...] = DEFAULT_ZONES) -> Profile:
    """Return a profile in which no group has a record."""
    record = FormulaRecord(floors_in_force(zones, {}, policy.waive_certification), {})
    unknown = Group(record, record, labels_needed=policy.min_outcomes)
    return Profile(
        None, policy, zones, review_zone(zones), {}, {}, unknown, {}, None, rejecting_zones(zones)
    )


def slice_key(value: str) -> str:
    """Return what a slice's value is matched by, so that `Ann` is held where `ann` is."""
    return value.strip().casefold()


def slice_digest(value: str) -> str:
    """Return the hash by which a profile names a slice's value. It can confirm a guess."""
    from hashlib import sha256  # loads OpenSSL, which importing the scorer need not wait for

    # The prefix keeps it from matching the plain hashes of addresses that other systems trade in.
    text = f"confidence-ledger slice:{slice_key(value)}"
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
