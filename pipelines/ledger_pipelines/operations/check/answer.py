"""What an audit says, from tables that are each built when they are first asked for."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import inf

import polars as pl

from ledger_pipelines.build.builder import VERSIONS, Builder, all_versions
from ledger_pipelines.clock import now
from ledger_pipelines.config.hints import Form
from ledger_pipelines.config.typos import near_twins
from ledger_pipelines.models import catalog
from ledger_pipelines.models.advice.logs import new_slices
from ledger_pipelines.models.alerts.sources import MISDATED
from ledger_pipelines.models.catalog import Table
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.policy.remedies import labels_wanted, shortage
from ledger_pipelines.models.policy.rulings import REDUNDANT, TOO_FEW_LABELS, TOO_MANY_ERRORS
from ledger_pipelines.operations.check.reading import ReadLogs
from ledger_pipelines.outputs.answer import (
    CHOICE_COLUMNS,
    GROUP_COLUMNS,
    about_versions,
    fleet_answer,
    group_lines,
)
from ledger_pipelines.outputs.findings import Row, group_figures
from ledger_pipelines.text import counted, listed, rate

PUBLISHED = {name: table for name, table in catalog.tables().items() if table.published}


#: The published tables that an answer is made from.
TABLES = (
    "automation",
    "automation_by_tolerance",
    "zone_thresholds",
    "calibration_summary",
    "historical_accuracy",
    "data_quality",
    "slice_audit",
    "version_summary",
)
#: The internal ones.
INPUTS = ("slice_hints",)

_MOST_GROUPS, _MOST_TOLD, _MOST_QUARANTINED = 12, 3, 5


class Tables:
    def __init__(self, logs: ReadLogs) -> None:
        self.logs = logs
        self.builder = Builder(logs.ledger, logs.config, now=now(), lake_flags=None, form=logs.form)
        self._built = {"rejected": logs.rejected}
        self._inputs: dict[str, pl.DataFrame] = {}

    def build(self, names: Collection[str], inputs: Collection[str] = ()) -> Inputs:
        """Build these published tables and `inputs`, unless that is done, and return the latter."""
        names = {*names} - self._built.keys()
        missing = {
            *inputs,
            *([VERSIONS, "agent_versions"] * (VERSIONS in names)),
        } - self._inputs.keys()

        def keep(table: Table, parts: Iterable[pl.LazyFrame], seconds: float) -> None:
            if table.name in names:
                self._built[table.name] = pl.concat(parts).collect()

        if names or missing:
            self._inputs |= self.builder.build(self.logs.day, missing, names, keep).tables
        if VERSIONS in names:
            newest = Inputs(self.builder.day(self.logs.day), self._inputs)
            self._inputs[VERSIONS] = self._built[VERSIONS] = all_versions(
                newest, self.builder.other_versions(newest, [VERSIONS])
            )
        return Inputs(
            self.builder.day(self.logs.day), {name: self._inputs[name] for name in inputs}
        )

    def get(self, name: str) -> pl.DataFrame:
        """Return a table as a lake has it."""
        if name in ("decisions", "outcomes"):
            return self.logs.ledger.query(f"from {name}")
        if name not in self._built:
            # Most of the work is shared, so all the small tables come along.
            small = {each for each, table in PUBLISHED.items() if not table.row_level}
            self.build({name, *small})
        return self._built[name].clone()


@dataclass(frozen=True)
class Answer:
    headline: str
    #: Sentences that go with the headline.
    details: list[str]
    #: About rows that the figures leave out.
    left_out: list[str]
    #: What each tolerance would allow, and the best groups: columns, rows, and which hold numbers.
    grids: list[tuple[Sequence[str], list[list[str]], range]]
    #: How the files were read, and what in them looks like a slip.
    notes: list[str]
    #: Sentences under their headings. No heading is without one.
    sections: dict[str, list[str]]


def answer(tables: Tables) -> Answer:
    """Return the answer in words, and build the tables that it needs."""
    tables.build(TABLES, INPUTS)
    order = [-pl.col("safe_share"), -pl.col("decision_count"), *map(pl.col, GROUP)]
    groups = group_figures(tables.get).sort(order, nulls_last=True).to_dicts()
    zones = tables.get("zone_thresholds").filter(pl.col("reason").ne_missing(REDUNDANT))
    by_group = zones.sort("tolerance", "zone").rows_by_key(GROUP, named=True, include_key=True)
    for group in groups:
        group["zones"] = by_group.get((group["agent_id"], group["task_type"]), [])
    fleet, versions = fleet_answer(tables.get), tables.get("version_summary")
    cells = [*group_lines(groups[:_MOST_GROUPS], versions)]
    if rest := groups[_MOST_GROUPS:]:
        best = rate(rest[0]["safe_share"]) + " or less" if rest[0]["safe_share"] else "none"
        cells.append([f"and {len(rest):,} more", "", best, *[""] * (len(GROUP_COLUMNS) - 3)])
    names = [(group["agent_id"], group["task_type"]) for group in groups]
    notes, form = [*tables.logs.report.notes, *near_twins(names)], tables.logs.form
    notes += dict.fromkeys(
        f"“{column}” is taken as the item. To overrule that, set `item` under [[groups]]."
        for group in groups
        if (column := group["item_column"])
    )
    opened = [group for group in groups if group["safe_share"]]
    sections = {
        # With more, the sentences would only repeat the table.
        "What is certified": [
            f"{_name(group)}: {group['summary']}"
            for group in (opened if len(opened) <= _MOST_TOLD else ())
        ],
        "What stands in the way": [*_obstacles(groups)],
        "Where it goes wrong": [*_bad_slices(tables)],
        "How the rows were read": [_counts(tables), *notes],
        "Quarantined rows": [*_quarantined(tables.get("rejected"), form)],
    }
    hope = fleet.possible_share or 0
    at_face_value = f"Taking the verdicts at face value, it would be {rate(hope)}."
    details = (
        about_versions(versions),
        fleet.meaning,
        at_face_value * (rate(hope) != rate(fleet.shown_share)),
    )
    grids = (
        (CHOICE_COLUMNS, [choice.cells for choice in fleet.choices], range(1, 4)),
        (GROUP_COLUMNS, cells, range(2, 6)),
    )
    return Answer(
        fleet.headline,
        [*filter(None, details)],
        [*left_out(tables)],
        [grid for grid in grids if grid[1]],
        notes,
        {heading: sentences for heading, sentences in sections.items() if sentences},
    )


def _name(group: Row) -> str:
    """Return a group's name, with the version that its figures are about."""
    version = f" (version {group['agent_version']})" if group["agent_version"] else ""
    return f"{group['agent_id']} / {group['task_type']}{version}"


