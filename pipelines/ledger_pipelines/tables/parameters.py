"""What a query knows of the day and the config: `$parameters`, and the config's lists."""

from datetime import date
from typing import TYPE_CHECKING

import msgspec

from ledger_pipelines.config.section import Section
from ledger_pipelines.engine import literal

if TYPE_CHECKING:
    from ledger_pipelines.tables.plan import Plan

#: Lists in the config that a table can name as an input, and their columns.
CONFIG_RELATIONS = {
    "config_zones": "name varchar, floor double, review_rate double, tolerance double",
    "config_baselines": "agent_id varchar, task_type varchar, date date",
    "config_judges": "verifier varchar, task_type varchar, current varchar, equivalent varchar[]",
    "config_lessons": "experience_id varchar, status varchar, contest_cleared_on date",
}


def parameters(plan: "Plan") -> dict[str, object]:
    """The day's bounds, and each plain config key as `section_key`."""
    values: dict[str, object] = {
        "as_of": plan.as_of,
        "cutoff": plan.cutoff,
        "window_start": plan.window_start,
        "window_end": plan.window_end,
        "first_decision_on": plan.first_decision_on,
        "summarised_before": plan.summarised_before,
        "window_days": plan.config.window_days,
    }
    for name, section in msgspec.structs.asdict(plan.config).items():
        if isinstance(section, Section):
            for key, value in msgspec.structs.asdict(section).items():
                if isinstance(value, str | int | float | date | None):
                    values[f"{name}_{key}"] = value
                elif isinstance(value, tuple):
                    values[f"{name}_{key}"] = list(value)
    return values


def config_relation(plan: "Plan", name: str) -> str:
    entries = msgspec.json.encode(getattr(plan.config, name.removeprefix("config_"))).decode()
    shape = f"struct({CONFIG_RELATIONS[name]})[]"
    return f"select unnest(from_json({literal(entries)}, '\"{shape}\"'), max_depth := 2)"
