"""Flags that several commands share, and what they make of the config."""

from collections.abc import Callable
from datetime import date
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ledger_pipelines.clock import parse_day

if TYPE_CHECKING:
    from ledger_pipelines.config import Config
    from ledger_pipelines.store import Lake

Body = TypeVar("Body", bound=Callable[..., Any])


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
json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
config_option = click.option(
    "--config",
    "config_file",
    metavar="FILE",
    help="The config. Else $CONFIDENCE_LEDGER_CONFIG, else ./ledger.toml, else defaults.",
)


def lake_options(body: Body) -> Body:
    """Add `--config` and `--lake`, as the arguments `config_file` and `lake_dir`."""
    lake_help = "The lake's folder. Else the config's, else ./lake."
    body = click.option("--lake", "lake_dir", metavar="DIR", help=lake_help)(body)
    return config_option(body)


def open_project(config_file: str | None, lake_dir: str | None) -> tuple["Config", "Lake"]:
    """Return the config and the lake that the two flags name."""
    from ledger_pipelines.config import load_config
    from ledger_pipelines.store import Lake

    config = load_config(config_file)
    return config, Lake(lake_dir or config.lake)


def open_as_built(config_file: str | None, lake_dir: str | None) -> tuple["Config", "Lake"]:
    """Return the same, with the settings of the latest build unless a config is meant for it."""
    from msgspec.structs import replace

    from ledger_pipelines.store.builds import latest_build
    from ledger_pipelines.store.own_config import config_for_reading, origin_of

    config, lake = open_project(config_file, lake_dir)
    lake.require()
    if latest := latest_build(lake):
        built = config_for_reading(latest.manifest(), config, origin_of(lake, config_file))
        # A build does not record its sources' columns, some of which a sheet must hide.
        config = replace(built, sources=config.sources)
    return config, lake


def lake_flags(config_file: str | None, lake_dir: str | None) -> tuple[str, ...]:
    """Return the flags that make a further command find the same lake."""
    from ledger_pipelines.store.own_config import flags_to_find, origin_of

    _, lake = open_project(config_file, lake_dir)
    return flags_to_find(lake, origin_of(lake, config_file))
