"""The config as queries see it: its keys as parameters, and its lists and groups as tables."""

from datetime import date

import msgspec
import polars as pl

from ledger_pipelines import engine
from ledger_pipelines.config import Config
from ledger_pipelines.config.section import Section
from ledger_pipelines.schema import UNSTATED_SCORE

#: The columns of each list in the config.
_LISTS = {
    "baselines": "agent_id varchar, task_type varchar, date date",
    "judges": "verifier varchar, task_type varchar, current varchar, equivalent varchar[], exact bool",
    "zones": "name varchar, floor double, tolerance double",
    "lessons": "experience_id varchar, status varchar, contest_cleared_on date",
}
_GROUP = dict.fromkeys(["agent_id", "task_type"], pl.String)
_FLAGS = ("random_sample", "harmless_voids", "untuned", "retired")


def parameters(config: Config) -> dict[str, object]:
    """Return each plain config key as `section_key`, and the zones' names from the lowest."""
    values: dict[str, object] = {
        "zone_names": [zone.name for zone in config.zones],
        "unstated_score": UNSTATED_SCORE,
    }
    for name, section in msgspec.structs.asdict(config).items():
        if isinstance(section, Section):
            for key, value in msgspec.structs.asdict(section).items():
                if isinstance(value, str | int | float | date | None):
                    values[f"{name}_{key}"] = value
                elif isinstance(value, tuple):
                    values[f"{name}_{key}"] = list(value)
    return values


def list_views(config: Config) -> dict[str, str]:
    """Return the view `config_NAME` of each list in the config, with a row for each entry."""
    views = {}
    for name, columns in _LISTS.items():
        entries = engine.literal(msgspec.json.encode(getattr(config, name)).decode())
        shape = engine.literal(f'"struct({columns})[]"')
        views[f"config_{name}"] = f"select unnest(from_json({entries}, {shape}), max_depth := 2)"
    return views


def group_settings(config: Config, groups: pl.DataFrame) -> pl.DataFrame:
    """Return the input `group_settings`: what `[[groups]]` declares about each group."""
    setting = config.group_setting
    rows = [
        (*group, setting("item", *group), *(bool(setting(key, *group)) for key in _FLAGS))
        for group in groups.select(*_GROUP).rows()
    ]
    schema = _GROUP | {"declared_item": pl.String} | dict.fromkeys(_FLAGS, pl.Boolean)
    return pl.DataFrame(rows, schema, orient="row")


def group_zones(config: Config, groups: pl.DataFrame) -> pl.DataFrame:
    """Return the input `group_zones`: each group's zones that have a tolerance.

    With `of_all`, the zone's errors count against all of the group's decisions.
    """
    rows = [
        (*group, zone.name, zone.tolerance, zone.tolerance_of == "all")
        for group in groups.select(*_GROUP).rows()
        for zone in config.zones_of(*group)
        if zone.tolerance is not None
    ]
    schema = _GROUP | {"zone": pl.String, "tolerance": pl.Float64, "of_all": pl.Boolean}
    return pl.DataFrame(rows, schema, orient="row")
