"""Each zone's certified floor, and if it is closed or narrowed, why."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ledger_calibration.floors.certificate import Question, could_certify
from ledger_pipelines.config.scoring import Zone, is_redundant
from ledger_pipelines.models import catalog
from ledger_pipelines.models.inputs import Inputs, Row
from ledger_pipelines.models.policy.records import (
    FACTS,
    Columns,
    ZoneRecord,
    group_records,
    lowest_floor,
    with_facts,
)
from ledger_pipelines.models.policy.rulings import NO_TRAFFIC, REDUNDANT, Ruling

#: The tolerances that are laid out beside each group's own.
CHOICES = (0.01, 0.02, 0.05, 0.1)
#: Fewer verdicts than this give no estimate of what more would reach.
_FOR_AN_ESTIMATE = 30

SPEC = f'''
description = """One row per group, kind of score and zone with a tolerance. The top zone has a further row for
each tolerance on offer. `zone_thresholds` and `automation_by_tolerance` describe the columns in full."""
inputs = {["decision_evidence", "current_zones", "group_names", *FACTS]}
key = ["agent_id", "task_type", "score", "zone", "tolerance"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
score = ["text", "`shipped`, or `as_logged` for the old score where the profile makes a new kind."]
zone = "shared"
tolerance = ["fraction", "The highest tolerated error rate."]
is_own = ["boolean", "The row's tolerance is the one that the config sets."]
is_top = ["boolean", "The zone is the highest one with a tolerance."]
certified_floor = ["fraction", "The lowest score that is certified; null if none is."]
automation_share = ["fraction", "The share of decisions in the zone at `certified_floor`."]
error_rate = ["fraction", "The error rate to expect in the zone at `certified_floor`."]
graded_count = ["count", "The verdicts behind `error_rate`."]
estimated_share = ["fraction", "The share that many more verdicts would probably certify."]
candidate_floor = ["fraction", "The floor that the verdicts would support at face value."]
candidate_share = ["fraction", "The share of decisions in the zone at `candidate_floor`."]
blocked_by = ["texts", "What keeps the zone closed."]
narrowed_by = ["texts", "What keeps the zone's floor higher than it would be."]
blocked_since = ["date", "The day on which the zone closed."]
remedy = ["text", "Why the zone is closed or narrowed, and what would lift that."]
labels_needed = ["count", "About how many more verdicts would certify a floor."]
decisions_needed = ["count", "About how many more decisions must be logged to supply `labels_needed`."]
ungraded_count = ["count", "The decisions that people could still grade."]
review_plan = ["numbers", "Under `reviews_per_day`, in the top zone's row: a score, the chance of review under it and from it up, and the chance if all scores were alike."]
spot_check_rate = ["fraction", "The share of the zone that the next profile draws for review."]
reason = ["text", "Why no floor is certified."]
'''

_NO_RECORD = dict.fromkeys(["score", "held", "held_under"], np.zeros(0, np.bool_))
_GROUPS = """
select group_key, agent_id, task_type, new_formula, profile_version,
    list(zone) filter (profile_version is not null and current_floor is not null) as open_zones
from current_zones
join group_names using (agent_id, task_type)
group by all
"""


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the ruling on each zone of each group."""
    groups, evidence, rows = inputs.query(_GROUPS), inputs.frame("decision_evidence"), list[Row]()
    rescored = pl.col("group_key").is_in(groups.filter("new_formula")["group_key"].to_list())
    shipped = group_records(evidence)
    as_logged = group_records(evidence.filter(rescored), "score_in_force")
    for key, facts in with_facts(inputs, groups).items():
        facts, zones = facts | _settings(inputs, facts), inputs.config.zones_of(*key)
        found = _zone_rows(shipped.get(facts["group_key"], _NO_RECORD), zones, facts, CHOICES)
        rows += [facts | row | {"score": "shipped"} for row in found]
        if facts["new_formula"]:
            found = _zone_rows(as_logged.get(facts["group_key"], _NO_RECORD), zones, facts)
            rows += [facts | row | {"score": "as_logged"} for row in found]
    schema = catalog.tables()["certificates"].schema
    return pl.DataFrame({name: [row.get(name) for row in rows] for name in schema}, schema)


