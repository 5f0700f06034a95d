"""The config that a lake was built with. No other may take its place by accident."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from fnmatch import fnmatch
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ledger_pipelines.clock import today
from ledger_pipelines.config import Config
from ledger_pipelines.config.hints import Form
from ledger_pipelines.config.load import find_config, load_config, named_config
from ledger_pipelines.config.sources import Source
from ledger_pipelines.errors import LedgerError, UsageError
from ledger_pipelines.store import Lake
from ledger_pipelines.store.builds import (
    MANIFEST,
    BuildManifest,
    ConfigOrigin,
    all_builds,
    latest_build,
    recorded_config,
    recorded_policy,
)
from ledger_pipelines.store.publishing import becomes_latest
from ledger_pipelines.text import listed


def origin_of(lake: Lake, config_file: str | Path | None) -> ConfigOrigin:
    """Return where `load_config(config_file)` finds its settings."""
    if (found := find_config(config_file)) is None:
        return ConfigOrigin()
    # The file itself may be a link that each deployment points elsewhere.
    file = found.parent.resolve() / found.name
    paths = (file, os.path.relpath(file, lake.root.resolve()))
    whole, relative = (os.fsencode(path).decode("utf-8", "backslashreplace") for path in paths)
    return ConfigOrigin(whole, relative, named=bool(named_config(config_file)))


def flags_to_find(lake: Lake, origin: ConfigOrigin | None) -> tuple[str, ...]:
    """Return the flags with which a command, run in this folder, finds the lake and its config."""
    here = f"{Path.cwd()}{os.sep}"
    named = origin.file if origin and origin.named and Path(origin.file or "").is_file() else None
    flags = ("--config", named.removeprefix(here)) if named else ()
    # A config that has been spoilt since the run began must not stop the run.
    with suppress(UsageError):
        if Path(load_config(named).lake).resolve() == lake.root.resolve():
            return flags
    return (*flags, "--lake", str(lake.root).removeprefix(here))


def config_for_reading(built: BuildManifest, config: Config, origin: ConfigOrigin) -> Config:
    """Return `config` if it was named or is the lake's own file, and else the build's settings."""
    if origin.named or (origin.file and built.config_origin == origin):
        # A flag may have set the window that was built.
        return replace(config, window_days=built.config["window_days"])
    return replace(recorded_config(built), engine=config.engine)


def require_own_config(lake: Lake, config: Config, origin: ConfigOrigin | None) -> None:
    """Refuse a config that nobody named, unless it is the one that `latest` was built with."""
    if origin is None or origin.named or (manifest := _last_manifest(lake)) is None:
        return
    built = manifest.config_origin
    names_the_lake = bool(origin.file) and Path(config.lake).resolve() == lake.root.resolve()
    if built and built.file and built.from_lake:
        beside = Path(os.path.normpath(lake.root.resolve() / built.from_lake))
        if (
            built.file == origin.file
            or built.from_lake == origin.from_lake
            or beside == lake.demo_config.resolve()
            or (names_the_lake and not _other_settings(manifest, config))
        ):
            return
        was = built.file if Path(built.file).exists() or not beside.exists() else str(beside)
        mend = f"Pass --config {was}"
    elif names_the_lake or (built and not origin.file):
        return
    elif keys := _other_settings(manifest, config):
        record = lake.builds / manifest.build / MANIFEST
        was = f"other settings for {listed(keys)} (see `config` in {record})"
        mend = "Pass the lake's own config with --config"
    else:
        return
    raise UsageError(
        f"The lake at {lake.root} was built with {was}, but this run found "
        f"{origin.file or 'no config, and would use the defaults'}. Nothing was changed. {mend}; "
        "to change the lake's config, pass the new one once."
    )


def require_own_settings(
    lake: Lake, config: Config, sources: Sequence[Source], window_days: int | None, day: date
) -> None:
    """Refuse flags that would outrank the config in the live profile, for a night or for good."""
    if (manifest := _last_manifest(lake)) is None:
        return
    usual = (None, config.window_days, manifest.config["window_days"])
    if window_days not in usual and becomes_latest(lake, day, today()):
        raise _one_off(f"put `window_days = {window_days}` at the top of the config")
    for given in sources:
        shared = [own for own in config.sources if _overlap(own, given)]
        if not shared or given in shared:
            continue
        own = next((each for each in shared if is_same_source(each, given)), shared[0])
        changed = {
            key: value
            for key, value in msgspec.structs.asdict(given).items()
            if key != "path" and value != getattr(own, key)
        }
        # A declaration that a flag once made can be taken back by one.
        if changed.get("exact") is False and own.exact is None:
            del changed["exact"]
        plain = Source(kind=given.kind, path=given.path)
        changed = {key: value for key, value in changed.items() if value != getattr(plain, key)}
        if keys := [f"`{Form.TOML.spell(**{key: value})}`" for key, value in changed.items()]:
            raise _one_off(f"give the [[sources]] entry for {own.path} {listed(keys, None)}")


def is_same_source(one: Source, other: Source) -> bool:
    """Return whether both name the same files, as the same kind."""
    return one.kind == other.kind and os.path.realpath(one.path) == os.path.realpath(other.path)


def _overlap(one: Source, other: Source) -> bool:
    """Return whether two sources of one kind name the same files, or one names the other's."""
    paths = [os.path.realpath(source.path) for source in (one, other)]
    return one.kind == other.kind and any(
        Path(inner).is_relative_to(outer) or fnmatch(inner, outer)
        for inner, outer in (paths, paths[::-1])
    )


def _one_off(remedy: str) -> UsageError:
    """Return the error for a flag whose setting belongs in the config."""
    return UsageError(
        "This lake's live profile follows its config, and a flag may not change it. Nothing was "
        f"changed. To try the flag, add --dry-run. To adopt it, {remedy}."
    )


def _last_manifest(lake: Lake) -> BuildManifest | None:
    """Return the manifest of `latest`, or if that is damaged, of the newest build with one."""
    for build in filter(None, (latest_build(lake), *reversed(all_builds(lake)))):
        with suppress(LedgerError):
            return build.manifest()
    return None


def _other_settings(manifest: BuildManifest, config: Config) -> list[str]:
    """Return the top-level keys in which `config` differs from what a build recorded."""
    built = recorded_config(manifest)
    if not built.sources:
        # Such a lake may have had no config at all, and got its window from a flag.
        built = replace(built, window_days=config.window_days)
    was, now = recorded_policy(built), recorded_policy(config)
    return [key for key in now if key != "sources" and now[key] != was[key]]
