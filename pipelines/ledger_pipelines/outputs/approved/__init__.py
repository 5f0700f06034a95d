"""The approved profile: the latest evidence, within what a person has allowed.

It keeps the approved formula and settings, and takes the higher floor. A group for which anything
else differs is held until the next approval.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf

from confidence_ledger.decoding import parse_profile
from confidence_ledger.holds import stoppage
from confidence_ledger.profile import EARNED, Policy
from confidence_ledger.weighting import HISTORY, most_specific
from ledger_pipelines.models.scoring.formula import same_scale
from ledger_pipelines.outputs.approved.records import (
    ROUNDING,
    Document,
    for_given_scores,
    formula_of,
    held,
    on_scale_of,
    stricter,
)
from ledger_pipelines.store import Lake
from ledger_pipelines.store.approvals import ApprovalLog, approval_steps
from ledger_pipelines.store.journal import Put
from ledger_pipelines.store.profiles import content_of, sealed, with_slices_hashed
from ledger_pipelines.text import command, listed

#: The parts of a profile that come from the config.
SETTINGS = ("policy", "zones", "weights", "scopes", "formerly")
Group = tuple[str, str]


@dataclass(frozen=True)
class Approved:
    """The version of `approved/profile.json`, and what approving the latest profile would gain."""

    version: str
    #: Both are left empty for a team that has never approved a profile.
    waiting_groups: list[tuple[str, str]]
    waiting_settings: list[str]

    def hint(self, lake_flags: Sequence[str]) -> str | None:
        """Return which changes wait for approval and how to approve them, or None if none does."""
        names = [" / ".join(group) for group in self.waiting_groups]
        if not names:
            return None
        approve = command("profile", "approve", *lake_flags)
        return f"Changes to {listed(names)} wait for approval: {approve}"


def refresh(
    lake: Lake, log: ApprovalLog, allowed: Document | None, latest: Document
) -> tuple[Approved, list[Put]]:
    """Return the approved profile that these allow, and the steps that store it with the log."""
    allowed, latest = allowed and content_of(allowed), content_of(latest)
    profile = sealed(limited(allowed if log.approvals() else None, latest), log.pauses())
    version = profile["version"]
    steps = approval_steps(lake, log, profile, latest["version"])
    if not any(each.action == "approve" for each in log.actions):
        return Approved(version, [], []), steps
    # A profile that the scorer would refuse must fail here, and not in the agents.
    parsed = parse_profile(profile)
    groups = [group for group in gains(profile, latest) if not stoppage(parsed, *group)]
    settings = [name for name in SETTINGS if profile.get(name, []) != latest.get(name, [])]
    return Approved(version, groups, settings if groups else []), steps


def limited(allowed: Document | None, tonight: Document) -> Document:
    """Return the profile that lets work go ahead only where both `allowed` and `tonight` do."""
    if allowed is None:
        zones = [zone | {"review_rate": 1.0} for zone in tonight["zones"]]
        allowed = tonight | {"zones": zones, "scopes": [], "groups": []}
    old, new = _ProfileView(allowed), _ProfileView(tonight)
    entries = []
    for group in new.records | old.records:
        first, *others = _limited_group(old, new, group)
        entries.append(first | {"other_versions": others})
    settings = {name: allowed.get(name, []) for name in SETTINGS}
    names = [each for each in settings["formerly"] if each in tonight.get("formerly", ())]
    return tonight | settings | {"formerly": names, "groups": entries}


class _ProfileView:
    """The approved profile or tonight's, by group and version."""

    def __init__(self, profile: Document) -> None:
        self._profile = profile
        self._scopes, self._weights = (
            {(each["agent_id"], each["task_type"]): each for each in profile.get(name, ())}
            for name in ("scopes", "weights")
        )
        self.records = {
            (entry["agent_id"], entry["task_type"]): {
                each.get("agent_version"): {k: v for k, v in each.items() if k != "other_versions"}
                for each in (entry, *(entry.get("other_versions") or ()))
            }
            for entry in map(with_slices_hashed, profile["groups"])
        }

    def settings(self, group: Group) -> Document:
        """Return all that the config sets for a group, but for its formula."""
        own = most_specific(self._scopes, *group) or {}
        rates, tolerances = own.get("review_rate", {}), own.get("tolerance", {})
        zones = self._profile["zones"]
        return {
            "policy": Policy()._asdict() | self._profile["policy"] | {"history_weight": None},
            "zones": [
                {"tolerance_of": "zone", **zone, "tolerance": zone.get("tolerance") is not None}
                | {"review_rate": rates.get(zone["name"], zone["review_rate"])}
                for zone in zones
            ],
            "tolerances": [tolerances.get(z["name"], z.get("tolerance")) or 0 for z in zones],
            "formerly": [
                each
                for each in self._profile.get("formerly", ())
                if each["agent_id"] in (None, group[0]) and each["task_type"] in (None, group[1])
            ],
            "retired": bool(own.get("retired")),
            "reviews_per_day": own.get("reviews_per_day"),
        }

    def resolved(self, group: Group, version: str | None) -> Document:
        """Return a record with its whole formula, and with the floors that the scorer applies."""
        record = self.records[group][version]
        configured = (most_specific(self._weights, *group) or {}).get("weights")
        return self._in_force(record) | {
            "weights": None if record.get("learned") else record["weights"] or configured,
            "history_weight": self._profile["policy"].get(
                "history_weight", Policy().history_weight
            ),
            "as_logged": record.get("as_logged") and self._in_force(record["as_logged"]),
        }

    def _in_force(self, score: Document) -> Document:
        """Return a score's floors with blocks and a waiver applied, so that None means closed."""
        # Format 2 kept the floors for the work outside held slices under `sliced`.
        score = {k: v for k, v in score.items() if k != "sliced"} | (score.get("sliced") or {})
        blocks = score.get("blocked_by") or {}
        floors = {zone: None if blocks.get(zone) else at for zone, at in score["floors"].items()}
        if self._profile["policy"].get("waive_certification"):
            for zone in self._profile["zones"]:
                if zone.get("tolerance") is not None and floors.get(zone["name"]) is None:
                    floors[zone["name"]] = zone["floor"]
            blocks = {}
        return score | {"floors": floors, "blocked_by": blocks}


