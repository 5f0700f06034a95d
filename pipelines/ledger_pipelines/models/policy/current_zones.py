"""The zones as each group's agent applies them now."""

import polars as pl

from ledger_pipelines.config.scoring import is_redundant
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.scoring.plans import read_plans

SPEC = """
description = "One row per group and zone: the floor in force, and whether work really goes there."
inputs = ["scoring_plans", "scoring_activity"]
key = ["agent_id", "task_type", "zone_number"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
zone_number = ["integer", "The zone's place in the config, from 0 for the lowest."]
zone = "shared"
tolerance = ["fraction", "The highest tolerated error rate; null where the zone needs no certificate."]
tolerance_of = ["text", "`zone`, or `all` where its errors count against all of the group's decisions."]
review_rate = ["fraction", "The share of its decisions that is drawn for review."]
configured_floor = ["fraction", "Its floor in the config."]
current_floor = ["fraction", "Its floor in the profile that decisions name, or else in the config; null if closed."]
in_use = ["boolean", "Work goes there, as far as the group's newest decisions show."]
profile_version = ["text", "The stored profile that the group's newest decision names."]
new_formula = ["boolean", "The next profile makes another kind of score for the group."]
"""

_SCHEMA = pl.Schema(
    {
        **dict.fromkeys([*GROUP, "zone", "tolerance_of", "profile_version"], pl.String()),
        **dict.fromkeys(
            ["tolerance", "review_rate", "configured_floor", "current_floor"], pl.Float64()
        ),
        **dict.fromkeys(["new_formula", "redundant"], pl.Boolean()),
        "zone_number": pl.Int64(),
    }
)


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each group's zones. A dated log with no zones is taken to follow the config."""
    rows = [
        (
            *(*key, zone.name, zone.tolerance_of, plan.profile_version),
            *(zone.tolerance, zone.review_rate, zone.floor),
            zone.floor if zone.tolerance is None else plan.floors.get(zone.name),
            *(plan.changes_scale, is_redundant(zones, number), number),
        )
        for key, plan in read_plans(inputs).items()
        for zones in [inputs.config.zones_of(*key)]
        for number, zone in enumerate(zones)
    ]
    activity = inputs.frame("scoring_activity").drop("profile_version")
    used, possible = pl.col("zones_in_use"), ~pl.col("redundant")
    # A zone that no recent score reached may still be open.
    unreached = pl.col("highest_recent_score") < pl.col("current_floor").fill_null(0)
    in_use = (
        pl.when(used.list.len() > 0)
        .then(used.list.contains(pl.col("zone")) | (unreached & possible))
        .otherwise(pl.col("weekly_decisions").is_not_null() & possible)
    )
    return (
        pl.DataFrame(rows, _SCHEMA, orient="row")
        .join(activity, on=GROUP, how="left")
        .with_columns(in_use=in_use.fill_null(False) | pl.col("tolerance").is_null())
    )
