"""What a build says of each of the two agents, or versions, that are compared."""

import unicodedata
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import polars as pl

from ledger_pipelines.build.builder import Builder
from ledger_pipelines.build.joining import with_twins
from ledger_pipelines.clock import now
from ledger_pipelines.config import Config
from ledger_pipelines.engine import literal
from ledger_pipelines.errors import UsageError
from ledger_pipelines.frames import Ledger
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.verdicts.group_items import SPARE, is_named_like_item
from ledger_pipelines.operations.lookups import groups_of
from ledger_pipelines.outputs.findings import Row
from ledger_pipelines.store.ledger.free_text import select_field
from ledger_pipelines.text import first_few

_TABLES = (
    "compared_decisions",
    "historical_accuracy",
    "group_items",
    "zone_thresholds",
    "automation",
)
#: The column in which a graded row logs an id of its own, which may name its item.
OWN_ID = "id"
_MOST_VERSIONS_LISTED = 12


@dataclass(frozen=True)
class Side:
    """One agent on one task."""

    #: Its row of `historical_accuracy`.
    group: Row
    #: Its rows of `compared_decisions`, with the columns that may name their items.
    decisions: pl.DataFrame
    #: Its rows of `zone_thresholds`, by zone.
    zones: dict[str, Row]
    #: Its row of `automation`.
    answer: Row
    dispersion: float
    declared_item: str | None
    #: The version that it is cut down to, if any.
    version: str | None


class Sides:
    """Builds the ledger once for all whole agents, and once for each version."""

    def __init__(self, rows: Ledger, config: Config, as_of: date, scratch: Path | None) -> None:
        # A version that is built alone keeps what it shares with the others.
        self._renamed = rows.renamed(config)
        rows = replace(rows, frames=with_twins(self._renamed, config).frames)
        self._rows, self._config, self._as_of, self._scratch = rows, config, as_of, scratch
        self._builder = Builder(rows, config, scratch, now=now())
        self._built: dict[tuple[str, str] | None, Inputs] = {}

    def of(self, name: str, task: str | None) -> dict[str, Side]:
        """Return the tasks of `AGENT` or `AGENT@VERSION`. An unknown name is an error."""
        agent, version = self._parsed(unicodedata.normalize("NFC", name.strip()))
        built = self._build(None if version is None else (agent, version))
        known = built.frame("historical_accuracy").to_dicts()
        groups = groups_of(known, agent, task, self._as_of)
        items = self._item_values(agent)
        decisions, zones, alike, answers = (
            built.frame(table).filter(agent_id=agent)
            for table in ("compared_decisions", "zone_thresholds", "group_items", "automation")
        )
        decisions = decisions.join(items, on="decision_id").sort("decision_id")
        by_task = decisions.partition_by("task_type", as_dict=True)
        dispersion = dict(alike.select("task_type", "dispersion").rows())
        return {
            own: Side(
                group,
                by_task.get((own,), decisions.clear()),
                {row["zone"]: row for row in zones.filter(task_type=own).to_dicts()},
                answers.filter(task_type=own).row(0, named=True),
                dispersion.get(own, 1.0),
                self._config.group_setting("item", agent, own),
                version,
            )
            for group in groups
            for own in [group["task_type"]]
        }

    def _item_values(self, agent: str) -> pl.DataFrame:
        """Return each `decision_id`, with a spare column for everything that may name its item."""
        own = "from decisions where agent_id = $agent"
        keys = self._renamed.query(f"select distinct unnest(json_keys(extra)) {own}", agent=agent)
        names = {*filter(is_named_like_item, keys.to_series())}
        names |= {entry.item for entry in self._config.groups if entry.item}
        values = {name: f"list_any_value({select_field(name)})" for name in sorted(names)}
        values[OWN_ID] = f"coalesce(logged_id, {values.get(OWN_ID, 'null')})"
        found = self._renamed.query(f"select id, {', '.join(values.values())} {own}", agent=agent)
        found.columns = ["decision_id", *(SPARE + name for name in values)]
        # pandas writes 171 as 171.0 once a column has a blank.
        text = pl.exclude("decision_id").str.strip_chars().str.replace(r"^(\d+)\.0$", "$1")
        return found.with_columns(text.replace("", None))

    def _parsed(self, name: str) -> tuple[str, str | None]:
        """Return the agent and the version in a name. Either may itself hold an @."""
        logged = self._renamed.query("select distinct agent_id, agent_version from decisions")
        agents = logged["agent_id"]
        agent = max((a for a in agents if f"{name}@".startswith(f"{a}@")), key=len, default=name)
        if agent == name:
            return name, None
        versions = logged.filter(agent_id=agent)["agent_version"].drop_nulls().sort().to_list()
        if (version := name[len(agent) + 1 :]) not in versions:
            known = first_few(versions, _MOST_VERSIONS_LISTED) or "none"
            raise UsageError(f"“{version}” is no agent_version of {agent}. There are: {known}.")
        return agent, version

    def _build(self, only: tuple[str, str] | None) -> Inputs:
        """Return the day's tables, with one agent cut down to one version if that is given."""
        if only not in self._built:
            builder = self._builder
            if only:
                agent, version = map(literal, only)
                others = f"""select id from ({self._renamed.views["decisions"]})
                    where agent_id = {agent} and agent_version is distinct from {version}"""
                # Their outcomes go too, or they would count as lost verdicts.
                rows = self._rows.without(f"id in ({others})")
                builder = Builder(rows, self._config, self._scratch, now=now())
                # Both versions get the window of the whole ledger.
                decided = self._builder.source_days.filter(kind="decisions")
                graded = builder.source_days.filter(kind="outcomes")
                builder.source_days = pl.concat([decided, graded])
            self._built[only] = builder.build(self._as_of, _TABLES)
        return self._built[only]
