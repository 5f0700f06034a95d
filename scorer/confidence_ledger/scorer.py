"""Turns signals into a calibrated score and a zone, under one profile version at a time."""

import os
import re
import threading
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from math import inf
from typing import TYPE_CHECKING

from confidence_ledger import checks, holds
from confidence_ledger.decoding import decode_profile, read_content
from confidence_ledger.holds import Hold
from confidence_ledger.profile import (
    EARNED,
    UNEARNED,
    Lesson,
    Policy,
    Profile,
    ProfileError,
    Weights,
    blank_profile,
)
from confidence_ledger.score import RedFlag, Score, new_score
from confidence_ledger.weighting import HISTORY, default_weights, most_specific, weighted_mean
from confidence_ledger.zones import level, route

if TYPE_CHECKING:
    from confidence_ledger.download import Address, Conditions

# One slash is enough after `https:`, since that is what a `Path` makes of an address.
_ADDRESS = r"(?i)\s*(https?:/|[a-z][a-z0-9+.-]+://)"
#: Stands for a score that cannot be made yet. It is a red flag, and is never logged.
_NO_SCORE = 0.5

# Held only while a reload compares two profiles. It is not a scorer's own, which must pickle.
_swapping = threading.RLock()


def _renew_lock() -> None:
    """Give a forked child a lock that no thread of its parent holds."""
    global _swapping
    _swapping = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def _draw_from_system() -> float:
    """Return a uniform number in [0, 1) from the operating system."""
    # A generator's state is copied by fork, and reset by a host that calls random.seed().
    return int.from_bytes(os.urandom(6)) / (1 << 48)


