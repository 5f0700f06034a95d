"""Each zone's certified floor, and if it is closed or narrowed, why."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from ledger_calibration.floors.certificate import could_certify
from ledger_pipelines.config.scoring import Zone, is_redundant
from ledger_pipelines.models import catalog
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.policy.records import FACTS, Row, ZoneRecord, by_record, group_facts
from ledger_pipelines.models.policy.rulings import NO_TRAFFIC, REDUNDANT, Ruling
from ledger_pipelines.models.scoring.plans import read_plans

#: The tolerances that are laid out beside each group's own.
CHOICES = (0.01, 0.02, 0.05, 0.1)
#: Fewer verdicts than this give no estimate of what more would reach.
_FOR_AN_ESTIMATE = 30

SPEC = f'''
description = """One row per group, kind of score and zone with a tolerance. The top zone has a further row for
each tolerance on offer. `zone_thresholds` and `automation_by_tolerance` describe the columns in full."""
inputs = {["evidence_counts", "scoring_plans", "current_zones", "group_names", *FACTS]}
key = ["agent_id", "task_type", "score", "zone", "tolerance"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
score = ["text", "`shipped`, or `as_logged` for the old score where the profile makes a new kind."]
zone = "shared"
tolerance = ["fraction", "The highest tolerated error rate."]
is_own = ["boolean", "This is the tolerance that the config sets."]
is_top = ["boolean", "This is the highest zone with a tolerance."]
certified_floor = ["fraction", "The lowest score that is certified; null if none is."]
automation_share = ["fraction", "The share of decisions in the zone at that floor."]
error_rate = ["fraction", "The error rate to expect of them."]
graded_count = ["count", "The verdicts behind it."]
estimated_share = ["fraction", "The share that many more verdicts would probably certify."]
candidate_floor = ["fraction", "The floor that the verdicts would support at face value."]
candidate_share = ["fraction", "The share of decisions in the zone at that floor."]
blocked_by = ["texts", "What keeps the zone closed."]
narrowed_by = ["texts", "What keeps its floor higher than it would be."]
blocked_since = ["date", "The day on which that began."]
remedy = ["text", "Why, and what would lift it."]
labels_needed = ["count", "About how many more verdicts would certify a floor."]
decisions_needed = ["count", "About how many more decisions must be logged to supply them."]
ungraded_count = ["count", "The decisions that people could still grade."]
review_plan = ["numbers", "Under `reviews_per_day`, in the top zone's row: a score, the chance of review under it and from it up, and the chance if all scores were alike."]
reason = ["text", "Why no floor is certified."]
'''

Entries = dict[str, NDArray[Any]]


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the ruling on each zone of each record."""
    records, facts = (
        dict(by_record(inputs.frame("evidence_counts"))),
        group_facts(inputs, inputs.frame("group_names")),
    )
    plans, rows = read_plans(inputs), []
    open_zones = inputs.frame("current_zones").drop_nulls(["profile_version", "current_floor"])
    in_force = open_zones.select(*GROUP, "zone").rows_by_key(GROUP)
    for (key, plan), number in zip(plans.items(), inputs.numbers_of(list(plans)), strict=True):
        own = facts[number] | {"silent": is_silent(inputs, facts[number], plan.profile_version)}
        own["form"] = inputs.day.form
        own["open_zones"] = [zone for (zone,) in in_force.get(key, ())]
        own["budget"] = _budget_share(inputs, own)
        for as_logged in (False, True)[: 1 + plan.changes_scale]:
            named = own | {"score": "as_logged" if as_logged else "shipped"}
            entries, zones = records.get((number, as_logged)), inputs.config.zones_of(*key)
            choices, waived = () if as_logged else CHOICES, inputs.config.scorer.waive_certification
            rows += [named | row for row in _zones(entries, zones, own, choices, waived)]
    schema = {column.name: column.dtype for column in catalog.tables()["certificates"].columns}
    return pl.DataFrame([[row.get(name) for name in schema] for row in rows], schema, orient="row")


