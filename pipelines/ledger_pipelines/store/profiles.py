"""The stored profiles by version, and the version, pauses and sequence that a new one gets."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from confidence_ledger.decoding import FORMAT, held_digest, profile_version
from confidence_ledger.scopes import Scope
from ledger_pipelines.clock import now
from ledger_pipelines.store.folder import Lake

_OUR_VERSION = re.compile(r"[0-9a-f]{1,64}")


class StoredProfiles(Mapping[str, bytes]):
    """The JSON of each stored profile. A file is read when it is asked for, and not kept."""

    def __init__(self, lake: Lake) -> None:
        """Keep only the lake's paths, so that the mapping can be pickled for a worker."""
        self._lake = lake

    def __contains__(self, version: object) -> bool:
        """Return whether `version` is stored, without reading it.

        A logged version is anybody's text, so only one that could be ours becomes a path.
        """
        return (
            isinstance(version, str)
            and _OUR_VERSION.fullmatch(version) is not None
            and self._lake.profile_path(version).is_file()
        )

    def __getitem__(self, version: str) -> bytes:
        """Return the bytes of one profile, or raise KeyError."""
        if version not in self:
            raise KeyError(version)
        return self._lake.profile_path(version).read_bytes()

    def __iter__(self) -> Iterator[str]:
        """Yield the stored versions in alphabetical order."""
        stems = sorted(path.stem for path in self._lake.profiles.glob("[!.]*.json"))
        return (stem for stem in stems if stem in self)

    def __len__(self) -> int:
        """Return how many profiles are stored."""
        return sum(1 for _ in self)


def sealed(content: dict[str, Any], paused: Collection[Scope]) -> dict[str, Any]:
    """Return a profile with exactly these pauses, under the version that its content then has."""
    pauses = [{"agent_id": agent, "task_type": task} for agent, task in sorted(paused, key=str)]
    document = {"format": FORMAT, "version": None} | content | {"format": FORMAT, "paused": pauses}
    document["groups"] = [with_slices_hashed(entry) for entry in content["groups"]]
    return document | {"version": profile_version(document)}


def with_slices_hashed(entry: dict[str, Any]) -> dict[str, Any]:
    """Return a group's entry with a hash in place of each held slice's value."""
    if slices := entry.get("held_slices"):
        hashed = sorted({(each["field"], held_digest(each)) for each in slices})
        entry = entry | {"held_slices": [{"field": f, "digest": digest} for f, digest in hashed]}
    if others := entry.get("other_versions"):
        entry = entry | {"other_versions": [with_slices_hashed(other) for other in others]}
    return entry


def content_of(document: dict[str, Any]) -> dict[str, Any]:
    """Return a profile without its place in the order of publication."""
    return {key: value for key, value in document.items() if key != "sequence"}


def numbered(document: dict[str, Any], replaced: dict[str, Any] | None) -> bytes:
    """Return a profile's JSON, with a sequence above that of the one whose place it takes.

    The sequence keeps up with the clock, so that it also rises after a backup is restored.
    """
    last = (replaced or {}).get("sequence", 0)
    is_same = replaced and last and replaced["version"] == document["version"]
    sequence = last if is_same else max(last + 1, int(now().timestamp() * 1000))
    return json.dumps(content_of(document) | {"sequence": sequence}, allow_nan=False).encode()