class Scorer:
    """Scores decisions. One instance serves any number of threads, and survives fork and pickle.

    `Scorer()` has no record, so it trusts nothing; `weights` are its weights until it has a
    profile. `draw` returns uniform numbers in [0, 1) for the review sample, for simulations.
    """

    def __init__(
        self, *, weights: Weights | None = None, draw: Callable[[], float] | None = None
    ) -> None:
        """Start with a profile in which no group has a record."""
        self._profile = blank_profile(Policy())
        if weights is not None:
            self._profile = self._profile._replace(weights={(None, None): checks.weights(weights)})
        self._draw = draw or _draw_from_system
        self._source: str | Address | None = None
        self._fetched: tuple[Conditions, bytes | None, Profile] = ({}, None, self._profile)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        draw: Callable[[], float] | None = None,
        timeout: float = 30.0,
        max_bytes: int = 100_000_000,
    ) -> "Scorer":
        """Return a scorer for a published profile, or raise ProfileError if it cannot be used.

        `path` is a file, or an HTTP or HTTPS address. Each fetch from an address may take `timeout`
        seconds in all, and bring at most `max_bytes`.
        """
        scorer = cls(draw=draw)
        if re.match(_ADDRESS, os.fsdecode(path)):
            from confidence_ledger.download import Address

            scorer._source = Address(os.fsdecode(path), timeout, max_bytes)
            del path  # Error trackers print a frame's variables.
            for name, limit in (("timeout", timeout), ("max_bytes", max_bytes)):
                if not 0 < checks.number(limit, name) < inf:
                    raise ValueError(f"{name} must be above 0 and finite, not {limit!r}")
            scorer._profile = scorer._read(scorer._source)
        else:
            scorer._profile = scorer._read(os.fsdecode(path))
            # Links stay unresolved: `latest` is one, and must be followed anew at each reload.
            scorer._source = os.path.join(os.getcwd(), path)
        return scorer

    def _read(self, source: "str | Address") -> Profile:
        """Return the profile that is now in the file, or at the address."""
        # One value, so that two threads' reloads cannot leave one's ETag with the other's profile.
        conditions, content, profile = self._fetched
        found = (read_content(source), {}) if isinstance(source, str) else source.fetch(conditions)
        if found:
            # Decoding holds up every thread that scores, so the same bytes are decoded once.
            if found[0] != content:
                profile = decode_profile(found[0], str(source))
            self._fetched = found[1], found[0], profile
        return profile

    @property
    def profile_version(self) -> str | None:
        """Return the version in use, which is None for `Scorer()`."""
        return self._profile.version

    def reload(self) -> bool:
        """Read the profile again, and return whether the one that was read is now in use.

        One that cannot be read, or is older than the one in use, is passed over with a warning.
        """
        if self._source is None:
            raise ProfileError("This scorer has no file to reload: make it with Scorer.load(path).")
        try:
            found = self._read(self._source)
            with _swapping:
                if not found.is_older_than(self._profile):
                    self._profile = found
                elif found.version != self._profile.version:
                    raise ProfileError(
                        f"{self._source} gave the older profile {found.version}. To go back on "
                        "purpose, use `confidence-ledger profile rollback` or Scorer.load."
                    )
        except ProfileError as error:
            import logging  # only here, as it would add a third to the import time

            logging.getLogger("confidence_ledger").warning(
                "Keeping profile %s. %s", self.profile_version, error
            )
            return False
        return True

    def lesson(self, experience_id: str | int) -> Lesson | None:
        """Return the evidence for a reusable lesson, or None if the profile holds none."""
        return self._profile.lessons.get(checks.identifier(experience_id, "experience_id"))

    def score(
        self,
        agent_id: str,
        task_type: str = "default",
        signals: Mapping[str, float | None] | None = None,
        *,
        raw: float | None = None,
        slices: Mapping[str, str | int | None] | None = None,
        agent_version: str | int | None = None,
        at: datetime | None = None,
    ) -> Score:
        """Score one decision from `signals` (numbers, None where missing) or from a `raw` score.

        `slices` says what kind of work it is, such as its language; a bad kind is held back.
        `agent_version` names the model, prompt or workflow; each version earns its own record.
        `at` stands in for the clock, in replays and simulations.
        """
        profile = self._profile  # read once, so that a reload cannot mix two versions
        agent_id = checks.name(agent_id, "agent_id")
        task_type = checks.name(task_type, "task_type")
        now = datetime.now(UTC) if at is None else checks.moment(at, "at")
        if agent_version is not None:
            agent_version = checks.identifier(agent_version, "agent_version")
        names = profile.former_names.group(agent_id, task_type)
        group = profile.group(*names, agent_version, now)
        doubt = holds.doubt_of_record(group, profile.policy, now)

        learned, scored = None, True
        if signals is not None and raw is None:
            present, forced, unbounded = _present(signals)
            learned, record = group.learned, group.weighted
            weights = group.weights or most_specific(profile.weights, *names)
            if weights is not None and not any(map(weights.get, present)):
                doubt, weights = doubt or (None if learned else holds.UNWEIGHTED), None
            if learned is not None:
                raw, weights = learned.score(present), {}
                doubt = (
                    doubt
                    or holds.doubt_of_signals(group, present, learned.shares, profile.policy)
                    or holds.doubt_of_values(group, present)
                )
            elif unbounded and (weights is None or any(map(weights.get, unbounded))):
                raw = RedFlag(_NO_SCORE, holds.UNLEARNED.reason)
                doubt, weights, scored = holds.UNLEARNED, {}, False
            else:
                if group.raw_only:
                    doubt = doubt or holds.OTHER_FORMULA
                if doubt is None:
                    doubt = holds.doubt_of_signals(group, present, weights, profile.policy)
                    # Even if that holds it, its claim must be on the record's scale.
                    if group.historical_accuracy is not None:
                        present.setdefault(HISTORY, group.historical_accuracy)
                weights = weights or default_weights(present, profile.policy.history_weight)
                raw = weighted_mean(present, weights)
                assert raw is not None  # some signal has weight by now
        elif raw is not None and signals is None:
            present, weights = {}, {}
            forced = _red_flag(raw.reason) if isinstance(raw, RedFlag) else None
            raw, record = checks.claim(raw, "raw"), group.as_logged
            if group.raw_unknown:
                doubt = doubt or holds.RAW_UNKNOWN
        else:
            raise ValueError("give exactly one of signals= and raw=")

        kinds = {} if slices is None else checks.slices(slices)
        if group.held_slices:
            doubt = doubt or holds.doubt_of_slices(group, kinds)
        confidence = record.calibrate(raw) if scored else raw
        if forced:
            raw, confidence = RedFlag(raw, forced.reason), RedFlag(confidence, forced.reason)
        doubt = forced or doubt or holds.doubt_of_score(record, raw, profile.policy)
        zone, review_zone = route(record.ladder, raw), profile.review_zone
        # A hold lowers a zone and never raises one: what is rejected stays rejected.
        rejected = scored and zone.name in profile.rejecting_zones
        held_zone = zone.name if rejected else review_zone.name
        hold = forced or holds.stoppage(profile, *names)
        if not rejected:
            hold = hold or doubt or holds.lapsed_certificate(profile, raw, zone, now)
        if group.unapproved:
            hold = hold or holds.UNAPPROVED
        if hold:
            zone_name, probability = held_zone, 1.0
        else:
            hold = holds.missing_certificate(profile, record, raw, zone)
            zone_name, probability = (
                zone.name,
                profile.settings_of(*names).review_rate.get(zone.name, zone.review_rate),
            )
        if (plan := record.review_plan) and not forced:
            probability = plan.above if scored and level(raw) >= plan.cut else plan.below
        cause = hold or doubt
        return new_score(
            agent_id,
            task_type,
            raw,
            confidence,
            UNEARNED if doubt else EARNED,
            group.graded_count,
            zone_name,
            probability == 1.0 or bool(self._draw() < probability),
            probability,
            hold.kind if hold else None,
            cause.reason if cause else None,
            cause.labels_needed if cause else 0,
            present,
            profile.version,
            now,
            agent_version,
            kinds,
            weights,
            held_zone,
            doubt.caveat if doubt else "",
            learned,
            scored,
        )


