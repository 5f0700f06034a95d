"""The reasons for which a score is not trusted, or not let into the zone that it reaches."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from confidence_ledger.profile import (
    FormulaRecord,
    Group,
    Policy,
    Profile,
    Weights,
    is_stale,
    slice_digest,
)
from confidence_ledger.weighting import HISTORY, default_weights
from confidence_ledger.zones import Zone, level

#: Missing signals that together carry less than this share of the weight hold nothing back.
SLIGHT_WEIGHT = 0.05

_HISTORY_ALONE = frozenset([HISTORY])

#: What each block means, and what lifts it.
_BLOCKS = {
    "unchecked_judge": (
        "people have checked too few of the judge's verdicts: have them check more, "
        "or pass --exact if the verdicts come from an answer key"
    ),
    "sample_unknown": (
        "verdicts are missing, and nothing says that the graded work was chosen at random: "
        "grade the rest, or set random_sample = true if it was"
    ),
    "hidden_errors": "verdicts that were voided or reversed count as errors: have them adjudicated",
    "rising_errors": "its errors are rising: mend the agent, and keep grading",
    "reported_errors": "too many errors were reported: mend the agent, and log a new version",
    "harder_work": "more of its work lies near the floor than the verdicts cover: keep grading",
    "inflated_scores": "its scores have risen beyond what the verdicts cover: mend the score",
    "reviews_stopped": "the latest days' work has gone ungraded: grade it",
    "recent_errors": (
        "the latest verdicts show too many errors: mend the agent, and grade its new work"
    ),
    "lost_verdicts": "too many verdicts are quarantined, disputed or unmatched: mend the log",
    "unapproved": "its floor waits for `confidence-ledger profile approve`",
}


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
RAW_UNKNOWN = Hold(
    "unfamiliar",
    "the record is of scores made from signals, and says nothing yet of scores given as raw=",
    caveat=", none given as raw",
)
UNLEARNED = Hold(
    "unlearned",
    "a signal lies outside 0 to 1, and no score has been learned from such signals yet: "
    "log and grade this work, and reload",
    caveat=", no score learned",
)
PAUSED = Hold("paused", "this work is paused until `confidence-ledger profile resume`")
RETIRED = Hold("paused", "the config says that this agent or task is retired")
UNAPPROVED = Hold("unapproved", "this work waits for `confidence-ledger profile approve`")


def stoppage(profile: Profile, agent_id: str, task_type: str) -> Hold | None:
    """Return the hold of a group that a person has paused or retired."""
    paused = profile.paused
    if paused and ((agent_id, None) in paused or (agent_id, task_type) in paused):
        return PAUSED
    if profile.own_settings and profile.settings_of(agent_id, task_type).retired:
        return RETIRED
    return None


def doubt_of_record(group: Group, policy: Policy, now: datetime) -> Hold | None:
    """Return why none of this group's scores is EARNED, or None if they can be."""
    if group.new_version:
        return Hold("new_version", group.new_version, caveat=", new version")
    if not group.earned:
        needed = group.labels_needed
        since = " since its accuracy drifted" if group.drift_open else ""
        reason = f"this agent has not earned trust on this task{since}; labels missing: {needed}"
        return Hold("unearned", reason, needed, f", {needed} more needed")
    last = group.last_outcome_at
    if last and is_stale(last, policy.stale_after_days, now):
        stale_on = last + timedelta(days=policy.stale_after_days)
        reason = (
            f"the newest graded decision was made on {last.date()}, so the record went stale "
            f"on {stale_on.date()}: grade recent work and reload"
        )
        return Hold("stale", reason, caveat=", stale")
    return None


def doubt_of_signals(
    group: Group, given: Collection[str], weights: Weights | None, policy: Policy
) -> Hold | None:
    """Return why a trusted group's record does not cover this set of signals, or None if it does.

    Where the profile does not list the record's signals, the names of the weights stand in.
    """
    known = group.signals
    if known is not None and not known.issuperset(given):
        unseen = [_named(name, known, "it has") for name in given if name not in known]
        reason = f"the record has never seen {', '.join(unseen)}: mend the name, or grade such work"
        return Hold("unfamiliar", reason, caveat=", unfamiliar signals")

    expected = frozenset(weights or ()) if known is None else known
    if HISTORY in expected and (group.historical_accuracy is not None or group.learned):
        expected = expected - _HISTORY_ALONE
    lacking = expected.difference(given)
    if not lacking or any(map(lacking.issubset, group.may_lack)):
        return None
    weights = weights or default_weights(expected, policy.history_weight)
    total = sum(weights.get(name, 0.0) for name in expected)
    for allowed in (*group.may_lack, frozenset()):
        unexplained = sum(weights.get(name, 0.0) for name in lacking - allowed)
        if not unexplained or level(unexplained / total) < SLIGHT_WEIGHT:
            return None
    spare = frozenset(given) - expected
    missing = [_named(name, spare, "given") for name in sorted(lacking) if weights.get(name)]
    reason = (
        f"the record does not cover scores that lack {', '.join(missing)}: "
        "supply what is missing, or grade such work"
    )
    return Hold("unfamiliar", reason, caveat=", signals missing")


