"""What the stored profiles that decisions name say about each group."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache

import msgspec
import polars as pl

from confidence_ledger.decoding import decode_profile
from confidence_ledger.profile import Profile, ProfileError, Weights
from confidence_ledger.scopes import Scope
from confidence_ledger.weighting import most_specific
from ledger_pipelines.models.scoring.formula import Formula, Learned
from ledger_pipelines.models.scoring.samples import Key


@dataclass(frozen=True)
class StoredRecord:
    """A group's part of one stored profile."""

    version: str
    #: The number by which a `Sample` names that version; -1 if none of the sample does.
    number: int
    formula: Formula
    history: float | None
    own_weights: dict[str, float] | None
    config_weights: dict[str, float] | None
    #: The floor of each zone that is open to the group.
    floors: dict[str, float]
    #: Its calibrator is other than identity.
    calibrates: bool


class ProfileReader:
    """Reads stored profiles. They are large, so only the last one that was read is kept whole."""

    def __init__(self, stored: Mapping[str, bytes], sampled: pl.Series) -> None:
        """Take the profiles' JSON by version, and the version that each sampled decision names."""
        distinct = sampled.drop_nulls().unique().sort()
        self._stored, self._sampled = stored, [None, *distinct]
        #: A number for each of those versions, which is 0 for none.
        self.numbers = (sampled.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64) + 1).fill_null(
            0
        )
        self._profile = lru_cache(maxsize=1)(self._read)
        self._weights = cache(self._read_weights)

    def record(self, version: str | None, key: Key, agent: str | None) -> StoredRecord | None:
        """Return what a profile says of this version of a group's `agent`, if it is stored."""
        if version is None or (profile := self._profile(version)) is None:
            return None
        group = profile.group(*key, agent)
        own, config = (
            dict(weights) if weights else None
            for weights in (group.weights, most_specific(profile.weights, *key))
        )
        learned = msgspec.convert(group.learned.entry, Learned) if group.learned else None
        weights = None if learned else own or config
        return StoredRecord(
            version=version,
            number=self._sampled.index(version) if version in self._sampled else -1,
            formula=Formula(weights, profile.policy.history_weight, learned=learned),
            history=group.historical_accuracy if group.earned else None,
            own_weights=own,
            config_weights=config,
            floors={zone.name: zone.floor for zone in group.weighted.ladder},
            calibrates=group.weighted.knots_x != group.weighted.knots_y,
        )

    def weights_differ(self, number: int, key: Key, weights: Weights) -> bool:
        """Return whether the version with this number is stored, and gave the group other weights."""
        scoped = self._weights(self._sampled[number])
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

    def _read_weights(self, version: str | None) -> dict[Scope, Weights] | None:
        """Return every set of weights in a stored profile, by its agent and task."""
        if (profile := self._profile(version)) is None:
            return None
        own = ((key, group.weights) for key, group in profile.groups.items() if group.weights)
        return dict([*profile.weights.items(), *own])