def _obstacles(groups: list[Row]) -> Iterator[str]:
    """Yield one sentence for each kind of obstacle, with the groups that it holds back.

    Where groups need different numbers of labels, it gives the smallest.
    """
    kinds: defaultdict[tuple[object, ...], list[tuple[Row, Row | None]]] = defaultdict(list)
    for group in groups:
        if not group["zones"] and group["reason"]:
            kinds[group["reason"],].append((group, None))
        for zone in group["zones"]:
            if zone["certified_floor"] is None or zone["remedy"]:
                blocks = *zone["blocked_by"], *zone["narrowed_by"]
                hopeless = zone["reason"] == TOO_MANY_ERRORS and not zone["blocked_since"]
                kinds[zone["zone"], zone["reason"], () if hopeless else blocks].append(
                    (group, zone)
                )
    for found in sorted(kinds.values(), key=len, reverse=True):
        group, zone = min(found, key=lambda each: (each[1] or {}).get("labels_needed") or inf)
        names = [_name(each) for each, _ in found]
        whom = listed(names) if len(names) <= _MOST_TOLD else counted(len(names), "group")
        if zone is None:
            yield f"{whom}: {group['reason']}."
            continue
        state = f"cannot open: {zone['reason']}" if zone["reason"] else "could take more"
        differ = len({_next_step(each) for _, each in found if each}) > 1
        step = _next_step(zone, _name(group) if differ else None)
        yield f"For {whom}, {zone['zone']} {state}. {step}".rstrip()


