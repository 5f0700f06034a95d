"""Flags that several commands share, and the project that they name."""

from collections.abc import Callable
from datetime import date
from functools import cached_property, reduce, wraps
from typing import TYPE_CHECKING, Any

import click

from ledger_pipelines.clock import parse_day

if TYPE_CHECKING:
    from ledger_pipelines.config import Config

Body = Callable[..., Any]


class Day(click.ParamType[date]):
    name = "day"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> date:
        """Return the day that a flag gives, or fail with how to write one."""
        try:
            return parse_day(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


class Share(click.ParamType[float]):
    name = "share"

    def __init__(self, also: tuple[float, ...] = ()) -> None:
        self._also = also

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        """Return the share that a flag gives, or fail with how to write one."""
        from ledger_pipelines.config.load import parse_tolerance

        try:
            return parse_tolerance(value, self._also)
        except ValueError as error:
            self.fail(str(error), param, ctx)


tolerance_option = click.option(
    "--tolerance",
    type=Share(),
    help="Try this share of errors, such as 2% or 0.02, in place of the config's.",
)
as_of_option = click.option("--as-of", type=Day(), help="The day to build. Default: today, in UTC.")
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
