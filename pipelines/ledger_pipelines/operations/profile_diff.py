"""What a profile applies to each group, and where two profiles differ in that."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from operator import attrgetter
from pathlib import Path

from confidence_ledger import holds
from confidence_ledger.decoding import decode_profile
from confidence_ledger.profile import EARNED, UNEARNED, Profile, ProfileError
from ledger_pipelines.config import Config
from ledger_pipelines.errors import UsageError
from ledger_pipelines.night import BuiltDay
from ledger_pipelines.outputs.findings import Row
from ledger_pipelines.store import Lake
from ledger_pipelines.store.profiles import StoredProfiles

#: An agent, a task, and the agent's version if its decisions name one.
RecordKey = tuple[str, str, str | None]
RECORD_KEY = ("agent_id", "task_type", "agent_version")
# Counts and calibrators move a little every night.
_COMPARED = attrgetter(
    "floors", "trust_basis", "weights", "learned", "hold", "review_rates", "held_slices"
)


@dataclass(frozen=True)
class Settings:
    """What a scorer applies to one version of an agent on one task."""

    #: None when the group's decisions name no stored profile, and stand as logged.
    version: str | None
    trust_basis: str | None
    weights: dict[str, float] | None
    floors: dict[str, float | None]
    #: The verdicts in the record that applies.
    graded_count: int | None = None
    #: For each blocked zone, what keeps it closed.
    blocked_by: dict[str, list[str]] = field(default_factory=dict)
    #: Why the record or its floors do not apply at all, as the scorer's word and sentence.
    hold: str | None = None
    hold_reason: str | None = None
    #: For each slice field, the hash of each value that is held. The floors are for the rest.
    held_slices: dict[str, list[str]] = field(default_factory=dict)
    #: The group's review rate in each zone.
    review_rates: dict[str, float] = field(default_factory=dict)
    #: Where a learned score replaces weights, how far each signal can move it, as a share.
    learned: dict[str, float] | None = None


def load_profile(lake: Lake, name: str) -> Profile:
    """Return the stored profile of this version, or else the one in the file of this name."""
    if (stored := StoredProfiles(lake).get(name)) is not None:
        return decoded(stored, f"profiles/{name}.json")
    if not Path(name).is_file():
        raise UsageError(
            f"{name!r} is neither a file nor a profile version. The versions are the names of "
            f"the files in {lake.profiles}."
        )
    return decoded(Path(name).read_bytes(), name)


def decoded(content: bytes, origin: str) -> Profile:
    """Return the profile in `content`, or raise an error that names its `origin`."""
    try:
        return decode_profile(content, origin)
    except ProfileError as error:
        raise UsageError(str(error)) from None


def settings_of(profile: Profile | None, key: RecordKey, config: Config, now: datetime) -> Settings:
    """Return what a profile applies to one record, or with no profile the config's floors."""
    if profile is None:
        floors = {zone.name: zone.floor for zone in config.zones if zone.tolerance is not None}
        return Settings(None, None, None, dict(floors))
    names = profile.former_names.group(*key[:2])
    group = profile.group(*names, key[2], now)
    doubt = holds.doubt_of_record(group, profile.policy, now)
    record = group.weighted
    lapses = (holds.lapsed_certificate(profile, z.floor, z, now) for z in record.ladder)
    hold = holds.stoppage(profile, *names) or doubt or next(filter(None, lapses), None)
    hold = hold or (holds.UNAPPROVED if group.unapproved else None)
    open_zones = {zone.name: zone.floor for zone in record.ladder}
    return Settings(
        profile.version,
        UNEARNED if doubt else EARNED,
        weights_of(profile, key),
        {z.name: open_zones.get(z.name) for z in profile.zones if z.tolerance is not None},
        graded_count=group.graded_count,
        blocked_by={zone: list(blocks) for zone, blocks in record.blocked_by.items()},
        held_slices={name: sorted(values) for name, values in group.held_slices.items()},
        hold=hold.kind if hold else None,
        hold_reason=hold.reason if hold else None,
        review_rates={zone.name: zone.review_rate for zone in profile.zones_of(*names)},
        learned=dict(group.learned.shares) if group.learned else None,
    )


def weights_of(profile: Profile, key: RecordKey) -> dict[str, float] | None:
    """Return a group's weights, or None where the default or a learned score applies."""
    weights = profile.weights_for(*key)
    return None if weights is None or profile.group(*key).learned else dict(weights)


def production_change(lake: Lake, config: Config, built: BuiltDay) -> Row | None:
    """Return how the profile changed, or None if the day did not become `latest`.

    No decision is replayed: that is slow, and misses a group that has left the window.
    """
    old, new = built.replaced_profile, built.build.manifest().profile_version
    return None if new is None else profile_change(lake, config, old, new, built.build.as_of)


def profile_change(lake: Lake, config: Config, old: str | None, new: str, day: date) -> Row:
    """Return the `zones` and `groups` whose settings differ between two stored profiles.

    `groups` is None where there is nothing to compare with, as for a lake's first profile.
    """
    change: Row = {"previous_version": old, "version": new, "zones": [], "groups": None}
    if old is None or old == new:
        return change | {"groups": [] if old else None}
    try:
        before, after = load_profile(lake, old), load_profile(lake, new)
    except UsageError:
        # A damaged old profile is for `verify` to report.
        return change
    keys = {
        (*group, record.agent_version)
        for profile in (before, after)
        for group, main in profile.groups.items()
        for record in (main, *main.other_versions)
    }
    day_end, groups = datetime.combine(day, time.max, UTC), []
    for key in sorted(keys, key=lambda key: (*key[:2], key[2] or "")):
        was, now = (settings_of(profile, key, config, day_end) for profile in (before, after))
        if _COMPARED(was) != _COMPARED(now):
            groups.append(dict(zip(RECORD_KEY, key, strict=True), before=was, after=now))
    zones = {zone.name for zone in {*before.zones} ^ {*after.zones}}
    return change | {"zones": sorted(zones), "groups": groups}