def _limited_group(old: _ProfileView, new: _ProfileView, group: Group) -> Iterator[Document]:
    """Yield the approved profile's record for each of a group's versions."""
    was, now = old.settings(group), new.settings(group)
    # A floor that is certified for a tighter tolerance keeps the approved one too.
    tolerances = zip(was.pop("tolerances"), now.pop("tolerances"), strict=False)
    same = was == now and all(tonight <= approved for approved, tonight in tolerances)
    before, after = old.records.get(group, {}), new.records.get(group, {})
    # A record that has gone stays, or a call that names no version could find another one.
    for version, record in (after | {v: before[v] for v in before if v not in after}).items():
        if version in before and version in after:
            approved, tonight = old.resolved(group, version), new.resolved(group, version)
            kept = before[version]
            if same and kept == record and same_scale(formula_of(approved), formula_of(tonight)):
                yield record
                continue
            both = stricter(approved, tonight) if same else None
            # Under a waiver, a zone without a floor would be open.
            if both and not (was["policy"]["waive_certification"] and _closes_a_zone(both)):
                del both["history_weight"]
                yield both | {"weights": kept["weights"]}
                continue
            if any(approved.get(name) != tonight.get(name) for name in ("weights", "learned")):
                # It is scored as approved, so that later nights have evidence on that formula.
                formula = {name: kept.get(name) for name in ("weights", "learned", "signal_ranges")}
                record = record | formula | {"calibrator": None}
        budget_kept = now["reviews_per_day"] == was["reviews_per_day"]
        yield held(record if budget_kept else record | {"review_plan": None})


def _closes_a_zone(record: Document) -> bool:
    """Return whether a record leaves any zone without a floor."""
    return any(None in each["floors"].values() for each in (record, record["as_logged"] or record))


def gains(approved: Document, tonight: Document) -> list[Group]:
    """Return the groups that would need less review if tonight's profile were approved."""
    old, new = _ProfileView(approved), _ProfileView(tonight)
    return [
        group
        for group, records in new.records.items()
        if not new.settings(group)["retired"]
        and any(
            _spares_reviews(old.resolved(group, each), new.resolved(group, each))
            for each in records
        )
    ]


def _spares_reviews(approved: Document, tonight: Document) -> bool:
    """Return whether tonight's record spares reviews that the approved one asks for."""
    if tonight.get("review_plan") and not approved.get("review_plan"):
        return True
    if approved.get("unapproved"):
        return any(map(_lowest_scores, (tonight, for_given_scores(tonight))))
    if not same_scale(formula_of(approved), formula_of(tonight)) or not _lowest_scores(tonight):
        return bool(_lowest_scores(tonight))
    ours, theirs = map(_lowest_scores, (approved, on_scale_of(approved, tonight) or tonight))
    filled = set() if tonight.get("own_history") else {HISTORY}
    known = {*(approved.get("signals") or ()), *filled}
    may_lack = [{*names, *filled} for names in ((), *approved.get("may_lack", ()))]
    return (
        any(score < ours.get(zone, inf) - 3 * ROUNDING for zone, score in theirs.items())
        or any(s not in tonight.get("held_slices", ()) for s in approved.get("held_slices", ()))
        or not known.issuperset(tonight.get("signals") or ())
        or not all(any(s.issuperset(n) for s in may_lack) for n in tonight.get("may_lack", ()))
    )


def _lowest_scores(record: Document) -> dict[str, float]:
    """Return the lowest score that goes ahead in each zone that any score reaches."""
    ranges = record["earned_ranges"] if record["trust_basis"] == EARNED else []
    reached = {
        zone: [max(floor, low) for low, high in ranges if high >= floor]
        for zone, floor in record["floors"].items()
        if floor is not None
    }
    return {zone: min(scores) for zone, scores in reached.items() if scores}
