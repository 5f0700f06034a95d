"""Reads a profile of any format, checks it against its version, and prepares it for scoring."""

import json
import os
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

from confidence_ledger import checks
from confidence_ledger.profile import (
    EARNED,
    FormulaRecord,
    Group,
    Lesson,
    Policy,
    Profile,
    ProfileError,
    ReviewPlan,
    blank_profile,
    slice_digest,
)
from confidence_ledger.scopes import read_former_names, read_own_settings
from confidence_ledger.weighting import read_learned
from confidence_ledger.zones import Zone, floors_in_force

#: The format that the job writes. Every earlier one is read too.
FORMAT = 3


def profile_version(document: Mapping[str, Any]) -> str:
    """Return a hash of all but the version and the sequence, whatever the order and spacing."""
    from hashlib import sha256  # loads OpenSSL, which importing the scorer need not wait for

    content = {key: value for key, value in document.items() if key not in ("version", "sequence")}
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return sha256(canonical.encode()).hexdigest()[:16]


def read_profile(path: str | os.PathLike[str]) -> Profile:
    """Read and check a profile file."""
    return decode_profile(read_content(path), os.fspath(path))


def read_content(path: str | os.PathLike[str]) -> bytes:
    """Return the bytes of a profile file."""
    origin = os.fspath(path)
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise ProfileError(
            f"{origin} cannot be read: {error.strerror}. `confidence-ledger run` publishes "
            "latest/profile.json in the lake; until it has, use Scorer()."
        ) from None


