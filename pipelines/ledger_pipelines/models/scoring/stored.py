"""What the stored profiles that decisions name say about each group."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from confidence_ledger.profile import Profile, ProfileError, Weights, decode_profile
from confidence_ledger.weighting import most_specific
from ledger_pipelines.models.chunks import Key
from ledger_pipelines.models.scoring.formula import Formula, Learned


@dataclass(frozen=True)
class Named:
    """A group's part of the profile that its newest decision names."""

    version: str
    formula: Formula
    history: float | None
    own_weights: dict[str, float] | None
    config_weights: dict[str, float] | None
    #: The floor of each zone that is open to the group.
    floors: dict[str, float]
    #: Its calibrator is other than identity.
    calibrates: bool


class NamedProfiles:
    """Profiles are large, so each is read at most twice, and only what is asked of it is kept."""

    def __init__(self, stored: Mapping[str, bytes]) -> None:
        self._stored = stored
        self._weights: dict[str | None, Mapping[tuple[str | None, str | None], Weights] | None] = {}

    def named(self, newest: Mapping[Key, tuple[str | None, str | None]]) -> dict[Key, Named]:
        """Return what each group's newest profile says of it, where that profile is stored.

        `newest` has the version of the profile, and the version of the agent.
        """
        users = defaultdict(list)
        for key, (version, _) in newest.items():
            users[version].append(key)
        found = {}
        for version, keys in users.items():
            if version is not None and (profile := self._read(version)) is not None:
                found.update({key: _part(version, profile, key, newest[key][1]) for key in keys})
        return found

    def weights_differ(self, version: str | None, key: Key, weights: Weights) -> bool:
        """Return whether `version` is stored, and gave this group other weights."""
        if version not in self._weights:
            profile = self._read(version)
            self._weights[version] = None if profile is None else _scoped_weights(profile)
        scoped = self._weights[version]
        return scoped is not None and most_specific(scoped, *key) != weights

    def _read(self, version: str | None) -> Profile | None:
        """Return the stored profile of this version, or None if it is missing or unreadable."""
        if version is None or version not in self._stored:
            return None
        try:
            return decode_profile(self._stored[version], version)
        except (ProfileError, OSError):
            # `verify` reports the damage. The weights can still be inferred from the log.
            return None


def _scoped_weights(profile: Profile) -> dict[tuple[str | None, str | None], Weights]:
    """Return every set of weights in the profile, by its agent and task."""
    scoped = dict(profile.weights)
    for key, group in profile.groups.items():
        if group.weights:
            scoped[key] = group.weights
    return scoped


def _part(version: str, profile: Profile, key: Key, agent_version: str | None) -> Named:
    """Return what the profile says of one group."""
    group = profile.group(*key, agent_version)
    record = group.weighted
    own, config = (
        dict(weights) if weights else None
        for weights in (group.weights, most_specific(profile.weights, *key))
    )
    learned = msgspec.convert(group.learned.entry, Learned) if group.learned else None
    return Named(
        version=version,
        formula=Formula(
            None if learned else own or config, profile.policy.history_weight, learned=learned
        ),
        history=group.historical_accuracy if group.earned else None,
        own_weights=own,
        config_weights=config,
        floors={zone.name: zone.floor for zone in record.ladder},
        calibrates=group.weighted.knots_x != group.weighted.knots_y,
    )