def scorer_of(profile: Profile, draw: Callable[[], float] | None = None) -> Scorer:
    """Return a scorer for a profile that is already read, and so has no file to reload."""
    scorer = Scorer(draw=draw)
    scorer._profile = profile
    return scorer


def profile_of(scorer: Scorer) -> Profile:
    """Return the profile that a scorer now follows."""
    return scorer._profile


def _present(
    signals: Mapping[str, float | None],
) -> tuple[dict[str, float], Hold | None, list[str]]:
    """Return the signals that have a value, any red flags' hold, and the names outside 0 to 1."""
    present = {}
    flags = []
    unbounded = []
    for name, value in signals.items():
        if value is None:
            continue
        if type(value) is int and abs(value) < 1e300:
            value = float(value)
        elif type(value) is not float or not -inf < value < inf:
            checked = checks.finite(value, f"signal {name!r}")
            if isinstance(value, RedFlag):
                flags.append(f"{name}: {value.reason}")
            else:
                value = checked
        name = _spelled(name) if type(name) is str else checks.name(name, "a name in signals")
        present[name] = value
        if not 0.0 <= value <= 1.0:
            unbounded.append(name)
    if not present:
        raise ValueError(
            "no signal has a value; put at least one in signals, such as a method prior"
        )
    return present, _red_flag("; ".join(flags)) if flags else None, unbounded


@lru_cache(maxsize=1024)
def _spelled(name: str) -> str:
    """Return a signal's name, checked. The same few come with every decision."""
    return checks.name(name, "a name in signals")


def _red_flag(reason: str) -> Hold:
    """Return the hold for a red flag, of which the record and its calibrator know nothing."""
    return Hold("forced", reason, caveat=", red flag")