def decode_profile(content: bytes, origin: str = "The profile") -> Profile:
    """Return the checked profile that this JSON holds. Errors call it `origin`."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise _damaged(origin, f"it is not JSON ({error})") from None
    return parse_profile(document, origin)


def parse_profile(document: Any, origin: str = "The profile") -> Profile:
    """Check a decoded profile and prepare it for scoring."""
    declared = document.get("format") if isinstance(document, dict) else None
    if isinstance(declared, int) and declared > FORMAT:
        raise ProfileError(
            f"{origin} has format {declared}, and this scorer reads formats 1 to {FORMAT}. "
            "Upgrade the scorer, or load an older file from the lake's profiles folder."
        )
    if declared not in range(1, FORMAT + 1):
        raise _damaged(origin, "it states no profile format")
    try:
        if document["version"] != profile_version(document):
            raise ValueError("its content does not match its version, so it was altered")
        return _profile(document)
    except KeyError as error:
        raise _damaged(origin, f"it lacks {error}") from None
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise _damaged(origin, str(error)) from None


def _damaged(origin: str, cause: str) -> ProfileError:
    """Return the error that says a profile is damaged, and what to do."""
    return ProfileError(
        f"{origin} is damaged: {cause}. Copy it again from the lake, or load an older file "
        "from the lake's profiles folder."
    )


def _profile(document: Mapping[str, Any]) -> Profile:
    """Return the profile that a decoded document describes."""
    policy = Policy(**{k: v for k, v in document["policy"].items() if k in Policy._fields})
    zones = tuple(
        Zone(
            zone["name"],
            checks.fraction(zone["floor"], "a zone's floor"),
            checks.fraction(zone["review_rate"], "a zone's review rate"),
            zone.get("tolerance"),
        )
        for zone in document["zones"]
    )
    if not zones or any(lower.floor > upper.floor for lower, upper in pairwise(zones)):
        raise ValueError("its zones do not rise by floor")
    day_end = _utc(document["as_of"]) + timedelta(days=1)
    blank = blank_profile(policy, zones)._replace(day_end=day_end)
    names = read_former_names(document.get("formerly", ()))
    return blank._replace(
        version=document["version"],
        sequence=int(document.get("sequence", 0)),
        own_settings=read_own_settings(document.get("scopes", ())),
        former_names=names,
        # A pause follows its agent to a new name.
        paused=frozenset(
            names.scope(entry["agent_id"], entry["task_type"])
            for entry in document.get("paused", ())
        ),
        weights={
            (entry["agent_id"], entry["task_type"]): checks.weights(entry["weights"])
            for entry in document["weights"]
            if entry["weights"]
        },
        groups={
            (entry["agent_id"], entry["task_type"]): _group(entry, blank)
            for entry in document["groups"]
        },
        lessons={
            experience_id: Lesson(
                *(entry[name] for name in Lesson._fields if name != "trust_basis")
            )
            for experience_id, entry in document["lessons"].items()
        },
    )


def _group(entry: Mapping[str, Any], blank: Profile, baseline: str | None = None) -> Group:
    """Return the record of one entry. Its other versions share its baseline date."""
    weighted = _formula_record(entry, blank)
    last_outcome_at = _utc(entry["last_outcome_at"]) if entry["last_outcome_at"] else blank.day_end
    history = entry["historical_accuracy"]
    signals, version = entry.get("signals"), entry.get("agent_version")
    baseline = entry.get("new_record_from") or baseline
    slices = entry.get("held_slices") or ()
    return Group(
        weighted=weighted,
        as_logged=_formula_record(entry["as_logged"], blank)
        if entry.get("as_logged")
        else weighted,
        labels_needed=int(entry["labels_needed"]),
        graded_count=int(entry["graded_count"]),
        earned=entry["trust_basis"] == EARNED,
        last_outcome_at=last_outcome_at,
        historical_accuracy=None if history is None else checks.fraction(history, "an accuracy"),
        weights=checks.weights(entry["weights"]) if entry["weights"] else None,
        drift_open=bool(entry.get("drift_open")),
        raw_only=entry.get("scored_from") == "raw",
        raw_unknown=bool(entry.get("raw_unknown")),
        signals=None if signals is None else _signal_names(signals),
        may_lack=tuple(map(_signal_names, entry.get("may_lack") or ())),
        agent_version=None if version is None else checks.identifier(version, "an agent's version"),
        other_versions=tuple(
            _group(other, blank, baseline) for other in entry.get("other_versions") or ()
        ),
        new_record_from=_utc(baseline) if baseline else None,
        unapproved=bool(entry.get("unapproved")),
        learned=read_learned(entry["learned"]) if entry.get("learned") else None,
        signal_ranges={
            name: (float(low), float(high))
            for name, (low, high) in (entry.get("signal_ranges") or {}).items()
        },
        held_slices={
            field: frozenset(held_digest(each) for each in slices if each["field"] == field)
            for field in sorted({each["field"] for each in slices})
        },
    )


def held_digest(held: Mapping[str, str]) -> str:
    """Return the hash of one entry of `held_slices`. Format 2 has the value in its place."""
    return held["digest"] if "digest" in held else slice_digest(held["value"])


def _signal_names(logged: list[str]) -> frozenset[str]:
    """Return logged names as the scorer spells them, without any that it would refuse."""
    return frozenset(filter(None, map(checks.signal_name, logged)))


def _formula_record(entry: Mapping[str, Any], blank: Profile) -> FormulaRecord:
    """Return the floors, calibrator and trusted ranges that an entry gives for one formula."""
    # Format 2 kept the floors for the work outside held slices apart.
    entry = {**entry, **(entry.get("sliced") or {})}
    blocked_by = {
        zone: tuple(blocks) for zone, blocks in (entry.get("blocked_by") or {}).items() if blocks
    }
    floors = {
        zone: checks.fraction(floor, "a certified floor")
        for zone, floor in entry["floors"].items()
        if floor is not None and zone not in blocked_by
    }
    plan = entry.get("review_plan")
    record = FormulaRecord(
        floors_in_force(blank.zones, floors, blank.policy.waive_certification),
        entry.get("floor_labels_needed") or {},
        earned_ranges=tuple((float(low), float(high)) for low, high in entry["earned_ranges"]),
        blocked_by=blocked_by,
        review_plan=ReviewPlan(*(checks.fraction(each, "a review plan") for each in plan))
        if plan
        else None,
    )
    if entry["calibrator"] is None:
        return record
    xs, ys = (tuple(map(float, entry["calibrator"][axis])) for axis in ("knots_x", "knots_y"))
    if not xs or len(xs) != len(ys) or any(left > right for left, right in pairwise(xs)):
        raise ValueError("a calibrator's knots do not pair up in rising order")
    return record._replace(knots_x=xs, knots_y=ys)


def _utc(written: str) -> datetime:
    """Return the time that an ISO text gives, in UTC unless it names a zone."""
    parsed = datetime.fromisoformat(written)
    return parsed.replace(tzinfo=parsed.tzinfo or UTC)