def doubt_of_values(group: Group, given: Mapping[str, float]) -> Hold | None:
    """Return a hold if a signal lies far outside what a learned score's record has seen."""
    for name, (low, high) in group.signal_ranges.items():
        if name in given and not low <= given[name] <= high:
            reason = (
                f"{name!r} is {given[name]:g}, and the record covers only {low:g} to {high:g}: "
                "check its unit, or grade such work"
            )
            return Hold("unfamiliar", reason, caveat=", signal out of range")
    return None


@lru_cache(maxsize=256)
def _named(name: str, others: frozenset[str], whose: str) -> str:
    """Return a signal's name for a sentence, with the one of `others` that it may be a slip for."""
    from difflib import get_close_matches  # only here, to keep the scorer's import quick

    folded = {other.casefold(): other for other in sorted(others)}
    near = get_close_matches(name.casefold(), folded, n=1)
    return f"{name!r} ({whose} {folded[near[0]]!r})" if near else repr(name)


def doubt_of_slices(group: Group, given: Mapping[str, str]) -> Hold | None:
    """Return a hold unless the decision is known to be in none of the slices that are held."""
    for field, values in group.held_slices.items():
        if (value := given.get(field)) is None:
            reason = f"some values of {field} are held: pass slices={{{field!r}: ...}}"
            return Hold("slice", reason, caveat=", slice missing")
        if slice_digest(value) in values:
            # Reasons reach logs and traces, so this one does not repeat the value.
            reason = (
                f"this agent is wrong too often at this value of {field}, or has hardly been "
                "graded there: mend it, or grade such work"
            )
            return Hold("slice", reason, caveat=", bad slice")
    return None


def doubt_of_score(record: FormulaRecord, raw: float, policy: Policy) -> Hold | None:
    """Return why a trusted group's record does not cover this score, or None if it does."""
    score = level(raw)
    for low, high in record.earned_ranges:
        if low <= score <= high:
            return None
    needed = policy.min_nearby
    reason = f"too few graded claims lie near {raw:.2f}; labels missing: at most {needed}"
    return Hold("unfamiliar", reason, needed, ", too few near this score")


def lapsed_certificate(profile: Profile, raw: float, routed: Zone, now: datetime) -> Hold | None:
    """Return a hold if only a certified floor lets this score into its zone, and it has lapsed."""
    day_end, days = profile.day_end, profile.policy.lapse_days
    if routed.tolerance is None or day_end is None or not is_stale(day_end, days, now):
        return None
    # A group with no record has the zones that need no certificate, waived ones included.
    *free, lowest = profile.unknown_group.weighted.ladder
    if routed == lowest or any(z.name == routed.name and level(raw) >= z.floor for z in free):
        return None
    reason = (
        f"the profile was built for {(day_end - timedelta(days=1)).date()}, and its floors "
        f"lapsed {days:g} days later: run the nightly job and reload"
    )
    return Hold("lapsed", reason)


def block_reason(block: str) -> str:
    """Return a block's name, with what it means and what lifts it."""
    return f"{block} ({_BLOCKS.get(block, 'see zone_thresholds')})"


def missing_certificate(
    profile: Profile, record: FormulaRecord, raw: float, routed: Zone
) -> Hold | None:
    """Return why a score stays under a zone whose configured floor it reaches, if it does."""
    named: Hold | None = None
    for zone in reversed(profile.zones):
        if zone.name == routed.name:
            break
        # A zone of which the record says nothing is explained by the zone above it.
        named = _why_closed(record, zone.name) or named
        if level(raw) >= zone.floor:
            unexplained = f"{zone.name} has no certified floor; see zone_thresholds"
            return named or Hold("uncertified", unexplained, None)
    return None


def _why_closed(record: FormulaRecord, zone: str) -> Hold | None:
    """Return why a score that was routed lower did not get into this zone, if the record says."""
    for opened in record.ladder:
        if opened.name == zone:
            return Hold("uncertified", f"{zone} is certified only from {opened.floor:g}")
    if blocks := record.blocked_by.get(zone):
        return Hold(
            "uncertified", f"{zone} is blocked by {' and '.join(map(block_reason, blocks))}"
        )
    if (needed := record.floor_labels_needed.get(zone)) is None:
        return None
    reason = f"{zone} has no certified floor; labels missing: about {needed}"
    return Hold("uncertified", reason, needed)