def is_silent(inputs: Inputs, facts: Row, profile_version: str | None) -> bool:
    """Return whether an agent that loads profiles has logged nothing for as long as one lasts."""
    lifetime, dated = inputs.config.floors.lapse_days, facts["weekly_decisions"] is not None
    return bool(
        profile_version and dated and 0 < lifetime < (inputs.as_of - facts["last_day"]).days
    )


def _budget_share(inputs: Inputs, facts: Row) -> float | None:
    """Return the share of a group's decisions that `reviews_per_day` pays for, if it is set."""
    budget = inputs.config.group_setting("reviews_per_day", facts["agent_id"], facts["task_type"])
    return budget / facts["daily_decisions"] if budget and facts["daily_decisions"] else None


def zone_record(
    entries: Entries, zones: tuple[Zone, ...], position: int, ceiling: float, facts: Row
) -> ZoneRecord:
    """Return the record of the zone at this position, which ends at the score `ceiling`."""
    strictest = min(zone.tolerance or 1 for zone in zones)
    inside = (entries["score"] < ceiling) & (entries["held_under"] <= strictest)
    lowest = max(zone.floor for zone in zones[:position] if zone.tolerance is None)
    return ZoneRecord(entries, inside, facts, lowest)


def _zones(
    entries: Entries | None,
    zones: tuple[Zone, ...],
    facts: Row,
    choices: tuple[float, ...],
    waived: bool,
) -> Iterator[Row]:
    """Yield a row for each zone from the top down. A zone ends at the next open one above."""
    ceiling = hoped = np.inf
    is_top = True
    for position, zone in reversed(list(enumerate(zones))):
        if zone.tolerance is None:
            ceiling, hoped = min(ceiling, zone.floor), min(hoped, zone.floor)
            continue
        others = [each for each in choices if is_top and each != zone.tolerance]
        record, own = None, Row()
        for tolerance in (zone.tolerance, *others):
            is_own = tolerance == zone.tolerance
            row = {"zone": zone.name, "tolerance": tolerance, "is_own": is_own, "is_top": is_top}
            row |= {"blocked_by": [], "narrowed_by": [], "graded_count": 0}
            if is_redundant(zones, position):
                row["reason"] = REDUNDANT
            elif entries is not None:
                tried = zones if is_own else tuple(_at(each, tolerance) for each in zones)
                found = zone_record(entries, tried, position, ceiling, facts)
                # Tolerances that hold the same slices share one ladder.
                record = record if record and (record.inside == found.inside).all() else found
                if record.inside.any():
                    row |= _ruled(record, tolerance, zone, hoped if is_own else None)
            row.setdefault("reason", NO_TRAFFIC)
            own = own or row
            yield row
        closed = zone.floor if waived else np.inf
        ceiling, hoped = (
            min(top, closed if own.get(name) is None else own[name])
            for top, name in ((ceiling, "certified_floor"), (hoped, "candidate_floor"))
        )
        is_top = False


def _ruled(record: ZoneRecord, tolerance: float, zone: Zone, hoped: float | None) -> Row:
    """Return a zone's figures, and with the score at which it is `hoped` to end, their explanation."""
    question, row = record.question(tolerance, zone.tolerance_of == "all"), Row(reason=None)
    if hoped is not None or question.of_all or could_certify(record.ladder, tolerance):
        ruling, was_open = Ruling(record, question), zone.name in record.facts["open_zones"]
        row |= ruling.figures() | ({} if hoped is None else ruling.explanation(hoped, was_open))
        if hoped is not None and record.facts["budget"]:
            row["review_plan"] = ruling.review_plan()
    if record.at_face_value_labels >= _FOR_AN_ESTIMATE:
        estimate = record.share_from(record.attainable(question))
        row["estimated_share"] = max(estimate, row.get("automation_share", 0))
    return row


def _at(zone: Zone, tolerance: float) -> Zone:
    """Return the zone with this tolerance, if it has any."""
    return replace(zone, tolerance=zone.tolerance and tolerance)