def _next_step(zone: Row, nearest: str | None = None) -> str:
    """Return what would open or widen a zone, or "" if nothing is known to.

    `nearest` names the zone's group, where it stands for several that need different things.
    """
    if zone["reason"] == TOO_MANY_ERRORS and not zone["blocked_since"]:
        return ""  # Better evidence of these errors would open nothing.
    if zone["remedy"]:
        return f"Start with {nearest}. " * bool(nearest) + str(zone["remedy"])
    if zone["reason"] != TOO_FEW_LABELS:
        return ""
    lacking = shortage(zone["labels_needed"] or 0, zone["ungraded_count"], zone["decisions_needed"])
    who = f"The nearest is {nearest}, which needs" if nearest else "Opening it takes"
    return f"{who} {labels_wanted(zone, 'more label')}. {lacking}".rstrip()


def _bad_slices(tables: Tables) -> Iterator[str]:
    """Yield the slices that are clearly worse than the rest, then columns that should be slices."""
    flagged = tables.get("slice_audit").filter("flagged")
    worst = flagged.sort("held", "excess_errors", descending=True, maintain_order=True)
    for row in worst.head(_MOST_GROUPS).to_dicts():
        yield (
            f"{row['agent_id']} / {row['task_type']}: where {row['field']} is “{row['value']}”, "
            f"it is right {rate(row['accuracy'])} of the time on {row['graded_count']:,} verdicts, "
            f"against {rate(row['expected_accuracy'])} elsewhere at the same scores."
            + (" This work must be reviewed: no certificate covers it." if row["held"] else "")
        )
    if flagged.height > _MOST_GROUPS:
        yield f"and {flagged.height - _MOST_GROUPS:,} more, in the table `slice_audit`"
    for hint in islice(new_slices(tables.build((), INPUTS)), _MOST_GROUPS):
        yield f"{hint.agent_id} / {hint.task_type}: {hint.detail}"


def _counts(tables: Tables) -> str:
    """Return what became of the rows."""
    files = tables.logs.report.files
    return (
        f"Read {counted(sum(file.rows for file in files), 'row')}: "
        f"{sum(file.stored for file in files):,} kept, "
        f"{sum(file.duplicates for file in files):,} repeated, "
        f"{sum(file.quarantined for file in files):,} quarantined."
    )


def _quarantined(rejected: pl.DataFrame, form: Form) -> Iterator[str]:
    """Yield the place and the reason of the first quarantined rows."""
    for row in rejected.head(_MOST_QUARANTINED).to_dicts():
        yield f"{row['source_file']}, line {row['line']}: {row['reason']}"
    if rejected.height > _MOST_QUARANTINED:
        where = "--json" if form is Form.FLAGS else '.table("rejected")'
        yield f"and {rejected.height - _MOST_QUARANTINED:,} more: {where} lists them all"


def left_out(tables: Tables) -> Iterator[str]:
    """Yield a sentence for each kind of row that was read and is in no figure."""
    day, sources = tables.builder.day(tables.logs.day), tables.get("data_quality")
    start, rows = day.window_start.date(), tables.builder.source_days

    def count(kind: str, *conditions: pl.Expr) -> int:
        return int(rows.filter(*conditions, kind=kind)["row_count"].sum())

    later = pl.col("day") > day.as_of
    for number, noun, why in (
        (sum(file.quarantined for file in tables.logs.report.files), "row", "quarantined."),
        (sources["waiting_outcomes"].sum(), "outcome", "left out: the id names no one decision."),
        (sources["misdated_outcomes"].sum(), "outcome", MISDATED),
        (count("decisions", later), "decision", f"timed after {day.as_of} left out."),
        (count("outcomes", later), "outcome", f"timed after {day.as_of} left out."),
        (
            count("decisions", pl.col("day") < start, ~pl.col("undated")),
            "decision",
            f"from before {start} left out; {tables.logs.form.spell(window_days=0)} takes all.",
        ),
    ):
        if number:
            yield f"{counted(int(number), noun)} {why}"
