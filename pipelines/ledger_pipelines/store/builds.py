"""Finished builds: immutable folders under `builds/`, each with a manifest."""

import re
from copy import deepcopy
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ledger_pipelines.config import Config
from ledger_pipelines.config.load import unknown_keys
from ledger_pipelines.errors import LedgerError, UsageError
from ledger_pipelines.store.folder import Lake
from ledger_pipelines.store.journal import FileFacts

if TYPE_CHECKING:
    import polars as pl

MANIFEST = "manifest.json"
PROFILE = "profile.json"
_NO_FIGURE_DEPENDS_ON = ("lake", "first_day", "notify", "schedule", "retention", "engine")
_OLD_DEFAULT = [None, None, 0.25, 0.05]
_BUILD_NAME = re.compile(r"(\d{4}-\d\d-\d\d)_(\d+)")


class ConfigOrigin(msgspec.Struct, frozen=True):
    """Where a run found its config. With no file, it used the defaults."""

    file: str | None = None
    #: The same file from the lake's folder, which still holds when both have moved.
    from_lake: str | None = None
    #: The user asked for it; it did not merely lie in the working folder.
    named: bool = False


class BuildFacts(msgspec.Struct, frozen=True, kw_only=True):
    """What a build's manifest records that only the builder can know."""

    as_of: date
    fingerprint: str
    #: None when the window is all time.
    window_start: date | None
    window_end: date
    decisions_before_window: int
    decisions_after_day: int
    undated_decisions: int = 0
    #: None for a day that was built for the history alone.
    profile_version: str | None
    config: dict[str, Any]
    #: None where it is not known, as in a build of release 1.0.
    config_origin: ConfigOrigin | None = None
    batches: list[str]
    history_tables: list[str]


class BuildManifest(BuildFacts, frozen=True, kw_only=True):
    """The content of a build's `manifest.json`."""

    format: int
    product_version: str
    #: The build's folder under `builds/`.
    build: str
    #: By path within the build.
    files: dict[str, FileFacts]


@dataclass(frozen=True, order=True)
class PublishedBuild:
    #: Rises with every build, so the highest of a day stands for that day.
    number: int
    as_of: date
    path: Path

    def manifest(self) -> BuildManifest:
        """Return this build's manifest."""
        return read_manifest(self.path)

    def files(self, table: str) -> list[Path]:
        """Return the Parquet files of one table, or none if this build lacks it."""
        return sorted((self.path / table).glob("[!.]*.parquet"))

    def profile(self) -> bytes:
        """Return the profile's JSON. Only a build that became `latest` has one."""
        try:
            return (self.path / PROFILE).read_bytes()
        except FileNotFoundError:
            raise LedgerError(
                f"{self.path / PROFILE} is missing. Build {self.as_of} again."
            ) from None

    def table(self, name: str) -> "pl.DataFrame":
        """Return one of this build's tables."""
        return self.scan(name).collect()

    def scan(self, name: str) -> "pl.LazyFrame":
        """Return one of this build's tables as the start of a lazy query."""
        import polars as pl  # Only here, so that commands which read no table start quickly.

        if not (files := self.files(name)):
            raise LedgerError(f"{self.path / name} is missing. Build {self.as_of} again.")
        return pl.scan_parquet(files, glob=False, hive_partitioning=False)


def read_manifest(folder: Path) -> BuildManifest:
    """Return the manifest in a build's folder, or raise an error that says how to mend it."""
    try:
        return msgspec.json.decode((folder / MANIFEST).read_bytes(), type=BuildManifest)
    except (
        FileNotFoundError,
        NotADirectoryError,
        msgspec.DecodeError,
        UnicodeDecodeError,
    ) as error:
        fault = "is missing" if isinstance(error, OSError) else "is damaged"
        raise LedgerError(f"{folder / MANIFEST} {fault}. Build that day again.") from None


def all_builds(lake: Lake) -> list[PublishedBuild]:
    """Return the lake's builds, oldest first."""
    folders = lake.builds.iterdir() if lake.builds.is_dir() else ()
    return sorted(
        PublishedBuild(int(name[2]), date.fromisoformat(name[1]), folder)
        for folder in folders
        if (name := _BUILD_NAME.fullmatch(folder.name))
    )


def next_build(lake: Lake, as_of: date) -> PublishedBuild:
    """Return the number and the folder that the next build will have."""
    number = max((build.number for build in all_builds(lake)), default=0) + 1
    return PublishedBuild(number, as_of, lake.builds / f"{as_of}_{number:06}")


def builds_by_day(lake: Lake) -> dict[date, PublishedBuild]:
    """Return the newest build of each day."""
    return {build.as_of: build for build in all_builds(lake)}


def latest_build(lake: Lake) -> PublishedBuild | None:
    """Return the build behind `latest`. Reading from it is safe while `latest` is switched.

    Where a copy has lost the link, it is the last build that has a profile.
    """
    try:
        name = (
            lake.latest.readlink().name
            if lake.latest.is_symlink()
            else read_manifest(lake.latest).build
        )
    except LedgerError:
        return next((b for b in reversed(all_builds(lake)) if (b.path / PROFILE).exists()), None)
    return next((build for build in all_builds(lake) if build.path.name == name), None)


def require_latest(lake: Lake) -> PublishedBuild:
    """Return the build behind `latest`, or raise an error that says how to make one."""
    lake.require()
    if build := latest_build(lake):
        return build
    raise UsageError(f"Nothing is published in {lake.root} yet. Run `confidence-ledger run`.")


def recorded_policy(config: Config) -> dict[str, object]:
    """Return the config as a build's manifest records it: without paths or addresses."""
    policy = msgspec.to_builtins(config)
    policy["sources"] = [{"kind": source["kind"]} for source in policy["sources"]]
    return {key: policy[key] for key in policy if key not in _NO_FIGURE_DEPENDS_ON}


def recorded_config(manifest: BuildManifest) -> Config:
    """Return the settings that a build's figures came from. Its sources cannot be read."""
    sources = [source | {"path": "."} for source in manifest.config.get("sources", [])]
    settings: dict[str, Any] = deepcopy(manifest.config) | {"sources": sources}
    # An earlier release may have recorded keys that are gone.
    for table, _, key, _ in list(unknown_keys(settings)):
        del table[key]
    if "tolerance" not in settings and [z["tolerance"] for z in settings["zones"]] == _OLD_DEFAULT:
        # Until there was one tolerance, builds recorded the zones' default ones as if chosen.
        settings["zones"] = [zone | {"tolerance": None} for zone in settings["zones"]]
    try:
        return msgspec.convert(settings, Config)
    except msgspec.ValidationError as error:
        raise LedgerError(
            f"The settings of build {manifest.build} cannot be read: {error}. Pass --config."
        ) from None
