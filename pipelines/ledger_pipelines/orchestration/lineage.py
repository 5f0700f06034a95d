"""The assets, their columns and what each is made from."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import dagster as dg

from ledger_pipelines.config import Config, load_config
from ledger_pipelines.models import catalog
from ledger_pipelines.models.catalog import AS_OF
from ledger_pipelines.schema import DESCRIBED
from ledger_pipelines.store import Lake
from ledger_pipelines.store.builds import ConfigOrigin
from ledger_pipelines.store.own_config import origin_of

PUBLISHED = "published"
LATEST = "latest"

#: The asset groups in the order of the flow, each with the subjects of its tables.
_STAGES = {
    "logs": (),
    "grading": ("verdicts", "quality"),
    "trends": ("daily", "drift"),
    "accuracy": ("accuracy", "slices", "calibration"),
    "policy": ("scoring", "policy"),
    "advice": ("advice", "alerts"),
    "publishing": (),
}

LEDGER = {
    "decisions": "Every accepted decision, once. Materialising it reads what is new in the logs.",
    "outcomes": "Every accepted outcome, once. Materialising it reads what is new in the logs.",
    "rejected": "The rows that stand quarantined now, each with its file, line and reason.",
}
_PUBLISHING = {
    PUBLISHED: "The day's tables in `history/`. For the newest day also `latest/`, with the "
    "scorer's profile and the report, switched in one step; then alerts go to the webhook.",
    LATEST: "What the agents load. It is updated whenever a day becomes `latest`.",
}


@dataclass(frozen=True)
class Project:
    """The config file that the definitions read, and the prefix of their names."""

    config_file: str | Path | None
    prefix: str | None

    def config(self) -> Config:
        """Return the config as it is now, so that an edit needs no reload of the code location."""
        return load_config(self.config_file)

    def origin(self) -> ConfigOrigin:
        """Return where that config is found."""
        return origin_of(Lake(self.config().lake), self.config_file)

    def key(self, name: str) -> dg.AssetKey:
        """Return the asset key of `name`, under the project's prefix."""
        return dg.AssetKey([self.prefix, name] if self.prefix else name)

    def name(self, name: str) -> str:
        """Return the name of a job, a schedule or a step, with the project's prefix."""
        return f"{self.prefix}_{name}" if self.prefix else name

    def spec(self, name: str) -> dg.AssetSpec:
        """Return one of the project's assets, in its group and with its edges."""
        stage = _stage(name)
        # Dagster lists groups by name, so the number keeps them in the order of the flow.
        group = self.name(f"{stage + 1}_{list(_STAGES)[stage]}")
        implied = frozenset[str]().union(*map(_ancestors, _made_from(name)))
        # With these edges, no selection of assets publishes after its ingest has failed.
        kept = LEDGER if name == PUBLISHED else ()
        deps = map(self.key, sorted((_made_from(name) - implied).union(kept)))
        return dg.AssetSpec(self.key(name), deps=deps, group_name=group, **_details(name))


def _details(name: str) -> dict[str, Any]:
    """Return an asset's description. A table also has an icon and documented columns."""
    if name in _PUBLISHING:
        return {"description": _PUBLISHING[name]}
    if name in LEDGER:
        description, icon = LEDGER[name], "parquet"
        columns = [(column, kind.upper(), text) for column, (kind, text) in DESCRIBED[name].items()]
    else:
        table = catalog.tables()[name]
        description, icon = table.description, "duckdb" if table.sql else "polars"
        columns = [(each.name, each.sql_type, each.description) for each in (AS_OF, *table.columns)]
    schema = {"dagster/column_schema": dg.TableSchema([dg.TableColumn(*each) for each in columns])}
    return {"description": description, "kinds": {icon}, "metadata": schema}


@cache
def _stage(name: str) -> int:
    """Return the place of an asset's group. It is never before an input's, so no edge runs back."""
    if name in _PUBLISHING:
        return len(_STAGES) - 1
    if name in LEDGER:
        return 0
    subject = catalog.tables()[name].subject
    own = [place for place, subjects in enumerate(_STAGES.values()) if subject in subjects]
    return max([*own, *map(_stage, _made_from(name))])


@cache
def _ancestors(name: str) -> frozenset[str]:
    """Return every asset that an asset comes from, however indirectly."""
    return _made_from(name).union(*map(_ancestors, _made_from(name)))


@cache
def _made_from(name: str) -> frozenset[str]:
    """Return the assets that an asset reads, looking through internal tables."""
    tables, found = catalog.tables(), set[str]()
    if name == LATEST:
        return frozenset({PUBLISHED})
    if name == PUBLISHED:
        return frozenset(table.name for table in tables.values() if table.published)
    for source in () if name in LEDGER else tables[name].inputs:
        if source in tables:
            found |= {source} if tables[source].published else _made_from(source)
        elif source == "source_tallies":
            # Ingest's tallies are written together with all three.
            found |= LEDGER.keys()
        elif source in LEDGER:
            found.add(source)
    return frozenset(found)