def _settings(inputs: Inputs, facts: Row) -> Row:
    """Return what the config and the day mean for one group."""
    config, daily = inputs.config, facts["daily_decisions"]
    budget = config.group_setting("reviews_per_day", facts["agent_id"], facts["task_type"])
    is_live = facts["profile_version"] and facts["weekly_decisions"] is not None
    return {
        # The share of its decisions that `reviews_per_day` pays for.
        "budget": budget / daily if budget and daily else None,
        # An agent that loads profiles has logged nothing for as long as one lasts.
        "silent": is_live
        and 0 < config.floors.lapse_days < (inputs.as_of - facts["last_day"]).days,
        "waived": config.scorer.waive_certification,
        "form": inputs.day.form,
    }


def _zone_rows(
    whole: Columns, zones: tuple[Zone, ...], facts: Row, choices: tuple[float, ...] = ()
) -> Iterator[Row]:
    """Yield a row for each zone from the top down, and for the top zone at each of the `choices`.

    A zone ends at the `ceiling`, the floor of the next open one above. At face value it would end
    at the score `hoped`.
    """
    ceiling = hoped = np.inf
    is_top, plan = True, None
    for position, zone in reversed(list(enumerate(zones))):
        if zone.tolerance is None:
            ceiling, hoped = min(ceiling, zone.floor), min(hoped, zone.floor)
            continue
        below, lowest = whole["score"] < ceiling, lowest_floor(zones[:position])
        record = ZoneRecord(whole, below & ~whole["held"], facts, lowest)
        own = Row(reason=REDUNDANT) if is_redundant(zones, position) else _own(record, zone, hoped)
        plan = own.get("review_plan") if is_top else plan
        shared = {"zone": zone.name, "is_top": is_top, "blocked_by": [], "narrowed_by": []}
        shared["spot_check_rate"] = plan[2 if is_top else 1] if plan else zone.review_rate
        yield shared | {"tolerance": zone.tolerance, "is_own": True, "graded_count": 0} | own
        for tolerance in sorted({*choices} - {zone.tolerance}) if is_top else ():
            # Tolerances that hold the same slices share one record.
            if ((inside := below & (whole["held_under"] <= tolerance)) != record.inside).any():
                record = ZoneRecord(whole, inside, facts, lowest)
            yield (
                shared
                | {"tolerance": tolerance, "is_own": False}
                | _choice(record, zone, tolerance)
            )
        closed = zone.floor if facts["waived"] else np.inf
        ceiling = min(ceiling, own.get("certified_floor", closed))
        hoped, is_top = min(hoped, own.get("candidate_floor", closed)), False


def _own(record: ZoneRecord, zone: Zone, hoped: float) -> Row:
    """Return a zone's figures at its own tolerance, and their explanation."""
    if zone.tolerance is None or not record.inside.any():
        return {"reason": NO_TRAFFIC}
    ruling = Ruling(record, record.question(zone.tolerance, zone.tolerance_of == "all"))
    was_open = zone.name in (record.facts["open_zones"] or ())
    row = ruling.figures() | ruling.explanation(hoped, was_open)
    row["review_plan"] = ruling.review_plan() if record.facts["budget"] else None
    return _with_estimate(row, record, ruling.question)


def _choice(record: ZoneRecord, zone: Zone, tolerance: float) -> Row:
    """Return the figures that the top zone would have at another tolerance."""
    if not record.inside.any():
        return {}
    question = record.question(tolerance, zone.tolerance_of == "all")
    may_open = question.of_all or could_certify(record.ladder, tolerance)
    return _with_estimate(Ruling(record, question).figures() if may_open else {}, record, question)


def _with_estimate(row: Row, record: ZoneRecord, question: Question) -> Row:
    """Return the row with the share that many more verdicts would probably certify."""
    if record.verdict_count < _FOR_AN_ESTIMATE:
        return row
    estimate = record.share_from(record.attainable(question))
    return row | {"estimated_share": max(estimate, row.get("automation_share", 0))}
