"""Every profile that the lake has published, by version."""

import re
from collections.abc import Iterator, Mapping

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
