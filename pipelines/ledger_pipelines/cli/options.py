"""Flags that several commands share, and the project that they name."""

from collections.abc import Callable
from functools import cached_property, partial, reduce, wraps
from typing import TYPE_CHECKING, Any

import click

from ledger_pipelines.clock import parse_day

if TYPE_CHECKING:
    from ledger_pipelines.config import Config

Body = Callable[..., Any]


def share(text: str, also: tuple[float, ...] = ()) -> float:
    """Return the share that a flag gives as 2% or 0.02: between 0 and 1, or one of `also`."""
    from ledger_pipelines.config.load import parse_tolerance

    return parse_tolerance(text, also)


day_option = partial(click.option, type=parse_day, metavar="DAY")
tolerance_option = click.option(
    "--tolerance",
    type=share,
    metavar="SHARE",
    help="Try this share of errors, such as 2% or 0.02, in place of the config's.",
)
as_of_option = day_option("--as-of", help="The day to build. Default: today, in UTC.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
config_option = click.option(
    "--config",
    "config_file",
    metavar="FILE",
    help="The config. Else $CONFIDENCE_LEDGER_CONFIG, else ./ledger.toml, else defaults.",
)


def together(*options: Body) -> Body:
    """Return one decorator that adds the options, which help then lists in this order."""
    return lambda body: reduce(lambda decorated, option: option(decorated), reversed(options), body)


def lake_options(body: Body) -> Body:
    """Add `--config` and `--lake`, which reach the command as its argument `project`."""

    @config_option
    @click.option(
        "--lake",
        "lake_dir",
        metavar="DIR",
        help="The lake's folder. Else the config's, else ./lake.",
    )
    @wraps(body)
    def with_project(config_file: str | None, lake_dir: str | None, **others: Any) -> None:
        body(project=Project(config_file, lake_dir), **others)

    return with_project


class Project:
    """A config and the lake that it or `--lake` names."""

    def __init__(self, config_file: str | None, lake_dir: str | None) -> None:
        from ledger_pipelines.config import load_config
        from ledger_pipelines.store import Lake
        from ledger_pipelines.store.own_config import origin_of

        self.lake_dir = lake_dir
        self.config = load_config(config_file)
        self.lake = Lake(lake_dir or self.config.lake)
        self.origin = origin_of(self.lake, config_file)

    @cached_property
    def flags(self) -> tuple[str, ...]:
        """Return the flags that make a further command find the same lake."""
        from ledger_pipelines.store.own_config import flags_to_find

        return flags_to_find(self.lake, self.origin)

    def config_as_built(self) -> "Config":
        """Return the settings of the latest build, unless the config is meant for this lake."""
        from msgspec.structs import replace

        from ledger_pipelines.store.builds import latest_build
        from ledger_pipelines.store.own_config import config_for_reading

        self.lake.require()
        if not (latest := latest_build(self.lake)):
            return self.config
        built = config_for_reading(latest.manifest(), self.config, self.origin)
        # A build does not record its sources' columns, some of which a sheet must hide.
        return replace(built, sources=self.config.sources)
