"""The top zone's floor at each of the tolerances that people choose among."""

from dataclasses import replace

import numpy as np
import polars as pl

from ledger_calibration.floors.certificates import attainable_share
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.policy import gate, zone_refutations
from ledger_pipelines.models.policy.ladders import Ladders
from ledger_pipelines.models.policy.zone_thresholds import certifiable_share
from ledger_pipelines.models.scoring.plans import read_plans

#: The tolerances that are laid out beside each group's own.
CHOICES = (0.01, 0.02, 0.05, 0.1)

SPEC = f"""
description = "One row per group and tolerance on offer: what its top zone would take."
inputs = {[*gate.INPUTS, "weighted_decisions", "groups", "profiles", "decisions", "slice_errors"]}
key = ["agent_id", "task_type", "tolerance"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
tolerance = ["fraction", "The highest tolerated error rate."]
is_own = ["boolean", "This is the tolerance that the config sets for the group."]
review_rate = ["fraction", "The share of the top zone that is drawn for spot checks."]
certified_floor = ["fraction", "The floor that would be certified; null if none."]
certified_share = ["fraction", "The share of decisions from that floor up."]
error_rate = ["fraction", "Their error rate."]
estimated_share = ["fraction", "The share that many more labels would probably certify."]
"""


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each group's floor at its own tolerance, and at each of the others."""
    plans, config = read_plans(inputs), inputs.config
    automated = [place for place, zone in enumerate(config.zones) if zone.tolerance is not None]
    if not plans or not automated:
        names = "is_own review_rate certified_floor certified_share error_rate estimated_share"
        return pl.DataFrame(schema=[*GROUP, "tolerance", *names.split()])
    top, zone = automated[-1], config.zones[automated[-1]]
    ladders = Ladders.read(inputs.frame("score_bands"), plans, config)
    numbers, scale = inputs.numbers_of(list(plans)), certifiable_share(inputs, plans)
    lowest = max(each.floor for each in config.zones[:top] if each.tolerance is None)
    frames = []
    for tried in (config, *map(config.with_tolerance, CHOICES)):
        given = replace(inputs, day=replace(inputs.day, config=tried))
        refuted = {"zone_refutations": zone_refutations.compute(given)}
        given = replace(given, tables={**given.tables, **refuted})
        keeper = gate.Gate(given, plans, ladders.bands, ladders.carried_floors, shipped=True)
        found, tolerance = keeper.rule()[zone.name].certificate, keeper.tolerances[:, top]
        hoped = attainable_share(ladders.bands, tolerance, lowest, zone.tolerance_of == "all")
        frames.append(
            keeper.facts.select(GROUP).with_columns(
                tolerance=tolerance,
                is_own=tried is config,
                review_rate=inputs.zone_setting("review_rate")[numbers, top],
                certified_floor=found.floor,
                certified_share=np.nan_to_num(found.share) * scale,
                error_rate=found.error_rate,
                estimated_share=np.fmax(hoped, found.share) * scale,
            )
        )
    return pl.concat(frames).unique([*GROUP, "tolerance"], keep="first")
